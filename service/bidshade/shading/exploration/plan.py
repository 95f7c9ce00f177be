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
"""The share of the earned budget that pacing aims at; grants trail what is earned."""
PACING_POWER = 6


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
    cost_nanos: float = 0.0
    explored_share: float = 0.0
    """These three describe the round that the plan was made from."""
    tables: Arrays = field(default_factory=dict)
    """What the strategy keeps of that round."""

    @classmethod
    def initial(cls, learning: Learning) -> Self:
        """With no traffic seen, exploration takes what the allowance grants, first come first served."""
        share = learning.exploration_share if learning.exploration_budget is None else Learning().exploration_share
        return cls(learning.strategy, share)

    def paced_threshold(self, allowance: Allowance) -> float:
        """The threshold rises while spending is ahead of the traffic, and falls while it is behind."""
        pace = (allowance.spent + self.slack_nanos) / (AIM * allowance.earned + self.slack_nanos)
        return max(self.least, self.threshold * min(pace, 100.0) ** PACING_POWER)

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
            strategy, *numbers = (arrays.pop(name).item() for name in _SCALARS)
        except KeyError as error:
            raise InputError(f"the plan is corrupt: it has no {error}") from None
        if strategy not in get_args(PriceStrategy) or not all(0 <= number < math.inf for number in numbers):
            raise InputError("the plan is corrupt: an unknown strategy, or a number out of range")
        return cls(**dict(zip(_SCALARS, (strategy, *numbers), strict=True)), tables=arrays)


_SCALARS = [column.name for column in fields(Plan) if column.name != "tables"]
