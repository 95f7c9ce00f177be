"""CeBE's density term (Eq. 7 to 10), without the N × N matrix.

With A = D⁻¹S^cos, Eq. 10 is U = (A + I)^β E = E + A(E + SE + ... + S^(β−1)E). The bracket is computed for a sample
of anchors; any request's utility then needs only its own row of A, against those anchors.
"""

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Mask

LAMBDA = 0.9
"""Requests are neighbours when the cosine of their embeddings is above this (Eq. 7)."""
BETA = 2
"""How many times utility is passed on to neighbours (Eq. 9)."""


def normalize(embedding: Floats) -> Floats:
    """Each row scaled to length 1. A row of zeros stays so."""
    length = np.sqrt(np.square(embedding).sum(1, keepdims=True))
    return np.asarray(embedding / np.maximum(length, 1e-12))


def neighbours(embedding: Floats, anchors: Floats, same: Mask | None = None) -> Floats:
    """Rows of D⁻¹S^cos (Eq. 7 and 8). `same` marks where a request is the anchor itself. An outlier's row is zero."""
    cosine = normalize(embedding) @ anchors.T
    near = cosine > LAMBDA
    if same is not None:
        near &= ~same
    cosine *= near  # Multiplying by a mask is the fastest way to zero the rest.
    neighbour_count = np.count_nonzero(near, axis=1)
    cosine /= np.maximum(neighbour_count, 1)[:, None]
    return cosine


def carried_utility(anchors: Floats, utility: Floats) -> Floats:
    """What each anchor passes to its neighbours over β iterations of Eq. 9."""
    links = neighbours(anchors, anchors, np.eye(len(anchors), dtype=bool))
    total = utility
    for _ in range(BETA - 1):
        utility = utility + links @ utility
        total = total + utility
    return total
