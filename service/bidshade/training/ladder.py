"""The prices at which a trained model gives its curve, and labels as places among them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bidshade.auction.curves import Floats, position
from bidshade.auction.labels import UNBOUNDED, Mask, Micros
from bidshade.shading.rows import Rows

RUNGS = 56
"""Placed where the traffic is. A few more cover every other scale, for a campaign that has not started yet."""
SPIKE_SHARE = 0.004
MAX_SPIKES = 12
"""A known price gets a rung of its own when it is this share of all known prices, up to this many."""
_LOG_PRICE_GRID = np.linspace(0, np.log(1e12), 553)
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
    traffic = _traffic_rungs(rows, step)
    return np.unique(np.concatenate([[0], traffic, _spike_rungs(rows, step), _other_scale_rungs(traffic, step)]))


def _traffic_rungs(rows: Rows, step: int) -> Micros:
    """Rungs that are densest where bids were made, and where shaded bids are likely to be."""
    counts = np.zeros(len(_LOG_PRICE_GRID) - 1)
    lowest = np.maximum(rows.floor, step)
    for prices in (rows.price, rows.value * 0.08, rows.value * 0.25, rows.value * 0.5):
        counts += np.histogram(np.log(np.maximum(prices, lowest)), _LOG_PRICE_GRID)[0]
    # The square root leaves some rungs for a scale that has little of the traffic.
    density = np.sqrt(gaussian_filter1d(counts, 7)) + 1e-9
    mass = np.append(0, np.cumsum(density))
    quantiles = np.linspace(0.002, 0.998, RUNGS + 1)
    edges = np.exp(np.interp(quantiles, mass / mass[-1], _LOG_PRICE_GRID))
    return np.array([_roundest(low, high, step) for low, high in pairwise(edges)])


def _spike_rungs(rows: Rows, step: int) -> Micros:
    """The known prices that recur most."""
    known = rows.low[rows.has_known_price() & (rows.low > rows.floor)] // step * step
    prices, counts = np.unique(known, return_counts=True)
    commonest = np.argsort(-counts)[:MAX_SPIKES]
    recurs = counts[commonest] > max(3, SPIKE_SHARE * len(known))
    return np.asarray(prices[commonest][recurs])


def _other_scale_rungs(traffic_rungs: Micros, step: int) -> Micros:
    """Two rungs a decade where the traffic has none, and one a decade far from it."""
    powers_of_ten = 10 ** np.arange(12)
    prices = np.outer(powers_of_ten, (1, 3)).ravel() // step * step
    log_gap = np.abs(np.log(prices[:, None] + 1.0) - np.log(traffic_rungs + 1.0)).min(1)
    uncovered = log_gap > 0.4
    near_traffic = log_gap < 5
    return np.asarray(prices[uncovered & (near_traffic | np.isin(prices, powers_of_ten))])


def is_round(prices: Micros) -> Mask:
    """Whether each price has one significant digit."""
    return np.array([len(str(price).rstrip("0")) <= 1 for price in prices.tolist()])


@dataclass(slots=True)
class Labels:
    """The price to beat lies above `low` and at or below `high`, both places on a ladder."""

    low: Floats
    """−1 where it has no lower bound."""
    high: Floats
    bounded: Mask
    """False where it has no upper bound."""

    @classmethod
    def of(cls, rows: Rows, ladder: Micros, step: int) -> "Labels":
        """Nothing shows below the floor, so a price there counts as the floor. A known price counts as its rung."""
        low = position(ladder, rows.low // step * step, rows.floor, step)
        high = position(ladder, np.minimum(rows.high, ladder[-1] + step), rows.floor, step)
        bounded = rows.high < min(UNBOUNDED, ladder[-1] + step + 1)
        at_floor = rows.low < rows.floor // step * step + step
        known = rows.has_known_price() & ~at_floor

        # What a round rung adds is mostly rivals' bids at that very price, which a bid just under it does not beat.
        close_to_previous = np.diff(ladder, prepend=0) < 0.15 * ladder
        is_spike = is_round(ladder) & close_to_previous
        low = _short_of_spikes(low, is_spike)
        high = np.where(known, np.ceil(high), _short_of_spikes(high, is_spike))

        low = np.where(bounded, np.minimum(low, high - 1e-3), low)  # An empty interval would have no likelihood.
        low = np.where(at_floor, -1, low)
        low = np.where(known & bounded, high - 1, low)
        return cls(low=low, high=high, bounded=bounded)

    def take(self, which: slice) -> "Labels":
        return Labels(low=self.low[which], high=self.high[which], bounded=self.bounded[which])


def _short_of_spikes(place: Floats, is_spike: Mask) -> Floats:
    """A place between two rungs moves down to the lower one, if the upper one is a spike."""
    rung_above = np.ceil(place).astype(np.intp)
    return np.where(is_spike[rung_above], np.floor(place), place)
