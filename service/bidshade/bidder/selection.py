"""From a bid request to an ad, a value and features for each of its imps."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from bidshade.ad_choice.chance import Choice
from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import ClickTable
from bidshade.auction.money import MAX_CPM, to_micros
from bidshade.campaigns.campaign import Ad, Campaign
from bidshade.config import Settings
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import BidRequest, Imp
from bidshade.shading.request_features import request_features
from bidshade.targeting.catalog import Catalog
from bidshade.targeting.offer import Offer


class Listing(NamedTuple):
    """What bidding needs to know about an ad, worked out once."""

    ad: Ad
    campaign_key: int
    campaign: str
    creative: str
    media: str
    size: str
    cap_micros: int
    reports_clicks: bool


class Slot(Struct, gc=False):
    """An imp with its ad, ready to be priced."""

    imp: Imp
    offer: Offer
    choice: Choice
    listing: Listing
    value_micros: int
    """After pacing."""
    limit_micros: int
    """The lower of the value and the brakes."""
    features: tuple[int, ...]


def _listing(ad: Ad, settings: Settings) -> Listing:
    creative = ad.creative
    cap = min(cpm for cpm in (ad.campaign.max_bid_cpm, settings.max_bid_cpm, MAX_CPM) if cpm)
    return Listing(
        ad,
        ad.campaign_key,
        ad.campaign.id,
        creative.id,
        creative.media,
        creative.size,
        to_micros(cap),
        creative.reports_clicks,
    )


class Selector:
    def __init__(self, settings: Settings, campaigns: Sequence[Campaign], clicks: ClickTable) -> None:
        self.catalog = Catalog(settings, campaigns)
        self.listings = [_listing(ad, settings) for ad in self.catalog.ads]
        self.chooser = Chooser(self.catalog.ads, clicks, settings.ads)
        self._pace: dict[int, float] = {}

    def set_pace(self, pace: dict[int, float]) -> None:
        if pace != self._pace:
            self.use(self.chooser, pace)

    def use(self, chooser: Chooser, pace: dict[int, float] | None = None) -> None:
        self.chooser, self._pace = chooser, self._pace if pace is None else pace
        if self._pace or pace is not None:
            chooser.set_pace(self._pace)

    def select(
        self, request: BidRequest, exchange: str, page: str, running: int, funded: int, seed: int, hour: int
    ) -> list[Slot | NoBid]:
        """One entry an imp. `running` and `funded` are sets of ads. No ad is chosen twice."""
        entries: list[Slot | NoBid] = []
        taken = slots = 0
        for imp, offers in zip(request.imp, self.catalog.offers(request, exchange), strict=True):
            if not isinstance(offers, list):
                entries.append(offers)
                continue
            for offer in offers:
                ads = offer.ads & funded & ~taken if taken else offer.ads & funded
                while ads and (choice := self.chooser.choose(ads, page, offer.floor_micros, seed, slots)):
                    listing = self.listings[choice[0]]
                    if listing.cap_micros >= offer.floor_micros:
                        break
                    ads &= ~self.catalog.campaign_sets[listing.campaign_key]
                else:
                    continue
                value = int(choice[1] * self._pace.get(listing.campaign_key, 1))
                features = request_features(request, imp, exchange, offer.deal, listing.media, listing.size, hour)
                entries.append(Slot(imp, offer, choice, listing, value, min(value, listing.cap_micros), features))
                taken, slots = taken | 1 << choice[0], slots + 1
                break
            else:
                entries.append(_reason(offers, running, funded, taken))
        return entries


def _reason(offers: list[Offer], running: int, funded: int, taken: int) -> NoBid:
    ads = 0
    for offer in offers:
        ads |= offer.ads
    for allowed, reason in ((running, NoBid.PAUSED), (funded, NoBid.BUDGET_SPENT), (~taken, NoBid.NO_CAMPAIGN)):
        if not (ads := ads & allowed):
            return reason
    return NoBid.FLOOR
