"""The curves that busy places and segments have of their own, and the counts by price that they are fitted to."""

import numpy as np

from bidshade.auction.curves import Indices
from bidshade.auction.labels import UNBOUNDED
from bidshade.training.compiled import Record, Records
from bidshade.training.grid import PRICES, WINDOW
from bidshade.training.weights import NOTHING, Cells, Weights

RUNGS = 48
MAX_CURVES = 1 << 14
WITNESS_KEYS = 40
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
        ("highest_price", np.float64),  # That is worth counting bids at.
        ("level_variance", np.float32),
        ("usual_uncontested", np.float32),  # The floor band's log odds.
        ("requests_this_round", np.float32),
        ("requests_a_round", np.float32),
        ("lasting_requests", np.float32),
        # Its labels. A distance is from the request's level to the log price, plus `drift` as it then was.
        ("labels", np.float32),
        ("unfitted_labels", np.float32),
        ("telling_labels", np.float32),  # Twice its wins or its losses, whichever are fewer, at its last fit.
        ("lowest_win", np.float64),
        ("drift", np.float32),  # How far learning has moved its requests' levels, in all.
        ("settled_drift", np.float32),
        ("bids", *_BY_BIN),
        ("wins", *_BY_BIN),
        ("distances", *_BY_BIN),
        ("squared_distances", *_BY_BIN),
        ("known_prices", *_BY_BIN),
        # One of its latest requests, which shows how far other curves' labels move its levels: see `drift`.
        ("witness_keys", np.uint32, WITNESS_KEYS),
        ("witness_factors", np.float64, 2),
        ("witness_level", np.float64),
        # The sums of `levels.Surprise`, fading.
        ("extra_wins", np.float32),
        ("expected_wins", np.float32),
        ("expected_losses", np.float32),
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
_RECENT_ROUNDS = 2
_LASTING_ROUNDS = 20
_RELEASED_SHARE = 0.02
_WINDOW_SLACK_BINS = 60


def _blank(count: int) -> Records:
    curves = np.zeros(count, CURVE)
    clear_shape(curves, np.arange(count))
    curves["lowest_win"] = UNBOUNDED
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

    def end_round(self, weights: Weights) -> None:
        """Update each curve's traffic, which exploring goes by."""
        curves = self.table
        requests = curves["requests_this_round"]
        is_new = curves["lasting_requests"] == 0
        for name, rounds in (("requests_a_round", _RECENT_ROUNDS), ("lasting_requests", _LASTING_ROUNDS)):
            curves[name] += np.where(is_new, 1, 1 / rounds) * (requests - curves[name])
        requests[:] = 0
        self._release_idlest(weights)

    def _release_idlest(self, weights: Weights) -> None:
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

    def place_windows(self, which: Indices) -> None:
        """Move each curve's window if it ends far from the curve's highest price."""
        last_bin = np.searchsorted(PRICES, self.table["highest_price"][which])
        wanted = np.clip(last_bin - WINDOW, 0, len(PRICES) - WINDOW)
        is_new = self.table["labels"][which] == 0
        self.table["first_bin"][which[is_new]] = wanted[is_new]
        has_moved = np.abs(wanted - self.table["first_bin"][which]) > _WINDOW_SLACK_BINS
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
