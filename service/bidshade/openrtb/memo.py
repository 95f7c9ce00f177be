"""A cache for keys that senders choose."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_LIMIT_BYTES = 8_000_000
_ENTRY_OVERHEAD_BYTES = 200
# A short string or a number in a tuple takes about this many times the room of its text.
_KEY_BYTES_PER_CHARACTER = 8


class Memo(dict[Key, Value]):
    """`memo[key]` is `compute(key)`. A hit is one dictionary look-up.

    Senders can invent keys without end, so the memo estimates its memory and empties itself at a limit.
    Give `value_bytes` if values can be large.
    """

    def __init__(self, compute: Callable[[Key], Value], value_bytes: Callable[[Value], int] = lambda _: 0) -> None:
        self._compute = compute
        self._value_bytes = value_bytes
        self._used_bytes = 0

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        key_bytes = len(repr(key)) * _KEY_BYTES_PER_CHARACTER
        entry_bytes = _ENTRY_OVERHEAD_BYTES + key_bytes + self._value_bytes(value)
        if entry_bytes > _LIMIT_BYTES:
            return value
        if self._used_bytes + entry_bytes > _LIMIT_BYTES:
            self.clear()
            self._used_bytes = 0
        self._used_bytes += entry_bytes
        self[key] = value
        return value
