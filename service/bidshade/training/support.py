"""Doubt about the prices under any that has won. A step down to them loses until its labels arrive.

It matters in two kinds of segment. Where all bids win, a single rival may sit just under the lowest. Where hardly any
do, the few wins look like uncontested auctions, which the lowest bid would win as well.
"""

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.auction.labels import Micros
from bidshade.training.compiled import Records
from bidshade.training.grid import PRICES, WINDOW

_REACH = 0.98
_STRAY_LOSS_SHARE = 0.005
_KEPT_UNDER_A_RIVAL = 0.6
_RARE_WIN_SHARE = 0.02


def believed_share(curves: Records, which: Indices, bids: Micros) -> Floats:
    """For these curves and their rungs' bids, the share of the win rate that a cautious model keeps."""
    segments = np.flatnonzero(curves["is_fitted"] & ~curves["is_place"])
    supported = _REACH * curves["lowest_win"][segments]
    counts, wins = curves["bids"][segments], curves["wins"][segments]
    is_supported = PRICES[curves["first_bin"][segments, None] + np.arange(WINDOW)] >= supported[:, None]
    all_win = (wins * is_supported).sum(1) > (1 - _STRAY_LOSS_SHARE) * (counts * is_supported).sum(1)
    few_win = wins.sum(1) < _RARE_WIN_SHARE * counts.sum(1)

    segment = np.where(curves["is_place"][which], curves["segment"][which], which)

    def by_curve(price_of_segment: Floats) -> Floats:
        prices = np.zeros(len(curves))
        prices[segments] = price_of_segment
        return prices[segment, None]

    under_a_rival = np.where(bids < by_curve(supported * all_win), _KEPT_UNDER_A_RIVAL, 1)
    # A win rate in proportion to the price puts the best bid at half of the value, so doubt need start no higher.
    doubted_below = by_curve(np.minimum(supported, curves["value"][segments] / 2) * few_win)
    return np.asarray(under_a_rival * bids / np.maximum(bids, doubted_below))
