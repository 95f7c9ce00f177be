"""What exploring costs, and which requests the budget buys (CeBE section 4.3)."""

import numpy as np

from bidshade.auction.curves import Floats, Indices, Offers
from bidshade.auction.labels import Flags

# Constants are float32 arrays, since numpy converts a Python number anew in every call.
ALPHA = np.array(0.001, np.float32)
"""The α of Eq. 12, as a share of the value."""
MINIMUM_BASIS = np.array(0.05, np.float32)
"""A request adds to the budget as if its expected surplus were at least this share of its value."""
_NANO = np.array(1, np.float32)


def budget_basis(offers: Offers) -> Floats:
    """What the exploration budget is a share of."""
    basis: Floats = np.fmax(offers.best_surplus, MINIMUM_BASIS * offers.value)
    return basis


def expected_cost(offers: Offers) -> Floats:
    """Eq. 12, for every request and rung."""
    cost: Floats = (offers.best_surplus + ALPHA * offers.value)[:, None] - offers.surplus
    return cost


def most_effective(utility: Floats, cost: Floats, offers: Offers) -> tuple[Indices, Floats]:
    """Eq. 13: each request's allowed rung with the most utility for its cost, and that ratio."""
    return best_allowed(utility / np.maximum(cost, _NANO), offers)


def best_allowed(score: Floats, offers: Offers) -> tuple[Indices, Floats]:
    score *= offers.allowed()
    rung = score.argmax(1)
    return rung, offers.at(score, rung)


def fill(priority: Floats, cost: Floats, budget: float, least: float = 0) -> tuple[Flags, float]:
    """Algorithm 1's loop: the chosen requests, and the priority at which the budget filled.

    The paper's loop passes the budget by one item; this one stops before it. Nothing at or below `least` is chosen.
    """
    order = np.argsort(-priority, kind="stable")
    order = order[priority[order] > least]
    count = int(np.searchsorted(np.cumsum(cost[order], dtype=np.float64), budget, side="right"))
    chosen = np.zeros(len(priority), bool)
    chosen[order[:count]] = True
    return chosen, float(priority[order[count]]) if count < len(order) else least
