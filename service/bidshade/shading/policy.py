"""A model and the plan made for it: all that a decision needs."""

from typing import Self

import numpy as np

from bidshade.auction.curves import Floats, Rungs, position, step_above, win_at
from bidshade.auction.labels import Micros
from bidshade.config import Learning
from bidshade.errors import InputError
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.exploration.strategies import STRATEGIES
from bidshade.shading.inference import Prior, WinModel, chunks, load_model, trial_requests
from bidshade.shading.rows import Requests
from bidshade.shading.scoring import score


class Policy:
    def __init__(self, model: WinModel, plan: Plan) -> None:
        self.model = model
        self.plan = plan
        self.strategy = STRATEGIES[plan.strategy]
        self._rungs = Rungs(model.ladder, plan.step_micros)
        self.explores = self.strategy.explores and not plan.found_nothing_to_explore()

    @classmethod
    def initial(cls, learning: Learning) -> Self:
        """Round zero: no trained model."""
        return cls(Prior(), Plan.initial(learning))

    @classmethod
    def load(cls, model: bytes, plan: bytes) -> Self:
        """Raises InputError unless the two work together. An empty `model` stands for the prior."""
        policy = cls(load_model(model), Plan.load(plan))
        requests = trial_requests(count=2, width=3)
        scored = score(policy.model, policy._rungs, requests, with_embedding=policy.strategy.needs_embedding)
        try:
            policy.strategy.propose_with_cost(scored, policy.plan.tables)
        except (ValueError, LookupError) as error:
            raise InputError(f"the plan was not made for this model: {error}") from None
        return policy

    def rungs(self, step_micros: int) -> Rungs:
        """The model's ladder at this step. The last one is kept, since the step seldom changes."""
        if self._rungs.step != step_micros:
            self._rungs = Rungs(self.model.ladder, step_micros)
        return self._rungs

    def curve(self, requests: Requests, step_micros: int | None = None) -> tuple[Micros, Floats]:
        """The prices that `decide` searches, and their win probability. The step defaults to the plan's.

        The first price repeats where the floor hides rungs, and the last ones may be above the value.
        """
        rungs = self.rungs(step_micros or self.plan.step_micros)
        prices = np.maximum(rungs.bids, step_above(requests.floor, rungs.step)[:, None])
        win = np.concatenate([self.model.win(requests.take(part)) for part in chunks(len(requests))])
        last_beaten = np.searchsorted(rungs.bids, prices, side="right") - 1
        return prices, np.take_along_axis(win, last_beaten, axis=1)

    def win_probability(self, requests: Requests, price: Micros, step_micros: int | None = None) -> Floats:
        """Each request's chance at its own price, which need not be a rung."""
        step = step_micros or self.plan.step_micros
        place = position(self.model.ladder, price, requests.floor, step)
        parts = []
        for part in chunks(len(requests)):
            curves = self.model.win(requests.take(part))
            parts.append(win_at(curves, place[part]))
        is_bid = price >= np.maximum(requests.floor, 1)
        return np.where(is_bid, np.concatenate(parts), 0)
