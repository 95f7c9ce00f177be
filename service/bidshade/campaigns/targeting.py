"""Where a campaign may run. An empty list allows everything."""

import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from bidshade.config import Name, Section
from bidshade.openrtb.places import country_code, host_of, spellings

DEVICE_TYPES = {
    "desktop": (2,), "mobile": (1, 4, 5), "phone": (4,), "tablet": (5,), "tv": (3, 7), "connected": (6,), "dooh": (8,),
}  # fmt: skip
"""OpenRTB's `devicetype` codes. 1 is a phone or a tablet."""

_DOMAIN = re.compile(r"([a-z0-9_-]{1,63}\.)+[a-z0-9-]{1,63}")
_MAX_NAMES = 100_000


def _domain(text: str) -> str:
    with suppress(UnicodeError):
        host = host_of(text).encode("idna").decode()
        if _DOMAIN.fullmatch(host) and spellings(host) and len(text.split()) == 1 and "," not in text:
            return host
    raise ValueError("must be one domain, such as example.com")


def _whole_site(text: str) -> str:
    if re.search(r"[^/:]/[^/]", text.strip()):
        raise ValueError("must be a domain with no path, since it stands for the whole site")
    return _domain(text)


def _country(text: str) -> str:
    if not (code := country_code(text)):
        raise ValueError("must be an ISO 3166 country code, such as USA or US")
    return code


Domain = Annotated[str, AfterValidator(_domain)]
Site = Annotated[str, AfterValidator(_whole_site)]
Bundle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\s,]+$", max_length=255)]
Country = Annotated[str, AfterValidator(_country)]
DeviceName = Annotated[
    Literal["desktop", "mobile", "phone", "tablet", "tv", "connected", "dooh"],
    BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name),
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
        names = {*self.devices, "mobile"} if {"phone", "tablet"} <= set(self.devices) else set(self.devices)
        return {code for name in names for code in DEVICE_TYPES[name]}
