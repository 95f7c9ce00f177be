"""The prices that a curve can tell apart: 160 a decade, 1% to 2% apart, and on round numbers."""

import numpy as np

from bidshade.auction.curves import Indices
from bidshade.auction.labels import Micros

_DIGITS = np.concatenate([np.arange(100, 200, 2), np.arange(200, 500, 5), np.arange(500, 1000, 10)])
_DECADES = 15

PRICES = np.outer(10 ** np.arange(_DECADES), _DIGITS).ravel() // 100
"""In micros. A bid is in the bin of the highest of these that it beats."""
ROUNDNESS = np.tile(np.select([_DIGITS % 100 == 0, _DIGITS % 50 == 0, _DIGITS % 10 == 0], [1, 0.5, 0.15]), _DECADES)
"""Floors and fixed bids favour round prices."""
WINDOW = 400
"""A curve keeps this many bins, which span a factor of 316."""
LOWEST_BIN_STEPS = 0.7
"""A bid of one step beats only a price of 0, which no logarithmic grid holds. Its bin is at this share of a step."""


def bin_of(bid: Micros, step: int) -> Indices:
    beaten = (bid - 1) // step * step
    return np.maximum(np.searchsorted(PRICES, np.maximum(beaten, LOWEST_BIN_STEPS * step), side="right") - 1, 0)
