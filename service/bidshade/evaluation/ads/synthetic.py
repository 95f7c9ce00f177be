"""A marketplace made up from a seed."""

from typing import NamedTuple

import numpy as np

from bidshade.ad_choice.arrays import Floats, Indexes
from bidshade.evaluation.ads.marketplace import Marketplace, per_click_ads

PAPER_PAGE_COUNT = 1000
"""This many pages give the paper's 10,000 ads and 65,000 pairs."""

_ADS_PER_PAGE = 10
_MATCHES_PER_PAGE = 65
_ADS_PER_CAMPAIGN = 5
_TYPICAL_CTR = 0.02
_MAX_CTR = 0.5
_TOPIC_COUNT = 8
_OFF_TOPIC_HIT_SHARE = 0.02


class _Shape(NamedTuple):
    page_count: int
    ad_count: int
    campaign_count: int
    campaign_of_ad: Indexes
    page_of_pair: Indexes
    ad_of_pair: Indexes


class _ClickRates(NamedTuple):
    stated_prior: Floats
    """By campaign."""
    first: Floats
    """By pair, like `last`."""
    last: Floats


def synthetic_marketplace(kind: str, seed: int, page_count: int = PAPER_PAGE_COUNT) -> Marketplace:
    """`kind` is static, changing or misfit."""
    rng = np.random.default_rng([seed, 0])
    shape = _draw_shape(rng, page_count)

    if kind == "static":
        arrives = np.zeros(shape.ad_count)
        expires = np.ones(shape.ad_count)
    else:
        # About half of the ads run at any time.
        lifetime = rng.uniform(0.3, 1.0, shape.ad_count)
        midlife = rng.random(shape.ad_count)
        arrives = midlife - lifetime / 2
        expires = midlife + lifetime / 2

    rates = _misfit_rates(rng, shape) if kind == "misfit" else _product_rates(rng, shape)
    zipf_weights = 1 / np.arange(1, page_count + 1)
    return Marketplace(
        pages=[f"page-{number}" for number in range(page_count)],
        view_shares=zipf_weights / zipf_weights.sum(),
        ads=per_click_ads(shape.campaign_of_ad.tolist(), rates.stated_prior),
        arrives=arrives,
        expires=expires,
        page_of_pair=shape.page_of_pair,
        ad_of_pair=shape.ad_of_pair,
        first_ctr=rates.first,
        last_ctr=rates.last,
    )


def _draw_shape(rng: np.random.Generator, page_count: int) -> _Shape:
    ad_count = page_count * _ADS_PER_PAGE
    match_count = min(_MATCHES_PER_PAGE, ad_count)
    ads_by_page = [np.sort(rng.choice(ad_count, match_count, replace=False)) for _ in range(page_count)]
    return _Shape(
        page_count=page_count,
        ad_count=ad_count,
        campaign_count=ad_count // _ADS_PER_CAMPAIGN,
        campaign_of_ad=np.arange(ad_count) // _ADS_PER_CAMPAIGN,
        page_of_pair=np.repeat(np.arange(page_count), match_count),
        ad_of_pair=np.concatenate(ads_by_page),
    )


def _product_rates(rng: np.random.Generator, shape: _Shape) -> _ClickRates:
    """Steady rates that are a product of factors, as the estimator assumes."""

    def factors(count: int, sigma: float) -> Floats:
        """Log-normal, with mean 1."""
        return rng.lognormal(-sigma * sigma / 2, sigma, count)

    stated_prior = _TYPICAL_CTR * factors(shape.campaign_count, sigma=0.3)
    campaign_ctr = stated_prior * factors(shape.campaign_count, sigma=0.4)
    ad_ctr = campaign_ctr[shape.campaign_of_ad] * factors(shape.ad_count, sigma=0.4)
    page_factor = factors(shape.page_count, sigma=0.4)
    pair_factor = factors(len(shape.ad_of_pair), sigma=0.5)
    ctr = (ad_ctr[shape.ad_of_pair] * page_factor[shape.page_of_pair] * pair_factor).clip(max=_MAX_CTR)
    return _ClickRates(stated_prior=stated_prior, first=ctr, last=ctr)


def _misfit_rates(rng: np.random.Generator, shape: _Shape) -> _ClickRates:
    """Rates that defy the estimator.

    An ad works on its topic's pages or hardly at all, though a few other pairs are hits too. Campaigns say nothing
    of their ads, stated priors are noise, and rates fade or grow.
    """
    pair_count = len(shape.ad_of_pair)
    topic_of_page = rng.integers(_TOPIC_COUNT, size=shape.page_count)
    topic_of_ad = rng.integers(_TOPIC_COUNT, size=shape.ad_count)
    is_on_topic = topic_of_page[shape.page_of_pair] == topic_of_ad[shape.ad_of_pair]
    is_hit = is_on_topic | (rng.random(pair_count) < _OFF_TOPIC_HIT_SHARE)

    hit_factor = rng.uniform(2, 6, pair_count)
    miss_factor = rng.uniform(0.1, 1, pair_count)
    first = _TYPICAL_CTR * np.where(is_hit, hit_factor, miss_factor)
    drift_of_ad = rng.uniform(0.4, 1.3, shape.ad_count)
    stated_prior = _TYPICAL_CTR * 3 ** rng.uniform(-1, 1, shape.campaign_count)
    return _ClickRates(stated_prior=stated_prior, first=first, last=first * drift_of_ad[shape.ad_of_pair])
