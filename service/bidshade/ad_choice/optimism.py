"""The `default` strategy: explore an ad by how much better than the leader it may turn out to be.

An ad's upper rate lies z standard deviations above its estimate. As in the Gittins index, z grows with the clicks
that knowing the truth could still earn, for which the clicks of the recent past stand in. The constants were
chosen on simulated marketplaces.
"""

from typing import NamedTuple

import numpy as np

from bidshade.ad_choice.rates import Estimates, Rates
from bidshade.ad_choice.strategies import Floats

POWER = 12
"""An ad's exploring weight is upper ** POWER - honest ** POWER, which vanishes once its rate is known."""

_PAGE_HORIZON, _AD_HORIZON = 0.05, 0.5
_MIN_PAGE_CLICKS, _MIN_AD_CLICKS = 10, 100
_ODDS = 0.08
_MOST = 0.8
_BUSY_CLICKS = 800


class Urge(NamedTuple):
    """By page, then once more for a page without history.

    A slot explores with probability most × x / (1 + x), where x = odds × Σ exploring weights / leader ** POWER.
    """

    most: Floats
    odds: Floats


def _doubt(variance: Floats | float, clicks: Floats | float) -> Floats:
    """z² × variance."""
    doubt: Floats = variance * np.log1p(clicks * variance)
    return doubt


def _stretch(doubt: Floats) -> Floats:
    """A gamma distribution's quantile over its mean, after Wilson and Hilferty."""
    root = 1 + np.sqrt(doubt) / 3
    stretch: Floats = root * root * root
    return stretch


def _ad_doubt(rates: Rates, estimates: Estimates) -> Floats:
    return _doubt(estimates.ad_variance, _AD_HORIZON * (rates.clicks_within_reach + _MIN_AD_CLICKS))


def _pair_doubt(variance: Floats | float, page_clicks: Floats | float) -> Floats:
    return _doubt(variance, _PAGE_HORIZON * (page_clicks + _MIN_PAGE_CLICKS))


def upper_rates(rates: Rates, estimates: Estimates, page_clicks: Floats | float = 0.0) -> Floats:
    return estimates.hope * _stretch(_ad_doubt(rates, estimates) + _pair_doubt(estimates.pair_variance, page_clicks))


def exploring_weights(rates: Rates, cpm_per_rate: Floats) -> tuple[Floats, Floats, Urge]:
    """The weights of ads on a page where they have no history, those of pairs, and each page's urge to explore."""
    page = np.repeat(np.arange(len(rates.pages)), np.diff(rates.page_start))
    clicks = np.append(rates.page_clicks, 0)
    # A busy page raises the upper rates of all its untried ads. Their weights are shared between pages,
    # so the page's odds carry the rise of a typical one, and its pairs are scaled to match.
    typical = _ad_doubt(rates, rates.ads)[cpm_per_rate > 0].mean() if cpm_per_rate.any() else 0.0
    untried = _stretch(typical + _pair_doubt(rates.ads.pair_variance.max(initial=0), clicks))
    rise = (untried / untried[-1]) ** POWER

    def weigh(estimates: Estimates, worth: Floats, page_clicks: Floats | float) -> Floats:
        upper = upper_rates(rates, estimates, page_clicks)
        weights: Floats = ((upper * worth) ** POWER - (estimates.mean * worth) ** POWER).clip(0)
        return weights

    pairs = weigh(rates.pairs, cpm_per_rate[rates.pair_ad], clicks[page]) / rise[page]
    # A small share of a busy page is enough to learn from before the next table.
    calm = (1 + clicks / _BUSY_CLICKS) ** -0.5
    return weigh(rates.ads, cpm_per_rate, 0.0), pairs, Urge(_MOST * calm, _ODDS * calm * rise)
