"""The trainer's inner loops are compiled by Numba, and kept on disk for the next start."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Records = NDArray[Any]
"""A structured array."""
Record = Any
"""One row of a structured array. Its fields are attributes, and writing to them changes the array."""


def compiled(function: Function) -> Function:
    # Sums may be reordered, which lets them use vector instructions. NaN and infinity keep their meaning.
    reordering = {"reassoc", "contract", "arcp", "nsz"}
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=reordering, error_model="numpy")(function))
