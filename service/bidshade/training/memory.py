"""The labelled rows that the learner trains on: bounded, and forgetting markets that have moved."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats, Indices
from bidshade.auction.labels import Micros, is_labelled
from bidshade.shading.features import Features
from bidshade.shading.rows import Rows
from bidshade.training.design import ERAS, MAX_VOCABULARY

MAX_BYTES = 20_000_000
LARGE_ROUND = 2
"""One round may be trained on with this many times the rows that are kept."""
_BUCKETS = 1 << 20
_ROW_BYTES = 53
"""A row's columns and its era, without its features."""
_FEATURE_BYTES = 4
HALF_LIFE_ROWS = 200_000
MOVE_ROWS = 200
MOVE_SIGMAS = 4.5
MOVE_LOG_ODDS = 0.3
"""The market has moved when newer labels differ from older ones by both of these, for at least MOVE_ROWS."""
FORGET = 1.5
"""Rows from before a move keep exp(−FORGET × its size in log odds) of their weight, and at least MIN_KEPT."""
MIN_KEPT = 0.05


def sample(rows: Rows, limit: int, random: np.random.Generator) -> Rows:
    """Up to `limit` rows in their order, which together weigh as much as all did."""
    if len(rows) <= limit:
        return rows
    kept = rows.take(np.sort(random.choice(len(rows), limit, replace=False)))
    kept.weight *= rows.weight.sum(dtype=np.float64) / kept.weight.sum(dtype=np.float64)
    return kept


def _favouring_rare(features: Features, limit: int, random: np.random.Generator) -> Indices:
    """Which rows to keep, in order. Rows with only common features go first, since those have labels to spare.

    The choice does not look at outcomes, so the curves need no correction for it.
    """
    buckets = features % _BUCKETS
    counts = np.bincount(buckets.ravel())
    # Padding, or a feature too rare to enter the vocabulary, is no reason to keep a row: it counts as commonest.
    rarest_in_vocabulary = np.sort(counts)[-MAX_VOCABULARY:][0]
    twice_in_sample = 2 * len(features) // limit
    counts[counts < max(rarest_in_vocabulary, twice_in_sample)] = len(features)
    counts[0] = len(features)
    rarest_count = counts.astype(np.float32)[buckets].min(1)
    draw = random.random(len(features)) * rarest_count**0.7
    lowest_draws = np.argpartition(draw, limit)[:limit]
    return np.sort(lowest_draws)


def capacity(width: int) -> int:
    """How many rows of this many features fit in MAX_BYTES."""
    return MAX_BYTES // (_ROW_BYTES + _FEATURE_BYTES * width)


@dataclass(slots=True)
class Memory:
    """Oldest first. A row's weight is how much evidence it still is, about 1 when new."""

    rows: Rows = field(default_factory=Rows.empty)
    era: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    """How many times the market has moved since each row."""

    def add(self, rows: Rows, random: np.random.Generator) -> int:
        """Remember the labelled rows, or a sample of them, in place of the oldest. Returns how many."""
        labelled = np.flatnonzero(is_labelled(rows.low, rows.high) & (rows.weight > 0))
        if not len(labelled):
            return 0
        usual_room = capacity(max(rows.features.shape[1], self.rows.features.shape[1]))
        room = int(np.clip(len(labelled), usual_room, LARGE_ROUND * usual_room))
        if len(labelled) > room:
            labelled = labelled[_favouring_rare(rows.features[labelled], room, random)]
        new = rows.take(labelled)
        # A sampled row stands for many requests, but is the evidence of one.
        new.weight /= new.weight.mean()
        self.rows.weight *= 0.5 ** (len(new) / HALF_LIFE_ROWS)
        self.rows = Rows.concat([self.rows, new])
        self.era = np.append(self.era, np.zeros(len(new), np.uint8))
        self._keep_newest(room)
        return len(new)

    def trim(self) -> None:
        """Shrink to MAX_BYTES, after a large round has been trained on."""
        self._keep_newest(capacity(self.rows.features.shape[1]))

    def _keep_newest(self, count: int) -> None:
        self.rows = self.rows.take(slice(-count, None))
        self.era = self.era[-count:]

    def correct(self, ids: NDArray[np.uint64], low: Micros, high: Micros) -> None:
        """Replace the labels of the rows with these ids. Where an id repeats, its last label holds."""
        if not len(ids):
            return
        order = np.argsort(ids, kind="stable")
        correction = order[np.searchsorted(ids, self.rows.ids, side="right", sorter=order) - 1]
        found = ids[correction] == self.rows.ids
        self.rows.low[found] = low[correction[found]]
        self.rows.high[found] = high[correction[found]]

    def forget_if_moved(self, slope: Floats, curvature: Floats, new_labels: int) -> bool:
        """Look for a moment after which prices differ, and if there is one discount the rows before it.

        The arrays are `check.residual` under a model trained on all the rows, so what an earlier model had not yet
        learned does not count as a move. `new_labels` of the rows came since the last training.
        """
        era_rows = int(np.count_nonzero(self.era == 0))
        # A change that has not lasted most of a round may be a passing burst.
        min_rows = int(max(MOVE_ROWS, min(0.8 * new_labels, era_rows / 4)))
        if era_rows <= 2 * min_rows:
            return False
        move = _find_move(slope[-era_rows:], curvature[-era_rows:], min_rows)
        if move is None:
            return False
        old_rows = len(self.era) - era_rows + move.rows_before
        self.era[:old_rows] = np.minimum(self.era[:old_rows] + 1, ERAS)
        self.rows.weight[:old_rows] *= max(MIN_KEPT, np.exp(-FORGET * move.log_odds))
        return True


@dataclass(frozen=True, slots=True)
class _Move:
    rows_before: int
    log_odds: float
    """How far the market moved, up or down."""


def _find_move(slope: Floats, curvature: Floats, min_rows: int) -> _Move | None:
    """The clearest change in the log odds of winning with `min_rows` on each side, unless chance explains it."""
    # Entry i of each array is for a move just after row i.
    slope_before = slope.cumsum()
    slope_after = slope_before[-1] - slope_before
    information_before = ((curvature + np.square(slope)) / 2).cumsum() + 1
    information_after = information_before[-1] - information_before + 1
    shift = np.abs(slope_after / information_after - slope_before / information_before)
    sigmas = shift / np.sqrt(1 / information_before + 1 / information_after)
    moment = min_rows + int(sigmas[min_rows:-min_rows].argmax())

    # Real traffic comes in bursts, so chance is measured by how far earlier stretches strayed.
    stretch_rows = min(len(slope) - moment, moment // 8)
    stretch_ends = slice(None, moment, stretch_rows)
    stretch_sigmas = np.diff(slope_before[stretch_ends]) / np.sqrt(np.diff(information_before[stretch_ends]) + 1)
    burstiness = max(1.0, float(stretch_sigmas.std()))
    if sigmas[moment] < MOVE_SIGMAS * burstiness or shift[moment] < MOVE_LOG_ODDS:
        return None
    return _Move(rows_before=moment + 1, log_odds=shift[moment])
