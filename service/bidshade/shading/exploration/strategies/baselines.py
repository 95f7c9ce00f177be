"""The strategies that keep no tables."""

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.shading.exploration.draws import uniform
from bidshade.shading.exploration.strategy import (
    ExplorationStrategy,
    Proposal,
    highest_utility,
    most_effective,
    nearest_rung,
)
from bidshade.shading.exploration.utility import entropy, entropy_gain
from bidshade.shading.scoring import Scored
from bidshade.shading.stored import Arrays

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
        lowest = np.maximum(scored.requests.floor, 1)
        drawn_price = candidates.ceiling - uniform(ids, _PRICE_STREAM) * (candidates.ceiling - lowest)
        nearest = nearest_rung(drawn_price, candidates)
        priority = np.where(nearest.priority > 0, uniform(ids, _PRIORITY_STREAM), 0)
        return Proposal(rung=nearest.rung, priority=priority)


class HighestEntropy(ExplorationStrategy):
    """Explores where the win rate is nearest one half (CeBE Eq. 5)."""

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        return highest_utility(entropy(scored.candidates.win), scored.candidates)


class EntropyForCost(ExplorationStrategy):
    """Explores where the most entropy is added for the cost (CeBE Eq. 6 and 13)."""

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        return most_effective(entropy_gain(scored.candidates), cost, scored.candidates)
