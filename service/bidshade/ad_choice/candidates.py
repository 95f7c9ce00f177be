"""The ads of one eligible set, laid out once so that each draw among them is quick.

Every candidate has a position in the arrays of a draw. The first few positions have fixed meanings.
"""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bidshade.ad_choice.arrays import Floats, Indexes, float_view
from bidshade.ad_choice.rotation import Rotation
from bidshade.ad_choice.weights import Weights

INELIGIBLE = 0
"""The position of all ads outside the set. Writing their weights here is faster than filtering them out."""
PER_MILLE = 1
"""The rotation of per-mille ads competes as one candidate."""
UNLISTED = 2
"""The position of all eligible ads that missed the shortlist."""
FIRST_LISTED = 3

_MAX_WITHOUT_SHORTLIST = 160
_SHORTLIST_BY_EACH_WEIGHT = 24
_TIE_BREAK = 1e-6
_MIN_UNLISTED_BOUND = 1e-300
_SMALL_CATALOG = 500


class Candidates(Struct, gc=False):
    listed_ads: memoryview
    """The indexes of the ads at the positions from `FIRST_LISTED` on."""
    exploit_weights: "memoryview[float]"
    """By position, on a page without history."""
    explore_weights: "memoryview[float]"
    position_of_ad: NDArray[Any]
    unlisted_bound: float
    """On a page without history, no unlisted ad has a higher exploiting weight. It is 0 only if all are listed."""
    rotation: Rotation | None

    def eligible_ads(self) -> Indexes:
        """All per-click ads of the set, listed or not."""
        return np.flatnonzero(self.position_of_ad != INELIGIBLE)

    def size_bytes(self) -> int:
        weights_bytes = self.exploit_weights.nbytes + self.explore_weights.nbytes
        return self.position_of_ad.nbytes + self.listed_ads.nbytes + weights_bytes


def tie_breakers(ad_count: int, seed: int) -> Floats:
    """Factors just above 1. Without them, the same few of many equal ads would make every table's shortlists."""
    return 1 + _TIE_BREAK * np.random.default_rng(seed).random(ad_count)


class CandidateLister:
    """Lays out eligible sets for one set of paced weights."""

    def __init__(self, ad_weights: Weights, tie_break: Floats) -> None:
        self._ad_weights = ad_weights
        # Negated, because partitioning puts the smallest first.
        self._exploit_order = -ad_weights.exploit * tie_break
        self._explore_order = -ad_weights.explore * tie_break

    def list_all(self, ads: Indexes, rotation: Rotation | None) -> Candidates:
        return self._lay_out(ads, listed=ads, unlisted_bound=0.0, rotation=rotation)

    def shortlist(self, ads: Indexes, rotation: Rotation | None) -> Candidates:
        """Of a long set, list only the best and the most promising ads. The others compete where they have history."""
        if len(ads) <= _MAX_WITHOUT_SHORTLIST:
            return self.list_all(ads, rotation)
        count = _SHORTLIST_BY_EACH_WEIGHT
        best_first = self._exploit_order[ads].argpartition(count)
        most_promising_first = self._explore_order[ads].argpartition(count)
        kept = {*best_first[:count].tolist(), *most_promising_first[:count].tolist()}

        next_best_ad = ads[best_first[count]]
        unlisted_bound = max(-self._exploit_order.item(next_best_ad), _MIN_UNLISTED_BOUND)
        return self._lay_out(ads, listed=ads[sorted(kept)], unlisted_bound=unlisted_bound, rotation=rotation)

    def _lay_out(self, ads: Indexes, listed: Indexes, unlisted_bound: float, rotation: Rotation | None) -> Candidates:
        size = FIRST_LISTED + len(listed)
        ad_count = len(self._ad_weights.exploit)
        # Narrow integers save memory in a large catalog, but each draw must then widen them to index with them.
        position_type = np.min_scalar_type(size) if ad_count > _SMALL_CATALOG else np.dtype(np.intp)
        position_of_ad = np.zeros(ad_count, position_type)
        position_of_ad[ads] = UNLISTED
        position_of_ad[listed] = np.arange(FIRST_LISTED, size)

        exploit_weights = np.zeros(size)
        explore_weights = np.zeros(size)
        exploit_weights[FIRST_LISTED:] = self._ad_weights.exploit[listed]
        explore_weights[FIRST_LISTED:] = self._ad_weights.explore[listed]
        return Candidates(
            listed_ads=listed.data,
            exploit_weights=float_view(exploit_weights),
            explore_weights=float_view(explore_weights),
            position_of_ad=position_of_ad,
            unlisted_bound=unlisted_bound,
            rotation=rotation,
        )
