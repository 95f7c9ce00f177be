"""Features are a bag of 32-bit ids, one for each `name = value`; 0 is padding.

The top byte of an id depends on the name alone, so a model can tell which field it came from.
Order does not matter. The ids are part of every stored format: they never change.
"""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from bidshade.errors import InputError

Features = NDArray[np.uint32]
FeatureValue = str | int | float | bool | None

MAX_FEATURES = 64
FIELD_SHIFT = 24
STANDARD = (
    "exchange", "domain", "publisher", "slot", "size", "media", "position", "deal",
    "country", "region", "city", "device", "os", "browser", "hour",
)  # fmt: skip
"""The names that OpenRTB requests fill. A log that uses them warm-starts the service."""

_CACHED_IDS = 150_000
_CACHED_LENGTH = 100
_DECIMAL = re.compile(r"-?\d+\.\d*(e[-+]?\d+)?|-?\d+e[-+]\d+")


def _spelling(value: FeatureValue) -> str:
    """One spelling for 7, 7.0 and "7". A fraction stands for its half-octave, so near ones share an id."""
    if isinstance(value, str):
        value = value.strip().lower()
        if not _DECIMAL.fullmatch(value):
            return {"true": "1", "false": "0"}.get(value, value)
        value = float(value)
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if value == int(value):
        return str(int(value))
    return f"{'-' * (value < 0)}~{math.floor(2 * math.log2(abs(value)))}"


class Field(dict[FeatureValue, int]):
    """`field[value]` is the feature's id, or 0 for a missing value. The dictionary is a cache."""

    def __init__(self, name: str, fields: "Fields") -> None:
        name = name.strip().lower()
        self._fields = fields
        self._seed = crc32(name.encode(errors="replace"))
        tag = STANDARD.index(name) + 1 if name in STANDARD else 32 + self._seed % 224
        self._tag = tag << FIELD_SHIFT

    def __missing__(self, value: FeatureValue) -> int:
        text = _spelling(value)
        feature = self._tag | crc32(text.encode(errors="replace"), self._seed) >> 8 if text else 0
        if not isinstance(value, str) or len(value) <= _CACHED_LENGTH:
            self._fields.make_room()
            self[value] = feature
        return feature


class Fields(dict[str, Field]):
    """`FIELDS[name][value]` is an id. The cache is bounded whatever is sent."""

    _entries = 0

    def __missing__(self, name: str) -> Field:
        field = Field(name, self)
        if len(name) <= _CACHED_LENGTH:
            self.make_room()
            self[name] = field
        return field

    def make_room(self) -> None:
        self._entries += 1
        if self._entries > _CACHED_IDS:
            self._entries = 0
            for name, field in list(self.items()):
                field.clear()
                if name not in STANDARD:
                    self.pop(name, None)


FIELDS = Fields()


def check_width(count: int) -> None:
    if count > MAX_FEATURES:
        raise InputError(f"features: {count} given, and the limit is {MAX_FEATURES}")


def encode(rows: Sequence[Mapping[str, FeatureValue]]) -> Features:
    """The ids of named features, padded to the widest row."""
    width = max(1, max(map(len, rows), default=0))
    check_width(width)
    ids: list[int] = []
    for row in rows:
        ids += [FIELDS[name][value] for name, value in row.items()]
        ids += [0] * (width - len(row))
    return np.array(ids, np.uint32).reshape(len(rows), width)


_SYSTEMS = {
    "android": "android", "iphone": "ios", "ipad": "ios", "windows": "windows", "mac os": "macos", "linux": "linux",
}  # fmt: skip
_BROWSERS = {
    "edg": "edge", "opr/": "opera", "opera": "opera", "firefox": "firefox", "msie": "ie", "trident": "ie",
    "chrome": "chrome", "safari": "safari",
}  # fmt: skip


@lru_cache(maxsize=8192)
def agent_family(user_agent: str) -> tuple[str, str]:
    """The `os` and `browser` values of a User-Agent header. Pass at most a few hundred characters."""
    text = user_agent.lower()
    system, browser = (
        next((family for mark, family in marks.items() if mark in text), "") for marks in (_SYSTEMS, _BROWSERS)
    )
    return system, browser
