"""Requests as a sparse matrix: which table rows each one sums, and how much of each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bidshade.shading.features import Features
from bidshade.shading.rows import Requests
from bidshade.shading.vocabulary import ABSENT, find

MAX_VOCABULARY = 4096
MIN_COUNT = 3
MARKET = 0
VALUE = 1
FIRST_FLOOR = 2
"""The table's first rows. Those of the past eras and the vocabulary follow the floor's."""
FLOOR_SHARES = np.array([0.0005, 0.05, 0.15, 0.3])
"""The floor's rows start to count where it passes these shares of the value."""
FLOOR_RAMPS = np.array([0.01, 0.1, 0.15, 0.4])
"""Each counts in full once the floor is this much further."""
ERAS = 3
"""How many past markets get a price level of their own."""
FIRST_ERA = FIRST_FLOOR + len(FLOOR_SHARES)
FIRST_FEATURE = FIRST_ERA + ERAS


def _membership(vocabulary: Features, features: Features) -> sparse.csr_array:
    """One row for each request, with a 1 for each id of the vocabulary that it has."""
    column = find(vocabulary, features)
    found = column != ABSENT
    row_ends = np.append(0, found.sum(1).cumsum())
    ones = np.ones(row_ends[-1], np.float32)
    return sparse.csr_array((ones, column[found], row_ends), shape=(len(features), len(vocabulary)))


@dataclass(frozen=True, slots=True)
class Design:
    vocabulary: Features
    log_value: float
    """The value's row is multiplied by the distance from this."""

    def matrix(self, requests: Requests, era: NDArray[np.uint8]) -> sparse.csr_array:
        """`era` counts the moves of the market since each row; it is 0 for requests to come."""
        value = np.maximum(requests.value, 1)
        market_column = np.ones(len(value))
        value_column = np.log(value) - self.log_value
        floor_share = requests.floor / value
        floor_columns = np.clip((floor_share[:, None] - FLOOR_SHARES) / FLOOR_RAMPS, 0, 1)
        era_columns = np.minimum(era, ERAS)[:, None] == np.arange(1, ERAS + 1)
        dense = np.column_stack([market_column, value_column, floor_columns, era_columns])
        parts = [sparse.csr_array(dense.astype(np.float32)), _membership(self.vocabulary, requests.features)]
        return sparse.hstack(parts, format="csr")
