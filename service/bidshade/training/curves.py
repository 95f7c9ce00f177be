"""The two model families. Each turns a request's summed table rows into a win curve, monotone by construction."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.config import Distribution, Learning
from bidshade.shading.inference import PRIOR_MEDIAN, PRIOR_SLOPE
from bidshade.training.ladder import Labels, is_round

Loss = Callable[[Floats], tuple[Floats, Floats]]
"""From summed table rows to each label's negative log-likelihood, and its gradient."""

MAX_LOG_ODDS = 30.0
_SLOPE = 2.6
"""Given its features, a request's price varies less than the whole market's, so this is above PRIOR_SLOPE."""
_FOLLOWS_VALUE = 0.6
"""Before any label, prices rise with this power of the value."""
_UNCONTESTED_ODDS = 0.002
"""Before any label, the odds that nobody else bids."""
_ROUND_PRICE_FACTOR = 1.3
_OTHER_PRICE_FACTOR = 0.8
"""Rivals tend to favour round prices. How much is learned, since a market may spike at other prices instead."""


class Family(Protocol):
    ladder: Micros
    market_kernel: Floats
    """The prior covariance of the row that all requests share."""
    feature_kernel: Floats
    """That of a feature's row, before its field's scale."""
    value_kernel: Floats
    """That of the row which is multiplied by the logarithm of the value."""

    def prior_mean(self, log_value: float) -> tuple[Floats, Floats]:
        """The shared row at this value, and the value's row, before any label."""

    def loss(self, labels: Labels) -> Loss: ...

    def win(self, summed: Floats) -> Floats: ...


def smooth_kernel(log_price: Floats, length: float) -> Floats:
    return np.exp(-0.5 * np.square((log_price[:, None] - log_price) / length))


class FreeForm:
    """NPDM. Each rung adds a positive amount to the odds of winning, and the table holds its logarithm.

    At the prior mean the curve is log-logistic; the kernels let it bend, and spike at single rungs, as labels demand.
    """

    def __init__(self, ladder: Micros, step: int) -> None:
        self.ladder = ladder
        log_price = np.log(ladder + float(step))
        self._log_price = log_price
        # Each term is a way in which the curve may depart from the prior mean. A constant shifts all of it.
        tilt = np.where(ladder > 0, 6 * np.tanh((log_price - np.median(log_price)) / 6), 0)
        steepness = np.outer(tilt, tilt)
        broad_bend = smooth_kernel(log_price, 0.8)
        narrow_bend = smooth_kernel(log_price, 0.25)
        any_spike = np.eye(len(ladder))
        round_spike = np.diag(is_round(ladder))
        roundness = np.where(is_round(ladder), 0.8, -0.2)
        all_round_spikes = np.outer(roundness, roundness)
        uncontested = np.diag(ladder == 0)

        spikes = 0.3 * (any_spike + round_spike + all_round_spikes)
        self.market_kernel = 4 + 0.04 * steepness + 0.16 * broad_bend + 0.04 * narrow_bend + spikes + uncontested
        self.feature_kernel = (
            1.7 + 0.3 * broad_bend + 0.02 * narrow_bend + 0.01 * any_spike + 0.1 * round_spike + 0.09 * uncontested
        )
        self.value_kernel = 0.25 + 0.025 * broad_bend

    def prior_mean(self, log_value: float) -> tuple[Floats, Floats]:
        odds = np.exp(_SLOPE * (self._log_price - log_value - np.log(PRIOR_MEDIAN)))
        added_odds = np.append(_UNCONTESTED_ODDS, np.diff(odds))
        added_odds *= np.where(is_round(self.ladder), _ROUND_PRICE_FACTOR, _OTHER_PRICE_FACTOR)
        value_row = np.where(self.ladder > 0, -_SLOPE * _FOLLOWS_VALUE, 0)
        return np.log(added_odds), value_row

    def loss(self, labels: Labels) -> Loss:
        # How much of each rung's added odds lies below each label, and how much inside it.
        rung_starts = np.arange(len(self.ladder), dtype=np.float32) - 1
        below = np.clip(labels.low.astype(np.float32)[:, None] - rung_starts, 0, 1)
        inside = np.clip(labels.high.astype(np.float32)[:, None] - rung_starts, 0, 1) - below
        inside[~labels.bounded] = 0
        bounded = labels.bounded.astype(np.float32)

        def loss(summed: Floats) -> tuple[Floats, Floats]:
            # With odds a at the low end and a + b at the high end, the interval has b / ((1 + a)(1 + a + b)).
            # With no high end it has 1 / (1 + a): `bounded` drops the other terms, and b is 1 to keep them finite.
            added_odds = np.exp(np.clip(summed, -2 * MAX_LOG_ODDS, MAX_LOG_ODDS))
            a = np.vecdot(added_odds, below)
            b = np.vecdot(added_odds, inside) + (1 - bounded) + 1e-30
            above_high = bounded / (1 + a + b)
            gradient = below * (1 / (1 + a) + above_high)[:, None]
            gradient += inside * (above_high - 1 / b)[:, None]
            gradient *= added_odds
            return np.log1p(a) + bounded * (np.log1p(a + b) - np.log(b)), gradient

        return loss

    def win(self, summed: Floats) -> Floats:
        odds = np.exp(np.minimum(summed, MAX_LOG_ODDS)).cumsum(1)
        return np.asarray(1 - 1 / (1 + odds))


class Parametric:
    """PDM. The table holds the logarithms of a distribution's median and of its steepness."""

    def __init__(self, ladder: Micros, step: int, distribution: Distribution) -> None:
        self.ladder = ladder
        self.distribution = distribution
        self.log_price = np.log(ladder + float(step))
        self.market_kernel = np.diag([1.0, 0.25])
        self.feature_kernel = np.diag([0.6, 0.15])
        self.value_kernel = np.diag([0.25, 0.01])

    def prior_mean(self, log_value: float) -> tuple[Floats, Floats]:
        # A logistic curve is close to a normal one that is 1.7 times as wide.
        steepness = PRIOR_SLOPE / (1.7 if self.distribution == "lognormal" else 1)
        market_row = np.array([log_value + np.log(PRIOR_MEDIAN), np.log(steepness)])
        value_row = np.array([1.0, 0.0])
        return market_row, value_row

    def _standard(self, log_price: Floats, summed: Floats) -> tuple[Floats, Floats]:
        """Prices as standard scores, and the scores' derivative by the log median."""
        distance = log_price - summed[:, :1]
        steepness = np.exp(np.minimum(summed[:, 1:], MAX_LOG_ODDS))
        if self.distribution == "logistic":
            ratio = np.exp(np.minimum(distance, MAX_LOG_ODDS))
            return steepness * (ratio - 1), -steepness * ratio
        return steepness * distance, -steepness

    def _cdf(self, score: Floats) -> tuple[Floats, Floats]:
        """The distribution function and the density."""
        if self.distribution == "lognormal":
            return special.ndtr(score), np.exp(-0.5 * score * score) / np.sqrt(2 * np.pi)
        cdf = special.expit(score)
        return cdf, cdf * (1 - cdf)

    def loss(self, labels: Labels) -> Loss:
        ends = np.interp(np.column_stack([labels.low, labels.high]), np.arange(len(self.ladder)), self.log_price)
        # The likelihood is the distribution function at the high end less that at the low end.
        # A missing low end counts as 0, and a missing high end as 1.
        sign = np.column_stack([np.where(labels.low >= 0, -1.0, 0.0), np.where(labels.bounded, 1.0, 0.0)])
        missing_high = np.where(labels.bounded, 0.0, 1.0)

        def loss(summed: Floats) -> tuple[Floats, Floats]:
            score, by_median = self._standard(ends, summed)
            cdf, density = self._cdf(score)
            # The constant bounds the pull of a price that the distribution's thin tail cannot explain.
            likelihood = (sign * cdf).sum(1) + missing_high + 1e-6
            by_score = -sign * density / likelihood[:, None]
            gradient = np.column_stack([(by_score * by_median).sum(1), (by_score * score).sum(1)])
            return -np.log(likelihood), gradient.astype(np.float32)

        return loss

    def win(self, summed: Floats) -> Floats:
        score, _ = self._standard(self.log_price, summed)
        cdf, _ = self._cdf(score)
        return cdf


def family_of(learning: Learning, ladder: Micros, step: int) -> FreeForm | Parametric:
    if learning.model == "pdm":
        return Parametric(ladder, step, learning.distribution)
    return FreeForm(ladder, step)
