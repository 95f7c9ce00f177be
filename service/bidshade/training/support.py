"""Where bids have all won down to some price, a single rival may sit just under it.

A crowd's curve says that lower bids would mostly win too. If it is wrong, a step down loses every auction, and goes on
doing so until the labels arrive.
"""

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import UNBOUNDED
from bidshade.training.compiled import Records
from bidshade.training.grid import PRICES, WINDOW

_REACH = 0.98
_STRAY_LOSS_SHARE = 0.005


def supported_from(curves: Records) -> Floats:
    """For each curve, a little under the lowest bid that has won in its segment. 0 where higher bids lose as well."""
    segments = np.flatnonzero(curves["is_fitted"] & ~curves["is_place"] & (curves["lowest_win"] < UNBOUNDED))
    lowest_win = curves["lowest_win"][segments]
    bin_prices = PRICES[curves["first_bin"][segments, None] + np.arange(WINDOW)]
    is_higher = bin_prices >= _REACH * lowest_win[:, None]
    bids = (curves["bids"][segments] * is_higher).sum(1)
    wins = (curves["wins"][segments] * is_higher).sum(1)

    supported = np.zeros(len(curves))
    supported[segments] = np.where(wins >= (1 - _STRAY_LOSS_SHARE) * bids, _REACH * lowest_win, 0)
    return np.where(curves["is_place"], supported[curves["segment"]], supported)
