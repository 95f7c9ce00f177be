"""Algorithm 2 of Li et al. (KDD 2010): a bandit whose arms are values of ε, rewarded by clicks."""

import math

import numpy as np

from bidshade.ad_choice.arrays import Floats

ARM_EPSILONS = tuple(0.05 * number + 0.01 for number in range(1, 11))
"""The value of ε for each arm."""

_DELTA = 0.1
_MAX_STEPS = 64


class ExponentiatedGradient:
    """The arms' weights, kept as logarithms so that they cannot overflow. Greek letters are the paper's."""

    def __init__(self, log_weights: Floats, horizon: float) -> None:
        """`horizon` is the paper's N: the impressions over which to learn."""
        arm_count = len(log_weights)
        self.log_weights = log_weights
        # β is a bonus for rarely drawn arms, κ the share of draws that ignore the weights, and τ the learning rate.
        self._beta = math.sqrt(math.log(arm_count / _DELTA) / (arm_count * horizon))
        self._kappa = 4 * arm_count * self._beta / (3 + self._beta)
        self._tau = self._kappa / (2 * arm_count)

    def probabilities(self) -> Floats:
        """The probability of drawing each arm (line 7)."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        probabilities: Floats = (1 - self._kappa) * weights / weights.sum() + self._kappa / len(weights)
        return probabilities

    def learn(self, impressions: float, gains: Floats) -> None:
        """Line 6 for a batch. `gains` sums each arm's clicks, each divided by the probability recorded with it."""
        # The bonus β / p shrinks as p grows, so a large batch taken in one step would overshoot.
        steps = int(min(max(impressions, 1), _MAX_STEPS))
        for _ in range(steps):
            bonus = impressions * self._beta / self.probabilities()
            self.log_weights = self.log_weights + self._tau * (gains + bonus) / steps
        self.log_weights -= self.log_weights.max()
