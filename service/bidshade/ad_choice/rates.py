"""Click rates by page and ad, backed off to the ad, the campaign and the stated prior.

rate = prior × campaign factor × ad factor × page factor × pair factor

Each factor has a gamma distribution with mean 1, and clicks are Poisson. Evidence passes up the hierarchy as in
credibility theory: a pair with a million impressions is still only one sample of its ad.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.clicks import OTHER_PAGES, ClickTable
from bidshade.ad_choice.strategies import Floats
from bidshade.campaigns.campaign import Ad

Indexes = NDArray[np.intp]

_UNSTATED_PRIOR = 0.005
_PASSES = 4
_CAMPAIGN_VARIANCE = 0.5
_START_VARIANCE = 0.3
"""Of the ad, page and pair factors, until the data say otherwise."""
_START_WEIGHT = 10
_PAGE_RANGE = (0.05, 20)


class Estimates(NamedTuple):
    """Rates are for an average page. Variances are relative to the squared rate."""

    mean: Floats
    hope: Floats
    """The mean if the ad's stated prior is as much too low as others have proved to be. It never sets a price."""
    ad_variance: Floats
    """What showing the ad on any page would reduce."""
    pair_variance: Floats
    """What only showing it on this page would reduce."""
    shown: Floats


class Rates(NamedTuple):
    ads: Estimates
    """For a page on which the ad has no history."""
    pairs: Estimates
    pair_ad: Indexes
    pages: NDArray[np.uint32]
    """Sorted keys."""
    page_start: Indexes
    """The pairs of `pages[i]` are `page_start[i]:page_start[i + 1]`."""
    page_factor: Floats
    page_clicks: Floats
    clicks_within_reach: float
    """The clicks of all ads on the pages where an average ad has been shown."""


class _Level(NamedTuple):
    """The evidence about each member of one level: its clicks, and the clicks that the prior expected."""

    clicks: Floats
    expected: Floats

    def mean(self, parent: Floats | float, variance: float) -> Floats:
        return parent * (1 + variance * self.clicks) / (1 + variance * parent * self.expected)

    def doubt(self, parent: Floats | float, variance: Floats | float) -> Floats:
        """The share of the estimate that still rests on the parent."""
        return 1 / (1 + variance * parent * self.expected)

    def pooled(self, group: Indexes, groups: int, weight: Floats | float) -> "_Level":
        return _Level(*(np.bincount(group, weight * counts, groups).astype(np.float64) for counts in self))

    def spread(self, parent: Floats | float, variance: float, free: Floats | float) -> float:
        """A better `variance`: the squared deviations over their degrees of freedom (MacKay's fixed point)."""
        doubt = self.doubt(parent, variance)
        squares = np.square((1 + variance * self.clicks) * doubt - 1).sum()
        freedom = ((1 - doubt) * free).sum()
        return float(np.clip((squares + _START_WEIGHT * _START_VARIANCE) / (freedom + _START_WEIGHT), 0.01, 2))

    def variance_left(self, variance: float) -> Floats:
        """Of the member's own factor, relative to its squared mean."""
        return variance / (1 + variance * self.clicks)


def _find(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> Indexes:
    """Where each wanted key is among `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = keys.argsort()
    found = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)


def _members(ads: list[Ad], table: ClickTable) -> tuple[Floats, Indexes, Indexes]:
    """Each member's prior and campaign, and the member that each of the table's ads is, or -1.

    The members are `ads`, then their campaigns' retired creatives, which still speak for the campaign.
    """
    campaign_keys = np.array([ad.campaign_key for ad in ads], np.uint64)
    campaign = np.unique(campaign_keys, return_inverse=True)[1]
    stated = np.array([ad.campaign.prior_ctr or _UNSTATED_PRIOR for ad in ads])
    own = np.array([ad.creative.prior_ctr or 0.0 for ad in ads])
    counted = np.array([*(ad.creative.reports_clicks for ad in ads), False])

    member = _find(np.array([ad.key for ad in ads], np.uint64), table.ads)
    sibling = _find(campaign_keys, table.campaigns)
    retired = (member < 0) & counted[sibling]
    member[~counted[member]] = -1
    member[retired] = len(ads) + np.arange(retired.sum())
    prior = np.concatenate([np.where(own > 0, own, stated), stated[sibling[retired]]])
    return prior, np.concatenate([campaign, campaign[sibling[retired]]]), member


def estimate(ads: list[Ad], table: ClickTable) -> Rates:
    """Fit the factors, and how widely each kind varies, in a few passes over the table."""
    prior, campaign, member = _members(ads, table)
    members, campaigns = len(prior), int(campaign.max(initial=-1)) + 1
    rows = member[table.ad] >= 0
    ad, page_keys, shown = member[table.ad[rows]], table.page[rows], table.shown[rows]
    # Clicks can run ahead of their impressions.
    clicks = np.minimum(table.clicked[rows], shown)
    first = np.diff(page_keys.astype(np.int64), prepend=-1) > 0
    pages, page = page_keys[first], first.cumsum() - 1
    # A row for other pages averages many pages, so it has neither a page factor nor a pair factor.
    single = (page_keys != OTHER_PAGES).astype(np.float64)
    stated = shown * prior[ad]

    ad_variance = page_variance = pair_variance = _START_VARIANCE
    pairs = _Level(clicks, stated)
    by_ad = pairs.pooled(ad, members, 1.0)
    campaign_mean = by_ad.pooled(campaign, campaigns, 1.0).mean(1.0, _CAMPAIGN_VARIANCE)
    ad_mean = by_ad.mean(campaign_mean[campaign], ad_variance)
    parent = ad_mean[ad]
    for _ in range(_PASSES):
        weight = pairs.doubt(parent, pair_variance * single)
        by_page = _Level(clicks, stated * parent).pooled(page, len(pages), weight * single)
        page_factor = by_page.mean(1.0, page_variance)
        page_variance = by_page.spread(1.0, page_variance, 1.0)
        # The average page has the factor 1, or one campaign's wrong prior would move the others' rates.
        page_factor *= (by_page.expected.sum() + 1e-9) / ((by_page.expected * page_factor).sum() + 1e-9)
        page_factor = np.where(pages == OTHER_PAGES, 1.0, page_factor.clip(*_PAGE_RANGE))

        pairs = _Level(clicks, stated * page_factor[page])
        by_ad = pairs.pooled(ad, members, weight)
        ad_weight = by_ad.doubt(campaign_mean[campaign], ad_variance)
        by_campaign = by_ad.pooled(campaign, campaigns, ad_weight)
        campaign_mean = by_campaign.mean(1.0, _CAMPAIGN_VARIANCE)
        ad_mean = by_ad.mean(campaign_mean[campaign], ad_variance)
        parent = ad_mean[ad]

        # A member that alone decides its parent's estimate says nothing of the spread around it.
        campaign_pull = campaign_mean / (1 / _CAMPAIGN_VARIANCE + by_campaign.clicks)
        ad_pull = ad_mean / (1 / ad_variance + by_ad.clicks)
        ad_free = 1 - ad_weight * by_ad.expected * campaign_pull[campaign]
        pair_free = single * (1 - weight * pairs.expected * ad_pull[ad])
        ad_variance = by_ad.spread(campaign_mean[campaign], ad_variance, ad_free)
        pair_variance = _Level(clicks * single, pairs.expected * single).spread(parent, pair_variance, pair_free)

    # When stated priors have proved too low, an untried ad's probably is too. That is a reason to try it, not to pay.
    lift = max(1.0, (by_campaign.clicks.sum() + 1) / (by_campaign.expected.sum() + 1))
    campaign_hope = (lift + _CAMPAIGN_VARIANCE * by_campaign.clicks) * by_campaign.doubt(1.0, _CAMPAIGN_VARIANCE)
    ad_hope = by_ad.mean(campaign_hope[campaign], ad_variance)
    ad_left = by_ad.variance_left(ad_variance) + ad_weight**2 * by_campaign.variance_left(_CAMPAIGN_VARIANCE)[campaign]
    of_ads = prior * ad_mean, prior * ad_hope, ad_left, np.full(members, pair_variance), np.zeros(members)
    of_pairs = (
        prior[ad] * pairs.mean(parent, pair_variance),
        prior[ad] * pairs.mean(ad_hope[ad], pair_variance),
        pairs.doubt(parent, pair_variance) ** 2 * ad_left[ad],
        pairs.variance_left(pair_variance),
        shown,
    )
    page_clicks = np.bincount(page, clicks, len(pages)).astype(np.float64)
    live = (ad < len(ads)) & (page_keys != OTHER_PAGES)
    return Rates(
        Estimates(*(column[: len(ads)] for column in of_ads)),
        Estimates(*(column[live] for column in of_pairs)),
        ad[live],
        pages,
        page[live].searchsorted(np.arange(len(pages) + 1)),
        page_factor,
        page_clicks,
        float(page_clicks[page].sum() / max(np.count_nonzero(by_ad.expected), 1)),
    )
