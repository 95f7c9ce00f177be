"""The draw among ads valued per click.

Every strategy mixes two draws: one exploits the estimated values, and one explores. Both have explicit weights, so
the probability of a choice is exact. A draw is a handful of numpy calls, and needs no cache by page.
"""

from bisect import bisect_right

import numpy as np

from bidshade.ad_choice.arrays import Floats, Indexes, float_view
from bidshade.ad_choice.candidates import (
    FIRST_LISTED,
    INELIGIBLE,
    PER_MILLE,
    UNLISTED,
    CandidateLister,
    Candidates,
    tie_breakers,
)
from bidshade.ad_choice.chance import Choice, fast_choice
from bidshade.ad_choice.clicks import page_key
from bidshade.ad_choice.randomness import SECOND_SLOT_STREAMS, SLOT_LIMIT, SLOT_STREAMS, uniform
from bidshade.ad_choice.rotation import Rotation
from bidshade.ad_choice.strategies import Arm, Knowledge, RankingStrategy, Strategy
from bidshade.ad_choice.weights import EXPLOIT_POWER, Weights
from bidshade.ad_choice.workspace import Workspace, Workspaces
from bidshade.auction.money import MAX_CPM, MICROS

_NO_HISTORY = -1
"""The row of a page that the table does not know. Arrays by page row have a last entry for it."""
_MAX_MICROS = MAX_CPM * MICROS
_FLOOR_TOLERANCE_MICROS = 0.001
"""An ad worth exactly the floor must reach it, in spite of rounding in its weight."""
_EXPLOIT_ROOT = 1 / EXPLOIT_POWER

_NO_ADS: Indexes = np.zeros(0, np.intp)
_POSITION_TYPE = np.dtype(np.intp)
# numpy takes an array as an argument faster than it takes a Python number.
_UNLISTED_AS_ARRAY = np.array(UNLISTED)


def _exploit_weights(cpm: Floats) -> Floats:
    weights: Floats = cpm.clip(max=MAX_CPM) ** EXPLOIT_POWER
    return weights


class Sampler:
    """Call `set_pace` before anything else."""

    def __init__(self, strategy: Strategy, knowledge: Knowledge) -> None:
        rates = knowledge.rates
        cpm_per_ctr = knowledge.cpm_per_ctr
        ad_count = len(cpm_per_ctr)

        self._strategy = strategy
        self._ranking = strategy if isinstance(strategy, RankingStrategy) else None
        self._ad_of_pair = rates.ad_of_pair
        self._page_keys = rates.page_keys.data
        self._page_start = rates.page_start.data
        # Turns a CPM on an average page into micros on this page.
        self._micros_per_cpm = float_view(MICROS * np.append(rates.page_factor, 1))
        # No ad is worth more than if every impression were clicked.
        self._max_value_micros = float_view(MICROS * cpm_per_ctr)

        self._unpaced_ad_weights = Weights(
            exploit=_exploit_weights(rates.ads.ctr * cpm_per_ctr),
            explore=strategy.ad_explore_weights,
        )
        self._unpaced_pair_weights = Weights(
            exploit=_exploit_weights(rates.pairs.ctr * cpm_per_ctr[rates.ad_of_pair]),
            explore=strategy.pair_explore_weights,
        )
        self._tie_break = tie_breakers(ad_count, seed=int(knowledge.impressions))
        self._workspaces = Workspaces(capacity=FIRST_LISTED + ad_count)
        self._all_positions = np.arange(FIRST_LISTED + ad_count)

    def set_pace(self, pace_of_ad: Floats) -> None:
        """Candidates made before this are stale."""
        self._pace_of_ad = float_view(pace_of_ad)
        factors = Weights(exploit=pace_of_ad**EXPLOIT_POWER, explore=self._strategy.explore_pace(pace_of_ad))
        self._ad_weights = self._unpaced_ad_weights.times(factors)
        self._pair_weights = self._unpaced_pair_weights.times(factors.take(self._ad_of_pair))
        self._lister = CandidateLister(self._ad_weights, self._tie_break)

    def candidates(self, per_click_ads: Indexes, rotation: Rotation | None) -> Candidates:
        if self._ranking is not None:
            # A shortlist could miss some of the n best ads on a page.
            return self._lister.list_all(per_click_ads, rotation)
        return self._lister.shortlist(per_click_ads, rotation)

    def draw(
        self, candidates: Candidates, taken: tuple[int, ...], page: str, floor_micros: int, seed: int, slot: int
    ) -> Choice | None:
        """One of the candidates that reach the floor, other than the per-click ads `taken` by earlier slots."""
        if floor_micros > _MAX_MICROS:
            return None
        page_row = self._page_row(page)
        micros_per_cpm = self._micros_per_cpm[page_row]

        # Weigh the candidates on this page, and remove those that may not be chosen.
        workspace, added_ads = self._weigh(candidates, taken, page_row)
        for ad_index in taken:
            workspace.remove(candidates.position_of_ad.item(ad_index))
        if floor_micros:
            workspace.remove_below(_floor_weight(floor_micros, micros_per_cpm))
        rotation = candidates.rotation
        if rotation is not None and rotation.paced_micros >= floor_micros:
            workspace.exploit_view[PER_MILLE] = (rotation.paced_micros / micros_per_cpm) ** EXPLOIT_POWER

        # The chosen ad's value is read from its exploiting weight, which ranking may erase.
        value_weights = workspace.exploit_view
        if self._ranking is not None:
            value_weights = float_view(workspace.exploit.copy())
            self._ranking.keep_best(workspace.exploit, workspace.explore, slot)

        workspace.add_up()
        if not workspace.exploit_total:
            # No listed ad is left, but an unlisted one may still reach the floor.
            if candidates.unlisted_bound > _floor_weight(floor_micros, micros_per_cpm):
                all_listed = self._lister.list_all(candidates.eligible_ads(), rotation)
                return self.draw(all_listed, taken, page, floor_micros, seed, slot)
            return None

        # Draw a position, by exploring or by exploiting.
        arm = self._strategy.draw_arm(seed)
        explore_rate = 0.0
        if workspace.explore_total:
            explore_rate = self._strategy.explore_rate(
                slot, arm, page_row, workspace.exploit_total, workspace.explore_total
            )
        position, probability = workspace.draw(explore_rate, uniform(seed, SLOT_STREAMS[slot % SLOT_LIMIT]))

        # Look up the ad at that position, and its value.
        if position == PER_MILLE and rotation is not None:
            return _draw_per_mille(rotation, probability, arm, seed, slot)
        value_weight = value_weights[position]
        if not value_weight:
            # The weight has underflowed, so the ad is worth less than a micro.
            return None
        ad_index = _ad_at(position, candidates, added_ads)
        value_micros = self._value_micros(ad_index, value_weight, micros_per_cpm)
        return fast_choice(ad_index, value_micros, probability, arm.number, arm.probability)

    def choose_sole_ad(self, ad_index: int, page: str, floor_micros: int, seed: int) -> Choice | None:
        """What `draw` would return for a set of just this ad, without the cost of a draw."""
        if floor_micros > _MAX_MICROS:
            return None
        page_row = self._page_row(page)
        micros_per_cpm = self._micros_per_cpm[page_row]
        weight = self._exploit_weight(ad_index, page_row)
        if not weight:
            return None
        if floor_micros and weight < _floor_weight(floor_micros, micros_per_cpm):
            return None
        arm = self._strategy.draw_arm(seed)
        value_micros = self._value_micros(ad_index, weight, micros_per_cpm)
        return fast_choice(ad_index, value_micros, 1.0, arm.number, arm.probability)

    def _exploit_weight(self, ad_index: int, page_row: int) -> float:
        if page_row != _NO_HISTORY:
            start = self._page_start[page_row]
            end = self._page_start[page_row + 1]
            matches = (self._ad_of_pair[start:end] == ad_index).nonzero()[0]
            if len(matches):
                return self._pair_weights.exploit.item(start + matches.item())
        return self._ad_weights.exploit.item(ad_index)

    def _page_row(self, page: str) -> int:
        key = page_key(page)
        row = bisect_right(self._page_keys, key) - 1
        if row >= 0 and self._page_keys[row] == key:
            return row
        return _NO_HISTORY

    def _weigh(self, candidates: Candidates, taken: tuple[int, ...], page_row: int) -> tuple[Workspace, Indexes]:
        """A workspace with the candidates' weights on this page, and the unlisted ads that were added at its end."""
        size = len(candidates.exploit_weights)
        workspace = self._workspaces[size]
        workspace.exploit_view[:] = candidates.exploit_weights
        workspace.explore_view[:] = candidates.explore_weights
        if page_row == _NO_HISTORY:
            return workspace, _NO_ADS

        start = self._page_start[page_row]
        end = self._page_start[page_row + 1]
        ads_with_history = self._ad_of_pair[start:end]
        positions = candidates.position_of_ad[ads_with_history].astype(_POSITION_TYPE, copy=False)

        added_ads = _NO_ADS
        if candidates.unlisted_bound:
            # An ad that missed the shortlist competes on the pages where it has history.
            added = _unlisted_and_free(ads_with_history, positions, taken)
            added_ads = ads_with_history[added]
            positions[added] = self._all_positions[size : size + len(added)]
            workspace = self._workspaces[size + len(added)]

        workspace.exploit[positions] = self._pair_weights.exploit[start:end]
        workspace.explore[positions] = self._pair_weights.explore[start:end]
        workspace.remove(INELIGIBLE)
        return workspace, added_ads

    def _value_micros(self, ad_index: int, exploit_weight: float, micros_per_cpm: float) -> int:
        """The unpaced value that an exploiting weight stands for."""
        value_micros: float = exploit_weight**_EXPLOIT_ROOT * micros_per_cpm / self._pace_of_ad[ad_index]
        max_micros = self._max_value_micros[ad_index]
        return round(value_micros if value_micros < max_micros else max_micros)


def _floor_weight(floor_micros: int, micros_per_cpm: float) -> float:
    """The exploiting weight of an ad that just reaches the floor."""
    return ((floor_micros - _FLOOR_TOLERANCE_MICROS) / micros_per_cpm) ** EXPLOIT_POWER


def _unlisted_and_free(ads: Indexes, positions: Indexes, taken: tuple[int, ...]) -> Indexes:
    """The places in `ads` of those that missed the shortlist and that no earlier slot has taken."""
    unlisted: Indexes = np.equal(positions, _UNLISTED_AS_ARRAY).nonzero()[0]
    if not taken:
        return unlisted
    is_free = [ad_index not in taken for ad_index in ads[unlisted].tolist()]
    return unlisted[is_free]


def _ad_at(position: int, candidates: Candidates, added_ads: Indexes) -> int:
    place = position - FIRST_LISTED
    listed_count = len(candidates.listed_ads)
    if place < listed_count:
        return candidates.listed_ads[place]
    return added_ads.item(place - listed_count)


def _draw_per_mille(rotation: Rotation, rotation_probability: float, arm: Arm, seed: int, slot: int) -> Choice:
    """The rotation has won against the per-click ads, and a second draw picks one of its ads."""
    position = rotation.draw_position(seed, SECOND_SLOT_STREAMS[slot % SLOT_LIMIT])
    ad_index = rotation.ads[position]
    probability = rotation_probability * rotation.shares[position]
    return fast_choice(ad_index, rotation.value_micros_of_ad[ad_index], probability, arm.number, arm.probability)
