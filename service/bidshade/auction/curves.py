"""Win curves and the bid with the best expected surplus (CeBE Eq. 1 and 2).

A curve is given on a ladder of prices: `win[:, k]` is the probability that the price to beat is at most
`ladder[k]`. Ties lose, so the bid that stands for a rung is the first step above it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import UNBOUNDED, Flags, Micros

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

_ZERO = np.array(0, np.float32)


def step_above(price: Micros, step: int | Micros) -> Micros:
    return np.asarray(price // step * step + step, np.int64)


class Rungs:
    """A ladder's bids at one price step."""

    def __init__(self, ladder: Micros, step: int) -> None:
        self.step = step
        self.step_array = np.array(step)  # numpy would convert an int anew in every call
        self.bids = step_above(ladder, step)
        self.rough_bids = self.bids.astype(np.float32)
        following = np.append(self.bids[1:], UNBOUNDED)
        self.until = np.where(following > self.bids, following, 0)
        """A rung is hidden by the next one when the lowest allowed bid reaches this."""


class Offers:
    """Each request's candidate bids, with their win probability and expected surplus in micros."""

    __slots__ = ("best", "best_surplus", "lowest", "margin", "rungs", "shaded", "starts", "surplus", "value", "win")

    def __init__(self, rungs: Rungs, win: Floats, value: Micros, floor: Micros) -> None:
        self.rungs = rungs
        self.win = win
        self.lowest = step_above(floor, rungs.step_array)
        # The search runs in float32. Rounding keeps order, so a positive margin is a price below the value.
        self.value = value.astype(np.float32)
        self.margin = self.value[:, None] - np.maximum(rungs.rough_bids, self.lowest.astype(np.float32)[:, None])
        self.surplus = self.margin * win  # Eq. 1
        self.best = self.surplus.argmax(1)  # Eq. 2. Surplus has several peaks, so every rung is searched.
        self.starts = np.arange(0, win.size, win.shape[1])
        self.shaded = self.starts + self.best
        self.best_surplus = self.surplus.take(self.shaded)

    def at(self, table: Floats, rung: Indices) -> Floats:
        """Each request's entry of a table shaped like `win`."""
        return table.take(self.starts + rung)

    def price(self, rung: Indices) -> Micros:
        return np.maximum(self.rungs.bids.take(rung), self.lowest)

    def allowed(self) -> Flags:
        """The rungs that are distinct bids between the floor and the value."""
        return (self.rungs.until > self.lowest[:, None]) & (self.margin > _ZERO)


def position(ladder: Micros, price: Micros, floor: Micros, step: int) -> Floats:
    """Where a bid stands on the ladder: 2.5 is halfway from rung 2 to rung 3.

    The lowest bid that a floor allows takes the last rung that it beats, as in `Offers`.
    """
    beaten = (price - 1) // step * step
    place = np.interp(np.maximum(beaten, floor // step * step), ladder // step * step, np.arange(len(ladder)))
    return np.where(beaten <= floor, np.floor(place), place)


def win_at(win: Floats, place: Floats) -> Floats:
    """Each curve at its place on the ladder, linear between rungs."""
    below = np.minimum(place.astype(np.intp), win.shape[1] - 2)
    rows = np.arange(len(win))
    return np.asarray(win[rows, below] + (place - below) * (win[rows, below + 1] - win[rows, below]))
