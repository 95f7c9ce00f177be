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
    """Reads formats up to `version`. `what` names the data in an error."""
    try:
        arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(data)))
        stored_version = int(arrays.pop("version"))
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{what} is corrupt: {error}") from None
    if stored_version > version:
        raise InputError(f"{what} has format {stored_version}, and this bidshade reads up to {version}: upgrade it")
    return arrays
