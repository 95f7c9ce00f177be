"""The curves that busy places and segments have of their own, and the counts by price that they are fitted to."""

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.training.compiled import Record, Records, compiled
from bidshade.training.grid import PRICES, WINDOW
from bidshade.training.questions import NOT_KNOWN, Questions
from bidshade.training.weights import NOTHING, Cells, Weights

RUNGS = 48
MAX_CURVES = 1 << 14
USUAL = 0
"""The curve of requests that have none of their own. It is never fitted."""

_BY_BIN = (np.float32, WINDOW)
_BY_RUNG = (np.float32, RUNGS)
CURVE = np.dtype(
    [
        ("owner", np.uint32),  # The key of its place or segment.
        ("is_place", np.bool_),
        ("is_fitted", np.bool_),
        ("segment", np.uint16),  # A place's segment's curve, which is its prior.
        ("first_bin", np.int32),
        # Its requests, lately.
        ("value", np.float64),
        ("lowest_floor", np.float64),
        ("level_variance", np.float32),
        ("usual_uncontested", np.float32),  # The floor band's log odds.
        ("requests_this_round", np.float32),
        ("requests_a_round", np.float32),
        ("lasting_requests", np.float32),
        # Its labels. A distance is from the request's level to the log price, plus `drift` as it then was.
        ("labels", np.float32),
        ("unfitted_labels", np.float32),
        ("drift", np.float32),  # How far learning has moved its requests' levels, in all.
        ("bids", *_BY_BIN),
        ("wins", *_BY_BIN),
        ("distances", *_BY_BIN),
        ("squared_distances", *_BY_BIN),
        ("known_prices", *_BY_BIN),
        # The sums of `levels.Surprise`, fading.
        ("extra_wins", np.float32),
        ("noise", np.float32),
        ("sensitivity", np.float32),
        # Its crowd: see `win_rate`.
        ("pivot", np.float32),
        ("shift", np.float32),
        ("steepness", np.float32),
        ("uncontested", np.float32),
        ("steepness_variance", np.float32),  # Of its logarithm.
        ("uncontested_variance", np.float32),
        # Its steps.
        ("passed", *_BY_BIN),
        ("boost", *_BY_BIN),
        ("jump", *_BY_BIN),  # The share of the win rate that is gained at this bin by a step.
        # What is served.
        ("rungs", np.int64, RUNGS),
        ("rung_passed", *_BY_RUNG),
        ("rung_boost", *_BY_RUNG),
        ("rung_variance", *_BY_RUNG),  # Of the log odds of winning.
    ],
    align=True,
)
COUNTS = ("bids", "wins", "distances", "squared_distances", "known_prices")

_FIRST_CURVES = 16
_RELEASED_SHARE = 0.02
_KNOWN_PRICE_WEIGHT = 0.1
"""A known price answers for every bin, but the answers are far from independent."""
_RECENTRE_BINS = 60
_RECENTRE_LABELS = 4


def _blank(count: int) -> Records:
    curves = np.zeros(count, CURVE)
    clear_shape(curves, np.arange(count))
    return curves


def clear_shape(curves: Records, which: Indices) -> None:
    for name, usual in (("shift", 0), ("steepness", 1), ("uncontested", 0), ("passed", 1), ("boost", 0), ("jump", 0)):
        curves[name][which] = usual


class OwnCurves:
    def __init__(self, table: Records | None = None, max_curves: int = MAX_CURVES) -> None:
        self.table = _blank(_FIRST_CURVES) if table is None else table
        self._max_curves = max_curves

    def in_use(self) -> Indices:
        return np.flatnonzero(self.table["owner"] != NOTHING)

    def grant(self, weights: Weights, cells: Cells, *, is_place: bool) -> None:
        """Give a curve to each of these weights' owners, the busiest first, as far as there is room."""
        while len(self._free()) < len(cells) and len(self.table) < self._max_curves:
            self.table = np.concatenate([self.table, _blank(len(self.table))], dtype=CURVE)
        free = self._free()[: len(cells)]
        cells = cells[np.argsort(-weights.table["labels"][cells], kind="stable")][: len(free)]
        weights.table["curve"][cells] = free
        self.table["owner"][free] = weights.table["key"][cells]
        self.table["is_place"][free] = is_place

    def _free(self) -> Indices:
        return np.flatnonzero(self.table["owner"] == NOTHING)[USUAL + 1 :]

    def release_idlest(self, weights: Weights) -> None:
        """When all curves are taken, make room for places that have become busier."""
        if len(self._free()) or len(self.table) < self._max_curves:
            return
        in_use = self.in_use()
        count = max(1, int(_RELEASED_SHARE * len(in_use)))
        released = in_use[np.argsort(self.table["lasting_requests"][in_use], kind="stable")[:count]]
        cells = weights.find(self.table["owner"][released])
        weights.table["curve"][cells] = USUAL
        weights.table["labels"][cells] /= 2
        self.table["segment"][np.isin(self.table["segment"], released)] = USUAL
        self.table[released] = _blank(1)

    def place_windows(self, which: Indices, highest_price: Floats, labels: Floats) -> None:
        """Move each curve's window if it ends far from that price."""
        wanted = np.clip(np.searchsorted(PRICES, highest_price) - WINDOW, 0, len(PRICES) - WINDOW)
        is_new = self.table["labels"][which] == 0
        self.table["first_bin"][which[is_new]] = wanted[is_new]
        has_moved = (np.abs(wanted - self.table["first_bin"][which]) > _RECENTRE_BINS) & (labels > _RECENTRE_LABELS)
        for index, first_bin in zip(which[has_moved], wanted[has_moved], strict=True):
            _move_window(self.table[index], first_bin)


def _move_window(curve: Record, first_bin: int) -> None:
    old_bins = np.arange(WINDOW) + first_bin - curve["first_bin"]
    nearest = np.clip(old_bins, 0, WINDOW - 1)
    for name in (*COUNTS, "jump"):
        curve[name] = curve[name][nearest] * (nearest == old_bins)
    for name in ("passed", "boost"):
        curve[name] = curve[name][nearest]
    curve["first_bin"] = first_bin


@compiled
def _count_bid(curve: Record, own_bin: int, weight: float, won: bool, distance: float) -> None:
    # A label that is taken back may have been forgotten already.
    alike = curve.wins[own_bin] if won else curve.bids[own_bin] - curve.wins[own_bin]
    weight = max(weight, -alike)
    curve.bids[own_bin] += weight
    curve.wins[own_bin] += weight * won
    curve.distances[own_bin] += weight * distance
    curve.squared_distances[own_bin] += weight * distance**2


@compiled
def count_labels(
    curves: Records, curve_of_row: Indices, share: Floats, questions: Questions, level: Floats, log_prices: Floats
) -> None:
    """Add each label to its curve's counts, at the row's `share` of its weight."""
    for row in range(len(curve_of_row)):
        if curve_of_row[row] == USUAL:
            continue
        curve = curves[curve_of_row[row]]
        origin = level[row] - curve.drift
        weight = share[row] * np.sign(questions.weight[row, 0])
        known_bin = questions.known_bin[row] - curve.first_bin
        if questions.known_bin[row] == NOT_KNOWN:
            own_bin = questions.bin[row, 0] - curve.first_bin
            if 0 <= own_bin < WINDOW:
                _count_bid(curve, own_bin, weight, questions.won[row, 0], questions.log_price[row, 0] - origin)
            continue

        floor_bin = questions.floor_bin[row] - curve.first_bin
        for own_bin in range(max(floor_bin, 0), WINDOW):
            distance = log_prices[curve.first_bin + own_bin] - origin
            _count_bid(curve, own_bin, _KNOWN_PRICE_WEIGHT * weight, own_bin >= known_bin, distance)
        if max(floor_bin, 0) < known_bin < WINDOW:
            curve.known_prices[known_bin] += max(weight, 0)
