"""The rows of a click table that bear on the current ads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.arrays import Floats, Indexes, Mask
from bidshade.ad_choice.clicks import OTHER_PAGES, ClickTable
from bidshade.campaigns.campaign import Ad

_UNSTATED_PRIOR_CTR = 0.005
_ABSENT = -1


class History(NamedTuple):
    """Its ads are the current ones, followed by their campaigns' retired creatives, which still tell of the campaign.

    Pairs are sorted by page.
    """

    prior_ctr: Floats
    """By ad."""
    campaign_of_ad: Indexes
    campaign_count: int
    page_keys: NDArray[np.uint32]
    ad_of_pair: Indexes
    page_of_pair: Indexes
    is_single_page: Mask
    """By pair: false for the row that sums an ad's evicted pairs."""
    shown: Floats
    clicks: Floats


def match_history(ads: list[Ad], table: ClickTable) -> History:
    campaign_keys = np.array([ad.campaign_key for ad in ads], np.uint64)
    distinct_campaigns, campaign_of_ad = np.unique(campaign_keys, return_inverse=True)
    campaign_prior = np.array([ad.campaign.prior_ctr or _UNSTATED_PRIOR_CTR for ad in ads])
    creative_prior = np.array([ad.creative.prior_ctr or 0.0 for ad in ads])
    prior_ctr = np.where(creative_prior > 0, creative_prior, campaign_prior)
    # The last entry answers for the index _ABSENT.
    reports_clicks = np.array([ad.creative.reports_clicks for ad in ads] + [False])

    # For each of the table's ads: the current ad that it is, and a current ad of the same campaign.
    current_ad = _find(table.ads, among=np.array([ad.key for ad in ads], np.uint64))
    sibling = _find(table.campaigns, among=campaign_keys)
    is_retired = (current_ad == _ABSENT) & reports_clicks[sibling]
    siblings_of_retired = sibling[is_retired]

    # An ad without a click link has impressions but never a click, which says nothing of any click rate.
    history_ad = np.where(reports_clicks[current_ad], current_ad, _ABSENT)
    history_ad[is_retired] = len(ads) + np.arange(len(siblings_of_retired))

    is_used = history_ad[table.ad] != _ABSENT
    page_key_of_pair = table.page[is_used]
    shown = table.shown[is_used]
    starts_page = np.diff(page_key_of_pair.astype(np.int64), prepend=-1) > 0
    return History(
        prior_ctr=np.concatenate([prior_ctr, campaign_prior[siblings_of_retired]]),
        campaign_of_ad=np.concatenate([campaign_of_ad, campaign_of_ad[siblings_of_retired]]),
        campaign_count=len(distinct_campaigns),
        page_keys=page_key_of_pair[starts_page],
        ad_of_pair=history_ad[table.ad[is_used]],
        page_of_pair=starts_page.cumsum() - 1,
        is_single_page=page_key_of_pair != OTHER_PAGES,
        shown=shown,
        # A click can reach the table before its impression does.
        clicks=np.minimum(table.clicked[is_used], shown),
    )


def _find(keys: NDArray[np.uint64], among: NDArray[np.uint64]) -> Indexes:
    """The index of each key in `among`, or _ABSENT."""
    if not len(among):
        return np.full(len(keys), _ABSENT)
    order = among.argsort()
    nearest = order[among[order].searchsorted(keys).clip(max=len(among) - 1)]
    return np.where(among[nearest] == keys, nearest, _ABSENT)
