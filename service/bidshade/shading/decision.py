"""The one decision function: OpenRTB, /v1/shade, the notebook and replay all call it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Mask, Micros
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.knapsack import budget_basis
from bidshade.shading.inference import CHUNK, Extra, chunks
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Requests
from bidshade.shading.scoring import Scored, score


@dataclass(slots=True)
class Decisions:
    price: Micros
    """0 where no bid pays. Otherwise a multiple of the step, below the value and at most the cap.

    It is above the floor, unless the cap leaves only the floor itself.
    """
    win_probability: Floats
    explored: Mask
    cost: Micros
    """Nanos debited from the allowance."""
    shaded_price: Micros
    """The bid that would have been made without exploring."""
    shaded_win_probability: Floats

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        names = [column.name for column in fields(cls)]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def decide(
    policy: Policy, allowance: Allowance, requests: Requests, step_micros: int, caps: Micros | None = None
) -> Decisions:
    """Shade each request, or explore where it clears the plan's threshold and the allowance pays for it.

    `caps` holds each request's highest allowed bid. Shading and exploring both search at or under it.
    """
    count = len(requests.ids)
    if count > CHUNK:
        return _decide_in_chunks(policy, allowance, requests, step_micros, caps)
    if caps is not None and not np.count_nonzero(caps < requests.value):
        caps = None  # They limit nothing, and the search is faster without them.

    extra = policy.strategy.reads if policy.explores else Extra.NOTHING
    scored = score(policy.model, requests, step_micros, extra, caps)
    decisions, basis = _shade(scored)

    # The pace is read before this batch earns anything, since it has not spent anything yet either.
    threshold = policy.plan.paced_threshold(allowance) if policy.explores else None
    # On a batch this small, summing a list and counting are faster than numpy's `sum`, `any` and `all`.
    allowance.earned += round(policy.plan.share * sum(basis.tolist()))
    if threshold is not None and allowance.left() > 0:
        _explore(decisions, scored, policy, allowance, threshold)
    return decisions


def _decide_in_chunks(
    policy: Policy, allowance: Allowance, requests: Requests, step_micros: int, caps: Micros | None
) -> Decisions:
    parts = []
    for part in chunks(len(requests)):
        part_caps = None if caps is None else caps[part]
        parts.append(decide(policy, allowance, requests.take(part), step_micros, part_caps))
    return Decisions.concat(parts)


def _shade(scored: Scored) -> tuple[Decisions, Floats]:
    """The bids with the best expected surplus, and the budget basis of each. Both are 0 where no bid pays."""
    candidates = scored.candidates
    price = candidates.prices.take(candidates.shaded_cell)
    win = candidates.win.take(candidates.shaded_cell)
    basis = budget_basis(candidates)
    count = len(price)

    has_bid = price < scored.requests.value
    if np.count_nonzero(has_bid) < count:
        no_bid = ~has_bid
        price[no_bid] = 0
        win[no_bid] = 0
        basis[no_bid] = 0
    decisions = Decisions(
        price=price,
        win_probability=win,
        explored=np.zeros(count, bool),
        cost=np.zeros(count, np.int64),
        shaded_price=price,
        shaded_win_probability=win,
    )
    return decisions, basis


def _explore(decisions: Decisions, scored: Scored, policy: Policy, allowance: Allowance, threshold: float) -> None:
    """Put exploring bids in place of shaded ones, and debit their cost from the allowance."""
    proposal, cost = policy.strategy.propose_with_cost(scored, policy.plan.tables)
    explored = proposal.priority > threshold
    if not np.count_nonzero(explored):
        return

    debit = np.where(explored, cost, 0).astype(np.int64)
    total_debit = sum(debit.tolist())
    if total_debit > allowance.left():
        explored &= _affordable(debit, allowance.left())
        debit[~explored] = 0
        total_debit = sum(debit.tolist())
    allowance.spent += total_debit

    candidates = scored.candidates
    exploring_win = candidates.at(candidates.win, proposal.rung)
    decisions.price = np.where(explored, candidates.price(proposal.rung), decisions.shaded_price)
    decisions.win_probability = np.where(explored, exploring_win, decisions.shaded_win_probability)
    decisions.explored = explored
    decisions.cost = debit


def _affordable(debit: Micros, left_nanos: int) -> Mask:
    """The first debits that fit together. One that is too large on its own does not block those after it."""
    fits_alone = debit <= left_nanos
    running_total = np.where(fits_alone, debit, 0).cumsum()
    return fits_alone & (running_total <= left_nanos)
