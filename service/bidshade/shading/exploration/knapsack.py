"""What exploring costs, and which requests the budget buys (CeBE section 4.3)."""

import numpy as np

from bidshade.auction.curves import CandidateBids, Floats
from bidshade.auction.labels import Mask

# Constants are float32 arrays, since numpy converts a Python number anew in every call.
ALPHA = np.array(0.001, np.float32)
"""The α of Eq. 12, as a share of the value."""
MINIMUM_BASIS = np.array(0.05, np.float32)
"""A request adds to the budget as if its expected surplus were at least this share of its value."""


def budget_basis(candidates: CandidateBids) -> Floats:
    """What the exploration budget is a share of."""
    basis: Floats = np.fmax(candidates.shaded_surplus, MINIMUM_BASIS * candidates.value)
    return basis


def expected_cost(candidates: CandidateBids) -> Floats:
    """Eq. 12, for every request and rung: the expected surplus given up, plus α."""
    cost: Floats = (candidates.shaded_surplus + ALPHA * candidates.value)[:, None] - candidates.surplus
    return cost


def fill(priority: Floats, cost: Floats, budget: float, least_priority: float = 0) -> tuple[Mask, float]:
    """Algorithm 1's loop: the chosen requests, and the priority at which the budget filled.

    The paper's loop passes the budget by one item; this one stops before it.
    Nothing at or below `least_priority` is chosen.
    """
    order = np.argsort(-priority, kind="stable")
    order = order[priority[order] > least_priority]
    running_cost = np.cumsum(cost[order], dtype=np.float64)
    affordable = int(np.searchsorted(running_cost, budget, side="right"))
    chosen = np.zeros(len(priority), bool)
    chosen[order[:affordable]] = True
    if affordable == len(order):
        return chosen, least_priority
    first_left_out = order[affordable]
    return chosen, float(priority[first_left_out])
