"""Random numbers that follow from a decision's id, so that the decision can be replayed."""

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats

_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)


def uniform(ids: NDArray[np.uint64], stream: int) -> Floats:
    """A number in [0, 1) for each id, the same whenever it is asked for. Each stream is a separate draw."""
    salt = np.uint64(stream)
    mixed = (ids + salt) * _GOLDEN_RATIO_BITS
    for _ in range(2):
        mixed ^= mixed >> np.uint64(31)
        mixed = (mixed ^ salt) * _GOLDEN_RATIO_BITS
    top_53_bits = mixed >> np.uint64(11)  # as many as a float holds exactly
    return top_53_bits / 2.0**53
