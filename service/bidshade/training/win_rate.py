"""The win rate of a bid. `graph` computes the same in ONNX.

A request's level is its typical log price, the sum of its weights. The crowd of rivals bids around that level, unless
the auction is uncontested. Hidden floors and fixed bids then put steps into the crowd's curve.
"""

import math
from typing import NamedTuple

import numpy as np

from bidshade.config import Learning
from bidshade.training.compiled import Record, compiled

LOGNORMAL, LOGLOGISTIC, LOGISTIC = range(3)
NORMAL_SCALE = 0.6
"""Φ(0.6 z) is close to the logistic function of z, so one width serves every distribution."""
WIDTH_PER_VARIANCE = 0.6
"""An uncertain level widens the curve: its variance adds this much to the square of the width."""
_MAX_SCORE = 25.0
_ONE = np.float32(1)
"""With a plain 1, Numba would compute in float64, at half the speed."""


class Family(NamedTuple):
    distribution: int
    is_free_form: bool
    """Whether there are steps and uncontested auctions."""

    @classmethod
    def of(cls, learning: Learning) -> "Family":
        if learning.model == "npdm":
            return cls(LOGNORMAL, is_free_form=True)
        distributions = {"lognormal": LOGNORMAL, "loglogistic": LOGLOGISTIC, "logistic": LOGISTIC}
        return cls(distributions[learning.distribution], is_free_form=False)


class Crowd(NamedTuple):
    """The chance of beating the crowd, and its derivatives."""

    win: float
    by_log_price: float
    by_uncontested: float


@compiled
def sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


@compiled
def warp(curve: Record, log_price: float) -> float:
    """The log price at which the market's usual crowd is as hard to beat as this curve's."""
    return float(curve.pivot + curve.shift + curve.steepness * (log_price - curve.pivot))


@compiled
def crowd(family: Family, distance: float, width: float, steepness: float, uncontested_log_odds: float) -> Crowd:
    """`distance` is from the request's level to the warped log price."""
    stretch = 1.0
    if family.distribution == LOGISTIC:
        # The distance becomes linear in the price.
        stretch = math.exp(min(distance / steepness, _MAX_SCORE))
        distance = steepness * (stretch - 1)
    score = min(max(distance / width, -_MAX_SCORE), _MAX_SCORE)
    if family.distribution == LOGNORMAL:
        score *= NORMAL_SCALE
        beaten = 0.5 * math.erfc(-score / math.sqrt(2))
        density = NORMAL_SCALE * math.exp(-0.5 * score * score) / math.sqrt(2 * math.pi)
    else:
        beaten = sigmoid(score)
        density = beaten * (1 - beaten)
    uncontested = sigmoid(uncontested_log_odds) if family.is_free_form else 0.0
    return Crowd(
        win=uncontested + (1 - uncontested) * beaten,
        by_log_price=(1 - uncontested) * density * stretch / width,
        by_uncontested=uncontested * (1 - uncontested) * (1 - beaten),
    )


@compiled
def with_steps(crowd_win: float, passed: float, boost: float) -> float:
    """`passed` is the share of auctions in which no step is above the bid. `boost` raises the odds against the crowd,
    for prices just above a step that the crowd's smooth curve has averaged away."""
    return passed * (crowd_win + crowd_win * boost) / (_ONE + crowd_win * boost)  # type: ignore[return-value]


@compiled
def by_crowd(crowd_win: float, passed: float, boost: float) -> float:
    """The derivative of `with_steps`."""
    return passed * (1 + boost) / (1 + crowd_win * boost) ** 2


@compiled
def not_certain(win: float) -> float:
    """This bounds the pull of an outcome that the model cannot explain."""
    return min(max(win, 1e-4), 1 - 1e-4)
