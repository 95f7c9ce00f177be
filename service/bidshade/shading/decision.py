"""The one decision function: OpenRTB, /v1/shade, the notebook and replay all call it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Flags, Micros
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.knapsack import budget_basis
from bidshade.shading.exploration.strategies import propose, score
from bidshade.shading.inference import CHUNK, chunks
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Requests


@dataclass(slots=True)
class Decisions:
    price: Micros
    """0 where no bid pays. Otherwise a multiple of the step, above the floor and below the value."""
    win_probability: Floats
    explored: Flags
    cost: Micros
    """Nanos debited from the allowance."""
    shaded_price: Micros
    """The bid that would have been made without exploring."""
    shaded_win_probability: Floats

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))


def decide(
    policy: Policy, allowance: Allowance, requests: Requests, step_micros: int, caps: Micros | None = None
) -> Decisions:
    """Each request's price. `caps` holds each one's highest allowed bid, where any is below its value."""
    decisions = _decide(policy, allowance, requests, step_micros)
    if caps is None:
        return decisions
    highest = caps // step_micros * step_micros
    highest = np.where(highest >= requests.floor, highest, 0)
    capped = np.minimum(decisions.price, highest)
    if (over := capped < decisions.price).any():
        allowance.spent -= int(decisions.cost[over].sum())
        decisions.explored = decisions.explored & ~over
        decisions.price = capped
        decisions.win_probability = policy.win_probability(requests, capped, step_micros)
    return decisions


def _decide(policy: Policy, allowance: Allowance, requests: Requests, step_micros: int) -> Decisions:
    """Shade each request, or explore where it clears the plan's threshold and the allowance pays for it."""
    count = len(requests.ids)
    if count > CHUNK:
        return Decisions.concat([decide(policy, allowance, requests.take(part), step_micros) for part in chunks(count)])
    plan = policy.plan
    scored = score(policy.model, policy.rungs(step_micros), requests, plan.strategy)
    offers = scored.offers
    price = offers.price(offers.best)
    pays = price < requests.value
    win = offers.win.take(offers.shaded)
    basis = budget_basis(offers)
    if np.count_nonzero(pays) < count:
        price, win, basis = price * pays, np.where(pays, win, 0), basis * pays

    threshold = plan.paced_threshold(allowance) if policy.explores else 0
    allowance.earned += round(plan.share * sum(basis.tolist()))
    left = (allowance.earned if allowance.spends_earnings else allowance.granted) - allowance.spent
    if left > 0 and policy.explores:
        rung, priority, cost = propose(scored, plan.strategy, plan.tables)
        explored = priority > threshold
        if np.count_nonzero(explored):
            debit = np.where(explored, cost, 0).astype(np.int64)
            if sum(debit.tolist()) > left:
                explored &= debit <= left
                explored &= (debit * explored).cumsum() <= left
                debit *= explored
            allowance.spent += sum(debit.tolist())
            exploring_win = np.where(explored, offers.at(offers.win, rung), win)
            return Decisions(np.where(explored, offers.price(rung), price), exploring_win, explored, debit, price, win)
    return Decisions(price, win, np.zeros(count, bool), np.zeros(count, np.int64), price, win)
