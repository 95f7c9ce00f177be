"""The prices at which a trained model gives its curve, and labels as places among them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bidshade.auction.curves import Floats, position
from bidshade.auction.labels import UNBOUNDED, Flags, Micros
from bidshade.shading.rows import Rows

RUNGS = 56
"""Placed where the traffic is. A few more cover every other scale, for a campaign that has not started yet."""
SPIKE_SHARE = 0.004
_GRID = np.linspace(0, np.log(1e12), 553)
_ROUNDNESS = (1000, 500, 100, 50, 20, 10, 5, 1)


def _roundest(low: float, high: float, step: int) -> int:
    """The roundest number between two prices. Rivals bid round numbers, and a rung there lets us land just above."""
    unit = 10.0 ** (np.floor(np.log10(high)) - 3)
    for spacing in (unit * multiple for multiple in _ROUNDNESS):
        price = round((low + high) / 2 / spacing) * spacing
        if low <= price <= high:
            break
    return int(round(price / step) * step)


def choose_ladder(rows: Rows, step: int) -> Micros:
    known = rows.low[(rows.high == rows.low + 1) & (rows.low > rows.floor)] // step * step
    density = np.zeros(len(_GRID) - 1)
    for prices in (rows.price, rows.value * 0.08, rows.value * 0.25, rows.value * 0.5):
        density += np.histogram(np.log(np.maximum(prices, np.maximum(rows.floor, step))), _GRID)[0]
    # The root spares rungs for a scale that has little of the traffic.
    mass = np.append(0, np.cumsum(np.sqrt(gaussian_filter1d(density, 7)) + 1e-9))
    edges = np.exp(np.interp(np.linspace(0.002, 0.998, RUNGS + 1), mass / mass[-1], _GRID))
    ladder = np.array([_roundest(low, high, step) for low, high in pairwise(edges)])
    prices, counts = np.unique(known, return_counts=True)
    common = np.argsort(-counts)[:12]
    spikes = prices[common][counts[common] > max(3, SPIKE_SHARE * len(known))]
    backbone = np.outer(10 ** np.arange(12), (1, 3)).ravel() // step * step
    gap = np.abs(np.log(backbone[:, None] + 1.0) - np.log(ladder + 1.0)).min(1)
    backbone = backbone[(gap > 0.4) & ((gap < 5) | np.isin(backbone, 10 ** np.arange(12)))]
    return np.unique(np.concatenate([[0], ladder, spikes, backbone]))


def is_round(prices: Micros) -> Flags:
    """Whether each price has one significant digit."""
    return np.array([len(str(price).rstrip("0")) <= 1 for price in prices.tolist()])


@dataclass(slots=True)
class Labels:
    """The price to beat lies above `low` and at or below `high`, both places on a ladder."""

    low: Floats
    """−1 where it has no lower bound."""
    high: Floats
    bounded: Flags
    """False where it has no upper bound."""

    @classmethod
    def of(cls, rows: Rows, ladder: Micros, step: int) -> "Labels":
        """Nothing shows below the floor, so a price there counts as the floor. A known price counts as its rung."""
        low = position(ladder, rows.low // step * step, rows.floor, step)
        high = position(ladder, np.minimum(rows.high, ladder[-1] + step), rows.floor, step)
        bounded = rows.high < min(UNBOUNDED, ladder[-1] + step + 1)
        at_floor = rows.low < rows.floor // step * step + step
        known = (rows.high == rows.low + 1) & ~at_floor
        # What a round rung adds is mostly rivals' bids at that very price, which a bid just under it does not beat.
        atom = is_round(ladder) & (np.diff(ladder, prepend=0) < 0.15 * ladder)
        low, inner = (np.where(atom[np.ceil(end).astype(np.intp)], np.floor(end), end) for end in (low, high))
        high = np.where(known, np.ceil(high), inner)
        low = np.where(at_floor, -1, np.where(bounded, np.minimum(low, high - 1e-3), low))
        return cls(np.where(known & bounded, high - 1, low), high, bounded)

    def take(self, which: slice) -> "Labels":
        return Labels(self.low[which], self.high[which], self.bounded[which])
