"""The table of weights. Each has a mean and a variance, which stand for all the labels that it has seen.

It is a cuckoo hash table: a key is in one of two cells, so an ONNX graph finds it with two lookups.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats
from bidshade.training.compiled import Record, Records, compiled
from bidshade.training.keys import Keys

Cells = NDArray[np.int32]
Fields = NDArray[np.uint16]

WEIGHT = np.dtype(
    [
        ("key", np.uint32),
        ("mean", np.float32),
        ("variance", np.float32),
        ("prior_variance", np.float32),
        ("labels", np.float32),
        ("field", np.uint16),
        ("curve", np.uint16),  # Of a place or a segment; 0 for none.
    ],
    align=True,
)
NOTHING = 0
"""The key of an empty cell, and the cell that always stays empty."""
MAX_CELLS = 1 << 23
_FIRST_CELLS = 1 << 11
_MAX_LOAD = 0.45
_MAX_KICKS = 200


class _Admissions(NamedTuple):
    keys: Keys
    fields: Fields
    labels: Floats


class Weights:
    def __init__(self, table: Records | None = None, max_cells: int = MAX_CELLS) -> None:
        self.table = np.zeros(_FIRST_CELLS, WEIGHT) if table is None else table
        self._max_cells = max_cells
        self._used = int(np.count_nonzero(self.table["key"]))

    def __len__(self) -> int:
        return self._used

    def find(self, keys: Keys) -> Cells:
        """Each key's cell, or NOTHING. It holds until the next `admit`."""
        cells = np.empty(keys.shape, np.int32)
        _find_all(self.table, keys.ravel(), cells.ravel())
        return cells

    def admit(self, keys: Keys, fields: Fields, field_variances: Floats) -> Floats:
        """Count a label for each key, and give a new key a weight. A full table gives up its rarest weights.

        Returns how many labels each key has had, up to and with that one.
        """
        labels = np.zeros(keys.shape, np.float32)
        left = _Admissions(keys=keys.ravel(), fields=fields.ravel(), labels=labels.ravel())
        while True:
            may_grow = len(self.table) < self._max_cells
            room = int(_MAX_LOAD * len(self.table)) - self._used
            admitted, added = _admit(self.table, left, field_variances, room, may_grow)
            self._used += added
            if admitted == len(left.keys):
                return labels
            left = _Admissions(keys=left.keys[admitted:], fields=left.fields[admitted:], labels=left.labels[admitted:])
            self._grow()

    def _grow(self) -> None:
        larger = np.zeros(2 * len(self.table), WEIGHT)
        self._used = _move_all(self.table, larger)
        self.table = larger


@compiled
def _two_cells(table: Records, key: int) -> tuple[int, int]:
    size = np.uint32(len(table))
    return np.int64(np.uint32(key) % size), np.int64(np.uint32(key) % np.uint32(size - 1))  # type: ignore[return-value]


@compiled
def _find(table: Records, key: int) -> int:
    first, second = _two_cells(table, key)
    if table[first].key == key:
        return first
    return second if table[second].key == key else NOTHING


@compiled
def _find_all(table: Records, keys: Keys, cells: Cells) -> None:
    for index in range(len(keys)):
        cells[index] = _find(table, keys[index]) if keys[index] != NOTHING else NOTHING


@compiled
def _insert(table: Records, hand: Records, kicks: int) -> bool:
    """Put `hand[0]` into the table. False if that took the cell of a rarer weight, or found none.

    A weight that loses its cell moves to its other one. After `kicks` such moves, only rarer weights give way.
    """
    last_cell = NOTHING
    while True:
        first, second = _two_cells(table, hand[0].key)
        for cell in (first, second):
            if cell != NOTHING and table[cell].key == NOTHING:
                table[cell] = hand[0]
                return True

        is_first_open = first not in (NOTHING, last_cell)
        is_second_open = second not in (NOTHING, last_cell)
        if is_first_open and (not is_second_open or table[first].labels <= table[second].labels):
            last_cell = first
        elif is_second_open:
            last_cell = second
        elif last_cell == NOTHING:
            return False
        # A weight with only one cell takes it back, and the newcomer tries its other one.
        if kicks <= 0 and table[last_cell].labels >= hand[0].labels:
            table[last_cell].labels *= 0.9  # A weight that gets no more labels gives way in the end.
            return False
        kicks -= 1
        hand[1] = table[last_cell]
        table[last_cell] = hand[0]
        hand[0] = hand[1]


@compiled
def _change_prior(weight: Record, prior_variance: float) -> None:
    """Keep what the labels have said of the weight."""
    label_precision = 1 / weight.variance - 1 / weight.prior_variance
    if label_precision >= 0:
        variance = 1 / (label_precision + 1 / prior_variance)
        weight.mean *= variance / weight.variance
        weight.variance = variance
    weight.prior_variance = prior_variance


@compiled
def _admit(
    table: Records, admissions: _Admissions, field_variances: Floats, room: int, may_grow: bool
) -> tuple[int, int]:
    """How many keys were dealt with before the table had to grow, and how many cells they filled."""
    keys, fields, labels = admissions
    hand = np.empty(2, table.dtype)
    added = 0
    for index in range(len(keys)):
        if keys[index] == NOTHING:
            continue
        cell = _find(table, keys[index])
        if cell != NOTHING:
            weight = table[cell]
            weight.labels += 1
            labels[index] = weight.labels
            if weight.prior_variance != field_variances[weight.field]:
                _change_prior(weight, field_variances[weight.field])
            continue
        if added >= room and may_grow:
            return index, added
        new = hand[0]
        new.key = keys[index]
        new.field = fields[index]
        new.mean = 0
        new.variance = field_variances[new.field]
        new.prior_variance = new.variance
        new.labels = labels[index] = 1
        new.curve = 0
        added += _insert(table, hand, _MAX_KICKS if added < room else 0)
    return len(keys), added


@compiled
def _move_all(old: Records, new: Records) -> int:
    hand = np.empty(2, old.dtype)
    moved = 0
    for cell in range(len(old)):
        if old[cell].key != NOTHING:
            hand[0] = old[cell]
            moved += _insert(new, hand, _MAX_KICKS)
    return moved
