"""Where a campaign may run. An empty list allows everything."""

import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from bidshade.config import Name, Section
from bidshade.openrtb.places import country_code, host_of, spellings

DEVICE_TYPES = {
    "desktop": (2,),
    "mobile": (1, 4, 5),
    "phone": (4,),
    "tablet": (5,),
    "tv": (3, 7),
    "connected": (6,),
    "dooh": (8,),
}
"""OpenRTB's `devicetype` codes. 1 is a phone or a tablet."""

_DOMAIN = re.compile(r"([a-z0-9_-]{1,63}\.)+[a-z0-9-]{1,63}")
_HAS_PATH = re.compile(r"[^/:]/[^/]")
_MAX_NAMES = 100_000


def _domain(text: str) -> str:
    """The domain in ASCII."""
    is_one_word = len(text.split()) == 1 and "," not in text
    with suppress(UnicodeError):
        host = host_of(text).encode("idna").decode()
        spellings(host)  # Raises if an "xn--" name has no international form.
        if is_one_word and _DOMAIN.fullmatch(host):
            return host
    raise ValueError("must be one domain, such as example.com")


def _whole_site(text: str) -> str:
    if _HAS_PATH.search(text.strip()):
        raise ValueError("must be a domain with no path, since it stands for the whole site")
    return _domain(text)


def _country(text: str) -> str:
    code = country_code(text)
    if code is None:
        raise ValueError("must be an ISO 3166 country code, such as USA or US")
    return code


def _lower_case(name: object) -> object:
    return name.strip().lower() if isinstance(name, str) else name


Domain = Annotated[str, AfterValidator(_domain)]
Site = Annotated[str, AfterValidator(_whole_site)]
Bundle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\s,]+$", max_length=255)]
Country = Annotated[str, AfterValidator(_country)]
DeviceName = Annotated[
    Literal["desktop", "mobile", "phone", "tablet", "tv", "connected", "dooh"],
    BeforeValidator(_lower_case),
]


class Targeting(Section):
    countries: tuple[Country, ...] = ()
    blocked_countries: tuple[Country, ...] = ()
    devices: tuple[DeviceName, ...] = ()
    domains: tuple[Site, ...] = Field(default=(), max_length=_MAX_NAMES)
    blocked_domains: tuple[Site, ...] = Field(default=(), max_length=_MAX_NAMES)
    apps: tuple[Bundle, ...] = Field(default=(), max_length=_MAX_NAMES)
    blocked_apps: tuple[Bundle, ...] = Field(default=(), max_length=_MAX_NAMES)
    exchanges: tuple[Name, ...] = ()

    def device_types(self) -> set[int]:
        names = set(self.devices)
        if "phone" in names and "tablet" in names:
            # A device that only says it is one of the two then qualifies as well.
            names.add("mobile")
        return {code for name in names for code in DEVICE_TYPES[name]}
