"""The one decision function: OpenRTB, /v1/shade, the notebook and replay all call it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Flags, Micros
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.knapsack import budget_basis
from bidshade.shading.inference import CHUNK, chunks
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Requests
from bidshade.shading.scoring import score


@dataclass(slots=True)
class Decisions:
    price: Micros
    """0 where no bid pays. Otherwise a multiple of the step, below the value and at most the cap.

    It is above the floor, unless the cap leaves only the floor itself.
    """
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
    """Shade each request, or explore where it clears the plan's threshold and the allowance pays for it.

    `caps` holds each request's highest allowed bid. Shading and exploring both search at or under it.
    """
    count = len(requests.ids)
    if count > CHUNK:
        parts = []
        for part in chunks(count):
            part_caps = None if caps is None else caps[part]
            parts.append(decide(policy, allowance, requests.take(part), step_micros, part_caps))
        return Decisions.concat(parts)
    if caps is not None and not np.count_nonzero(caps < requests.value):
        caps = None  # They limit nothing, and the search is faster without them.

    plan = policy.plan
    scored = score(
        policy.model, policy.rungs(step_micros), requests, with_embedding=policy.strategy.needs_embedding, caps=caps
    )
    offers = scored.offers
    price = offers.price(offers.best)
    pays = offers.has_bid(price, requests.value)
    win = offers.win.take(offers.shaded)
    basis = budget_basis(offers)
    if np.count_nonzero(pays) < count:
        price, win, basis = price * pays, np.where(pays, win, 0), basis * pays

    threshold = plan.paced_threshold(allowance) if policy.explores else 0
    allowance.earned += round(plan.share * sum(basis.tolist()))
    left = (allowance.earned if allowance.spends_earnings else allowance.granted) - allowance.spent
    if left > 0 and policy.explores:
        proposal, cost = policy.strategy.propose_with_cost(scored, plan.tables)
        rung = proposal.rung
        explored = proposal.priority > threshold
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
