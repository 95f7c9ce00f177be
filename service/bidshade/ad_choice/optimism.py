"""The formulas of the `default` strategy: explore an ad by how much better than the leader it may turn out to be.

An ad's upper CTR lies z standard deviations above its optimistic CTR. As in the Gittins index, z grows with the clicks
that knowing the truth could still earn, for which the clicks of the recent past stand in. The constants were
chosen on simulated marketplaces.
"""

from typing import NamedTuple

import numpy as np

from bidshade.ad_choice.arrays import Floats
from bidshade.ad_choice.estimates import Estimates, Rates

EXPLORE_POWER = 12
"""An ad's exploring weight is its upper value to this power, less its estimated value to this power.

The weight therefore vanishes once the ad's click rate is known.
"""

# The clicks at stake are a share of the recent clicks. The minimum lets an empty table explore.
_AD_STAKE_SHARE = 0.5
_MIN_AD_CLICKS = 100
_PAGE_STAKE_SHARE = 0.05
_MIN_PAGE_CLICKS = 10

_ODDS_SCALE = 0.08
_MAX_EXPLORE_RATE = 0.8
_BUSY_PAGE_CLICKS = 800


class Exploration(NamedTuple):
    """A slot explores with probability max_rate × odds / (1 + odds).

    The odds are odds_scale × the sum of the exploring weights / the leader's value ** EXPLORE_POWER.
    """

    ad_weights: Floats
    """For a page on which the ad has no history."""
    pair_weights: Floats
    max_rate: Floats
    """By page row, with a last entry for a page without history."""
    odds_scale: Floats
    """By page row, with a last entry for a page without history."""


def upper_ctr(rates: Rates, estimates: Estimates, page_clicks: Floats | float = 0.0) -> Floats:
    """The highest click rate that is plausible enough to be worth a try."""
    ad_part = _scaled_ad_variance(rates, estimates)
    pair_part = _scaled_pair_variance(estimates.pair_variance, page_clicks)
    return estimates.optimistic_ctr * _quantile_over_mean(ad_part + pair_part)


def plan_exploration(rates: Rates, cpm_per_ctr: Floats) -> Exploration:
    page_of_pair = np.repeat(np.arange(len(rates.page_keys)), np.diff(rates.page_start))
    page_clicks = np.append(rates.page_clicks, 0)

    # A busy page raises the upper CTRs of all its untried ads. Those ads' weights are shared between pages, so the
    # rise goes into the page's odds instead. The weights of pairs already include it, and are divided to match.
    rise = _rise_of_untried_ads(rates, cpm_per_ctr, page_clicks)
    ad_weights = _explore_weights(rates, rates.ads, cpm_per_ctr, page_clicks=0.0)
    pair_weights = _explore_weights(rates, rates.pairs, cpm_per_ctr[rates.ad_of_pair], page_clicks[page_of_pair])

    # A small share of a busy page is enough to learn from before the next table.
    damping = (1 + page_clicks / _BUSY_PAGE_CLICKS) ** -0.5
    return Exploration(
        ad_weights=ad_weights,
        pair_weights=pair_weights / rise[page_of_pair],
        max_rate=_MAX_EXPLORE_RATE * damping,
        odds_scale=_ODDS_SCALE * damping * rise,
    )


def _explore_weights(rates: Rates, estimates: Estimates, cpm_per_ctr: Floats, page_clicks: Floats | float) -> Floats:
    upper_cpm = upper_ctr(rates, estimates, page_clicks) * cpm_per_ctr
    estimated_cpm = estimates.ctr * cpm_per_ctr
    weights: Floats = upper_cpm**EXPLORE_POWER - estimated_cpm**EXPLORE_POWER
    return weights.clip(min=0)


def _rise_of_untried_ads(rates: Rates, cpm_per_ctr: Floats, page_clicks: Floats) -> Floats:
    """By page: a typical untried ad's exploring weight there, over its weight on a page without history."""
    is_per_click = cpm_per_ctr > 0
    ad_part = _scaled_ad_variance(rates, rates.ads)[is_per_click].mean() if is_per_click.any() else 0.0
    pair_part = _scaled_pair_variance(rates.ads.pair_variance.max(initial=0), page_clicks)
    upper_over_mean = _quantile_over_mean(ad_part + pair_part)
    without_history = upper_over_mean[-1]
    rise: Floats = (upper_over_mean / without_history) ** EXPLORE_POWER
    return rise


def _scaled_ad_variance(rates: Rates, estimates: Estimates) -> Floats:
    clicks_at_stake = _AD_STAKE_SHARE * (rates.clicks_within_reach + _MIN_AD_CLICKS)
    return _scaled_variance(estimates.ad_variance, clicks_at_stake)


def _scaled_pair_variance(variance: Floats | float, page_clicks: Floats | float) -> Floats:
    clicks_at_stake = _PAGE_STAKE_SHARE * (page_clicks + _MIN_PAGE_CLICKS)
    return _scaled_variance(variance, clicks_at_stake)


def _scaled_variance(variance: Floats | float, clicks_at_stake: Floats | float) -> Floats:
    """The variance times z², which is the squared distance from the mean to the upper CTR."""
    z_squared: Floats = np.log1p(clicks_at_stake * variance)
    return variance * z_squared


def _quantile_over_mean(scaled_variance: Floats) -> Floats:
    """A gamma distribution's upper quantile over its mean, after Wilson and Hilferty."""
    cube_root: Floats = 1 + np.sqrt(scaled_variance) / 3
    return cube_root * cube_root * cube_root
