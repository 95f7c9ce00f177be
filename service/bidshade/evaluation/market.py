"""Simulated markets. Nothing in them is real data, and none follows the models' own assumptions exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.money import MICROS
from bidshade.shading.features import FIELDS
from bidshade.shading.rows import Auctions

SIZES = ("300x250", "728x90", "320x50", "160x600")
DEVICES = ("2", "4", "5")
"""OpenRTB's device types: computer, phone, tablet."""
COUNTRIES = ("usa", "gbr", "deu", "fra", "can", "bra")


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


@dataclass(frozen=True, slots=True)
class Simulated:
    auctions: Auctions
    columns: dict[str, tuple[list[str], NDArray[Any]]]
    """For each feature name, its values and each auction's index among them."""

    def named(self, row: int) -> dict[str, str]:
        """One auction's features; `features.encode` turns them into its ids."""
        return {name: values[index[row]] for name, (values, index) in self.columns.items()}


def _rounded(cpm: NDArray[np.float64]) -> NDArray[np.float64]:
    """To one significant digit."""
    unit = 10 ** np.floor(np.log10(cpm))
    return np.asarray(np.round(cpm / unit) * unit)


def simulate(market: Market, count: int, seed: int = 0) -> Simulated:
    """The price to beat is the highest of the floor, a crowd of rivals, and in some slots a rival's fixed round bid."""
    world, random = np.random.default_rng(market.seed), np.random.default_rng([market.seed, seed, 1])
    slots, domains = market.slots, max(1, market.slots // 4)
    domain_of, size_of = world.integers(domains, size=slots), world.integers(len(SIZES), size=slots)
    level = world.normal(0, 0.4, domains)[domain_of] + world.normal(0, 0.15, len(SIZES))[size_of]
    level = market.scale_cpm * np.exp(level + world.normal(0, 0.3, slots))
    spread = world.uniform(0.2, 0.6, slots)
    floor_of = _rounded(level * world.uniform(0.2, 0.9, slots)) * (world.random(slots) < 0.5)
    fixed_bid = _rounded(level * world.uniform(0.8, 1.5, slots))
    fixed_share = world.uniform(0.2, 0.7, slots) * (world.random(slots) < 0.4)
    device_effect, country_effect = world.normal(0, 0.15, len(DEVICES)), world.normal(0, 0.2, len(COUNTRIES))

    popularity = 1 / np.arange(2, slots + 2)
    slot = random.choice(slots, count, p=popularity / popularity.sum()).astype(np.int32)
    device = random.integers(len(DEVICES), size=count, dtype=np.uint8)
    country = random.integers(len(COUNTRIES), size=count, dtype=np.uint8)
    # Rivals see part of what makes a request valuable to us.
    appeal = random.normal(0, market.value_spread, count)
    noise = spread[slot] * (random.gumbel(size=count) - 0.37) * 0.8
    rivals = level[slot] * np.exp(device_effect[device] + country_effect[country] + 0.3 * appeal + noise)
    rivals = np.maximum(rivals, fixed_bid[slot] * (random.random(count) < fixed_share[slot]))
    rivals[round(market.jump_at * count) :] *= market.jump
    value = (
        3 * market.scale_cpm * np.exp(appeal) * (level[slot] / market.scale_cpm) ** (0.5 * (market.value_spread > 0))
    )

    columns: dict[str, tuple[list[str], NDArray[Any]]] = {
        "domain": ([f"site{index}.example" for index in range(domains)], domain_of.astype(np.int32)[slot]),
        "slot": ([f"slot{index}" for index in range(slots)], slot),
        "size": (list(SIZES), size_of.astype(np.uint8)[slot]),
        "device": (list(DEVICES), device),
        "country": (list(COUNTRIES), country),
    }
    features = np.column_stack(
        [
            np.array([FIELDS[name][text] for text in values], np.uint32)[index]
            for name, (values, index) in columns.items()
        ]
    )
    floor = floor_of[slot]
    prices = (np.rint(cpm * MICROS).astype(np.int64) for cpm in (value, floor, np.maximum(rivals, floor)))
    return Simulated(Auctions(np.arange(count, dtype=np.uint64), features, *prices), columns)
