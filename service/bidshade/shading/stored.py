"""Named arrays as versioned bytes: the format of plans and of the learner's state."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidshade.errors import InputError

Arrays = dict[str, NDArray[Any]]


def pack(version: int, arrays: Mapping[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, version=version, **arrays)
    return file.getvalue()


def unpack(what: str, version: int, data: bytes) -> Arrays:
    try:
        arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(data)))
        found = int(arrays.pop("version"))
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{what} is corrupt: {error}") from None
    if found > version:
        raise InputError(f"{what} has format {found}, and this bidshade reads up to {version}: upgrade it")
    return arrays
