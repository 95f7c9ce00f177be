"""Writing bids and responses."""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from bidshade.auction.money import MICROS
from bidshade.campaigns.campaign import Ad
from bidshade.campaigns.creative import BILL_URL, CLICK_URL, WIN_URL
from bidshade.campaigns.native import LAYOUTS, native_markup
from bidshade.config import Settings
from bidshade.openrtb.google import BidExtension, EventToken
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.request import BidRequest, Imp
from bidshade.openrtb.response import MEDIA_TYPES, Bid, BidResponse, SeatBid

Template = tuple[str, tuple[tuple[str, bool, str], ...]]
"""The text before the first macro; then each macro, whether XML needs it escaped, and the text after it."""

_MACRO = re.compile("(" + "|".join(map(re.escape, (CLICK_URL, WIN_URL, BILL_URL))) + ")")
_encode = msgspec.json.Encoder().encode


def _template(markup: str, *, is_xml: bool) -> Template:
    head, *rest = _MACRO.split(markup)
    holes, before, in_cdata = [], head, False
    for macro, after in zip(rest[::2], rest[1::2], strict=True):
        opened, closed = before.rfind("<![CDATA["), before.rfind("]]>")
        in_cdata = in_cdata if opened == closed else opened > closed
        holes.append((macro, is_xml and not in_cdata, after))
        before = after
    return head, tuple(holes)


def _description(ad: Ad) -> tuple[Any, ...]:
    """The fields of a bid from `cid` on."""
    campaign, creative = ad.campaign, ad.creative
    traits = creative.traits() if creative.media in ("video", "audio") else None
    return (
        campaign.id,
        creative.id,
        (campaign.adomain,),
        MEDIA_TYPES[creative.media],
        creative.w,
        creative.h,
        campaign.categories or None,
        campaign.cattax if campaign.cattax != 1 else None,
        creative.attributes or None,
        creative.apis or None,
        campaign.bundle,
        creative.language,
        traits and traits.duration,
        traits and traits.protocol,
    )


class Renderer:
    def __init__(self, settings: Settings, ads: Sequence[Ad], public_url: str) -> None:
        self._ads = ads
        self._base = public_url.rstrip("/")
        self._exchanges = {
            name: (max(1, math.floor(settings.window(name))), exchange.google)
            for name, exchange in settings.exchanges.items()
        }
        self._seats = {name: exchange.seat for name, exchange in settings.exchanges.items()}
        self._descriptions = [_description(ad) for ad in ads]
        self._templates = [
            None if ad.creative.native else _template(ad.creative.adm, is_xml=ad.creative.media != "banner")
            for ad in ads
        ]
        self._native_templates = Memo(self._native_template, lambda template: len(repr(template)))

    def bid(
        self, ad_index: int, imp: Imp, deal: str | None, exchange: str, price_micros: int, token: str, click_token: str
    ) -> Bid:
        """The price is in the currency of the response."""
        base = self._base
        quantity = "&q=${AUCTION_MULTIPLIER}" if imp.qty else ""
        win = f"{base}/win?t={token}&p=${{AUCTION_PRICE}}&m=${{AUCTION_MIN_TO_WIN}}{quantity}"
        bill = f"{base}/bill?t={token}&p=${{AUCTION_PRICE}}{quantity}"
        loss = f"{base}/loss?t={token}&l=${{AUCTION_LOSS}}&m=${{AUCTION_MIN_TO_WIN}}"
        markup, holes = self._templates[ad_index] or self._native_templates[ad_index, imp.native and imp.native.request]
        for macro, in_xml, after in holes:
            url = f"{base}/click?t={click_token}" if macro == CLICK_URL else win if macro == WIN_URL else bill
            markup += (url.replace("&", "&amp;") if in_xml else url) + after
        window, google = self._exchanges[exchange]
        extension = BidExtension(EventToken(token)) if google else None
        price = price_micros / MICROS
        description = self._descriptions[ad_index]
        return Bid(token, imp.id, price, win, bill, loss, markup, window, deal, extension, *description)

    def response(self, request: BidRequest, exchange: str, currency: str, bids: list[Bid]) -> bytes:
        return _encode(BidResponse(request.id, currency, [SeatBid(bids, self._seats[exchange])]))

    def _native_template(self, key: tuple[int, Any]) -> Template:
        layout, assets = LAYOUTS[key[1]], self._ads[key[0]].creative.native
        assert layout and assets, "the catalog offers a native ad only for a request that it can fill"
        return _template(native_markup(layout, assets), is_xml=False)
