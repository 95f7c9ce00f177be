"""Click rates by page and ad, backed off to the ad, the campaign and the stated prior.

rate = prior × campaign factor × ad factor × page factor × pair factor

Each factor has a gamma distribution with mean 1, and clicks are Poisson. Evidence passes up the hierarchy as in
credibility theory: a pair with a million impressions is still only one sample of its ad.
"""

import numpy as np

from bidshade.ad_choice.arrays import Floats, Mask, sum_by_group
from bidshade.ad_choice.clicks import OTHER_PAGES, ClickTable
from bidshade.ad_choice.estimates import Estimates, Rates
from bidshade.ad_choice.evidence import START_VARIANCE, Evidence
from bidshade.ad_choice.history import History, match_history
from bidshade.campaigns.campaign import Ad

_PASSES = 4
_CAMPAIGN_VARIANCE = 0.5
_MIN_PAGE_FACTOR = 0.05
_MAX_PAGE_FACTOR = 20
_TINY = 1e-9
"""Keeps an empty table from dividing zero by zero."""


def estimate_rates(ads: list[Ad], table: ClickTable) -> Rates:
    """Fit the factors, and how widely each kind varies, in a few passes over the table."""
    history = match_history(ads, table)
    fit = _Fit(history)
    for _ in range(_PASSES):
        fit.improve()

    # Retired creatives and evicted pairs have informed the fit, but cannot be chosen.
    is_choosable = (history.ad_of_pair < len(ads)) & history.is_single_page
    page_count = len(history.page_keys)
    page_clicks = sum_by_group(history.page_of_pair, history.clicks, page_count)
    shown_ad_count = max(np.count_nonzero(fit.by_ad.expected), 1)
    return Rates(
        ads=_select(fit.ad_estimates(), slice(len(ads))),
        pairs=_select(fit.pair_estimates(), is_choosable),
        ad_of_pair=history.ad_of_pair[is_choosable],
        page_keys=history.page_keys,
        page_start=history.page_of_pair[is_choosable].searchsorted(np.arange(page_count + 1)),
        page_factor=fit.page_factor,
        page_clicks=page_clicks,
        clicks_within_reach=float(page_clicks[history.page_of_pair].sum() / shown_ad_count),
    )


def _select(estimates: Estimates, rows: slice | Mask) -> Estimates:
    return Estimates._make(column[rows] for column in estimates)


class _Fit:
    """The state of the fit. A mean is a click rate on an average page, as a multiple of the stated prior."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._ad_count = len(history.prior_ctr)
        self._prior_clicks = history.shown * history.prior_ctr[history.ad_of_pair]
        # A row of evicted pairs averages many pages, so it has neither a page factor nor a pair factor.
        self._single_page_weight = np.where(history.is_single_page, 1.0, 0.0)

        self._ad_variance = START_VARIANCE
        self._page_variance = START_VARIANCE
        self._pair_variance = START_VARIANCE

        # The first guess treats all pages as alike, and all impressions as independent.
        self.page_factor: Floats = np.ones(len(history.page_keys))
        self._by_pair = Evidence(clicks=history.clicks, expected=self._prior_clicks)
        self.by_ad = self._by_pair.pooled(history.ad_of_pair, self._ad_count)
        self._ad_shrinkage: Floats = np.ones(self._ad_count)
        self._fit_campaigns_and_ads()

    def improve(self) -> None:
        """One pass: fit each kind of factor with the others held fixed."""
        history = self._history

        # Weighted by its shrinkage, a member's evidence levels off at that of one sample of its parent.
        pair_shrinkage = self._by_pair.shrinkage(
            parent=self._ad_mean[history.ad_of_pair], variance=self._pair_variance * self._single_page_weight
        )
        self._fit_pages(pair_shrinkage)

        expected = self._prior_clicks * self.page_factor[history.page_of_pair]
        self._by_pair = Evidence(clicks=history.clicks, expected=expected)
        self.by_ad = self._by_pair.pooled(history.ad_of_pair, self._ad_count, weight=pair_shrinkage)
        self._ad_shrinkage = self.by_ad.shrinkage(self._campaign_mean[history.campaign_of_ad], self._ad_variance)
        self._fit_campaigns_and_ads()

        self._fit_ad_and_pair_variances(pair_shrinkage)

    def _fit_pages(self, pair_shrinkage: Floats) -> None:
        history = self._history
        by_pair = Evidence(clicks=history.clicks, expected=self._prior_clicks * self._ad_mean[history.ad_of_pair])
        by_page = by_pair.pooled(
            history.page_of_pair, len(history.page_keys), weight=pair_shrinkage * self._single_page_weight
        )
        factor = by_page.posterior_mean(parent=1.0, variance=self._page_variance)
        self._page_variance = by_page.refit_variance(parent=1.0, variance=self._page_variance)

        # The average page must have the factor 1, or one campaign's wrong prior would move the others' rates.
        factor *= (by_page.expected.sum() + _TINY) / ((by_page.expected * factor).sum() + _TINY)
        factor = factor.clip(_MIN_PAGE_FACTOR, _MAX_PAGE_FACTOR)
        self.page_factor = np.where(history.page_keys == OTHER_PAGES, 1.0, factor)

    def _fit_campaigns_and_ads(self) -> None:
        campaign_of_ad = self._history.campaign_of_ad
        self._by_campaign = self.by_ad.pooled(campaign_of_ad, self._history.campaign_count, weight=self._ad_shrinkage)
        self._campaign_mean = self._by_campaign.posterior_mean(parent=1.0, variance=_CAMPAIGN_VARIANCE)
        self._ad_mean = self.by_ad.posterior_mean(self._campaign_mean[campaign_of_ad], self._ad_variance)

    def _fit_ad_and_pair_variances(self, pair_shrinkage: Floats) -> None:
        campaign_of_ad = self._history.campaign_of_ad
        ad_of_pair = self._history.ad_of_pair
        single_page = self._single_page_weight

        # A member that alone decides its parent's estimate says nothing of the spread around it. Its leverage is the
        # share of the parent's estimate that it decides.
        campaign_sensitivity = self._campaign_mean / (1 / _CAMPAIGN_VARIANCE + self._by_campaign.clicks)
        ad_leverage = self._ad_shrinkage * self.by_ad.expected * campaign_sensitivity[campaign_of_ad]
        ad_sensitivity = self._ad_mean / (1 / self._ad_variance + self.by_ad.clicks)
        pair_leverage = pair_shrinkage * self._by_pair.expected * ad_sensitivity[ad_of_pair]

        self._ad_variance = self.by_ad.refit_variance(
            parent=self._campaign_mean[campaign_of_ad],
            variance=self._ad_variance,
            independence=1 - ad_leverage,
        )
        single_pages = Evidence(
            clicks=self._by_pair.clicks * single_page, expected=self._by_pair.expected * single_page
        )
        self._pair_variance = single_pages.refit_variance(
            parent=self._ad_mean[ad_of_pair],
            variance=self._pair_variance,
            independence=single_page * (1 - pair_leverage),
        )

    def ad_estimates(self) -> Estimates:
        prior_ctr = self._history.prior_ctr
        return Estimates(
            ctr=prior_ctr * self._ad_mean,
            optimistic_ctr=prior_ctr * self._optimistic_ad_mean(),
            ad_variance=self._ad_posterior_variance(),
            pair_variance=np.full(self._ad_count, self._pair_variance),
            shown=np.zeros(self._ad_count),
        )

    def pair_estimates(self) -> Estimates:
        ad_of_pair = self._history.ad_of_pair
        prior_ctr = self._history.prior_ctr[ad_of_pair]
        ad_mean = self._ad_mean[ad_of_pair]
        optimistic_ad_mean = self._optimistic_ad_mean()[ad_of_pair]
        shrinkage = self._by_pair.shrinkage(ad_mean, self._pair_variance)
        return Estimates(
            ctr=prior_ctr * self._by_pair.posterior_mean(ad_mean, self._pair_variance),
            optimistic_ctr=prior_ctr * self._by_pair.posterior_mean(optimistic_ad_mean, self._pair_variance),
            ad_variance=shrinkage**2 * self._ad_posterior_variance()[ad_of_pair],
            pair_variance=self._by_pair.posterior_variance(self._pair_variance),
            shown=self._history.shown,
        )

    def _optimistic_ad_mean(self) -> Floats:
        """When stated priors have proved too low, an untried ad's probably is too, which is a reason to try it."""
        by_campaign = self._by_campaign
        clicks_over_expected = max(1.0, (by_campaign.clicks.sum() + 1) / (by_campaign.expected.sum() + 1))
        shrinkage = by_campaign.shrinkage(parent=1.0, variance=_CAMPAIGN_VARIANCE)
        campaign_mean = (clicks_over_expected + _CAMPAIGN_VARIANCE * by_campaign.clicks) * shrinkage
        return self.by_ad.posterior_mean(campaign_mean[self._history.campaign_of_ad], self._ad_variance)

    def _ad_posterior_variance(self) -> Floats:
        """That of the ad's own factor, plus the campaign's as far as the ad's estimate still rests on it."""
        own = self.by_ad.posterior_variance(self._ad_variance)
        of_campaign = self._by_campaign.posterior_variance(_CAMPAIGN_VARIANCE)[self._history.campaign_of_ad]
        return own + self._ad_shrinkage**2 * of_campaign
