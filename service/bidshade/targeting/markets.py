"""Turning eligible ads into offers in each market of an imp: its deals, then the open auction."""

from collections.abc import Sequence

from msgspec import Struct

from bidshade.auction.currency import Rate
from bidshade.auction.money import ONE_IMPRESSION, round_up
from bidshade.campaigns.ad_sets import AdSet, union
from bidshade.campaigns.campaign import CampaignAds
from bidshade.config import Settings
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import AGREED_PRICE, SECOND_PRICE, BidRequest, Deal, Imp
from bidshade.targeting.currencies import ConvertedFloor, Currencies
from bidshade.targeting.deals import Deals
from bidshade.targeting.eligibility import Exclusion
from bidshade.targeting.floors import Floors, has_duration_floors
from bidshade.targeting.offer import Offer, Pricing

# Reading a member from its enum takes 0.1 microseconds in Python 3.11, and nearly every bid reads this one.
_SHADE = Pricing.SHADE


class Terms(Struct, gc=False):
    """What an imp's markets offer."""

    rate: Rate
    quantity: int
    offers: list[Offer]
    unmet_floors: list[Exclusion]
    """The ads under a floor that no bid can meet. They may still have an offer in another market."""

    def add(self, ads: AdSet, floor: ConvertedFloor | NoBid, pricing: Pricing, deal_id: str | None = None) -> None:
        if isinstance(floor, ConvertedFloor):
            offer = Offer(
                ads=ads,
                floor_micros=floor.account_micros,
                rate=self.rate,
                deal=deal_id,
                pricing=pricing,
                quantity=self.quantity,
                least_bid_micros=floor.bid_micros,
            )
            self.offers.append(offer)
        else:
            self.unmet_floors.append(Exclusion(reason=floor, ads=ads))


class Markets:
    def __init__(
        self, settings: Settings, campaigns: Sequence[CampaignAds], deals: Deals, floors: Floors, currencies: Currencies
    ) -> None:
        self._deals = deals
        self._floors = floors
        self._converted_floors = currencies.converted_floors
        self._open_auction_ads = union(ads for campaign, ads in campaigns if campaign.joins_open_auction)
        self._has_deal_only_ads = not all(campaign.joins_open_auction for campaign, _ in campaigns)
        self._second_price_exchanges = {
            name for name, exchange in settings.exchanges.items() if exchange.auction == "second"
        }

    def terms(self, ads: AdSet, request: BidRequest, imp: Imp, exchange: str, rate: Rate) -> Terms:
        quantity = round_up(imp.qty.multiplier, ONE_IMPRESSION) if imp.qty else ONE_IMPRESSION
        terms = Terms(rate=rate, quantity=quantity, offers=[], unmet_floors=[])
        if imp.pmp:
            for deal, admitted in self._deals.open_to(ads, imp.pmp.deals, exchange):
                self._add_by_floor(terms, admitted, imp, deal, self._deal_pricing(deal, request, exchange))
            if imp.pmp.private_auction:
                return terms

        if self._has_deal_only_ads:
            ads &= self._open_auction_ads
        pricing = self._auction_pricing(request.at, exchange)
        if (imp.video and has_duration_floors(imp.video)) or (imp.audio and has_duration_floors(imp.audio)):
            self._add_by_floor(terms, ads, imp, deal=None, pricing=pricing)
        elif ads:
            terms.add(ads, self._converted_floors[imp.bidfloor, imp.bidfloorcur, rate.code], pricing)
        return terms

    def _add_by_floor(self, terms: Terms, ads: AdSet, imp: Imp, deal: Deal | None, pricing: Pricing) -> None:
        for stated, group in self._floors.group_ads(ads, imp, deal, pricing).items():
            floor = self._converted_floors[stated.cpm, stated.currency, terms.rate.code]
            terms.add(group, floor, pricing, deal_id=deal.id if deal else None)

    def _deal_pricing(self, deal: Deal, request: BidRequest, exchange: str) -> Pricing:
        auction_type = deal.at or request.at
        if auction_type == AGREED_PRICE:
            return Pricing.FIXED
        return self._auction_pricing(auction_type, exchange)

    def _auction_pricing(self, auction_type: int, exchange: str) -> Pricing:
        # Second price is OpenRTB's default, so a request's word counts only if the exchange is configured that way.
        if auction_type == SECOND_PRICE and exchange in self._second_price_exchanges:
            return Pricing.VALUE
        return _SHADE
