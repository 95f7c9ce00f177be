"""The gamma-Poisson formulas for one level of the hierarchy: campaigns, ads, pages or pairs.

A member's click rate is its parent's times a factor of its own, which has a gamma prior with mean 1. `variance` is
that prior's variance, and so says how widely the members of the level differ. `parent` is the parent's rate as a
multiple of the stated prior.
"""

from typing import NamedTuple

import numpy as np

from bidshade.ad_choice.arrays import Floats, Indexes, sum_by_group

START_VARIANCE = 0.3
"""Of the ad, page and pair factors, until the data say otherwise."""
_START_WEIGHT = 10
"""The starting variance counts as much as this many well-measured members."""
_MIN_VARIANCE = 0.01
_MAX_VARIANCE = 2


class Evidence(NamedTuple):
    """For each member of a level: its clicks, and the clicks that the stated prior expected of it."""

    clicks: Floats
    expected: Floats

    def posterior_mean(self, parent: Floats | float, variance: float) -> Floats:
        """Each member's rate as a multiple of the stated prior."""
        return parent * (1 + variance * self.clicks) / (1 + variance * parent * self.expected)

    def posterior_variance(self, variance: float) -> Floats:
        """Of each member's own factor, relative to its squared mean."""
        return variance / (1 + variance * self.clicks)

    def shrinkage(self, parent: Floats | float, variance: Floats | float) -> Floats:
        """The share of each member's estimate that still rests on its parent."""
        return 1 / (1 + variance * parent * self.expected)

    def pooled(self, group: Indexes, group_count: int, weight: Floats | float = 1.0) -> "Evidence":
        """The evidence about the level above. `group` holds the parent of each member."""
        return Evidence(
            clicks=sum_by_group(group, weight * self.clicks, group_count),
            expected=sum_by_group(group, weight * self.expected, group_count),
        )

    def refit_variance(self, parent: Floats | float, variance: float, independence: Floats | float = 1.0) -> float:
        """A better `variance`: the squared deviations over their degrees of freedom (MacKay's fixed point).

        `independence` falls from 1 to 0 as a member comes to decide its parent's estimate alone.
        """
        shrinkage = self.shrinkage(parent, variance)
        own_factor = (1 + variance * self.clicks) * shrinkage
        squared_deviations = np.square(own_factor - 1).sum()
        degrees_of_freedom = ((1 - shrinkage) * independence).sum()
        refitted = (squared_deviations + _START_WEIGHT * START_VARIANCE) / (degrees_of_freedom + _START_WEIGHT)
        return float(np.clip(refitted, _MIN_VARIANCE, _MAX_VARIANCE))
