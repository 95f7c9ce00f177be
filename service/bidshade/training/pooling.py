"""What the crowds of the places have in common becomes the market's, and so the prior of rare and new places.

Segments have no say. Each mixes places that are not yet told apart, which flattens its curve.
"""

import numpy as np

from bidshade.auction.curves import Indices
from bidshade.training.compiled import Records
from bidshade.training.crowd_fit import STEEPNESS_VARIANCE, UNCONTESTED_VARIANCE

USUAL_WIDTH = 0.32
USUAL_UNCONTESTED = -3.5
"""These hold before any label. The second is in log odds."""
_UNCONTESTED_PSEUDO_PLACES = 2
_WIDTH_PSEUDO_PLACES = 10
_WIDTH_RATE = 0.3


def _fitted_places(curves: Records) -> Indices:
    return np.flatnonzero(curves["is_fitted"] & curves["is_place"])


def pool_uncontested(curves: Records, market_log_odds: float) -> float:
    """The market's new log odds. Each curve's own part changes by as much the other way."""
    places = _fitted_places(curves)
    determined = 1 - curves["uncontested_variance"][places] / UNCONTESTED_VARIANCE
    to_places = determined @ curves["uncontested"][places]
    to_usual = _UNCONTESTED_PSEUDO_PLACES * (USUAL_UNCONTESTED - market_log_odds)
    common = float((to_places + to_usual) / (determined.sum() + _UNCONTESTED_PSEUDO_PLACES))
    curves["uncontested"][curves["is_fitted"]] -= common
    return market_log_odds + common


def pool_width(curves: Records, width: float) -> float:
    """The market's new width. It takes over only about half of what the places show.

    A place's steepness also makes up for errors in the levels, and a width that chased those would never settle.
    """
    places = _fitted_places(curves)
    determined = 1 - curves["steepness_variance"][places] / STEEPNESS_VARIANCE
    steeper = determined @ np.log(curves["steepness"][places]) / (determined.sum() + _WIDTH_PSEUDO_PLACES)
    change = float((USUAL_WIDTH * np.exp(-steeper) / width) ** _WIDTH_RATE)
    curves["steepness"][places] *= change
    return width * change
