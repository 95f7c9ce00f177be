"""Explore where a second model predicts the highest log loss (Yoo and Kweon, 2019).

That model is a ridge regression. Its inputs are the products of each term of the request with each term of the win
probability.
"""

import numpy as np

from bidshade.auction.curves import Floats, position, win_at
from bidshade.shading.exploration import density
from bidshade.shading.exploration.strategy import ExplorationStrategy, PlanningInputs, Proposal, highest_utility
from bidshade.shading.exploration.utility import entropy
from bidshade.shading.inference import Extra
from bidshade.shading.scoring import Scored, score
from bidshade.shading.stored import Arrays

_MAX_ROWS = 8192
_MIN_LIKELIHOOD = 1e-4


class LossPrediction(ExplorationStrategy):
    reads = Extra.EMBEDDING

    def make_tables(self, inputs: PlanningInputs) -> Arrays:
        """The regression's weights, fitted to the log loss at the newest bids that were made."""
        rows = inputs.recent
        rows = rows.take(rows.won() | rows.outbid())
        rows = rows.take(slice(-_MAX_ROWS, None))
        if not len(rows):
            return {}
        scored = score(inputs.model, rows, inputs.step_micros, self.reads)
        place = position(scored.curves.ladder, rows.price, rows.floor, inputs.step_micros)
        win = win_at(scored.candidates.win, place)
        likelihood = np.where(rows.won(), win, 1 - win)
        loss = -np.log(np.maximum(likelihood, _MIN_LIKELIHOOD))

        request_terms = _request_terms(scored)
        win_terms = [win_at(term, place) for term in _win_terms(scored.candidates.win)]
        products = np.einsum("ni,jn->nij", request_terms, win_terms).reshape(len(rows), -1)
        ridge = np.eye(products.shape[1])
        weights = np.linalg.solve(products.T @ products + ridge, products.T @ loss)
        return {"loss": weights.reshape(request_terms.shape[1], -1).astype(np.float32)}

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        candidates = scored.candidates
        if not tables:
            # Entropy is the loss that a calibrated model expects.
            return highest_utility(entropy(candidates.win), candidates)
        weights = _request_terms(scored) @ tables["loss"]
        weighted_terms = [weights[:, [index]] * term for index, term in enumerate(_win_terms(candidates.win))]
        return highest_utility(np.sum(weighted_terms, axis=0), candidates)


def _request_terms(scored: Scored) -> Floats:
    embedding = scored.curves.embedding_or_curve()
    constant = np.ones(len(embedding), np.float32)
    return np.column_stack([constant, density.normalize(embedding)])


def _win_terms(win: Floats) -> list[Floats]:
    return [np.ones_like(win), win, entropy(win)]
