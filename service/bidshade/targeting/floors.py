"""Which of a seller's floors applies to each ad: the deal's, the one for the ad's duration, or the imp's."""

import math
from collections.abc import Iterator

from msgspec import Struct

from bidshade.auction.money import MICROS, round_up
from bidshade.campaigns.ad_sets import NO_ADS, AdSet, without
from bidshade.openrtb.request import Deal, Imp, Player
from bidshade.targeting.index import Index
from bidshade.targeting.offer import Pricing


class StatedFloor(Struct, frozen=True, gc=False):
    cpm: float
    currency: str


class Floors:
    def __init__(self, media: Index[str], durations: Index[int]) -> None:
        self._media = media
        self._durations = durations

    def group_ads(self, ads: AdSet, imp: Imp, deal: Deal | None, pricing: Pricing) -> dict[StatedFloor, AdSet]:
        """The ads by the floor that applies to them. At a fixed price, ads that the deal gives none are left out."""
        groups: dict[StatedFloor, AdSet] = {}
        for group, player, seconds in self._split_by_duration(ads, imp, deal):
            if not group:
                continue
            floor = _deal_floor(deal, seconds) if deal else None
            if floor is None:
                if pricing is Pricing.FIXED:
                    continue
                floor = _imp_floor(imp, player, seconds)
            groups[floor] = groups.get(floor, NO_ADS) | group
        return groups

    def _split_by_duration(self, ads: AdSet, imp: Imp, deal: Deal | None) -> Iterator[tuple[AdSet, Player | None, int]]:
        """Groups of ads, each with its player and its seconds. Ads whose duration sets no floor come last, with 0."""
        untimed = ads
        for media, player in (("video", imp.video), ("audio", imp.audio)):
            if player is None:
                continue
            if has_duration_floors(player) or (deal and has_duration_floors(deal)):
                timed = ads & self._media.having(media)
                untimed = without(untimed, timed)
                for seconds, of_this_duration in self._durations.ads_by_key.items():
                    yield timed & of_this_duration, player, seconds
        yield untimed, None, 0


def _deal_floor(deal: Deal, seconds: int) -> StatedFloor | None:
    cpm = deal.bidfloor
    if seconds:
        cpm = max(cpm, _duration_floor_cpm(deal, seconds))
    return StatedFloor(cpm, deal.bidfloorcur) if cpm else None


def _imp_floor(imp: Imp, player: Player | None, seconds: int) -> StatedFloor:
    duration_cpm = _duration_floor_cpm(player, seconds) if player else 0.0
    return StatedFloor(duration_cpm or imp.bidfloor, imp.bidfloorcur)


def has_duration_floors(terms: Deal | Player) -> bool:
    return bool(terms.mincpmpersec or terms.durfloors)


def _duration_floor_cpm(terms: Deal | Player, seconds: int) -> float:
    """The highest of the floor per second and the floors of the ranges that hold this duration."""
    cpm = round_up(terms.mincpmpersec, MICROS) * seconds / MICROS
    for duration_range in terms.durfloors:
        if duration_range.mindur <= seconds <= (duration_range.maxdur or math.inf):
            cpm = max(cpm, duration_range.bidfloor)
    return cpm
