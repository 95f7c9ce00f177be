"""Filling a native request with a creative's assets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from bidshade.campaigns.creative import CLICK_URL, NativeAssets, image_types, mime_type
from bidshade.openrtb import native
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.native import Asset, NativeRequest, parse_native
from bidshade.openrtb.request import words

LAYOUTS = Memo(parse_native)
"""A placement sends the same text every time."""

_IMAGE_TYPES = {
    0: native.MAIN_IMAGE,
    native.MAIN_IMAGE: native.MAIN_IMAGE,
    native.ICON: native.ICON,
    native.LOGO: native.ICON,
}


class Piece(NamedTuple):
    """All that decides whether one of a creative's assets suits a request. Many creatives share one."""

    kind: str
    type: int = 0
    length: int = 0
    w: int = 0
    h: int = 0
    mimes: frozenset[str] = frozenset()

    def suits(self, wanted: Asset) -> bool:
        """Text is never cut to fit."""
        if self.kind == "title":
            return wanted.title is not None and self.length <= (wanted.title.len or self.length)
        if self.kind == "data":
            data = wanted.data
            return data is not None and data.type == self.type and self.length <= (data.len or self.length)
        image = wanted.img
        if image is None or _IMAGE_TYPES.get(image.type) != self.type:
            return False
        # Without a minimum, a width or height is exact.
        for size, least, exact in ((self.w, image.wmin, image.w), (self.h, image.hmin, image.h)):
            if size < least or (exact and not least and size != exact):
                return False
        return not image.mimes or not self.mimes.isdisjoint(map(mime_type, words(image.mimes)))


def pieces(assets: NativeAssets) -> Iterator[tuple[Piece, dict[str, Any]]]:
    """Each with its content, as a response gives it."""
    yield Piece("title", length=len(assets.title)), {"text": assets.title}
    for code, text in (
        (native.SPONSOR, assets.sponsor),
        (native.DESCRIPTION, assets.description),
        (native.CALL_TO_ACTION, assets.call_to_action),
    ):
        if text:
            yield Piece("data", code, len(text)), {"value": text}
    for code, pictures in ((native.MAIN_IMAGE, assets.images), (native.ICON, assets.icons)):
        for picture in pictures:
            yield Piece("img", code, 0, picture.w, picture.h, frozenset(image_types(picture.url))), dict(picture)


def _fill(request: NativeRequest, assets: NativeAssets) -> Iterator[dict[str, Any]]:
    held = list(pieces(assets))
    for wanted in (request.native or request).assets:
        for piece, content in held:
            if piece.suits(wanted):
                yield {"id": wanted.id, piece.kind: content}
                break


def native_markup(request: NativeRequest, assets: NativeAssets) -> str:
    """The response as text, with our macros still in it."""
    response: dict[str, Any] = {"assets": list(_fill(request, assets)), "link": {"url": CLICK_URL}}
    offered = (request.native or request).eventtrackers
    if assets.trackers and any(t.event == native.IMPRESSION and native.PIXEL in t.methods for t in offered):
        pixel = {"event": native.IMPRESSION, "method": native.PIXEL}
        response["eventtrackers"] = [pixel | {"url": url} for url in assets.trackers]
    elif assets.trackers:
        response["imptrackers"] = assets.trackers
    return msgspec.json.encode({"native": response} if request.native else response).decode()
