"""Which ads may bid for each imp of a request, and on what terms."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bidshade.auction.currency import Rate, rate_table
from bidshade.auction.money import MAX_CPM, MICROS, ONE_IMPRESSION, round_up
from bidshade.campaigns.campaign import Campaign, list_ads, stable_key
from bidshade.config import Settings
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import BAD_IMP, BidRequest, Deal, Imp, Player, Words, words
from bidshade.targeting.index import Index, Refusal, Verdict, judge
from bidshade.targeting.offer import Offer, Pricing
from bidshade.targeting.request_rules import RequestRules
from bidshade.targeting.slot_rules import SlotRules

_SECOND_PRICE, _AGREED_PRICE = 2, 3
_SHADE, _VALUE = Pricing.SHADE, Pricing.VALUE


class Catalog:
    def __init__(self, settings: Settings, campaigns: Sequence[Campaign]) -> None:
        self.ads = list_ads(campaigns)
        self._all = (1 << len(self.ads)) - 1
        owned, first = [], 0
        for campaign in campaigns:
            owned.append((((1 << len(campaign.creatives)) - 1) << first, campaign))
            first += len(campaign.creatives)
        self.campaign_sets = {stable_key(campaign.id): ads for ads, campaign in owned}
        self._unpaused = sum(ads for ads, campaign in owned if not campaign.paused)
        self._flights = [(*campaign.flight(), ads) for ads, campaign in owned if campaign.start or campaign.end]
        self._open = sum(ads for ads, c in owned if (not c.deals if c.open_auction is None else c.open_auction))
        self._has_closed = self._open != self._all
        self._deals = Index((ads, campaign.deals) for ads, campaign in owned)
        self._request_rules = RequestRules(settings, self.ads, owned)
        self._slot_rules = SlotRules(settings, self.ads)
        self._second_price = {name for name, exchange in settings.exchanges.items() if exchange.auction == "second"}
        self._rates = rate_table(settings.currency, settings.rates)
        self._bid_rates = Memo(self._bid_rate)
        self._floors = Memo(self._convert_floor)

    def running(self, now: float) -> int:
        """The ads of campaigns that are not paused, and are in flight."""
        return self._unpaused & ~sum(ads for start, end, ads in self._flights if not start <= now < end)

    def offers(self, request: BidRequest, exchange: str) -> list[list[Offer] | NoBid]:
        """An entry for each imp: its offers, deals first, or the rule that refused the last ads left."""
        imps = request.imp if len(request.imp) == 1 else _distinct(request.imp)
        rate = self._bid_rates[request.cur] if request.cur else self._unstated_rate(imps)
        verdicts = self._request_rules.verdicts(request, exchange)
        allowed = self._all
        for verdict in verdicts:
            if verdict.refusals:
                allowed = verdict.ads if allowed is self._all else allowed & verdict.ads
        entries: list[list[Offer] | NoBid] = []
        for imp in imps:
            offers: list[Offer] = []
            slot = self._slot_rules.verdict(imp)
            ads = slot.ads if allowed is self._all else slot.ads & allowed
            if ads and rate:
                self._add_offers(offers, ads, request, imp, exchange, rate)
            entries.append(offers or self._reason(request, imp, exchange, rate, verdicts))
        return entries

    def explain(self, request: BidRequest, exchange: str) -> list[list[NoBid | None]]:
        """For each imp and each of `ads`, the first rule that it breaks, or None if it may bid."""
        imps = _distinct(request.imp)
        rate = self._bid_rates[request.cur] if request.cur else self._unstated_rate(imps)
        verdicts = self._request_rules.verdicts(request, exchange)
        explained = []
        for imp in imps:
            reasons: list[NoBid | None] = [None] * len(self.ads)
            for reason, refused in judge(self._all, self._refusals(request, imp, exchange, rate, verdicts)).refusals:
                for i, bit in enumerate(reversed(f"{refused:b}")):
                    if bit == "1":
                        reasons[i] = reason
            explained.append(reasons)
        return explained

    def _reason(
        self, request: BidRequest, imp: Imp, exchange: str, rate: Rate | None, verdicts: list[Verdict]
    ) -> NoBid:
        left = self._all
        if left:
            for reason, refused in self._refusals(request, imp, exchange, rate, verdicts):
                if not (left := left ^ (left & refused)):
                    return reason
        return NoBid.NO_CAMPAIGN

    def _refusals(
        self, request: BidRequest, imp: Imp, exchange: str, rate: Rate | None, verdicts: list[Verdict]
    ) -> Iterator[Refusal]:
        if not (imp.banner or imp.video or imp.audio or imp.native):
            yield NoBid.BAD_IMP, self._all
        if rate is None:
            yield NoBid.CURRENCY, self._all
            return
        slot = self._slot_rules.verdict(imp)
        for verdict in (slot, *verdicts):
            yield from verdict.refusals
        offers: list[Offer] = []
        failures = self._add_offers(offers, slot.ads, request, imp, exchange, rate)
        left = slot.ads
        for offer in offers:
            left ^= left & offer.ads
        unpriced = [(reason, refused & left) for reason, refused in failures]
        yield NoBid.DEAL, judge(left, unpriced).ads
        yield from unpriced

    def _bid_rate(self, cur: Words) -> Rate | None:
        """The account's currency if the seller takes it."""
        accepted = words(cur) or {"usd"}
        return next((rate for code, rate in self._rates.items() if code.lower() in accepted), None)

    def _unstated_rate(self, imps: list[Imp]) -> Rate | None:
        """A seller that lists no currencies may ignore ours, so bid in dollars or in the currency of its floors."""
        return self._rates.get("USD") or self._bid_rates[tuple(imp.bidfloorcur for imp in imps)]

    def _add_offers(
        self, offers: list[Offer], ads: int, request: BidRequest, imp: Imp, exchange: str, rate: Rate
    ) -> list[Refusal]:
        """Returns the ads that a floor stopped."""
        failures: list[Refusal] = []
        quantity = round_up(imp.qty.multiplier, ONE_IMPRESSION) if imp.qty else ONE_IMPRESSION
        markets: list[tuple[Deal | None, int]] = []
        if imp.pmp:
            markets += self._deal_markets(ads, imp.pmp.deals, exchange)
        if not (imp.pmp and imp.pmp.private_auction):
            markets.append((None, ads & self._open if self._has_closed else ads))
        for deal, members in markets:
            at = (deal and deal.at) or request.at
            pricing = _VALUE if at == _SECOND_PRICE and exchange in self._second_price else _SHADE
            if deal and at == _AGREED_PRICE:
                pricing = Pricing.FIXED
            if deal or imp.video or imp.audio:
                groups = self._group_by_floor(members, imp, deal, pricing)
            else:
                groups = {(imp.bidfloor, imp.bidfloorcur): members}
            for (floor, currency), group in groups.items():
                micros = self._floors[floor, currency, rate.code]
                if not isinstance(micros, tuple):
                    failures.append((micros, group))
                elif group:
                    offers.append(
                        Offer(group, micros[0], rate, deal.id if deal else None, pricing, quantity, micros[1])
                    )
        return failures

    def _deal_markets(self, ads: int, deals: Sequence[Deal], exchange: str) -> Iterator[tuple[Deal, int]]:
        ours = [deal for deal in deals if deal.id in self._deals.sets]
        ids = Counter(deal.id for deal in ours) if len(ours) > 1 else {}
        for deal in ours:
            # With one id on two deals, the seller could hold a bid to either's terms.
            if ids.get(deal.id, 1) == 1 and (not deal.wseat or self._request_rules.has_seat(exchange, deal.wseat)):
                members = ads & self._deals.sets[deal.id]
                yield (
                    deal,
                    members & self._request_rules.advertised_by(deal.wadomain) if words(deal.wadomain) else members,
                )

    def _group_by_floor(self, ads: int, imp: Imp, deal: Deal | None, pricing: Pricing) -> dict[tuple[float, str], int]:
        """The first floor that is stated applies: the deal's, the one for the ad's duration, the imp's."""
        groups: dict[tuple[float, str], int] = defaultdict(int)
        kinds: list[tuple[int, Player | None, int]] = []
        for media, player in (("video", imp.video), ("audio", imp.audio)):
            if player and (player.mincpmpersec or player.durfloors or (deal and (deal.mincpmpersec or deal.durfloors))):
                timed = ads & self._slot_rules.media.any_of([media])
                ads ^= timed
                kinds += [
                    (timed & alike, player, seconds) for seconds, alike in self._slot_rules.durations.sets.items()
                ]
        for members, player, seconds in [*kinds, (ads, None, 0)]:
            if not members:
                continue
            if deal and (floor := max(deal.bidfloor, _duration_floor(deal, seconds))):
                groups[floor, deal.bidfloorcur] |= members
            elif pricing is not Pricing.FIXED:
                groups[(player and _duration_floor(player, seconds)) or imp.bidfloor, imp.bidfloorcur] |= members
        return groups

    def _convert_floor(self, key: tuple[float, str, str]) -> tuple[int, int] | NoBid:
        """A floor in the account's currency, then in the bid's."""
        floor, currency, bid_currency = key
        if not floor:
            return 0, 0
        if not (stated := self._rates.get(currency.strip().upper() or "USD")):
            return NoBid.CURRENCY
        rate = self._rates[bid_currency]
        least = -(
            -round_up(floor, MICROS) * stated.numerator * rate.denominator // (stated.denominator * rate.numerator)
        )
        in_account = rate.to_account(least)
        return (in_account, least) if in_account <= MAX_CPM * MICROS else NoBid.FLOOR


def _duration_floor(terms: Deal | Player, seconds: int) -> float:
    """Where ranges overlap, the highest."""
    if not seconds:
        return 0.0
    ranges = (each.bidfloor for each in terms.durfloors if each.mindur <= seconds <= (each.maxdur or math.inf))
    return max([round_up(terms.mincpmpersec, MICROS) * seconds / MICROS, *ranges])


def _distinct(imps: list[Imp]) -> list[Imp]:
    """A bid for an id that two imps share could be held to either's terms."""
    ids = [imp.id for imp in imps]
    if len(set(ids)) == len(ids):
        return imps
    return [imp if ids.count(imp.id) == 1 else BAD_IMP for imp in imps]
