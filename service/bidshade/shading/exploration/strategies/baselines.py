"""The strategies that keep no tables."""

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats
from bidshade.shading.exploration.strategy import ExplorationStrategy, Proposal, highest_utility, most_effective
from bidshade.shading.exploration.utility import entropy, entropy_gain
from bidshade.shading.scoring import Scored
from bidshade.shading.stored import Arrays

_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)
_PRICE_STREAM = 1
_PRIORITY_STREAM = 2


class ShadingOnly(ExplorationStrategy):
    """Never explores."""

    explores = False

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        return Proposal(rung=scored.candidates.shaded_rung, priority=np.zeros(len(cost), np.float32))


class RandomBids(ExplorationStrategy):
    """Explores random requests, at the rung nearest to a uniformly random price."""

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        candidates = scored.candidates
        ids = scored.requests.ids
        ceiling = candidates.ceiling()
        below_ceiling = _uniform(ids, _PRICE_STREAM) * (ceiling - candidates.lowest_bid)
        drawn_margin = (candidates.value - ceiling) + below_ceiling
        nearness = 1 / (1 + np.abs(candidates.margin - drawn_margin[:, None]))
        nearest = highest_utility(nearness, candidates)
        priority = np.where(nearest.priority > 0, _uniform(ids, _PRIORITY_STREAM), 0)
        return Proposal(rung=nearest.rung, priority=priority)


class HighestEntropy(ExplorationStrategy):
    """Explores where the win rate is nearest one half (CeBE Eq. 5)."""

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        return highest_utility(entropy(scored.candidates.win), scored.candidates)


class EntropyForCost(ExplorationStrategy):
    """Explores where the most entropy is added for the cost (CeBE Eq. 6 and 13)."""

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        return most_effective(entropy_gain(scored.candidates), cost, scored.candidates)


def _uniform(ids: NDArray[np.uint64], stream: int) -> Floats:
    """A number in [0, 1) for each id, the same whenever it is asked for. Each stream is a separate draw."""
    salt = np.uint64(stream)
    mixed = (ids + salt) * _GOLDEN_RATIO_BITS
    for _ in range(2):
        mixed ^= mixed >> np.uint64(31)
        mixed = (mixed ^ salt) * _GOLDEN_RATIO_BITS
    top_53_bits = mixed >> np.uint64(11)  # as many as a float holds exactly
    return top_53_bits / 2.0**53
