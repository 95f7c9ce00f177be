"""A cache for keys that senders choose."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_LIMIT_BYTES = 8_000_000
_ENTRY_BYTES = 200
# A short string or a number in a tuple takes about this many times the room of its text.
_BYTES_A_CHARACTER = 8


class Memo(dict[K, V]):
    """`memo[key]` is `compute(key)`. A hit is one dictionary look-up. When it grows too heavy it starts afresh."""

    def __init__(self, compute: Callable[[K], V], weigh: Callable[[V], int] = lambda _: 0) -> None:
        self._compute, self._weigh = compute, weigh
        self._bytes = 0

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        weight = _ENTRY_BYTES + len(repr(key)) * _BYTES_A_CHARACTER + self._weigh(value)
        if weight <= _LIMIT_BYTES:
            if self._bytes + weight > _LIMIT_BYTES:
                self.clear()
                self._bytes = 0
            self._bytes += weight
            self[key] = value
        return value
