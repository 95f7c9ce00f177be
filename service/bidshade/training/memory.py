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
HALF_LIFE_ROWS = 200_000
MOVE_ROWS = 200
MOVE_SIGMAS = 4.5
MOVE_LOG_ODDS = 0.3
"""The market has moved when newer labels differ from older ones by both of these, for at least MOVE_ROWS."""
FORGET = 1.5
"""Rows from before a move keep exp(−FORGET × its size in log odds) of their weight."""


def sample(rows: Rows, limit: int, random: np.random.Generator) -> Rows:
    """Up to `limit` rows in their order, which together weigh as much as all did."""
    if len(rows) <= limit:
        return rows
    kept = rows.take(np.sort(random.choice(len(rows), limit, replace=False)))
    kept.weight *= rows.weight.sum(dtype=np.float64) / kept.weight.sum(dtype=np.float64)
    return kept


def _favouring_rare(features: Features, limit: int, random: np.random.Generator) -> Indices:
    """Which rows to keep, in order. A common slot is learned long before its labels run out, so it gives way.

    The choice does not look at outcomes, so the curves need no correction for it.
    """
    counts = np.bincount((features % _BUCKETS).ravel())
    # A feature too rare to enter the vocabulary is no reason to keep a row.
    counts[counts < max(np.sort(counts)[-MAX_VOCABULARY:][0], 2 * len(features) // limit)] = len(features)
    counts[0] = len(features)
    rarest = counts.astype(np.float32)[features % _BUCKETS].min(1)
    return np.sort(np.argpartition(random.random(len(features)) * rarest**0.7, limit)[:limit])


def capacity(width: int) -> int:
    return MAX_BYTES // (53 + 4 * width)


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
        room = capacity(max(rows.features.shape[1], self.rows.features.shape[1]))
        room = min(max(room, len(labelled)), LARGE_ROUND * room)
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
        self.rows, self.era = self.rows.take(slice(-count, None)), self.era[-count:]

    def correct(self, ids: NDArray[np.uint64], low: Micros, high: Micros) -> None:
        if not len(ids):
            return
        order = np.argsort(ids, kind="stable")
        source = order[np.searchsorted(ids, self.rows.ids, side="right", sorter=order) - 1]
        found = ids[source] == self.rows.ids
        self.rows.low[found], self.rows.high[found] = low[source[found]], high[source[found]]

    def forget_if_moved(self, slope: Floats, curvature: Floats, newest: int) -> bool:
        """Look for a moment after which prices differ, and if there is one discount the rows before it.

        The arrays are `check.residual` under a model trained on all the rows, so a gap in what it knew is no move.
        `newest` rows came in this round. A change that has not lasted most of a round may be a passing burst.
        """
        current = int(np.count_nonzero(self.era == 0))
        lasting = int(max(MOVE_ROWS, min(0.8 * newest, current / 4)))
        if current <= 2 * lasting:
            return False
        total = slope[-current:].cumsum()
        variance = ((curvature + np.square(slope)) / 2)[-current:].cumsum() + 1
        before, after = variance, variance[-1] - variance + 1
        shift = (total[-1] - total) / after - total / before
        sigmas = np.abs(shift) / np.sqrt(1 / before + 1 / after)
        moment = lasting + int(sigmas[lasting:-lasting].argmax())
        # Real traffic comes in bursts, so chance is measured by how far earlier stretches strayed.
        ends = slice(None, moment, min(current - moment, moment // 8))
        stretches = np.diff(total[ends]) / np.sqrt(np.diff(variance[ends]) + 1)
        if sigmas[moment] < MOVE_SIGMAS * max(1.0, float(stretches.std())) or abs(shift[moment]) < MOVE_LOG_ODDS:
            return False
        old = len(self.era) - current + moment + 1
        self.era[:old] = np.minimum(self.era[:old] + 1, ERAS)
        self.rows.weight[:old] *= max(0.05, np.exp(-FORGET * abs(shift[moment])))
        return True
