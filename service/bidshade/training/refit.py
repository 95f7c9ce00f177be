"""Fitting a curve to its counts: its crowd, then its steps, then its rungs."""

import numpy as np

from bidshade.auction.curves import Indices
from bidshade.training.compiled import Record, Records, compiled
from bidshade.training.crowd_fit import Market, Typical, find_typical, fit_crowd, from_pivot, typical_crowd
from bidshade.training.curves import COUNTS, RUNGS
from bidshade.training.grid import LOWEST_BIN_STEPS, PRICES, WINDOW
from bidshade.training.ladder import choose_rungs
from bidshade.training.steps import Chain, fit_steps
from bidshade.training.win_rate import by_crowd, not_certain

_NEW_LABELS = 8
_NEW_SHARE = 0.15
"""A curve is due when it has this many new labels, or this share of all."""
_KEPT_AT_A_FIT = 0.995
_LARGEST_VARIANCE = 25.0
_SEGMENT_LEVEL_SHARE = 0.02
"""The places in a segment have levels of their own, so a label says little about the others'."""


def refit_due(curves: Records, market: Market, most_curves: int) -> None:
    """The curves whose new labels can change them the most go first."""
    unfitted, labels = curves["unfitted_labels"], curves["labels"]
    due = np.flatnonzero(unfitted >= np.minimum(_NEW_LABELS, 1 + _NEW_SHARE * labels))
    urgency = unfitted[due] / np.sqrt(labels[due] + 1)
    due = due[np.argsort(-urgency, kind="stable")[:most_curves]]
    for name in (*COUNTS, "labels"):
        curves[name][due] *= _KEPT_AT_A_FIT
    unfitted[due] = 0
    segments_first = due[np.argsort(curves["is_place"][due], kind="stable")]
    _refit(curves, segments_first, market, Typical(*np.zeros((2, WINDOW))), Chain.empty())


@compiled
def _refit(curves: Records, which: Indices, market: Market, typical: Typical, chain: Chain) -> None:
    bins = np.empty(RUNGS, np.int64)
    for index in which:
        curve = curves[index]
        segment = curves[curve.segment]
        find_typical(curve, market, typical)
        fit_crowd(curve, market, typical)
        for own_bin in range(WINDOW):
            chain.crowd_win[own_bin] = not_certain(typical_crowd(curve, market, typical, own_bin).win)
            chain.win[own_bin] = chain.crowd_win[own_bin]
        if market.family.is_free_form:
            fit_steps(curve, segment, chain)
        choose_rungs(curve, chain.win, bins)
        for rung in range(RUNGS):
            _fill_rung(curve, market, typical, chain, rung, bins[rung])
        curve.is_fitted = True


@compiled
def _fill_rung(curve: Record, market: Market, typical: Typical, chain: Chain, rung: int, own_bin: int) -> None:
    grid_bin = min(max(curve.first_bin + own_bin, 0), len(PRICES) - 1)
    curve.rungs[rung] = PRICES[grid_bin] // market.step * market.step
    # A coarse step makes several bins one bid, whose labels are in the lowest of them.
    while grid_bin > 0 and PRICES[grid_bin] > max(curve.rungs[rung], LOWEST_BIN_STEPS * market.step):
        grid_bin -= 1
    own_bin = min(max(grid_bin - curve.first_bin, 0), WINDOW - 1)
    passed, boost = curve.passed[own_bin], curve.boost[own_bin]
    curve.rung_passed[rung] = passed
    curve.rung_boost[rung] = boost

    rivals = typical_crowd(curve, market, typical, own_bin)
    level_variance = curve.level_variance * (1.0 if curve.is_place else _SEGMENT_LEVEL_SHARE)
    log_price_variance = level_variance + from_pivot(curve, market, own_bin) ** 2 * curve.steepness_variance
    crowd_variance = rivals.by_log_price**2 * log_price_variance + rivals.by_uncontested**2 * curve.uncontested_variance
    variance = chain.win_variance[own_bin] + by_crowd(rivals.win, passed, boost) ** 2 * crowd_variance
    noise = max(chain.win[own_bin] * (1 - chain.win[own_bin]), 1e-3)
    curve.rung_variance[rung] = min(variance / noise**2, _LARGEST_VARIANCE)
