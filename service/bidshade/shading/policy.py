"""A model and the plan made for it: all that a decision needs."""

from typing import Self

import numpy as np

from bidshade.auction.curves import Floats, rung_bids
from bidshade.auction.labels import Micros
from bidshade.config import Learning
from bidshade.errors import InputError
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.exploration.strategies import STRATEGIES
from bidshade.shading.inference import Prior, WinModel
from bidshade.shading.rows import Requests
from bidshade.shading.scoring import score, win_probability
from bidshade.shading.stored import Arrays
from bidshade.shading.trial import load_model, trial_requests


class Policy:
    def __init__(self, model: WinModel, plan: Plan) -> None:
        self.model = model
        self.plan = plan
        self.strategy = STRATEGIES[plan.strategy]
        self.explores = self.strategy.explores and not plan.found_nothing_to_explore()

    @classmethod
    def initial(cls, learning: Learning) -> Self:
        """Round zero: no trained model."""
        return cls(Prior(), Plan.initial(learning))

    @classmethod
    def load(cls, model: Arrays, plan: bytes) -> Self:
        """Raises InputError unless the two work together. An empty `model` stands for the prior."""
        policy = cls(load_model(model), Plan.load(plan))
        requests = trial_requests(count=2, width=3)
        scored = score(policy.model, requests, policy.plan.step_micros, policy.strategy.reads)
        try:
            policy.strategy.propose_with_cost(scored, policy.plan.tables)
        except (ValueError, LookupError) as error:
            raise InputError(f"the plan was not made for this model: {error}") from None
        return policy

    def curve(self, requests: Requests, step_micros: int | None = None) -> tuple[Micros, Floats]:
        """The prices that `decide` searches, and their win probability. The step defaults to the plan's.

        A price repeats where the floor or the step hides rungs, and the last ones may be above the value.
        """
        curves = self.model.curves(requests)
        prices = rung_bids(curves.ladder, requests.floor, step_micros or self.plan.step_micros)
        last_with_price = np.array([np.searchsorted(row, row, side="right") - 1 for row in prices])
        return prices, np.take_along_axis(curves.win, last_with_price, axis=1)

    def win_probability(self, requests: Requests, price: Micros, step_micros: int | None = None) -> Floats:
        """Each request's chance at its own price, which need not be a rung."""
        return win_probability(self.model, requests, price, step_micros or self.plan.step_micros)
