"""Requests and their outcomes as columns: what the decision function and the learner take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import Flags, Micros
from bidshade.shading.features import Features


def stack(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate, padding bags of features to the widest."""
    if columns[0].ndim == 2:
        width = max(column.shape[1] for column in columns)
        columns = [c if c.shape[1] == width else np.pad(c, ((0, 0), (0, width - c.shape[1]))) for c in columns]
    return np.concatenate(columns)


def evenly_spaced(count: int, limit: int) -> slice:
    """At most `limit` of `count` rows, spread over all of them."""
    return slice(None, None, math.ceil(count / limit))


@dataclass(slots=True)
class Requests:
    ids: NDArray[np.uint64]
    """The source of each decision's randomness. They may be consecutive: mix before use."""
    features: Features
    value: Micros
    """What the impression is worth; no bid is above it."""
    floor: Micros
    """No bid is below it."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[which] for column in fields(self)))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(*(stack([getattr(part, column.name) for part in parts]) for column in fields(cls)))


@dataclass(slots=True)
class Rows(Requests):
    """Decisions whose window has closed, oldest first. Some have no label; see `auction.labels`."""

    price: Micros
    """The bid that was made."""
    low: Micros
    high: Micros
    weight: NDArray[np.float32]
    """How many requests the row stands for: above 1 in a sample of a large round."""

    def won(self) -> Flags:
        return self.high <= self.price

    def outbid(self) -> Flags:
        return self.low >= self.price

    def has_known_price(self) -> Flags:
        return np.asarray(self.high == self.low + 1)

    @classmethod
    def empty(cls) -> Self:
        none = np.zeros(0, np.int64)
        features = np.zeros((0, 1), np.uint32)
        return cls(np.zeros(0, np.uint64), features, none, none, none, none, none, np.zeros(0, np.float32))


@dataclass(slots=True)
class Auctions(Requests):
    """A log or a simulated market in time order, with the price that a bid had to pass."""

    to_beat: Micros
