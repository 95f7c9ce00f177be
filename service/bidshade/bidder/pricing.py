"""Prices for a batch: the decision function, then the brakes and the auctions that are not shaded."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from bidshade.bidder.selection import Slot
from bidshade.shading.decision import Decisions, decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.policy import Policy
from bidshade.shading.request_features import WIDTH
from bidshade.shading.rows import Requests
from bidshade.targeting.offer import Pricing


def slot_requests(slots: Sequence[Slot], ids: Sequence[int]) -> Requests:
    features = np.fromiter(chain.from_iterable([slot.features for slot in slots]), np.uint32, WIDTH * len(slots))
    return Requests(
        np.array(ids, np.uint64),
        features.reshape(-1, WIDTH),
        np.array([slot.value_micros for slot in slots], np.int64),
        np.array([slot.offer.floor_micros for slot in slots], np.int64),
    )


def each(decisions: Decisions) -> Iterator[tuple[int, float, bool, int, float]]:
    """Price, win probability, whether it explores, and the shaded price and its win probability."""
    d = decisions
    columns = (d.price, d.win_probability, d.explored, d.shaded_price, d.shaded_win_probability)
    return zip(*[column.tolist() for column in columns], strict=True)


def shade_slots(
    slots: Sequence[Slot], requests: Requests, policy: Policy, allowance: Allowance, step_micros: int
) -> Decisions:
    for slot in slots:
        if slot.limit_micros < slot.value_micros:
            limits = np.array([slot.limit_micros for slot in slots])
            return decide(policy, allowance, requests, step_micros, limits)
    return decide(policy, allowance, requests, step_micros)


def post_prices(slots: Sequence[Slot], requests: Requests, policy: Policy, step_micros: int) -> Decisions:
    """A deal's agreed price, or else the limit: the bid in a second-price auction, and a probe."""
    price = np.array([s.offer.floor_micros if s.offer.pricing is Pricing.FIXED else s.limit_micros for s in slots])
    win = policy.win_probability(requests, price, step_micros)
    return Decisions(price, win, np.zeros(len(slots), bool), np.zeros_like(price), price, win)
