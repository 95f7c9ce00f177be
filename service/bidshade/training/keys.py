"""Which weights a request adds up. `graph` computes the same keys in ONNX.

A place is a slot on a domain, for one media type.
A segment is the requests with one exchange, one floor, and values of one magnitude.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats
from bidshade.shading.features import FIELD_SHIFT, standard_tag
from bidshade.shading.rows import Requests

Keys = NDArray[np.uint32]
Integers = NDArray[np.int64]

TAGS = 256
KEY_PRIME = 4_294_967_291
PLACE_PRIME = 2**31 - 1
"""A place times a feature id fits in 63 bits."""
FLOOR_BINS_PER_LOG = 40
BINS_PER_FLOOR_BAND = 13
FLOOR_BANDS = 136
VALUE_BINS_PER_LOG = 4 / np.log(10)
VALUE_BINS = 77
"""Bands and bins cover every 63-bit price."""
FLOOR_FACTOR = 2_654_435_761
MAGNITUDE_FACTOR = 2_246_822_519
MAGNITUDES = (np.arange(VALUE_BINS) + 1) // 4 + 1
"""By value bin. A magnitude ends at 5.6 times a power of ten, since few campaigns have that very value."""
FLOOR_SHARE_UNIT = 0.1

# The keys of the weights that no feature names. They have the tag 0, which no feature has.
MARKET = 1
VALUE = 2
FLOOR_SHARE = 3
UNCONTESTED = 4
NO_PLACE = 5
FIRST_FLOOR_BAND = 16
FIRST_UNCONTESTED_BAND = FIRST_FLOOR_BAND + FLOOR_BANDS


EXCHANGE_TAG = standard_tag("exchange")
PLACE_FACTORS = np.zeros(TAGS, np.int64)
"""By tag. ONNX Runtime adds up integers as float64, so a request's ids times these must stay under 2⁵³."""
PLACE_FACTORS[standard_tag("domain")] = 737_887
PLACE_FACTORS[standard_tag("media")] = 578_297
PLACE_FACTORS[standard_tag("slot")] = 1_036_883


class RequestKeys(NamedTuple):
    features: Keys
    place: Keys
    """0 without a slot, a domain or a media type."""
    segment: Keys
    floor_band: Integers


def keys_of(requests: Requests) -> RequestKeys:
    features = requests.features.astype(np.int64)
    tags = features >> FIELD_SHIFT
    floor_bin = _log_bin(requests.floor, FLOOR_BINS_PER_LOG)
    magnitude = MAGNITUDES[_log_bin(requests.value, VALUE_BINS_PER_LOG)]
    place = np.vecdot(features, PLACE_FACTORS[tags])
    seller = np.vecdot(features, tags == EXCHANGE_TAG)
    segment = seller + floor_bin * FLOOR_FACTOR + magnitude * MAGNITUDE_FACTOR
    return RequestKeys(
        features=(requests.features % np.uint32(KEY_PRIME)),
        place=(place % PLACE_PRIME).astype(np.uint32),
        segment=(segment % KEY_PRIME).astype(np.uint32),
        floor_band=floor_bin // BINS_PER_FLOOR_BAND,
    )


def _log_bin(price: Integers, bins_per_log: float) -> Integers:
    return (np.log(np.maximum(price, 1).astype(np.float32)) * np.float32(bins_per_log)).astype(np.int64)


def cross_keys(features: Keys, place: Keys) -> Keys:
    """Each feature at this place. The features that make the place are left out."""
    crossed = np.where(PLACE_FACTORS[features >> FIELD_SHIFT] == 0, features, 0).astype(np.uint64)
    return (crossed * place[:, None] % np.uint64(KEY_PRIME)).astype(np.uint32)


def floor_share(requests: Requests) -> Floats:
    """What the weight FLOOR_SHARE is multiplied by."""
    return np.log1p(requests.floor / np.maximum(requests.value, 1) / FLOOR_SHARE_UNIT)
