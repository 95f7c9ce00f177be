"""What a choice is, and its randomness: `seed * MULTIPLIERS[stream] % PRIME / PRIME` is uniform below 1."""

from typing import NamedTuple

PRIME = 2**53 - 111
MULTIPLIERS = [pow(0x9E3779B97F4A7C15, 1 + stream, PRIME) for stream in range(256)]
"""Slot i draws from stream i & 127, and from its complement if it draws twice."""


class Choice(NamedTuple):
    index: int  # type: ignore[assignment]  # hides tuple.index, which nobody needs here
    value_micros: int
    """The honest estimate as CPM: not paced, not capped, and never raised by exploration."""
    probability: float
    """Given the ads chosen for earlier slots, and `arm`."""
    arm: int = 0
    arm_probability: float = 1.0
    """Algorithm 2's candidate for ε and its probability; 1 when none was drawn."""
