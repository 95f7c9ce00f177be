"""The types of numpy arrays, and two operations on them."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]


def float_view(array: Floats) -> "memoryview[float]":
    """The same memory, in a form that reads and writes single numbers more than twice as fast."""
    return cast("memoryview[float]", array.data)


def sum_by_group(group: Indexes, values: Floats, group_count: int = 0) -> Floats:
    """The sum of the values in each group. `group` holds the number of each value's group."""
    # With no values at all, bincount would return integers.
    return np.bincount(group, weights=values, minlength=group_count).astype(np.float64)
