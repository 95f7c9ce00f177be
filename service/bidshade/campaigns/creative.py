"""A creative, and what its markup tells about it."""

import math
import re
from typing import Annotated, Literal, NamedTuple, Self
from xml.etree import ElementTree

from pydantic import Field, StringConstraints, model_validator

from bidshade.config import Name, Section, WebAddress

Media = Literal["banner", "video", "audio", "native"]
Code = Annotated[int, Field(ge=1, le=100_000)]
Pixels = Annotated[int, Field(gt=0, le=100_000)]
Text = Annotated[str, Field(min_length=1, max_length=2000)]
Mime = Annotated[str, StringConstraints(pattern=r"^[\w.+-]+/[\w.+-]+$", max_length=100, to_lower=True)]

CLICK_URL, WIN_URL, BILL_URL = "${CLICK_URL}", "${WIN_URL}", "${BILL_URL}"
JAVASCRIPT, HTML = "application/javascript", "text/html"
TEXT_AD, IMAGE_AD, SCRIPT_AD, IFRAME_AD = 1, 2, 3, 4
LINEAR, OVERLAY = 1, 2

_MIME_SYNONYMS = {
    "image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "text/javascript": JAVASCRIPT,
    "application/x-javascript": JAVASCRIPT,
}  # fmt: skip
# The protocol codes of each VAST version: inline, then wrapper.
_VAST_PROTOCOLS = {"1.0": (1, 4), "2.0": (2, 5), "3.0": (3, 6), "4.0": (7, 8), "4.1": (11, 12), "4.2": (13, 14),
                   "4.3": (15, 16)}  # fmt: skip
_IMAGE_ENDING = re.compile(r"\.(png|jpe?g|gif|webp|avif)(?![\w./-])")
_NAMESPACE = re.compile(r"""(xmlns(:\w+)?|schemalocation)\s*=\s*("[^"]*"|'[^']*')""")
_PLAIN_HTTP = re.compile(r"http(:|%3a)")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d):(\d\d(?:\.\d{1,9})?)")
_MISSPELT_MACRO = re.compile(r"\$\{(?:click|win|bill)_?url\}", re.IGNORECASE)


def mime_type(text: str) -> str:
    text = text.partition(";")[0].strip().lower()
    return _MIME_SYNONYMS.get(text, text)


def image_types(text: str) -> set[str]:
    """The types of the images that a text names, by their endings."""
    return {mime_type(f"image/{ending}") for ending in _IMAGE_ENDING.findall(text.lower())}


class Picture(Section):
    url: WebAddress
    w: Pixels
    h: Pixels


class NativeAssets(Section):
    title: Text
    description: Text | None = None
    sponsor: Text | None = None
    call_to_action: Text | None = None
    images: tuple[Picture, ...] = Field(default=(), max_length=20)
    icons: tuple[Picture, ...] = Field(default=(), max_length=20)
    trackers: tuple[Literal["${WIN_URL}", "${BILL_URL}"] | WebAddress, ...] = Field(default=(), max_length=20)


class Traits(NamedTuple):
    """What sellers' rules ask about a creative: as it states them, or else as its markup shows."""

    secure: bool
    mimes: frozenset[str] = frozenset()
    types: frozenset[int] = frozenset()
    """The `btype` codes of a banner, or the `linearity` of a video."""
    duration: int | None = None
    protocol: int | None = None
    bitrates: frozenset[int] = frozenset()


class Creative(Section):
    id: Name
    media: Media = "banner"
    w: Pixels | None = None
    h: Pixels | None = None
    adm: str = Field(default="", max_length=100_000)
    native: NativeAssets | None = None
    landing_page: WebAddress | None = None
    prior_ctr: float | None = Field(default=None, gt=0, lt=1)
    attributes: tuple[Code, ...] = Field(default=(), max_length=100)
    apis: tuple[Code, ...] = Field(default=(), max_length=100)
    """The slot must support one of these frameworks."""
    language: Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{2}$", to_lower=True)] | None = None
    mimes: tuple[Mime, ...] = Field(default=(), max_length=100)
    duration: int | None = Field(default=None, gt=0, le=86400)
    protocol: Code | None = None

    @model_validator(mode="after")
    def _suits_its_media(self) -> Self:
        if self.media == "native":
            if self.adm or not (self.native and self.landing_page):
                raise ValueError("a native creative needs native and landing_page, and has no adm")
        elif self.native:
            raise ValueError('native needs media = "native"')
        elif not self.adm.strip():
            raise ValueError("adm is required")
        if (self.w is None) != (self.h is None) or (self.media == "banner" and self.w is None):
            raise ValueError("give both w and h")
        for macro in _MISSPELT_MACRO.findall(self.adm):
            if macro not in (CLICK_URL, WIN_URL, BILL_URL):
                raise ValueError(f"adm: {macro} is no macro; they are {CLICK_URL}, {WIN_URL} and {BILL_URL}")
        if CLICK_URL in self.adm and not self.landing_page:
            raise ValueError(f"{CLICK_URL} needs landing_page")
        if self.media in ("video", "audio"):
            _vast_traits(self)
        elif self.duration or self.protocol:
            raise ValueError('duration and protocol need media = "video" or "audio"')
        return self

    @property
    def reports_clicks(self) -> bool:
        """Without a click link, an ad's silence says nothing about it, or about the page."""
        return self.native is not None or CLICK_URL in self.adm

    @property
    def size(self) -> str:
        return f"{self.w}x{self.h}" if self.w else ""

    @property
    def loads(self) -> str:
        """The text that holds every address that the creative fetches."""
        if self.native is None:
            return self.adm
        return " ".join([*(picture.url for picture in self.native.images + self.native.icons), *self.native.trackers])

    def traits(self) -> Traits:
        if self.media == "banner":
            return _banner_traits(self)
        return Traits(_is_secure(self.loads)) if self.native else _vast_traits(self)


def _is_secure(markup: str) -> bool:
    text = markup.lower()
    return not (_PLAIN_HTTP.search(text) and _PLAIN_HTTP.search(_NAMESPACE.sub("", text)))


def _banner_traits(creative: Creative) -> Traits:
    text = creative.adm.lower()
    types = {kind for tag, kind in (("<img", IMAGE_AD), ("<script", SCRIPT_AD), ("<iframe", IFRAME_AD)) if tag in text}
    mimes = image_types(text) | {mime for kind, mime in ((SCRIPT_AD, JAVASCRIPT), (IFRAME_AD, HTML)) if kind in types}
    stated = frozenset(map(mime_type, creative.mimes))
    return Traits(_is_secure(text), stated or frozenset(mimes or [HTML]), frozenset(types or [TEXT_AD]))


def _vast_traits(creative: Creative) -> Traits:
    try:
        vast = ElementTree.fromstring(creative.adm.strip())
    except ElementTree.ParseError as error:
        raise ValueError(f"adm: must be a VAST document, and is not valid XML: {error}") from None
    if vast.tag.rpartition("}")[2] not in ("VAST", "DAAST"):
        raise ValueError("adm: must be a VAST document")
    files = vast.findall(".//{*}MediaFile")
    mimes = frozenset(map(mime_type, creative.mimes or [file.get("type", "") for file in files])) - {""}
    duration = creative.duration
    if not duration and (clock := _CLOCK.fullmatch(vast.findtext(".//{*}Duration", "").strip())):
        duration = math.ceil(int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]))
    protocol = creative.protocol
    if not protocol and vast.tag != "DAAST" and (codes := _VAST_PROTOCOLS.get((vast.get("version", "") + ".0")[:3])):
        protocol = codes[vast.find(".//{*}Wrapper") is not None]
    if missing := [
        key for key, known in (("mimes", mimes), ("duration", duration), ("protocol", protocol)) if not known
    ]:
        raise ValueError(f"give {' and '.join(missing)}, which the VAST in adm does not state")
    overlay = vast.find(".//{*}NonLinear") is not None and vast.find(".//{*}Linear") is None
    bitrates = frozenset(int(rate) for file in files if (rate := file.get("bitrate", "")).isdecimal())
    types = frozenset([OVERLAY if overlay else LINEAR])
    return Traits(_is_secure(creative.adm), mimes, types, duration, protocol, bitrates)
