"""Win curves and the bid with the best expected surplus (CeBE Eq. 1 and 2).

A curve is given on a ladder of prices: `win[:, k]` is the probability that the price to beat is at most
`ladder[..., k]`. All requests share one ladder, or each has its own. Ties lose, so the bid that stands for a rung is
the first step above it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import UNBOUNDED, Mask, Micros

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

# numpy converts a Python number anew in every call, which shows on the bid path.
_ZERO = np.array(0, np.float32)


def step_above(price: Micros, step: int | Micros) -> Micros:
    """The lowest multiple of the step that beats the price."""
    return np.asarray(price // step * step + step, np.int64)


def rung_bids(ladder: Micros, floor: Micros, step: int) -> Micros:
    """The bid for each request and rung. Rungs under the floor stand for the lowest bid that it allows."""
    return step_above(np.maximum(ladder, floor[:, None]), step)


class CandidateBids:
    """Each request's candidate bids, with their win probability and expected surplus in micros.

    A table has a row for each request and a column for each rung.
    """

    def __init__(self, prices: Micros, win: Floats, value: Micros, ceiling: Micros) -> None:
        """No bid may be above `ceiling`."""
        self.prices = prices
        self.win = win
        self.ceiling = ceiling
        # The search runs in float32. Rounding keeps the sign, so a positive margin is a price below the value.
        self.value = value.astype(np.float32)
        self.margin = (value[:, None] - prices).astype(np.float32)
        self.surplus = self.margin * win  # Eq. 1
        self.shaded_rung = self.surplus.argmax(1)  # Eq. 2. Surplus has several peaks, so every rung is searched.
        # Indexing a flattened table is several times as fast as indexing by row and column.
        self._row_starts = np.arange(0, win.size, win.shape[1])
        self.shaded_cell = self._row_starts + self.shaded_rung
        self.shaded_surplus = self.surplus.take(self.shaded_cell)

    def at(self, table: Floats, rung: Indices) -> Floats:
        """Each request's entry of a table."""
        return table.take(self._row_starts + rung)

    def price(self, rung: Indices) -> Micros:
        """Each request's bid at its own rung."""
        return self.prices.take(self._row_starts + rung)

    def allowed(self) -> Mask:
        """The rungs that are distinct bids under the value. Of those that are the same bid, the last counts."""
        allowed = self.margin > _ZERO
        allowed[:, :-1] &= self.prices[:, :-1] < self.prices[:, 1:]
        return allowed


def candidate_bids(ladder: Micros, win: Floats, value: Micros, floor: Micros, step: int) -> CandidateBids:
    return CandidateBids(rung_bids(ladder, floor, step), win, value, ceiling=value)


def capped_candidate_bids(
    ladder: Micros, win: Floats, value: Micros, floor: Micros, step: int, caps: Micros
) -> CandidateBids:
    """Rungs above a request's cap stand for the cap itself, with its own win probability."""
    # A cap at or above the value limits nothing, so it must not add a candidate either.
    highest = np.where(caps < value, caps // step * step, UNBOUNDED)
    prices = rung_bids(ladder, floor, step)
    above_cap = prices > highest[:, None]
    win_at_cap = win_at(win, position(ladder, highest, floor, step)).astype(win.dtype)
    # A cap under the floor leaves no bid, just as a floor at the value does.
    price_at_cap = np.where(highest >= np.maximum(floor, 1), highest, value)
    return CandidateBids(
        prices=np.where(above_cap, price_at_cap[:, None], prices),
        win=np.where(above_cap, win_at_cap[:, None], win),
        value=value,
        ceiling=np.minimum(value, highest),
    )


def position(ladder: Micros, price: Micros, floor: Micros, step: int) -> Floats:
    """Where each request's bid stands on its ladder: 2.5 is halfway from rung 2 to rung 3.

    The lowest bid that a floor allows takes the last rung that it beats, as in `CandidateBids`.
    """
    rung_count = ladder.shape[-1]
    rungs = np.broadcast_to(ladder // step * step, (len(price), rung_count))
    beaten = (price - 1) // step * step
    beaten_or_floor = np.maximum(beaten, floor // step * step)
    rungs_beaten = np.count_nonzero(rungs <= beaten_or_floor[:, None], axis=1)
    rung_below = np.clip(rungs_beaten - 1, 0, rung_count - 1)
    rung_above = np.minimum(rung_below + 1, rung_count - 1)

    rows = np.arange(len(price))
    price_below = rungs[rows, rung_below]
    gap = rungs[rows, rung_above] - price_below
    is_between_rungs = (beaten > floor) & (gap > 0)
    share_of_gap = np.clip((beaten_or_floor - price_below) / np.maximum(gap, 1), 0, 1)
    return np.asarray(rung_below + share_of_gap * is_between_rungs)


def win_at(win: Floats, place: Floats) -> Floats:
    """Each curve at its place on the ladder, linear between rungs."""
    rung_below = np.minimum(place.astype(np.intp), win.shape[1] - 2)
    rows = np.arange(len(win))
    win_below = win[rows, rung_below]
    win_above = win[rows, rung_below + 1]
    return np.asarray(win_below + (place - rung_below) * (win_above - win_below))
