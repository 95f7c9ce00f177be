"""The exploration strategies of Li et al. (KDD 2010): how often each explores, and which ads it favours then."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bidshade.config import AdChoice

Floats = NDArray[np.float64]
Weights = NDArray[np.complex128]
"""Each ad's weight in the exploiting draw (real part) and in the exploring draw (imaginary part).

A numpy call costs more than its arithmetic, and this way each call serves both draws.
"""

CANDIDATES = tuple(0.05 * i + 0.01 for i in range(1, 11))
"""The values of ε among which Algorithm 2 chooses."""

DEFAULT_EPSILON = {"greedy": 0.1, "decreasing": 0.5, "confidence": 0.5}
_DECREMENT = 0.05
_DELTA = 0.1
_MAX_STEPS = 64


@dataclass(frozen=True)
class Constants:
    """The paper's constants. The service uses these values; the simulation tunes them."""

    reserved: int = 0
    """r: the leading slots, which never explore. The paper's 1 would stop a single slot from exploring at all."""
    retrieved: int = 10
    """n: only this many of the best ranked ads take part."""
    step: int = 2000
    """Impressions between two steps of ε-decreasing."""
    limit: float = 1000
    """w: a pair with this many impressions is no longer promoted."""
    scale: float = 300
    """b: how quickly promotion fades with impressions."""


class ExponentiatedGradient:
    """Algorithm 2 for a horizon of N impressions. Weights are kept as logarithms."""

    def __init__(self, log_weights: Floats, horizon: float) -> None:
        arms = len(log_weights)
        self.log_weights = log_weights
        self._beta = math.sqrt(math.log(arms / _DELTA) / (arms * horizon))
        self._kappa = 4 * arms * self._beta / (3 + self._beta)
        self._tau = self._kappa / (2 * arms)

    def probabilities(self) -> Floats:
        """Line 7."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        mixed: Floats = (1 - self._kappa) * weights / weights.sum() + self._kappa / len(weights)
        return mixed

    def learn(self, impressions: float, gains: Floats) -> None:
        """Line 6 for a batch. `gains` is each candidate's clicks, each divided by its recorded probability."""
        # The bonus β / p shrinks as p grows, so a large batch taken in one step would overshoot.
        steps = int(min(max(impressions, 1), _MAX_STEPS))
        for _ in range(steps):
            bonus = impressions * self._beta / self.probabilities()
            self.log_weights = self.log_weights + self._tau * (gains + bonus) / steps
        self.log_weights -= self.log_weights.max()


class PaperStrategy:
    """Algorithms 1 and 3, a slot at a time: a bidder fills one slot, and only then learns of the next."""

    def __init__(self, settings: AdChoice, constants: Constants, impressions: float, candidates: Floats) -> None:
        """`candidates` holds the probabilities of Algorithm 2."""
        self._constants = constants
        self._by_confidence = settings.strategy == "confidence"
        self._epsilon = DEFAULT_EPSILON.get(settings.strategy, 0.0)
        if self._epsilon and settings.epsilon is not None:
            self._epsilon = settings.epsilon
        if settings.strategy == "decreasing":
            self._epsilon = max(0.0, self._epsilon - _DECREMENT * (impressions // constants.step))
        self._arms: list[float] = candidates.tolist() if settings.strategy == "greedy-eg" else []
        self._cumulative: list[float] = candidates[:-1].cumsum().tolist()

    def promotion(self, shown: Floats) -> Floats:
        """Weights in the exploring draw: Algorithm 3, lines 4-8, or else the same for all."""
        if not self._by_confidence:
            return np.ones_like(shown)
        return np.where(shown < self._constants.limit, 1 - np.tanh(shown / self._constants.scale), 0.0)

    def epsilon(self, slot: int, u: float) -> tuple[float, int, float]:
        """ε, with its candidate and that one's probability (Algorithm 2, line 3). `u` is uniform for a request."""
        epsilon, arm, probability = self._epsilon, 0, 1.0
        if self._arms:
            arm = bisect_right(self._cumulative, u)
            epsilon, probability = CANDIDATES[arm], self._arms[arm]
        return 0.0 if slot < self._constants.reserved else epsilon, arm, probability

    def rank(self, weights: Weights, slot: int) -> None:
        """Leave the best ad alone in the exploiting draw, and the retrieved ones in the exploring draw."""
        values = weights.real
        ranked = values.copy()
        ranked.sort()
        top, last = ranked.item(-1), ranked.item(-min(max(self._constants.retrieved - slot, 1), len(ranked)))
        weights[values < last if last else values == 0] = 0
        values[values < top] = 0
        # ε-greedy explores "any other" ad.
        if not self._by_confidence and top > ranked.item(-2):
            weights.imag[values.argmax()] = 0
