"""The request that `imp.native.request` holds as text (OpenRTB Native 1.0 to 1.2)."""

from bidshade.errors import InputError
from bidshade.openrtb.lenient import read_json
from bidshade.openrtb.request import Codes, Part, Whole, Words

ICON, LOGO, MAIN_IMAGE = 1, 2, 3
SPONSOR, DESCRIPTION, CALL_TO_ACTION = 1, 2, 12
IMPRESSION, PIXEL = 1, 1
MAX_ASSETS = 100


class Title(Part, frozen=True):
    len: Whole = 0


class Image(Part, frozen=True):
    type: Whole = 0
    w: Whole = 0
    h: Whole = 0
    wmin: Whole = 0
    hmin: Whole = 0
    mimes: Words = ()


class Data(Part, frozen=True):
    type: Whole = 0
    len: Whole = 0


class Asset(Part, frozen=True):
    id: int = 0
    required: Whole = 0
    title: Title | None = None
    img: Image | None = None
    data: Data | None = None


class EventTracker(Part, frozen=True):
    event: Whole = 0
    methods: Codes = ()


class Layout(Part, frozen=True):
    assets: tuple[Asset, ...] = ()
    eventtrackers: tuple[EventTracker, ...] = ()


class NativeRequest(Layout, frozen=True):
    native: Layout | None = None
    """Version 1.0 wraps the request, and the response, in this key."""


def parse_native(text: str) -> NativeRequest | None:
    """None if it cannot be read."""
    try:
        request = read_json(text, NativeRequest)
    except InputError:
        return None
    return request if len((request.native or request).assets) <= MAX_ASSETS else None
