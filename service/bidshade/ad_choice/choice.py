"""Choose the ad for one slot."""

import numpy as np
from msgspec import Struct

from bidshade.ad_choice.chance import Choice
from bidshade.ad_choice.clicks import ClickTable
from bidshade.ad_choice.optimism import upper_rates
from bidshade.ad_choice.rates import Indexes, estimate
from bidshade.ad_choice.rotation import PerMille, Rotation, appeal
from bidshade.ad_choice.sampler import Lineup, Lottery
from bidshade.ad_choice.strategies import Constants, PaperStrategy
from bidshade.auction.money import MAX_BUDGET, to_micros
from bidshade.campaigns.campaign import Ad
from bidshade.config import AdChoice

_CACHE_BYTES = 48_000_000
_ENTRY_BYTES = 1500
_MIN_SHARE_LEFT = 0.3
"""A rotation serves a request's later slots until drawing again and again would cost more than a new one."""
_PAPER = Constants()

_new = tuple.__new__


class _Only(Struct, gc=False):
    """A set that leaves nothing to draw."""

    paced_micros: float
    choice: Choice


class Chooser:
    """Build it on any thread, then use it from one: draws share a buffer."""

    def __init__(self, ads: list[Ad], table: ClickTable, settings: AdChoice, constants: Constants = _PAPER) -> None:
        rates = estimate(ads, table)
        keys, self._campaign = np.unique(np.array([ad.campaign_key for ad in ads], np.uint64), return_inverse=True)
        self._campaign_keys: list[int] = keys.tolist()
        campaigns = [ads[index].campaign for index in np.unique(self._campaign, return_index=True)[1].tolist()]

        values_micros = np.array([to_micros(campaign.value_cpm or 0) for campaign in campaigns], np.int64)
        weights = appeal(
            upper_rates(rates, rates.ads), np.array([ad.creative.reports_clicks for ad in ads], bool), self._campaign
        )
        self._per_mille = PerMille(values_micros[self._campaign], self._campaign, weights)

        cpc = np.array([campaign.value_cpc or 0.0 for campaign in campaigns])
        cpm_per_rate = 1000 * cpc.clip(max=MAX_BUDGET)[self._campaign]
        self._per_click = cpm_per_rate > 0
        paper = None
        if settings.strategy != "default":
            paper = PaperStrategy(settings, constants, table.impressions, table.gradient().probabilities())
        self._lottery = Lottery(rates, cpm_per_rate, paper, int(table.impressions))
        self._draw = self._lottery.draw

        self._sets: dict[int, _Only | Rotation | Lineup | None] = {}
        self.set_pace({})

    def set_pace(self, pace: dict[int, float]) -> None:
        """Rank by value × `pace[campaign_key]`, or × 1 for a campaign that is absent."""
        multipliers = np.array([pace.get(key, 1.0) for key in self._campaign_keys], np.float64)[self._campaign]
        self._per_mille.set_pace(multipliers)
        self._lottery.set_pace(multipliers)
        self._sets.clear()
        self._cached_bytes = 0
        # The last draw's seed, set and source, the ads taken from that, and the share of a rotation that is left.
        self._last: tuple[int, int, Rotation | Lineup, tuple[int, ...], float] | None = None

    def choose(self, eligible: int, page: str, floor_micros: int, seed: int, slot: int = 0) -> Choice | None:
        """One of the ads whose bits are set, or None if no paced value reaches the floor.

        The slots of a request share `seed`; `slot` counts the ads chosen so far, whose bits the caller has cleared.
        """
        found: _Only | Rotation | Lineup | None
        if slot and (last := self._last) and seed == last[0] and eligible == last[1] ^ 1 << last[3][-1]:
            # Each later slot has a set of its own. Laying those out would be slow, and would flood the cache.
            _, _, found, taken, left = last
        else:
            taken, left = (), 1.0
            try:
                found = self._sets[eligible]
            except KeyError:
                found = self._lay_out(eligible)
        if type(found) is _Only:
            return found.choice if found.paced_micros >= floor_micros else None
        if type(found) is Lineup:
            choice = self._draw(found, taken, page, floor_micros, seed, slot)
            if choice and (not found.rotation or self._per_click[choice[0]]):
                self._last = seed, eligible, found, (*taken, choice[0]), 1.0
            return choice
        if type(found) is Rotation and found.paced_micros >= floor_micros:
            index, value_micros, share = found.turn(seed, slot & 127, taken)
            if left - share > _MIN_SHARE_LEFT:
                self._last = seed, eligible, found, (*taken, index), left - share
            return _new(Choice, (index, value_micros, share / left, 0, 1.0))
        return None

    def _lay_out(self, eligible: int) -> _Only | Rotation | Lineup | None:
        packed = np.frombuffer(eligible.to_bytes((eligible.bit_length() + 7) // 8, "little"), np.uint8)
        ads: Indexes = np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0]
        per_click = ads[self._per_click[ads]]
        rotation = self._per_mille.rotate(ads) if len(per_click) < len(ads) else None
        found: _Only | Rotation | Lineup | None = rotation
        size = _ENTRY_BYTES + len(packed) + (24 * len(rotation.ads) if rotation else 0)
        if len(per_click):
            found = lineup = self._lottery.line_up(per_click, rotation)
            size += lineup.position.nbytes + 2 * lineup.weights.nbytes
        elif rotation and len(rotation.ads) == 1:
            found = _Only(rotation.paced_micros, Choice(*rotation.turn(0, 0)))
        if self._cached_bytes + size > _CACHE_BYTES:
            self._sets.clear()
            self._cached_bytes = 0
        self._cached_bytes += size
        self._sets[eligible] = found
        return found
