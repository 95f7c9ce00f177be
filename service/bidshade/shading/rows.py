"""Requests and their outcomes as columns: what the decision function and the learner take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import Mask, Micros
from bidshade.shading.features import Features


def stack(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate, padding bags of features to the widest."""
    if columns[0].ndim == 2:
        width = max(column.shape[1] for column in columns)
        columns = [_padded(column, width) for column in columns]
    return np.concatenate(columns)


def _padded(features: Features, width: int) -> Features:
    missing = width - features.shape[1]
    if not missing:
        return features
    return np.pad(features, ((0, 0), (0, missing)))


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
        """Some of the rows. As in numpy, a slice shares its arrays with the original."""
        return type(self)(**{column.name: getattr(self, column.name)[which] for column in fields(self)})

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        names = [column.name for column in fields(cls)]
        return cls(**{name: stack([getattr(part, name) for part in parts]) for name in names})


@dataclass(slots=True)
class Rows(Requests):
    """Decisions whose window has closed, oldest first. Some have no label; see `auction.labels`."""

    price: Micros
    """The bid that was made."""
    low: Micros
    high: Micros
    """The price to beat is at least `low`, and under `high`."""
    weight: NDArray[np.float32]
    """How many requests the row stands for: above 1 in a sample of a large round."""

    def won(self) -> Mask:
        return self.high <= self.price

    def outbid(self) -> Mask:
        return self.low >= self.price

    def has_known_price(self) -> Mask:
        return np.asarray(self.high == self.low + 1)

    @classmethod
    def empty(cls) -> Self:
        no_prices = np.zeros(0, np.int64)
        return cls(
            ids=np.zeros(0, np.uint64),
            features=np.zeros((0, 1), np.uint32),
            value=no_prices,
            floor=no_prices,
            price=no_prices,
            low=no_prices,
            high=no_prices,
            weight=np.zeros(0, np.float32),
        )


def sample(rows: Rows, limit: int, random: np.random.Generator) -> Rows:
    """Up to `limit` rows in their order, which together weigh as much as all did."""
    if len(rows) <= limit:
        return rows
    # A priority sample: a heavy row is that much likelier to be kept, and stands for itself.
    priority = rows.weight / random.random(len(rows))
    order = np.argpartition(-priority, limit)
    kept = rows.take(np.sort(order[:limit]))
    kept.weight = np.maximum(kept.weight, priority[order[limit]]).astype(np.float32)
    kept.weight *= rows.weight.sum(dtype=np.float64) / kept.weight.sum(dtype=np.float64)
    return kept


@dataclass(slots=True)
class Auctions(Requests):
    """A log or a simulated market in time order, with the price that a bid had to pass."""

    to_beat: Micros
