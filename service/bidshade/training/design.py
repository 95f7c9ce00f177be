"""Requests as a sparse matrix: which table rows each one sums, and how much of each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bidshade.shading.features import Features
from bidshade.shading.rows import Requests
from bidshade.shading.vocabulary import find

MAX_VOCABULARY = 4096
MIN_COUNT = 3
MARKET, VALUE = 0, 1
"""The table's first rows. Those of the floor, the past eras and the vocabulary follow."""
FLOOR_SHARES = np.array([0.0005, 0.05, 0.15, 0.3])
"""The floor's rows start to count where it passes these shares of the value."""
FLOOR_RAMPS = np.array([0.01, 0.1, 0.15, 0.4])
ERAS = 3
FIRST_ERA = 2 + len(FLOOR_SHARES)
FIRST_FEATURE = FIRST_ERA + ERAS


def membership(ids: Features, features: Features) -> sparse.csr_array:
    """One row for each request, with a 1 for each of `ids` that it has."""
    column = find(ids, features)
    found = column >= 0
    ends = np.append(0, found.sum(1).cumsum())
    return sparse.csr_array((np.ones(ends[-1], np.float32), column[found], ends), (len(features), len(ids)))


@dataclass(frozen=True, slots=True)
class Design:
    vocabulary: Features
    log_value: float
    """The value's row is multiplied by the distance from this."""

    def matrix(self, requests: Requests, era: NDArray[np.uint8]) -> sparse.csr_array:
        """`era` counts the moves of the market since each row; it is 0 for requests to come."""
        value = np.maximum(requests.value, 1)
        dense = np.column_stack([
            np.ones(len(value)),
            np.log(value) - self.log_value,
            np.clip(((requests.floor / value)[:, None] - FLOOR_SHARES) / FLOOR_RAMPS, 0, 1),
            np.minimum(era, ERAS)[:, None] == np.arange(1, ERAS + 1),
        ])  # fmt: skip
        parts = [sparse.csr_array(dense.astype(np.float32)), membership(self.vocabulary, requests.features)]
        return sparse.hstack(parts, format="csr")
