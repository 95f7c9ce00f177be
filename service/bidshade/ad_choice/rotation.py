"""Ads valued per mille. Their value is known, so the best one wins; equal campaigns and their creatives take turns."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.chance import MULTIPLIERS, PRIME
from bidshade.ad_choice.rates import Indexes
from bidshade.ad_choice.strategies import Floats

_APPEAL_POWER = 3


def appeal(upper_rate: Floats, counted: NDArray[np.bool_], campaign: Indexes) -> Floats:
    """Weights among a campaign's creatives. One whose clicks are not counted gets the average of the others."""
    weights = np.where(counted, upper_rate**_APPEAL_POWER + 1e-100, 0)
    average = np.bincount(campaign, weights) / np.bincount(campaign, counted).clip(1)
    return np.where(counted, weights, np.where(average > 0, average, 1)[campaign])


class Rotation(NamedTuple):
    """The ads of one eligible set that have the highest paced value."""

    paced_micros: float
    values_micros: memoryview
    """Of all ads, eligible or not."""
    ads: memoryview
    shares: "memoryview[Any]"
    cumulative: "memoryview[Any]"

    def turn(self, seed: int, stream: int, taken: tuple[int, ...] = ()) -> tuple[int, int, float]:
        """An ad that is not taken, its value, and its share of the whole rotation."""
        while True:
            seed = seed * MULTIPLIERS[stream] % PRIME
            position = bisect_right(self.cumulative, seed / PRIME)
            if (index := self.ads[position]) not in taken:
                return index, self.values_micros[index], self.shares[position]
            seed += 1


class PerMille:
    def __init__(self, values_micros: NDArray[np.int64], campaign: Indexes, appeal: Floats) -> None:
        self._values_micros, self._campaign, self._appeal = values_micros, campaign, appeal

    def set_pace(self, pace: Floats) -> None:
        self._paced_micros = pace * self._values_micros

    def rotate(self, ads: Indexes) -> Rotation | None:
        values = self._paced_micros[ads]
        best = values.item(values.argmax()) if len(ads) else 0
        if best <= 0:
            return None
        ads = ads[values == best]
        shares, owner = self._appeal[ads], self._campaign[ads]
        shares /= np.bincount(owner, shares)[owner]
        cumulative = shares.cumsum()
        total = cumulative[-1]
        return Rotation(best, self._values_micros.data, ads.data, (shares / total).data, (cumulative / total).data)
