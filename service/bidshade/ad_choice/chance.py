"""A chosen ad, and the chance that it had of being chosen."""

from typing import NamedTuple


class Choice(NamedTuple):
    ad_index: int
    """The ad's place in the list that the chooser was given."""
    value_micros: int
    """The estimated value as CPM: not paced, not capped, and never raised by exploration."""
    probability: float
    """Given the ads chosen for earlier slots, and `arm`."""
    arm: int = 0
    """Which of Algorithm 2's values of ε was drawn for the request."""
    arm_probability: float = 1.0
    """The probability of drawing that arm. It is 1 when no arm was drawn."""


_new_tuple = tuple.__new__


def fast_choice(
    ad_index: int, value_micros: int, probability: float, arm: int = 0, arm_probability: float = 1.0
) -> Choice:
    """The same as `Choice(...)`, whose constructor is too slow for code that runs on every bid."""
    return _new_tuple(Choice, (ad_index, value_micros, probability, arm, arm_probability))
