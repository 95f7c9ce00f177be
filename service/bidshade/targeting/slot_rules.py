"""Rules that an imp's banner, video, audio and native objects set for creatives."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from bidshade.campaigns.campaign import Ad
from bidshade.campaigns.creative import BILL_URL, HTML, WIN_URL, Creative, Media, Traits, mime_type
from bidshade.campaigns.native import LAYOUTS, Piece, pieces
from bidshade.config import Settings
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import Codes, Format, Imp, Player, Words, words
from bidshade.targeting.index import Index, Refusal, Verdict, judge

K = TypeVar("K")


class SlotRules:
    def __init__(self, settings: Settings, ads: Sequence[Ad]) -> None:
        creatives = [(ad.creative, ad.creative.traits()) for ad in ads]

        def index(keys: Callable[[Creative, Traits], Iterable[K]]) -> Index[K]:
            alike: dict[tuple[K, ...], int] = defaultdict(int)
            for i, (creative, traits) in enumerate(creatives):
                if held := tuple(keys(creative, traits)):
                    alike[held] |= 1 << i
            return Index((members, held) for held, members in alike.items())

        plain_notices = (settings.public_url or "").lower().startswith("http:")
        self._insecure = index(
            lambda c, t: [1] if not t.secure or (plain_notices and (WIN_URL in c.loads or BILL_URL in c.loads)) else []
        ).keyed
        self.media: Index[str] = index(lambda c, _: [c.media])
        self.durations = index(lambda _, t: [t.duration] if t.duration else [])
        self._sizes = index(lambda c, _: [(c.w, c.h)] if c.w and c.h else [])
        self._types = index(lambda _, t: t.types)
        self._mimes = index(lambda _, t: t.mimes)
        self._protocols = index(lambda _, t: [t.protocol] if t.protocol else [])
        self._bitrates = index(lambda _, t: t.bitrates)
        self._attributes = index(lambda c, _: c.attributes)
        self._apis = index(lambda c, _: c.apis)
        self._pieces = index(lambda c, _: [piece for piece, _ in pieces(c.native)] if c.native else [])
        self._verdicts = Memo(self._judge, Verdict.weight)

    def verdict(self, imp: Imp) -> Verdict:
        b, n = imp.banner, imp.native
        return self._verdicts[
            imp.secure,
            b and (b.battr, b.api, b.format or (b.w, b.h), b.btype, b.mimes),
            imp.video and _player_key(imp.video),
            imp.audio and _player_key(imp.audio),
            n and (n.battr, n.api, n.request),
        ]

    def _judge(self, key: tuple[Any, ...]) -> Verdict:
        secure, *slots = key
        rules: dict[Media, Callable[..., Iterator[Refusal]]] = {
            "banner": self._banner, "video": self._player, "audio": self._player, "native": self._native,
        }  # fmt: skip
        offered = self.media.any_of(media for media, slot in zip(rules, slots, strict=True) if slot)
        whole = Verdict(0, [(NoBid.MEDIA, self.media.keyed ^ offered)])
        for (media, rule), slot in zip(rules.items(), slots, strict=True):
            if slot and (ads := self.media.any_of([media])):
                battr, api, *particulars = slot
                common = [
                    (NoBid.ATTRIBUTE, self._attributes.any_of(battr)),
                    (NoBid.API, self._apis.none_of(api)),
                    (NoBid.INSECURE, self._insecure if secure else 0),
                ]
                verdict = judge(ads, [*rule(*particulars), *common])
                whole.ads |= verdict.ads
                whole.refusals += verdict.refusals
        return whole

    def _banner(self, sizes: tuple[Any, ...], btype: Codes, mimes: Words) -> Iterator[Refusal]:
        formats: Sequence[Format] = sizes if isinstance(sizes[0], Format) else [Format(*sizes)]
        fitting = self._sizes.any_of((shape.w, shape.h) for shape in formats)
        for shape in set(formats):
            if shape.wratio and shape.hratio and not (shape.w and shape.h):
                fitting |= self._sizes.any_of(
                    (w, h) for w, h in self._sizes.sets if w * shape.hratio == h * shape.wratio and w >= shape.wmin
                )
        yield NoBid.SIZE, ~fitting
        yield NoBid.AD_TYPE, self._types.any_of(btype)
        if supported := set(map(mime_type, words(mimes))):
            # A slot that takes HTML takes the images in it, unless it names the kinds of image that it takes.
            any_image = HTML in supported and not any(mime.startswith("image/") for mime in supported)
            lacking = {mime for mime in self._mimes.sets if not (any_image and mime.startswith("image/"))} - supported
            yield NoBid.MIME, self._mimes.any_of(lacking)

    def _player(
        self, mimes: Words, protocols: Codes, linearity: int, rqddurs: Codes,
        minduration: int, maxduration: int, poddur: int, minbitrate: int, maxbitrate: int,
    ) -> Iterator[Refusal]:  # fmt: skip
        if supported := words(mimes):
            yield NoBid.MIME, self._mimes.none_of(map(mime_type, supported))
        if protocols:
            yield NoBid.PROTOCOL, self._protocols.none_of(protocols)
        if linearity:
            yield NoBid.AD_TYPE, self._types.none_of([linearity])
        longest = min(maxduration or math.inf, poddur or math.inf)
        yield NoBid.DURATION, self.durations.where(lambda seconds: not minduration <= seconds <= longest)
        if rqddurs:
            yield NoBid.DURATION, self.durations.none_of(rqddurs)
        playable = (rate for rate in self._bitrates.sets if minbitrate <= rate <= (maxbitrate or math.inf))
        yield NoBid.BITRATE, self._bitrates.none_of(playable)

    def _native(self, request: str) -> Iterator[Refusal]:
        yield NoBid.NATIVE_ASSETS, ~able_to_fill(request, self._pieces)


def able_to_fill(request: str, index: Index[Piece]) -> int:
    """The ads that can give every required asset, and at least one."""
    if (layout := LAYOUTS[request]) is None:
        return 0
    some, required = 0, index.keyed
    for wanted in (layout.native or layout).assets:
        ads = index.where(partial(Piece.suits, wanted=wanted))
        some |= ads
        if wanted.required:
            required &= ads
    return some & required


def _player_key(p: Player) -> tuple[Any, ...]:
    return (
        p.battr, p.api, p.mimes, p.protocols, p.linearity, p.rqddurs,
        p.minduration, p.maxduration, p.poddur, p.minbitrate, p.maxbitrate,
    )  # fmt: skip
