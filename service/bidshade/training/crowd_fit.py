"""A curve's own crowd: its shift, steepness and share of uncontested auctions, fitted to its counts by price."""

import math
from typing import NamedTuple

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.training.compiled import Record, compiled
from bidshade.training.grid import WINDOW
from bidshade.training.win_rate import (
    WIDTH_PER_VARIANCE,
    Crowd,
    Family,
    by_crowd,
    crowd,
    not_certain,
    warp,
    with_steps,
)

SHIFT_VARIANCE = 0.05
STEEPNESS_VARIANCE = 0.05
UNCONTESTED_VARIANCE = 1.2
"""How much curves differ, before any label."""
LEAST_BIDS = 1e-3
_MOST_BIDS = 800.0
_NEWTON_STEPS = 3
_LABELS_TO_SETTLE = 200
_WIDTH_PER_SPREAD = 0.35


class Market(NamedTuple):
    """What all curves are fitted against."""

    family: Family
    width: float
    uncontested: float
    step: int
    log_prices: Floats
    """By bin of the grid."""


class Typical(NamedTuple):
    """By bin of a curve's window, the request that bid there."""

    level: Floats
    width: Floats


@compiled
def trust(bids: float) -> float:
    """The share of a bin's labels that counts. Traffic comes in bursts, so many labels say less than they seem to."""
    return 1 / (1 + bids / _MOST_BIDS)


@compiled
def find_typical(curve: Record, market: Market, typical: Typical) -> None:
    """Also moves the curve's pivot to its mean bid, and counts its telling labels."""
    usual_square = market.width**2 + WIDTH_PER_VARIANCE * curve.level_variance
    bids = wins = levels = log_prices = 0.0
    for own_bin in range(WINDOW):
        count = curve.bids[own_bin]
        if count > LEAST_BIDS:
            log_price = market.log_prices[curve.first_bin + own_bin]
            distance = curve.distances[own_bin] / count
            spread = max(0.0, curve.squared_distances[own_bin] / count - distance**2)
            typical.level[own_bin] = log_price - distance + curve.drift
            typical.width[own_bin] = math.sqrt(usual_square + _WIDTH_PER_SPREAD * spread)
            bids += count
            wins += curve.wins[own_bin]
            levels += count * typical.level[own_bin]
            log_prices += count * log_price
    curve.telling_labels = max(0.0, 2 * min(wins, bids - wins))
    bids = max(bids, LEAST_BIDS)
    for own_bin in range(WINDOW):
        if curve.bids[own_bin] <= LEAST_BIDS:
            typical.level[own_bin] = levels / bids
            typical.width[own_bin] = math.sqrt(usual_square)
    curve.pivot = log_prices / bids


@compiled
def typical_crowd(curve: Record, market: Market, typical: Typical, own_bin: int) -> Crowd:
    distance = warp(curve, market.log_prices[curve.first_bin + own_bin]) - typical.level[own_bin]
    uncontested = market.uncontested + curve.usual_uncontested + curve.uncontested
    return crowd(market.family, distance, typical.width[own_bin], curve.steepness, uncontested)


@compiled
def from_pivot(curve: Record, market: Market, own_bin: int) -> float:
    """The derivative of the warped log price by the logarithm of the steepness."""
    return float(curve.steepness * (market.log_prices[curve.first_bin + own_bin] - curve.pivot))


@compiled
def _invert(matrix: Floats) -> None:
    """Gauss-Jordan in place, for a positive definite matrix. Numba's own inverse would need SciPy."""
    size = len(matrix)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]


@compiled
def _add_labels(curve: Record, market: Market, typical: Typical, slope: Floats, information: Floats) -> None:
    for own_bin in range(WINDOW):
        bids = curve.bids[own_bin]
        if bids <= LEAST_BIDS:
            continue
        rivals = typical_crowd(curve, market, typical, own_bin)
        passed, boost = curve.passed[own_bin], curve.boost[own_bin]
        win = not_certain(with_steps(rivals.win, passed, boost))
        chain = by_crowd(rivals.win, passed, boost)
        by_shift = chain * rivals.by_log_price
        gradient = (by_shift, by_shift * from_pivot(curve, market, own_bin), chain * rivals.by_uncontested)
        precision = trust(bids) / (win * (1 - win))
        for row in range(3):
            slope[row] += (curve.wins[own_bin] - bids * win) * precision * gradient[row]
            for column in range(3):
                information[row, column] += bids * precision * gradient[row] * gradient[column]


@compiled
def fit_crowd(curve: Record, market: Market, typical: Typical) -> None:
    """Fisher scoring from the last fit. The unknowns are the shift, the log steepness and the uncontested log odds."""
    # Once a curve has settled, its counts alone set its level. If the prior followed the weights' later drift, the fit
    # would undo that with the uncontested share, and the two would chase each other to a flat curve.
    if curve.telling_labels < _LABELS_TO_SETTLE or not curve.is_fitted:
        curve.settled_drift = curve.drift
    slope = np.empty(3)
    matrix = np.empty((3, 3))
    for _ in range(_NEWTON_STEPS):
        departure = (
            float(curve.shift - (curve.drift - curve.settled_drift)),
            float(math.log(curve.steepness)),
            float(curve.uncontested),
        )
        prior_variance = (SHIFT_VARIANCE, STEEPNESS_VARIANCE, UNCONTESTED_VARIANCE)
        for row in range(3):
            slope[row] = -departure[row] / prior_variance[row]
            for column in range(3):
                matrix[row, column] = (row == column) / prior_variance[row]
        _add_labels(curve, market, typical, slope, matrix)
        _invert(matrix)

        shift = steepness = uncontested = 0.0
        for column in range(3):
            shift += matrix[0, column] * slope[column]
            steepness += matrix[1, column] * slope[column]
            uncontested += matrix[2, column] * slope[column]
        size = max(abs(shift) / 0.4, abs(steepness) / 0.3, abs(uncontested) / 0.8)
        damping = 1 / max(size, 1.0)
        curve.shift += damping * shift
        curve.steepness *= math.exp(damping * steepness)
        curve.uncontested += damping * uncontested
        curve.steepness_variance = matrix[1, 1]
        curve.uncontested_variance = matrix[2, 2]
        if size < 0.05:
            break
