"""Every outcome is an interval [low, high) of micros that holds the price to beat.

Won at b is [0, b). Outbid at b is [b, UNBOUNDED). A known price z is [z, z + 1).
An outcome that says nothing about price is [0, UNBOUNDED).
"""

import numpy as np
from numpy.typing import NDArray

UNBOUNDED = 1 << 62
UNKNOWN = -1

Micros = NDArray[np.int64]
Mask = NDArray[np.bool_]


def intervals(bid: Micros, won: Mask, outbid: Mask, to_beat: Micros) -> tuple[Micros, Micros]:
    """The low and high ends. `to_beat` is UNKNOWN where the exchange did not tell.

    A reported price that contradicts the outcome is ignored. A tie may go either way.
    """
    agrees_with_win = won & (to_beat <= bid)
    agrees_with_loss = outbid & (to_beat >= bid)
    known = (to_beat >= 0) & (agrees_with_win | agrees_with_loss)
    low = np.where(known, to_beat, np.where(outbid, bid, 0))
    high = np.where(known, to_beat + 1, np.where(won, bid, UNBOUNDED))
    return low, high


def is_labelled(low: Micros, high: Micros) -> Mask:
    """Whether each interval says anything about price."""
    return (low > 0) | (high < UNBOUNDED)
