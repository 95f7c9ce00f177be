"""Filling a native request with a creative's assets."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from bidshade.campaigns.creative import CLICK_URL, NativeAssets
from bidshade.campaigns.traits import image_types, mime_type
from bidshade.openrtb import native
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.native import Asset, Image, Layout, NativeRequest, parse_native
from bidshade.openrtb.request import words

NATIVE_REQUESTS = Memo(parse_native)
"""Parsed requests by their text, since a placement sends the same text every time."""

# The type of our image that serves each type that a request may ask for.
_IMAGE_TYPE_TO_SERVE = {
    native.UNSTATED_IMAGE: native.MAIN_IMAGE,
    native.MAIN_IMAGE: native.MAIN_IMAGE,
    native.ICON: native.ICON,
    native.LOGO: native.ICON,
}


class AssetShape(NamedTuple):
    """All that decides whether one of a creative's assets suits a request. Many creatives share a shape."""

    kind: Literal["title", "data", "img"]
    type: int = 0
    length: int = 0
    w: int = 0
    h: int = 0
    mimes: frozenset[str] = frozenset()

    def suits(self, wanted: Asset) -> bool:
        if self.kind == "title":
            return wanted.title is not None and self._text_fits(wanted.title.len)
        if self.kind == "data":
            return wanted.data is not None and wanted.data.type == self.type and self._text_fits(wanted.data.len)
        return wanted.img is not None and self._image_fits(wanted.img)

    def _text_fits(self, max_length: int) -> bool:
        """Text is never cut to fit. A maximum of 0 is no maximum."""
        return not max_length or self.length <= max_length

    def _image_fits(self, wanted: Image) -> bool:
        if _IMAGE_TYPE_TO_SERVE.get(wanted.type) != self.type:
            return False
        if not _side_fits(self.w, minimum=wanted.wmin, exact=wanted.w):
            return False
        if not _side_fits(self.h, minimum=wanted.hmin, exact=wanted.h):
            return False
        if not wanted.mimes:
            return True
        return any(mime_type(mime) in self.mimes for mime in words(wanted.mimes))


def _side_fits(pixels: int, *, minimum: int, exact: int) -> bool:
    """A requested width or height is exact only when no minimum comes with it."""
    if minimum:
        return pixels >= minimum
    return not exact or pixels == exact


class OfferedAsset(NamedTuple):
    shape: AssetShape
    content: dict[str, Any]
    """As a response gives it."""


def offered_assets(assets: NativeAssets) -> Iterator[OfferedAsset]:
    yield OfferedAsset(AssetShape(kind="title", length=len(assets.title)), content={"text": assets.title})

    texts = {
        native.SPONSOR: assets.sponsor,
        native.DESCRIPTION: assets.description,
        native.CALL_TO_ACTION: assets.call_to_action,
    }
    for data_type, text in texts.items():
        if text:
            yield OfferedAsset(AssetShape(kind="data", type=data_type, length=len(text)), content={"value": text})

    pictures_by_type = {native.MAIN_IMAGE: assets.images, native.ICON: assets.icons}
    for image_type, pictures in pictures_by_type.items():
        for picture in pictures:
            mimes = frozenset(image_types(picture.url))
            shape = AssetShape(kind="img", type=image_type, w=picture.w, h=picture.h, mimes=mimes)
            yield OfferedAsset(shape, content=dict(picture))


def native_markup(request: NativeRequest, assets: NativeAssets) -> str:
    """The response as text, with our macros still in it."""
    response: dict[str, Any] = {
        "assets": list(_fill_assets(request.layout, assets)),
        "link": {"url": CLICK_URL},
    }
    if assets.trackers:
        if _takes_impression_pixels(request.layout):
            response["eventtrackers"] = [
                {"event": native.IMPRESSION, "method": native.PIXEL, "url": url} for url in assets.trackers
            ]
        else:
            response["imptrackers"] = assets.trackers
    if request.native:
        response = {"native": response}
    return msgspec.json.encode(response).decode()


def _fill_assets(layout: Layout, assets: NativeAssets) -> Iterator[dict[str, Any]]:
    """For each asset that the layout wants, the first of ours that suits it."""
    candidates = list(offered_assets(assets))
    for wanted in layout.assets:
        for candidate in candidates:
            if candidate.shape.suits(wanted):
                yield {"id": wanted.id, candidate.shape.kind: candidate.content}
                break


def _takes_impression_pixels(layout: Layout) -> bool:
    return any(
        tracker.event == native.IMPRESSION and native.PIXEL in tracker.methods for tracker in layout.eventtrackers
    )
