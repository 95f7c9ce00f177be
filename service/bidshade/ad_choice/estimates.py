"""What is known about click rates, in the form that the strategies read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.arrays import Floats, Indexes


class Estimates(NamedTuple):
    """For each ad, or for each pair. Rates are for an average page, and variances are relative to the squared rate."""

    ctr: Floats
    optimistic_ctr: Floats
    """The rate if the ad's stated prior is as much too low as others have proved to be. It never sets a price."""
    ad_variance: Floats
    """The uncertainty that showing the ad on any page would reduce."""
    pair_variance: Floats
    """The uncertainty that only showing it on this page would reduce."""
    shown: Floats
    """Impressions on this page."""


class Rates(NamedTuple):
    ads: Estimates
    """For a page on which the ad has no history."""
    pairs: Estimates
    """Sorted by page."""
    ad_of_pair: Indexes
    page_keys: NDArray[np.uint32]
    """Sorted. A page's row is its place in this array."""
    page_start: Indexes
    """The pairs of the page in row i are `page_start[i]:page_start[i + 1]`."""
    page_factor: Floats
    """By page row: how many times an average page's click rate it has."""
    page_clicks: Floats
    clicks_within_reach: float
    """The clicks of all ads on the pages where an average ad has been shown."""
