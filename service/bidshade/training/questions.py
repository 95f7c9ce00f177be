"""Labels as questions with a yes or no answer: would this bid have won?"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats, Indices, step_above
from bidshade.auction.labels import UNBOUNDED, Mask, Micros
from bidshade.shading.rows import Rows
from bidshade.training.grid import PRICES, bin_of

NOT_KNOWN = -1
_QUESTIONS_PER_KNOWN_PRICE = 4
_KNOWN_PRICE_WEIGHT = 0.5
"""The answers of one auction are far from independent."""
_SPREAD = 0.6
"""Of the log prices that are asked about, around the request's level."""
_GOLDEN_SHARE = (5**0.5 - 1) / 2


class Questions(NamedTuple):
    """A row for each label, and a column for each of its questions."""

    log_price: Floats
    bin: Indices
    won: Mask
    weight: NDArray[np.float32]
    """0 for a column that the label does not use. Negative to take a label back."""
    known_bin: Indices
    """For each label, the lowest bin that beats its known price, or NOT_KNOWN."""
    floor_bin: Indices


def questions_of(rows: Rows, level: Floats, step: int) -> Questions:
    """A won or lost bid answers for its own price. A known price answers for any, so several are asked about."""
    bids = np.where(rows.high < UNBOUNDED, rows.high, rows.low)[:, None]
    weight = np.ones(bids.shape, np.float32)
    is_known = rows.has_known_price()
    known_bin = np.full(len(rows), NOT_KNOWN)
    floor_bin = np.zeros(len(rows), np.intp)
    if is_known.any():
        floor_bin = bin_of(step_above(rows.floor, step), step)
        just_beaten = np.searchsorted(PRICES, np.maximum(rows.low // step * step, 0))
        known_bin[is_known] = np.where(rows.low <= rows.floor, floor_bin, just_beaten)[is_known]
        bids = np.where(is_known[:, None], _bids_around(rows, level, step), bids)
        weight = np.zeros(bids.shape, np.float32)
        weight[:, 0] = 1
        weight[is_known] = _KNOWN_PRICE_WEIGHT
    # A bid under the floor loses whatever the rivals do.
    weight *= (bids >= rows.floor[:, None]) * np.sign(rows.weight)[:, None]
    return Questions(
        log_price=np.log(np.maximum(bids - step / 2, step / 2)),
        bin=bin_of(bids, step),
        won=bids >= rows.high[:, None],
        weight=weight.astype(np.float32),
        known_bin=known_bin,
        floor_bin=floor_bin,
    )


def _bids_around(rows: Rows, level: Floats, step: int) -> Micros:
    """Quantiles of a logistic distribution, from an offset that differs from row to row and ignores the outcome."""
    offset = (0.5 + np.arange(len(rows)) * _GOLDEN_SHARE) % 1
    shares = (np.arange(_QUESTIONS_PER_KNOWN_PRICE) + offset[:, None]) / _QUESTIONS_PER_KNOWN_PRICE
    shares = np.clip(shares, 1e-3, 1 - 1e-3)
    prices = np.exp(level[:, None] + _SPREAD * np.log(shares / (1 - shares)))
    return step_above(np.clip(prices, rows.floor[:, None], PRICES[-1]).astype(np.int64), step)
