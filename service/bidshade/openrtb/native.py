"""The request that `imp.native.request` holds as text (OpenRTB Native 1.0 to 1.2)."""

from bidshade.errors import InputError
from bidshade.openrtb.lenient import read_json
from bidshade.openrtb.request import Codes, Part, Whole, Words

# Types of image asset.
UNSTATED_IMAGE = 0
ICON = 1
LOGO = 2
MAIN_IMAGE = 3

# Types of data asset.
SPONSOR = 1
DESCRIPTION = 2
CALL_TO_ACTION = 12

# The event and the method of the one tracker that we send.
IMPRESSION = 1
PIXEL = 1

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

    @property
    def layout(self) -> Layout:
        return self.native or self


def parse_native(text: str) -> NativeRequest | None:
    """None if it cannot be read, or asks for too many assets."""
    try:
        request = read_json(text, NativeRequest)
    except InputError:
        return None
    if len(request.layout.assets) > MAX_ASSETS:
        return None
    return request
