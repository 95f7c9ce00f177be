"""The draw among ads valued per click.

Every strategy mixes two draws: one exploits the honest values, and one explores. Both have explicit weights, so
the probability of a choice is exact. A draw is a handful of numpy calls on one buffer, and needs no cache by page.
"""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice import optimism
from bidshade.ad_choice.chance import MULTIPLIERS, PRIME, Choice
from bidshade.ad_choice.clicks import page_key
from bidshade.ad_choice.rates import Indexes, Rates
from bidshade.ad_choice.rotation import Rotation
from bidshade.ad_choice.strategies import Floats, PaperStrategy, Weights
from bidshade.auction.money import MAX_CPM, MICROS

_POWER = 32
"""An exploiting weight is a CPM to this power: near ties share the traffic; an ad worth 20% less gets a thousandth."""
_ROOT, _TO_EXPLORING = 1 / _POWER, optimism.POWER / _POWER
_MAX_MICROS = MAX_CPM * MICROS

_INELIGIBLE, _PER_MILLE, _OFF_LIST, _FIRST = range(4)
"""Positions in the buffer: a bin for ineligible ads, the rotation, a mark, and the first listed ad."""
_LONGEST = 160
_SHORTLIST = 24
_SMALL_CATALOG = 500
"""Up to this many ads, a line-up spends memory on positions that need no conversion."""
_REQUEST_STREAM = MULTIPLIERS[127]

# numpy takes an array as an argument faster than it takes a Python number.
_NOTHING, _OFF_LIST_ARRAY = np.array(0j), np.array(_OFF_LIST)
_accumulate, _less, _equal, _intp, _new = np.add.accumulate, np.less, np.equal, np.dtype(np.intp), tuple.__new__


class Lineup(NamedTuple):
    """One eligible set, laid out for the buffer."""

    ads: memoryview
    weights: Weights
    """On a page without history; those of `ads[i]` are at `_FIRST + i`."""
    position: NDArray[Any]
    """Of every ad."""
    off_list: float
    """A long set lists only its best ads; the others compete where they have history. This bounds their weights."""
    rotation: Rotation | None


class Lottery:
    def __init__(self, rates: Rates, cpm_per_rate: Floats, paper: PaperStrategy | None, seed: int) -> None:
        """Without `paper` the strategy is `default`. `seed` breaks ties for a place on a shortlist."""
        self._paper = paper
        self._pair_ad = rates.pair_ad
        self._pages, self._page_start = rates.pages.data, rates.page_start.data
        # Weights leave out the page's factor, which all ads valued per click share.
        self._unit: Any = (MICROS * np.append(rates.page_factor, 1)).data
        self._certain_micros: Any = (MICROS * cpm_per_rate).data
        if paper:
            explore = paper.promotion(rates.ads.shown), paper.promotion(rates.pairs.shown)
        else:
            of_ads, of_pairs, urge = optimism.exploring_weights(rates, cpm_per_rate)
            explore = of_ads, of_pairs
            self._most: Any = urge.most.data
            self._odds: Any = urge.odds.data
        values = rates.ads.mean * cpm_per_rate, rates.pairs.mean * cpm_per_rate[rates.pair_ad]
        self._unpaced = [cpm.clip(max=MAX_CPM) ** _POWER + 1j * more for cpm, more in zip(values, explore, strict=True)]
        self._jitter = 1 + 1e-6 * np.random.default_rng(seed).random(len(cpm_per_rate))

        self._buffer, self._sums = np.zeros((2, _FIRST + len(cpm_per_rate)), np.complex128)
        self._mask = np.zeros(len(self._buffer), bool)
        # A memoryview reads and writes single numbers several times faster than its array.
        self._cells: Any = tuple(part.data for both in (self._buffer, self._sums) for part in (both.real, both.imag))
        self._counting = np.arange(len(self._buffer))
        self._floor = np.array(0.0)
        self._views: dict[int, tuple[Weights, Floats, Weights, NDArray[np.bool_]]] = {}

    def set_pace(self, pace: Floats) -> None:
        """One multiplier an ad. Line-ups made before this are stale."""
        self._pace: Any = pace.data
        exploit = pace**_POWER
        factors = np.stack([exploit, exploit > 0 if self._paper else pace**optimism.POWER], axis=1)
        self._weights, self._pair_weights = (
            (weights.view(np.float64) * by.ravel()).view(np.complex128)
            for weights, by in zip(self._unpaced, (factors, factors.take(self._pair_ad, 0)), strict=True)
        )
        self._ranks = -self._weights.real * self._jitter, -self._weights.imag * self._jitter

    def line_up(self, ads: Indexes, rotation: Rotation | None, *, whole: bool = False) -> Lineup:
        listed, off_list = ads, 0.0
        if len(ads) > _LONGEST and not (self._paper or whole):
            best, most_promising = (rank[ads].argpartition(_SHORTLIST) for rank in self._ranks)
            listed = ads[sorted({*best[:_SHORTLIST].tolist(), *most_promising[:_SHORTLIST].tolist()})]
            off_list = max(-self._ranks[0].item(ads[best[_SHORTLIST]]), 1e-300)
        size, count = _FIRST + len(listed), len(self._weights)
        position = np.zeros(count, np.min_scalar_type(size) if count > _SMALL_CATALOG else _intp)
        position[ads] = _OFF_LIST
        position[listed] = self._counting[_FIRST:size]
        weights = np.zeros(size, np.complex128)
        weights[_FIRST:] = self._weights[listed]
        return Lineup(listed.data, weights, position, off_list, rotation)

    def _view(self, size: int) -> tuple[Weights, Floats, Weights, NDArray[np.bool_]]:
        views = self._views[size] = self._buffer[:size], self._buffer.real[:size], self._sums[:size], self._mask[:size]
        return views

    def draw(
        self, lineup: Lineup, taken: tuple[int, ...], page: str, floor_micros: int, seed: int, slot: int
    ) -> Choice | None:
        """Among the line-up, less the per-click ads in `taken`."""
        if floor_micros > _MAX_MICROS:
            return None
        listed, base, position, off_list, rotation = lineup
        exploit, explore, exploit_sums, explore_sums = self._cells
        size = len(base)
        weights, values, sums, mask = self._views.get(size) or self._view(size)
        weights[...] = base

        key = page_key(page)
        row = bisect_right(self._pages, key) - 1
        if row >= 0 and self._pages[row] == key:
            start, end = self._page_start[row], self._page_start[row + 1]
            ads = self._pair_ad[start:end]
            positions = position[ads].astype(_intp, copy=False)
            if off_list:
                extra = _equal(positions, _OFF_LIST_ARRAY).nonzero()[0]
                if taken:
                    extra = extra[[index not in taken for index in ads[extra].tolist()]]
                positions[extra] = self._counting[size : size + len(extra)]
                size += len(extra)
                weights, values, sums, mask = self._views.get(size) or self._view(size)
            weights[positions] = self._pair_weights[start:end]
            exploit[_INELIGIBLE] = explore[_INELIGIBLE] = exploit[_OFF_LIST] = explore[_OFF_LIST] = 0.0
        else:
            row = -1
        for index in taken:
            weights[position.item(index)] = 0
        unit = self._unit[row]
        if floor_micros:
            self._floor[()] = ((floor_micros - 0.001) / unit) ** _POWER
            weights[_less(values, self._floor, mask)] = _NOTHING
        if rotation and rotation.paced_micros >= floor_micros:
            exploit[_PER_MILLE] = (rotation.paced_micros / unit) ** _POWER

        honest = exploit
        if paper := self._paper:
            honest = values.copy().data
            paper.rank(weights, slot)
        _accumulate(weights, 0, None, sums)
        exploit_total, explore_total = exploit_sums[size - 1], explore_sums[size - 1]
        if not exploit_total:
            if off_list > ((floor_micros - 0.001) / unit) ** _POWER:
                everyone = self.line_up(position.nonzero()[0], rotation, whole=True)
                return self.draw(everyone, taken, page, floor_micros, seed, slot)
            return None
        if paper:
            epsilon, arm, arm_probability = paper.epsilon(slot, seed * _REQUEST_STREAM % PRIME / PRIME)
        else:
            odds = self._odds[row] * explore_total
            epsilon, arm, arm_probability = self._most[row] * odds / (odds + exploit_total**_TO_EXPLORING), 0, 1.0
        if not explore_total:
            epsilon, explore_total = 0.0, 1.0

        u = seed * MULTIPLIERS[slot & 127] % PRIME / PRIME
        if u < epsilon:
            at = bisect_right(explore_sums, u / epsilon * explore_total, 0, size - 1)
        else:
            at = bisect_right(exploit_sums, (u - epsilon) / (1 - epsilon) * exploit_total, 0, size - 1)
        probability = (1 - epsilon) * exploit[at] / exploit_total + epsilon * explore[at] / explore_total
        if at == _PER_MILLE and rotation:
            index, value_micros, share = rotation.turn(seed, ~(slot & 127))
            return Choice(index, value_micros, probability * share, arm, arm_probability)
        if not (weight := honest[at]):
            # It is worth less than a micro.
            return None
        index = listed[at - _FIRST] if at < len(base) else ads.item(extra.item(at - len(base)))
        value, most = weight**_ROOT * unit / self._pace[index], self._certain_micros[index]
        return _new(Choice, (index, round(value if value < most else most), probability, arm, arm_probability))
