"""Where a curve's rungs go: close together where its requests are likely to bid, and right on its steps."""

import math

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.training.compiled import Record, compiled
from bidshade.training.curves import RUNGS
from bidshade.training.grid import PRICES, WINDOW

# How the rungs are shared out.
_EVENLY = 0.15
_NEAR_PAST_BIDS = 0.25
_NEAR_BEST_SURPLUS = 0.25
_ON_STEPS = 0.35
_SURPLUS_POWER = 4
_LOST_BID_WEIGHT = 0.02
_SMOOTHING = 0.95
_BINS_OUTSIDE = (-130, -40, WINDOW + 20, WINDOW + 80)
"""A few rungs lie outside the window, for a campaign with a far lower or higher value."""
_INNER_RUNGS = RUNGS - len(_BINS_OUTSIDE)


@compiled
def _normalize(shares: Floats, first: int) -> None:
    total = 1e-30
    for own_bin in range(WINDOW):
        shares[own_bin] *= own_bin >= first
        total += shares[own_bin]
    for own_bin in range(WINDOW):
        shares[own_bin] /= total


@compiled
def _fill_demand(curve: Record, win: Floats, first: int, demand: Floats, steps: Floats) -> None:
    """How many rungs each bin deserves, at most one. `steps` becomes each bin's share of the steps that matter."""
    past_bids, surplus = np.empty(WINDOW), np.empty(WINDOW)
    running = 0.0
    for own_bin in range(WINDOW):
        running = _SMOOTHING * running + curve.wins[own_bin] + _LOST_BID_WEIGHT * curve.bids[own_bin]
        past_bids[own_bin] = running
        margin = max(0.0, 1 - PRICES[curve.first_bin + own_bin] / curve.value)
        surplus[own_bin] = (100 * win[own_bin] * margin) ** _SURPLUS_POWER
    running = 0.0
    for own_bin in range(WINDOW - 1, -1, -1):
        running = _SMOOTHING * running + past_bids[own_bin]
        past_bids[own_bin] = math.sqrt(max(running, 0.0))
    _normalize(past_bids, first)
    _normalize(surplus, first)

    for own_bin in range(WINDOW):
        demand[own_bin] = _NEAR_PAST_BIDS * past_bids[own_bin] + _NEAR_BEST_SURPLUS * surplus[own_bin]
        steps[own_bin] = curve.jump[own_bin] * (win[own_bin] + 0.05) * demand[own_bin]
    _normalize(steps, first)
    for own_bin in range(first, WINDOW):
        demand[own_bin] += _EVENLY / (WINDOW - first) + _ON_STEPS * steps[own_bin]
    # What a bin cannot use goes to the others.
    for _ in range(6):
        _normalize(demand, first)
        for own_bin in range(WINDOW):
            demand[own_bin] = min(1.0, demand[own_bin] * _INNER_RUNGS)


@compiled
def choose_rungs(curve: Record, win: Floats, bins: Indices) -> None:
    """Fill `bins`, which count from the curve's first. `win` is that of its typical request."""
    floor_bin = -WINDOW
    while floor_bin < WINDOW - 1 and PRICES[max(curve.first_bin + floor_bin + 1, 0)] <= curve.lowest_floor:
        floor_bin += 1
    first = max(floor_bin, 0)
    demand, steps = np.empty(WINDOW), np.empty(WINDOW)
    _fill_demand(curve, win, first, demand, steps)

    bins[0] = _BINS_OUTSIDE[0]
    bins[1] = max(_BINS_OUTSIDE[1], floor_bin)
    filled = 2
    owed = 0.5
    best_bin, best_claim = first, -1.0
    for own_bin in range(first, WINDOW):
        # Among the bins that share a rung, it goes to the clearest step, or else to the last.
        claim = 50 * steps[own_bin] + 1e-3 * own_bin
        if claim > best_claim:
            best_bin, best_claim = own_bin, claim
        owed += demand[own_bin]
        if owed >= 1 and filled < RUNGS - 2:
            bins[filled] = best_bin
            filled += 1
            owed -= 1
            best_claim = -1.0
    for rung in range(filled, RUNGS):
        bins[rung] = _BINS_OUTSIDE[3] if rung == RUNGS - 1 else _BINS_OUTSIDE[2]
