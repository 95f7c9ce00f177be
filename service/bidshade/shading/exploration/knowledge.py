"""The default strategy's utility: what a label at each price would earn in later rounds.

This is a knowledge gradient (Frazier, Powell and Dayanik, 2009). The model's error in the log odds of winning is
taken to be a sum of Gaussian processes over the price, one for the whole market and one for each feature. Labels
shrink it near their price. More labels at one rung would move the curve by an amount whose spread is known, and
moving it is worth what the best bid then gains, over all the requests that share the feature. It needs only a
model's curves, so it serves any model.
"""

import numpy as np

from bidshade.auction.curves import Floats, Indices, Offers
from bidshade.auction.labels import Micros

PAYBACK = 0.2
"""The share of the computed gain that is believed. Features overlap, and ordinary bids teach some of it for free."""
_BATCH_SHARE = 0.01
_REQUESTS = 12
_OUTCOMES, _CHANCES = np.polynomial.hermite_e.hermegauss(4)


def error_kernel(ladder: Micros) -> Floats:
    """A common level, a Matérn 3/2 process over the log price, and a little roughness."""
    log_price = np.log(ladder + 1.0)
    distance = np.abs(log_price[:, None] - log_price) / 0.4
    return np.asarray(0.4 + 0.6 * (1 + distance) * np.exp(-distance) + 0.02 * np.exp(-2 * distance))


def posterior(kernel: Floats, information: Floats) -> Floats:
    """The error's covariance after labels that hold this Fisher information at each rung."""
    return np.linalg.solve(np.eye(len(kernel)) + kernel * information, kernel)


def label_worth(covariance: Floats, offers: Offers, members: Indices, traffic: float) -> Floats:
    """For each rung, the nanos that one unit of Fisher information is worth.

    `members` are requests like the `traffic` ones to come that it would teach.
    """
    members = members[:: -(-len(members) // _REQUESTS)]
    win = offers.win[members]
    noise = win * (1 - win)
    margin = np.maximum(offers.margin[members], 0)
    # One label rarely changes a bid, so the gain is averaged over a batch of them.
    information = np.maximum(noise.mean(0), 0.02) * max(_BATCH_SHARE * traffic, 3)
    shift = (covariance / np.sqrt(covariance.diagonal() + 1 / information)[:, None]).astype(np.float32)
    # The axes are the bid, the request, and the rung that is labelled.
    swing = (margin * noise).T[:, :, None] * shift.T[:, None, :]
    surplus = (margin * win).T[:, :, None]
    best = [(surplus + np.float32(outcome) * swing).max(0) for outcome in _OUTCOMES]
    gain = np.maximum(np.average(best, 0, _CHANCES) - surplus.max(0), 0).mean(0)
    return np.asarray(gain * traffic * PAYBACK / information)
