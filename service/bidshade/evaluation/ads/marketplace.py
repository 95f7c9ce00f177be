"""Pages, the ads that match them, and true click rates that the strategies never see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidshade.ad_choice.rates import Indexes
from bidshade.ad_choice.strategies import Floats
from bidshade.campaigns.campaign import Ad, Campaign, stable_key
from bidshade.campaigns.creative import CLICK_URL, Creative

_ADS_A_PAGE = 10
_MATCHES_A_PAGE = 65
_ADS_A_CAMPAIGN = 5
_TYPICAL_RATE = 0.02
_TOPICS = 8


@dataclass(frozen=True)
class Marketplace:
    """Time runs from 0 to 1. Pairs are sorted by page, then ad."""

    pages: list[str]
    traffic: Floats
    """Each page's share of the page views."""
    ads: list[Ad]
    arrives: Floats
    expires: Floats
    pair_page: Indexes
    pair_ad: Indexes
    first_rate: Floats
    last_rate: Floats
    """A pair's click rate moves from the first to the last while its ad runs."""

    @cached_property
    def page_start(self) -> Indexes:
        return self.pair_page.searchsorted(np.arange(len(self.pages)))

    @cached_property
    def matches(self) -> list[int]:
        """Each page's set of ads."""
        return [_as_set(ads) for ads in np.split(self.pair_ad, self.page_start[1:])]

    def rates(self, start: float, end: float) -> tuple[int, Floats]:
        """The set of ads that run in this period, and each pair's click rate then: 0 if its ad does not run."""
        running = (self.arrives < end) & (self.expires > start)
        age = (((start + end) / 2 - self.arrives) / (self.expires - self.arrives + 1e-9)).clip(0, 1)[self.pair_ad]
        rates = self.first_rate + age * (self.last_rate - self.first_rate)
        return _as_set(running.nonzero()[0]), rates * running[self.pair_ad]


def _as_set(ads: Indexes) -> int:
    return int.from_bytes(np.packbits(np.bincount(ads), bitorder="little").data, "little")


def per_click_ads(campaign_of_ad: Sequence[int], prior_of_campaign: Floats) -> list[Ad]:
    """Every click is worth the same, so that the best ad is the one with the best click rate."""
    creative = Creative.model_construct(id="ad", adm=CLICK_URL)
    campaigns = [
        Campaign.model_construct(id=str(number), value_cpc=1.0, prior_ctr=prior, creatives=(creative,))
        for number, prior in enumerate(prior_of_campaign.tolist())
    ]
    return [
        Ad(campaigns[campaign], creative, stable_key(str(campaign)), stable_key(str(campaign), str(number)))
        for number, campaign in enumerate(campaign_of_ad)
    ]


def simulated(kind: str, seed: int, pages: int = 1000) -> Marketplace:
    """A static, changing or misfit marketplace. 1,000 pages give the paper's 10,000 ads and 65,000 pairs."""
    rng = np.random.default_rng([seed, 0])
    ads = pages * _ADS_A_PAGE
    matches = min(_MATCHES_A_PAGE, ads)
    page = np.repeat(np.arange(pages), matches)
    ad = np.concatenate([np.sort(rng.choice(ads, matches, replace=False)) for _ in range(pages)])
    campaign = np.arange(ads) // _ADS_A_CAMPAIGN
    campaigns = ads // _ADS_A_CAMPAIGN

    def factor(spread: float, count: int) -> Floats:
        return rng.lognormal(-spread * spread / 2, spread, count)

    arrives, expires = np.zeros(ads), np.ones(ads)
    if kind != "static":
        # About half of the ads run at any time.
        life, middle = rng.uniform(0.3, 1.0, ads), rng.random(ads)
        arrives, expires = middle - life / 2, middle + life / 2
    if kind == "misfit":
        # No product of factors: an ad works on its topic's pages or hardly at all, a few pairs are hits anyway,
        # campaigns say nothing, stated priors are noise, and rates fade or grow.
        on_topic = rng.integers(_TOPICS, size=pages)[page] == rng.integers(_TOPICS, size=ads)[ad]
        hit = on_topic | (rng.random(len(ad)) < 0.02)
        first = _TYPICAL_RATE * np.where(hit, rng.uniform(2, 6, len(ad)), rng.uniform(0.1, 1, len(ad)))
        last = first * rng.uniform(0.4, 1.3, ads)[ad]
        prior = _TYPICAL_RATE * 3 ** rng.uniform(-1, 1, campaigns)
    else:
        prior = _TYPICAL_RATE * factor(0.3, campaigns)
        by_ad = (prior * factor(0.4, campaigns))[campaign] * factor(0.4, ads)
        first = last = (by_ad[ad] * factor(0.4, pages)[page] * factor(0.5, len(ad))).clip(max=0.5)
    traffic = 1 / np.arange(1, pages + 1)
    names = [f"page-{number}" for number in range(pages)]
    listed = per_click_ads(campaign.tolist(), prior)
    return Marketplace(names, traffic / traffic.sum(), listed, arrives, expires, page, ad, first, last)
