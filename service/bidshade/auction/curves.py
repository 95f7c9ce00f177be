"""Win curves and the bid with the best expected surplus (CeBE Eq. 1 and 2).

A curve is given on a ladder of prices: `win[:, k]` is the probability that the price to beat is at most
`ladder[k]`. Ties lose, so the bid that stands for a rung is the first step above it.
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


class Rungs:
    """A ladder's bids at one price step."""

    def __init__(self, ladder: Micros, step: int) -> None:
        self.ladder = ladder
        self.step = step
        self.step_array = np.array(step)  # an array for the same reason as _ZERO
        self.bids = step_above(ladder, step)
        self.float_bids = self.bids.astype(np.float32)
        next_bids = np.append(self.bids[1:], UNBOUNDED)
        self.hidden_from = np.where(next_bids > self.bids, next_bids, 0)
        """Once a floor raises the lowest bid to this, the rung and the next are the same bid, and only the next counts.

        It is 0 where a coarse step makes them the same bid at any floor.
        """


class CandidateBids:
    """Each request's candidate bids, with their win probability and expected surplus in micros.

    A table has a row for each request and a column for each rung. Rungs under the floor stand for the lowest bid.
    """

    def __init__(self, rungs: Rungs, win: Floats, value: Micros, floor: Micros) -> None:
        self.rungs = rungs
        self.win = win
        self.lowest_bid = step_above(floor, rungs.step_array)
        # The search runs in float32. Rounding keeps order, so a positive margin is a price below the value.
        self.value = value.astype(np.float32)
        self.margin = self.value[:, None] - self._float_prices()
        self.surplus = self.margin * win  # Eq. 1
        self.shaded_rung = self.surplus.argmax(1)  # Eq. 2. Surplus has several peaks, so every rung is searched.
        # Indexing a flattened table is several times as fast as indexing by row and column.
        self._row_starts = np.arange(0, win.size, win.shape[1])
        self.shaded_cell = self._row_starts + self.shaded_rung
        self.shaded_surplus = self.surplus.take(self.shaded_cell)

    def _float_prices(self) -> Floats:
        return np.maximum(self.rungs.float_bids, self.lowest_bid.astype(np.float32)[:, None])

    def at(self, table: Floats, rung: Indices) -> Floats:
        """Each request's entry of a table."""
        return table.take(self._row_starts + rung)

    def price(self, rung: Indices) -> Micros:
        """Each request's bid at its own rung."""
        return np.maximum(self.rungs.bids.take(rung), self.lowest_bid)

    def has_bid(self, shaded_price: Micros, value: Micros) -> Mask:
        """Whether each request has any candidate that may be bid."""
        return shaded_price < value

    def ceiling(self) -> Floats:
        """The price that no bid may pass."""
        return self.value

    def allowed(self) -> Mask:
        """The rungs that are distinct bids between the floor and the value."""
        return (self.rungs.hidden_from > self.lowest_bid[:, None]) & (self.margin > _ZERO)


class CappedCandidateBids(CandidateBids):
    """Candidates under a cap. Rungs above the cap stand for the cap itself, with its own win probability."""

    def __init__(self, rungs: Rungs, win: Floats, value: Micros, floor: Micros, caps: Micros) -> None:
        step = rungs.step
        # A cap at or above the value limits nothing, so it must not add a candidate either.
        self._highest = np.where(caps < value, caps // step * step, UNBOUNDED)
        self._fits = self._highest >= np.maximum(floor, 1)
        uncapped_prices = np.maximum(rungs.bids, step_above(floor, step)[:, None])
        self._above_cap = uncapped_prices > self._highest[:, None]
        self._prices = np.minimum(uncapped_prices, self._highest[:, None])
        win_at_cap = win_at(win, position(rungs.ladder, self._highest, floor, step)).astype(win.dtype)
        super().__init__(rungs, np.where(self._above_cap, win_at_cap[:, None], win), value, floor)

    def _float_prices(self) -> Floats:
        return self._prices.astype(np.float32)

    def price(self, rung: Indices) -> Micros:
        return self._prices.take(self._row_starts + rung)

    def has_bid(self, shaded_price: Micros, value: Micros) -> Mask:
        return super().has_bid(shaded_price, value) & self._fits

    def ceiling(self) -> Floats:
        return np.minimum(self.value, self._highest.astype(np.float32))

    def allowed(self) -> Mask:
        """The rungs that are distinct bids between the floor and the cap, the cap included."""
        # Only the first rung above the cap stands for it, and none does if the rung before is that very price.
        is_new_price = np.ones_like(self._above_cap)
        is_new_price[:, 1:] = self._prices[:, 1:] > self._prices[:, :-1]
        allowed = np.where(self._above_cap, is_new_price, super().allowed())
        return allowed & self._fits[:, None]


def position(ladder: Micros, price: Micros, floor: Micros, step: int) -> Floats:
    """Where a bid stands on the ladder: 2.5 is halfway from rung 2 to rung 3.

    The lowest bid that a floor allows takes the last rung that it beats, as in `CandidateBids`.
    """
    beaten = (price - 1) // step * step
    beaten_or_floor = np.maximum(beaten, floor // step * step)
    place = np.interp(beaten_or_floor, ladder // step * step, np.arange(len(ladder)))
    is_lowest_bid = beaten <= floor
    return np.where(is_lowest_bid, np.floor(place), place)


def win_at(win: Floats, place: Floats) -> Floats:
    """Each curve at its place on the ladder, linear between rungs."""
    rung_below = np.minimum(place.astype(np.intp), win.shape[1] - 2)
    rows = np.arange(len(win))
    win_below = win[rows, rung_below]
    win_above = win[rows, rung_below + 1]
    return np.asarray(win_below + (place - rung_below) * (win_above - win_below))
