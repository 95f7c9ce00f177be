"""The newest labelled rows. They are kept so that a late win can correct its label, and are not trained on again."""

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import Micros
from bidshade.shading.rows import Rows
from bidshade.training.compiled import Records

CAPACITY = 1 << 17
_FIRST_CAPACITY = 1 << 10
_PRICES = ("value", "floor", "price", "low", "high")


def _row_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("id", np.uint64), *((name, np.int64) for name in _PRICES), ("features", np.uint32, (width,))])


class Recent:
    """A ring, so that a round changes only the rows that it adds."""

    def __init__(self, ring: Records | None = None, added: int = 0) -> None:
        self.ring = np.zeros(_FIRST_CAPACITY, _row_type(1)) if ring is None else ring
        self.added = added

    def add(self, rows: Rows) -> None:
        rows = rows.take(slice(-CAPACITY, None))
        width = rows.features.shape[1]
        self._make_room(len(rows), width)
        new = np.zeros(len(rows), self.ring.dtype)
        new["id"] = rows.ids
        new["features"][:, :width] = rows.features
        for name in _PRICES:
            new[name] = getattr(rows, name)
        self.ring[(self.added + np.arange(len(rows))) % len(self.ring)] = new
        self.added += len(rows)

    def _make_room(self, count: int, width: int) -> None:
        old = self.ring
        old_width = old["features"].shape[1]
        size = len(old)
        while size < min(self.added + count, CAPACITY):
            size *= 2
        if size == len(old) and width <= old_width:
            return
        self.ring = np.zeros(size, _row_type(max(width, old_width)))
        self.ring["features"][: len(old), :old_width] = old["features"]
        for name in ("id", *_PRICES):
            self.ring[name][: len(old)] = old[name]

    def newest(self, count: int) -> Rows:
        """Oldest first."""
        count = min(count, self.added, len(self.ring))
        return _rows(self.ring[np.arange(self.added - count, self.added) % len(self.ring)])

    def correct(self, ids: NDArray[np.uint64], low: Micros, high: Micros) -> Rows:
        """Replace the labels of these ids; where one repeats, its last label holds.

        Returns the rows that changed twice: with the old label and a negative weight, and with the new one.
        """
        if not len(ids):
            return Rows.empty()
        ring = self.ring[: self.added]
        order = np.argsort(ids, kind="stable")
        correction = order[np.searchsorted(ids, ring["id"], side="right", sorter=order) - 1]
        differs = (ring["low"] != low[correction]) | (ring["high"] != high[correction])
        changed = np.flatnonzero((ids[correction] == ring["id"]) & differs)
        taken_back = _rows(ring[changed])
        taken_back.weight *= -1
        ring["low"][changed] = low[correction[changed]]
        ring["high"][changed] = high[correction[changed]]
        return Rows.concat([taken_back, _rows(ring[changed])])


def _rows(records: Records) -> Rows:
    return Rows(
        ids=records["id"].copy(),
        features=records["features"].copy(),
        weight=np.ones(len(records), np.float32),
        **{name: records[name].copy() for name in _PRICES},
    )
