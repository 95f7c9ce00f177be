"""Pages, the ads that match them, and true click rates that the strategies never see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bidshade.ad_choice.arrays import Floats, Indexes
from bidshade.campaigns.campaign import Ad, Campaign, stable_key
from bidshade.campaigns.creative import CLICK_URL, Creative

_TINY = 1e-9
"""Keeps an ad that runs for no time from dividing by zero."""


class Period(NamedTuple):
    """The marketplace during one round."""

    running_ads: int
    """A set of ads: bit i stands for `ads[i]`."""
    ctr: Floats
    """By pair: the true click rate, or 0 if the ad is not running."""


@dataclass(frozen=True, kw_only=True)
class Marketplace:
    """Time runs from 0 to 1. A pair is a page and an ad that matches it; pairs are sorted by page, then by ad."""

    pages: list[str]
    view_shares: Floats
    """Each page's share of the page views."""
    ads: list[Ad]
    arrives: Floats
    """By ad: when it starts to run."""
    expires: Floats
    page_of_pair: Indexes
    ad_of_pair: Indexes
    first_ctr: Floats
    """By pair. The click rate moves evenly from this to `last_ctr` while the ad runs."""
    last_ctr: Floats

    @property
    def pair_count(self) -> int:
        return len(self.ad_of_pair)

    @cached_property
    def page_start(self) -> Indexes:
        """Each page's first pair."""
        return self.page_of_pair.searchsorted(np.arange(len(self.pages)))

    @cached_property
    def matches(self) -> list[int]:
        """Each page's set of ads."""
        return [_as_set(ads) for ads in np.split(self.ad_of_pair, self.page_start[1:])]

    @cached_property
    def _pair_codes(self) -> Indexes:
        return self.page_of_pair * len(self.ads) + self.ad_of_pair

    def find_pairs(self, pages: Indexes, ads: Indexes) -> Indexes:
        """The pair of each page with the ad at the same place."""
        return self._pair_codes.searchsorted(pages * len(self.ads) + ads)

    def period(self, start: float, end: float) -> Period:
        is_running = (self.arrives < end) & (self.expires > start)
        middle = (start + end) / 2
        share_of_life = ((middle - self.arrives) / (self.expires - self.arrives + _TINY)).clip(0, 1)
        ctr = self.first_ctr + share_of_life[self.ad_of_pair] * (self.last_ctr - self.first_ctr)
        return Period(
            running_ads=_as_set(np.flatnonzero(is_running)),
            ctr=np.where(is_running[self.ad_of_pair], ctr, 0.0),
        )


def _as_set(ads: Indexes) -> int:
    """The integer in which the bits with these indexes are set."""
    is_member = np.bincount(ads) > 0
    return int.from_bytes(np.packbits(is_member, bitorder="little").data, "little")


def per_click_ads(campaign_of_ad: Sequence[int], prior_ctr_of_campaign: Floats) -> list[Ad]:
    """Every click is worth the same, so that the best ad is the one with the best click rate."""
    # These ads are never served, so they skip validation and have only the fields that ad choice reads.
    creative = Creative.model_construct(id="ad", adm=CLICK_URL)
    campaigns = [
        Campaign.model_construct(id=str(number), value_cpc=1.0, prior_ctr=prior_ctr, creatives=(creative,))
        for number, prior_ctr in enumerate(prior_ctr_of_campaign.tolist())
    ]
    return [
        Ad(
            campaign=campaigns[campaign_number],
            creative=creative,
            campaign_key=stable_key(str(campaign_number)),
            key=stable_key(str(campaign_number), str(ad_number)),
        )
        for ad_number, campaign_number in enumerate(campaign_of_ad)
    ]
