"""The paper's own strategy: entropy for the cost, with the utility spread over similar requests (Eq. 7 to 10)."""

from bidshade.auction.curves import Floats
from bidshade.shading.exploration import density
from bidshade.shading.exploration.strategy import ExplorationStrategy, PlanningInputs, Proposal, most_effective
from bidshade.shading.exploration.utility import entropy_gain
from bidshade.shading.inference import Extra
from bidshade.shading.rows import evenly_spaced
from bidshade.shading.scoring import Scored
from bidshade.shading.stored import Arrays


class Cebe(ExplorationStrategy):
    reads = Extra.EMBEDDING

    def make_tables(self, inputs: PlanningInputs) -> Arrays:
        """The anchors' embeddings and ids, and the utility that each passes to its neighbours; see `density`."""
        traffic = inputs.traffic
        chosen = evenly_spaced(len(traffic.requests), inputs.max_anchors)
        anchors = density.normalize(traffic.curves.embedding_or_curve()[chosen])
        utility = entropy_gain(traffic.candidates)[chosen]
        return {
            "anchors": anchors,
            "anchor_ids": traffic.requests.ids[chosen],
            "carried": density.carried_utility(anchors, utility),
        }

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        candidates = scored.candidates
        utility = entropy_gain(candidates)
        if tables:
            is_anchor = scored.requests.ids[:, None] == tables["anchor_ids"]
            similarity = density.neighbours(scored.curves.embedding_or_curve(), tables["anchors"], is_anchor)
            utility += similarity @ tables["carried"]
            # The shaded bid is no exploring, whatever its neighbours would gain at that rung.
            utility.put(candidates.shaded_cell, 0)
        return most_effective(utility, cost, candidates)
