"""Simulated markets. Nothing in them is real data, and none follows the models' own assumptions exactly.

A seed's auctions depend on the order of the random draws, so reordering them changes every simulated figure.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import Micros
from bidshade.auction.money import MICROS
from bidshade.shading.features import FIELDS
from bidshade.shading.rows import Auctions

SIZES = ("300x250", "728x90", "320x50", "160x600")
DEVICES = ("2", "4", "5")
"""OpenRTB's device types: computer, phone, tablet."""
COUNTRIES = ("usa", "gbr", "deu", "fra", "can", "bra")

_SLOTS_PER_DOMAIN = 4
_SHARE_OF_SLOTS_WITH_FLOOR = 0.5
_SHARE_OF_SLOTS_WITH_FIXED_BIDDER = 0.4
_GUMBEL_MEDIAN = 0.37
_APPEAL_SEEN_BY_RIVALS = 0.3
"""Rivals see only part of what makes a request valuable to us."""
_VALUE_OVER_PRICE = 3

_Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Market:
    scale_cpm: float = 2.0
    """About the median price to beat."""
    slots: int = 200
    value_spread: float = 0.4
    """The deviation of the log value among requests for one slot; 0 gives every request the same value."""
    jump_at: float = 1.0
    jump: float = 1.0
    """After the share `jump_at` of the auctions, rivals' bids are multiplied by `jump`. Floors and values stay."""
    seed: int = 0
    """Fixes the slots and their prices."""


class FeatureColumn(NamedTuple):
    values: list[str]
    """The feature's distinct values."""
    codes: NDArray[Any]
    """Each auction's index into `values`."""


@dataclass(frozen=True, slots=True)
class Simulated:
    auctions: Auctions
    columns: dict[str, FeatureColumn]
    """By feature name."""

    def named(self, row: int) -> dict[str, str]:
        """One auction's features; `features.encode` turns them into its ids."""
        return {name: column.values[column.codes[row]] for name, column in self.columns.items()}


@dataclass(frozen=True, slots=True)
class _Inventory:
    """What stays the same from one auction to the next. An array has one entry a slot, unless it says otherwise."""

    domain_count: int
    domain: NDArray[np.int64]
    size: NDArray[np.int64]
    typical_cpm: _Floats
    price_spread: _Floats
    floor_cpm: _Floats
    fixed_bid_cpm: _Floats
    """The round price of a rival that always bids the same, which puts a step in the slot's win curve."""
    fixed_bid_rate: _Floats
    """The share of the slot's auctions in which that rival bids."""
    device_effect: _Floats
    """Added to the log of rivals' bids; one entry a device."""
    country_effect: _Floats
    """Likewise, one entry a country."""


def simulate(market: Market, count: int, seed: int = 0) -> Simulated:
    """The price to beat is the highest of the floor, a crowd of rivals, and in some slots a rival's fixed round bid."""
    inventory = _draw_inventory(market)
    random = np.random.default_rng([market.seed, seed, 1])

    popularity = 1 / np.arange(2, market.slots + 2)
    slot = random.choice(market.slots, count, p=popularity / popularity.sum()).astype(np.int32)
    device = random.integers(len(DEVICES), size=count, dtype=np.uint8)
    country = random.integers(len(COUNTRIES), size=count, dtype=np.uint8)
    appeal = random.normal(0, market.value_spread, count)
    typical_cpm = inventory.typical_cpm[slot]

    # The highest of many bids follows a Gumbel distribution.
    noise = inventory.price_spread[slot] * (random.gumbel(size=count) - _GUMBEL_MEDIAN) * 0.8
    audience_effect = inventory.device_effect[device] + inventory.country_effect[country]
    crowd_cpm = typical_cpm * np.exp(audience_effect + _APPEAL_SEEN_BY_RIVALS * appeal + noise)
    has_fixed_bid = random.random(count) < inventory.fixed_bid_rate[slot]
    fixed_bid_cpm = np.where(has_fixed_bid, inventory.fixed_bid_cpm[slot], 0)
    best_rival_cpm = np.maximum(crowd_cpm, fixed_bid_cpm)
    best_rival_cpm[round(market.jump_at * count) :] *= market.jump

    value_cpm = _VALUE_OVER_PRICE * market.scale_cpm * np.exp(appeal)
    if market.value_spread > 0:
        # Dear slots are worth more to us too, though less than in proportion.
        value_cpm *= np.sqrt(typical_cpm / market.scale_cpm)

    domain_names = [f"site{number}.example" for number in range(inventory.domain_count)]
    slot_names = [f"slot{number}" for number in range(market.slots)]
    columns = {
        "domain": FeatureColumn(domain_names, inventory.domain.astype(np.int32)[slot]),
        "slot": FeatureColumn(slot_names, slot),
        "size": FeatureColumn(list(SIZES), inventory.size.astype(np.uint8)[slot]),
        "device": FeatureColumn(list(DEVICES), device),
        "country": FeatureColumn(list(COUNTRIES), country),
    }
    floor_cpm = inventory.floor_cpm[slot]
    auctions = Auctions(
        ids=np.arange(count, dtype=np.uint64),
        features=np.column_stack([_feature_ids(name, column) for name, column in columns.items()]),
        value=_to_micros(value_cpm),
        floor=_to_micros(floor_cpm),
        to_beat=_to_micros(np.maximum(best_rival_cpm, floor_cpm)),
    )
    return Simulated(auctions=auctions, columns=columns)


def _draw_inventory(market: Market) -> _Inventory:
    random = np.random.default_rng(market.seed)
    slots = market.slots
    domain_count = max(1, slots // _SLOTS_PER_DOMAIN)
    domain = random.integers(domain_count, size=slots)
    size = random.integers(len(SIZES), size=slots)

    domain_effect = random.normal(0, 0.4, domain_count)
    size_effect = random.normal(0, 0.15, len(SIZES))
    slot_effect = random.normal(0, 0.3, slots)
    typical_cpm = market.scale_cpm * np.exp(domain_effect[domain] + size_effect[size] + slot_effect)
    price_spread = random.uniform(0.2, 0.6, slots)

    floor_cpm = _to_one_significant_digit(typical_cpm * random.uniform(0.2, 0.9, slots))
    has_floor = random.random(slots) < _SHARE_OF_SLOTS_WITH_FLOOR

    fixed_bid_cpm = _to_one_significant_digit(typical_cpm * random.uniform(0.8, 1.5, slots))
    fixed_bid_rate = random.uniform(0.2, 0.7, slots)
    has_fixed_bidder = random.random(slots) < _SHARE_OF_SLOTS_WITH_FIXED_BIDDER

    return _Inventory(
        domain_count=domain_count,
        domain=domain,
        size=size,
        typical_cpm=typical_cpm,
        price_spread=price_spread,
        floor_cpm=np.where(has_floor, floor_cpm, 0),
        fixed_bid_cpm=fixed_bid_cpm,
        fixed_bid_rate=np.where(has_fixed_bidder, fixed_bid_rate, 0),
        device_effect=random.normal(0, 0.15, len(DEVICES)),
        country_effect=random.normal(0, 0.2, len(COUNTRIES)),
    )


def _feature_ids(name: str, column: FeatureColumn) -> NDArray[np.uint32]:
    id_of_value = np.array([FIELDS[name][value] for value in column.values], np.uint32)
    return np.take(id_of_value, column.codes)


def _to_one_significant_digit(cpm: _Floats) -> _Floats:
    unit = 10 ** np.floor(np.log10(cpm))
    return np.asarray(np.round(cpm / unit) * unit)


def _to_micros(cpm: _Floats) -> Micros:
    return np.rint(cpm * MICROS).astype(np.int64)
