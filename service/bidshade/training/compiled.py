"""The trainer's inner loops are compiled by Numba, and kept on disk for the next start."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Records = NDArray[Any]
"""A structured array."""
Record = Any
"""One row of a structured array. Its fields are attributes, and writing to them changes the array."""

_REORDERING = {"reassoc", "contract", "arcp", "nsz"}
"""Sums may be reordered, which lets them use vector instructions. NaN and infinity keep their meaning."""


def compiled(function: Function) -> Function:
    kernel = numba.njit(nogil=True, fastmath=_REORDERING, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder can be written, so each start compiles.
        kernel.enable_caching()
    return cast(Function, kernel)


def _drop_stale_code() -> None:
    """Numba checks only a function's own file, and in a checkout the files that it calls can change alone."""
    folder = Path(__file__).parent
    last_change = max(source.stat().st_mtime for source in folder.glob("*.py"))
    for index in folder.glob("__pycache__/*.nbi"):
        with suppress(OSError):
            if index.stat().st_mtime < last_change:
                index.unlink()


_drop_stale_code()
