"""The default strategy's utility: what a label at each price would earn in later rounds.

This is a knowledge gradient (Frazier, Powell and Dayanik, 2009). The model's error in the log odds of winning is
taken to be a sum of Gaussian processes over the price, one for the whole market and one for each feature. Labels
shrink it near their price. More labels at one rung would move the curve by an amount whose spread is known, and
moving it is worth what the best bid then gains, over all the requests that share the feature. It needs only a
model's curves, so it serves any model.
"""

import numpy as np

from bidshade.auction.curves import CandidateBids, Floats, Indices
from bidshade.auction.labels import Micros
from bidshade.shading.rows import evenly_spaced

PAYBACK = 0.2
"""The share of the computed gain that is believed. Features overlap, and ordinary bids teach some of it for free."""
_BATCH_SHARE = 0.01
_MIN_BATCH_LABELS = 3
"""One label rarely changes a bid, so the gain is averaged over a batch: this share of the traffic, or this many."""
_MIN_LABEL_INFORMATION = 0.02
_MAX_MEMBERS = 12
_OUTCOMES, _OUTCOME_WEIGHTS = np.polynomial.hermite_e.hermegauss(4)
"""Gauss-Hermite quadrature over what the labels may say, in standard deviations."""


def error_kernel(ladder: Micros) -> Floats:
    """The error's covariance between rungs, before any label."""
    log_price = np.log(ladder + 1.0)
    distance = np.abs(log_price[:, None] - log_price) / 0.4
    common_level = 0.4
    smooth = 0.6 * (1 + distance) * np.exp(-distance)  # Matérn 3/2
    rough = 0.02 * np.exp(-2 * distance)
    return np.asarray(common_level + smooth + rough)


def posterior(kernel: Floats, information: Floats) -> Floats:
    """The error's covariance after labels that hold this Fisher information at each rung."""
    return np.linalg.solve(np.eye(len(kernel)) + kernel * information, kernel)


def label_worth(covariance: Floats, candidates: CandidateBids, members: Indices, requests_to_come: float) -> Floats:
    """For each rung, the nanos that one unit of Fisher information is worth.

    The information would improve the bids of `requests_to_come` requests. `members` are the rows of `candidates`
    that stand for them.
    """
    members = members[evenly_spaced(len(members), _MAX_MEMBERS)]
    win = candidates.win[members]
    margin = np.maximum(candidates.margin[members], 0)
    # This is both a label's Fisher information and the slope of the win probability by the log odds.
    variance = win * (1 - win)

    batch_labels = max(_BATCH_SHARE * requests_to_come, _MIN_BATCH_LABELS)
    batch_information = np.maximum(variance.mean(0), _MIN_LABEL_INFORMATION) * batch_labels
    outcome_deviation = np.sqrt(covariance.diagonal() + 1 / batch_information)
    log_odds_shift = (covariance / outcome_deviation[:, None]).astype(np.float32)

    # The axes are the bid, the request, and the rung that is labelled.
    surplus = (margin * win).T[:, :, None]
    surplus_shift = (margin * variance).T[:, :, None] * log_odds_shift.T[:, None, :]
    best_by_outcome = [(surplus + np.float32(outcome) * surplus_shift).max(0) for outcome in _OUTCOMES]
    best_after = np.average(best_by_outcome, axis=0, weights=_OUTCOME_WEIGHTS)
    best_before = surplus.max(0)
    gain = np.maximum(best_after - best_before, 0).mean(0)
    return np.asarray(gain * requests_to_come * PAYBACK / batch_information)
