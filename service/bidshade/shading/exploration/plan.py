"""What carries over from Algorithm 1 on the last round to requests that have not arrived."""

import math
from dataclasses import dataclass, field, fields
from typing import Self, get_args

from bidshade.auction.money import to_micros, to_units
from bidshade.config import Learning, PriceStrategy, Settings
from bidshade.errors import InputError
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.stored import Arrays, pack, unpack

VERSION = 1
AIM = 0.95
"""The share of the earned budget that pacing aims at. It is under 1 because grants arrive after the earnings."""
PACING_POWER = 6
"""How sharply the threshold follows the pace: spending 12% ahead doubles it."""
MAX_PACE = 100.0


@dataclass(frozen=True, slots=True)
class Plan:
    strategy: PriceStrategy
    share: float
    """Of each request's `budget_basis`, what it adds to the budget."""
    step_micros: int = to_micros(Settings.model_fields["price_step_cpm"].default)
    threshold: float = 0.0
    """The priority at which the knapsack filled."""
    least: float = 0.0
    """The threshold never falls below this, however much budget is left."""
    slack_nanos: float = 1.0
    """Pacing ignores differences that are small beside this."""
    budget_nanos: float = 0.0
    """The budget of the round that the plan was made from."""
    cost_nanos: float = 0.0
    """How much of that budget the knapsack filled."""
    explored_share: float = 0.0
    """The share of that round's requests that the knapsack chose."""
    tables: Arrays = field(default_factory=dict)
    """What the strategy keeps of that round."""

    @classmethod
    def initial(cls, learning: Learning) -> Self:
        """With no traffic seen, exploration takes what the allowance grants, first come first served."""
        share = learning.exploration_share
        if learning.exploration_budget is not None:
            # A budget in money becomes a share only once a round's traffic is known, so the default stands in.
            share = Learning().exploration_share
        return cls(strategy=learning.strategy, share=share)

    def found_nothing_to_explore(self) -> bool:
        """Whether there was a budget, but no request worth spending it on. The model has then converged."""
        return self.budget_nanos > 0 and self.explored_share == 0 and self.threshold <= self.least

    def paced_threshold(self, allowance: Allowance) -> float:
        """The threshold rises while spending is ahead of the traffic, and falls while it is behind."""
        pace = (allowance.spent + self.slack_nanos) / (AIM * allowance.earned + self.slack_nanos)
        return max(self.least, self.threshold * min(pace, MAX_PACE) ** PACING_POWER)

    def summary(self) -> dict[str, float | int | str]:
        return {
            "strategy": self.strategy,
            "threshold": self.threshold,
            "share": self.share,
            "budget": to_units(self.budget_nanos),
            "expected_cost": to_units(self.cost_nanos),
            "explored_share": self.explored_share,
        }

    def dump(self) -> bytes:
        scalars = {name: getattr(self, name) for name in _SCALARS}
        return pack(VERSION, scalars | self.tables)

    @classmethod
    def load(cls, data: bytes) -> Self:
        arrays = unpack("the plan", VERSION, data)
        try:
            scalars = {name: arrays.pop(name).item() for name in _SCALARS}
        except KeyError as error:
            raise InputError(f"the plan is corrupt: it has no {error}") from None
        numbers = [number for name, number in scalars.items() if name != "strategy"]
        known_strategy = scalars["strategy"] in get_args(PriceStrategy)
        if not known_strategy or not all(0 <= number < math.inf for number in numbers):
            raise InputError("the plan is corrupt: an unknown strategy, or a number out of range")
        return cls(**scalars, tables=arrays)


_SCALARS = [column.name for column in fields(Plan) if column.name != "tables"]
