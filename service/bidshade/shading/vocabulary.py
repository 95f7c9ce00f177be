"""A vocabulary is a sorted array of the feature ids that get a row in some table."""

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.shading.features import Features

ABSENT = -1


def commonest(features: Features, weight: Floats, *, limit: int, min_weight: float) -> Features:
    """A vocabulary of up to `limit` ids, whose requests together weigh at least `min_weight`."""
    ids, inverse = np.unique(features, return_inverse=True)
    totals = np.bincount(inverse.ravel(), weights=np.repeat(weight, features.shape[1]))
    totals[ids == 0] = 0  # Padding is not a feature.
    heaviest = np.argsort(-totals, kind="stable")[:limit]
    heavy_enough = heaviest[totals[heaviest] >= min_weight]
    return np.sort(ids[heavy_enough])


def find(vocabulary: Features, wanted: Features) -> Indices:
    """Where each wanted id stands in the vocabulary, or ABSENT."""
    index = np.searchsorted(vocabulary, wanted)
    # An id above all others is placed past the end, where it must find something to differ from.
    padded = np.append(vocabulary, ABSENT)
    return np.where(padded[index] == wanted, index, ABSENT)
