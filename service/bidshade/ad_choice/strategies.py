"""The strategies of ad choice: how often each explores, and which ads it favours then.

Each strategy is one class, listed in `STRATEGIES`. All but `default` are from Li et al. (KDD 2010), whose letters and
algorithm numbers the comments use.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bidshade.ad_choice.arrays import Floats, float_view
from bidshade.ad_choice.estimates import Rates
from bidshade.ad_choice.exponentiated_gradient import ARM_EPSILONS
from bidshade.ad_choice.optimism import EXPLORE_POWER, plan_exploration
from bidshade.ad_choice.randomness import REQUEST_STREAM, uniform
from bidshade.ad_choice.weights import EXPLOIT_POWER
from bidshade.config import AdChoice, AdStrategy

_EPSILON_DECREMENT = 0.05
_EXPLOIT_TO_EXPLORE_POWER = EXPLORE_POWER / EXPLOIT_POWER


@dataclass(frozen=True)
class Constants:
    """The paper's constants. The service uses these values; the simulation tunes them."""

    reserved_slots: int = 0
    """r: the leading slots, which never explore. The paper's 1 would stop a single slot from exploring at all."""
    retrieved_ads: int = 10
    """n: only this many of the best ranked ads take part."""
    step_impressions: int = 2000
    """Impressions between two steps of ε-decreasing."""
    promotion_limit: float = 1000
    """w: a pair with this many impressions is no longer promoted."""
    promotion_scale: float = 300
    """b: the larger it is, the more slowly promotion fades with impressions."""


class Knowledge(NamedTuple):
    """What a strategy may know of the ads and their history."""

    rates: Rates
    cpm_per_ctr: Floats
    """By ad: its CPM if every impression were clicked, or 0 if it is valued per mille."""
    impressions: float
    """All impressions so far."""
    arm_probabilities: Floats
    """What Algorithm 2 has learned."""


class Arm(NamedTuple):
    """The arm of Algorithm 2 that a request drew."""

    number: int
    probability: float


NO_ARM = Arm(number=0, probability=1.0)


class Strategy(ABC):
    default_epsilon: ClassVar[float | None] = None
    """None if the strategy ignores the `epsilon` setting."""
    learns_arms: ClassVar[bool] = False
    """Whether the click table is to train Algorithm 2."""

    ad_explore_weights: Floats
    """Before pacing, on a page where the ad has no history."""
    pair_explore_weights: Floats
    """Before pacing."""

    @abstractmethod
    def __init__(self, settings: AdChoice, constants: Constants, knowledge: Knowledge) -> None: ...

    @abstractmethod
    def explore_pace(self, pace_of_ad: Floats) -> Floats:
        """What pacing multiplies each ad's exploring weight by."""

    @abstractmethod
    def explore_rate(self, slot: int, arm: Arm, page_row: int, exploit_total: float, explore_total: float) -> float:
        """The probability that this slot explores. The totals are the sums of the candidates' weights."""

    def draw_arm(self, seed: int) -> Arm:
        return NO_ARM

    @classmethod
    def describe(cls, settings: AdChoice, constants: Constants) -> list[str]:
        """The constants that matter to this strategy, in the paper's letters."""
        return []


class Optimistic(Strategy):
    """Explores by how much the other ads may beat the leader, and favours an ad by its upside."""

    def __init__(self, settings: AdChoice, constants: Constants, knowledge: Knowledge) -> None:
        exploration = plan_exploration(knowledge.rates, knowledge.cpm_per_ctr)
        self.ad_explore_weights = exploration.ad_weights
        self.pair_explore_weights = exploration.pair_weights
        self._max_rate = float_view(exploration.max_rate)
        self._odds_scale = float_view(exploration.odds_scale)

    def explore_pace(self, pace_of_ad: Floats) -> Floats:
        return pace_of_ad**EXPLORE_POWER

    def explore_rate(self, slot: int, arm: Arm, page_row: int, exploit_total: float, explore_total: float) -> float:
        upside = self._odds_scale[page_row] * explore_total
        # The exploiting power is so high that the total is close to the leader's own weight.
        leader: float = exploit_total**_EXPLOIT_TO_EXPLORE_POWER
        return self._max_rate[page_row] * upside / (upside + leader)


class RankingStrategy(Strategy):
    """What the paper's strategies share: rank the ads, show the best, and with probability ε one of the n best.

    The paper fills a whole list at once. A bidder fills one slot, and only then learns of the next.
    """

    explores_leader: ClassVar[bool] = False
    """Whether the exploring draw may pick the best ad too."""

    def __init__(self, settings: AdChoice, constants: Constants, knowledge: Knowledge) -> None:
        self._constants = constants
        self._epsilon = self._configured_epsilon(settings)
        self.ad_explore_weights = self._promotion(knowledge.rates.ads.shown)
        self.pair_explore_weights = self._promotion(knowledge.rates.pairs.shown)

    @classmethod
    def _configured_epsilon(cls, settings: AdChoice) -> float:
        if cls.default_epsilon is None:
            return 0.0
        return cls.default_epsilon if settings.epsilon is None else settings.epsilon

    def _promotion(self, shown: Floats) -> Floats:
        """The exploring weight of an ad with this many impressions on the page."""
        return np.ones_like(shown)

    def _epsilon_of(self, arm: Arm) -> float:
        return self._epsilon

    def explore_pace(self, pace_of_ad: Floats) -> Floats:
        # These weights do not depend on value, so pacing matters only when it stops an ad altogether.
        return np.where(pace_of_ad**EXPLOIT_POWER > 0, 1.0, 0.0)

    def explore_rate(self, slot: int, arm: Arm, page_row: int, exploit_total: float, explore_total: float) -> float:
        if slot < self._constants.reserved_slots:
            return 0.0
        return self._epsilon_of(arm)

    def keep_best(self, exploit: Floats, explore: Floats, slot: int) -> None:
        """Zero all exploiting weights but the leader's, and all exploring weights but those of the retrieved ads."""
        ascending = exploit.copy()
        ascending.sort()
        leader = ascending.item(-1)
        runner_up = ascending.item(-2)

        # Each earlier slot has used up one of the retrieved ads.
        retrieved = max(self._constants.retrieved_ads - slot, 1)
        last_retrieved = ascending.item(-retrieved) if retrieved < len(ascending) else 0.0
        if last_retrieved > 0:
            explore[exploit < last_retrieved] = 0
        else:
            explore[exploit == 0] = 0

        exploit[exploit < leader] = 0
        # When ads tie for the lead, none of them is left out.
        if not self.explores_leader and leader > runner_up:
            explore[exploit.argmax()] = 0

    @classmethod
    def describe(cls, settings: AdChoice, constants: Constants) -> list[str]:
        parts = [f"r={constants.reserved_slots}", f"n={constants.retrieved_ads}"]
        if cls.default_epsilon is None:
            return parts
        return [f"ε={cls._configured_epsilon(settings):g}", *parts]


class Exploit(RankingStrategy):
    """Never explores."""

    @classmethod
    def describe(cls, settings: AdChoice, constants: Constants) -> list[str]:
        return []


class Greedy(RankingStrategy):
    """Algorithm 1: with probability ε, any other of the retrieved ads."""

    default_epsilon = 0.1


class Decreasing(RankingStrategy):
    """Algorithm 1, with an ε that falls in steps to 0."""

    default_epsilon = 0.5

    def __init__(self, settings: AdChoice, constants: Constants, knowledge: Knowledge) -> None:
        super().__init__(settings, constants, knowledge)
        steps_taken = knowledge.impressions // constants.step_impressions
        self._epsilon = max(0.0, self._epsilon - _EPSILON_DECREMENT * steps_taken)

    @classmethod
    def describe(cls, settings: AdChoice, constants: Constants) -> list[str]:
        return [*super().describe(settings, constants), f"step={constants.step_impressions}"]


class GreedyEG(RankingStrategy):
    """Algorithm 2: each request draws its ε, by weights that the click table learns."""

    learns_arms = True

    def __init__(self, settings: AdChoice, constants: Constants, knowledge: Knowledge) -> None:
        super().__init__(settings, constants, knowledge)
        probabilities = knowledge.arm_probabilities
        self._arms = [Arm(number, probability) for number, probability in enumerate(probabilities.tolist())]
        # The last arm has no upper boundary, so that rounding cannot carry a draw past it.
        self._boundaries: list[float] = probabilities[:-1].cumsum().tolist()

    def draw_arm(self, seed: int) -> Arm:
        """Line 3."""
        return self._arms[bisect_right(self._boundaries, uniform(seed, REQUEST_STREAM))]

    def _epsilon_of(self, arm: Arm) -> float:
        return ARM_EPSILONS[arm.number]


class Confidence(RankingStrategy):
    """Algorithm 3: with probability ε, promote a retrieved ad that this page has seldom shown."""

    default_epsilon = 0.5
    explores_leader = True

    def _promotion(self, shown: Floats) -> Floats:
        """Lines 4 to 8."""
        confidence = np.tanh(shown / self._constants.promotion_scale)
        return np.where(shown < self._constants.promotion_limit, 1 - confidence, 0.0)

    @classmethod
    def describe(cls, settings: AdChoice, constants: Constants) -> list[str]:
        return [*super().describe(settings, constants), f"b={constants.promotion_scale:g}"]


STRATEGIES: dict[AdStrategy, type[Strategy]] = {
    "default": Optimistic,
    "exploit": Exploit,
    "greedy": Greedy,
    "decreasing": Decreasing,
    "greedy-eg": GreedyEG,
    "confidence": Confidence,
}
