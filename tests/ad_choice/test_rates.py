"""The estimated value, as a bid sees it. A click is worth 1, so a rate of 2% is 20 CPM."""

import numpy as np
import pytest
from pytest import approx

from tests.ad_choice.histories import ads_of, campaign, chooser_of

ADS = ads_of(campaign("shoes", 2), campaign("hats"))


def rate(chooser, index, page="news"):
    return chooser.choose(1 << index, page, floor_micros=0, seed=1).value_micros / 1e9


def test_without_history_the_rate_is_the_stated_prior():
    shoes = campaign("shoes", 2)
    special = shoes.creatives[1].model_copy(update={"prior_ctr": 0.05})
    chooser = chooser_of(ads_of(shoes.model_copy(update={"creatives": (shoes.creatives[0], special)})))
    assert (rate(chooser, 0), rate(chooser, 1)) == (0.02, 0.05)


@pytest.mark.parametrize("clicks", [200, 2000, 20_000])
def test_a_long_history_overrules_the_prior(clicks):
    assert rate(chooser_of(ADS, ("news", ADS[0], 100_000, clicks)), 0) == approx(clicks / 100_000, rel=0.02)


def test_evidence_backs_off_to_the_ad_then_the_campaign_and_no_further():
    chooser = chooser_of(ADS, ("news", ADS[0], 10_000, 800))
    assert rate(chooser, 0) > rate(chooser, 0, "mail") > rate(chooser, 1, "mail") > 0.025
    assert rate(chooser, 2) == approx(0.02)


def test_each_page_has_its_own_rate():
    chooser = chooser_of(ADS, ("news", ADS[0], 20_000, 1000), ("mail", ADS[0], 20_000, 200))
    assert (rate(chooser, 0), rate(chooser, 0, "mail")) == approx((0.05, 0.01), rel=0.03)
    assert rate(chooser, 2) > 2 * rate(chooser, 2, "mail")


def test_many_pages_seen_once_add_up_even_when_evicted():
    rows = [(f"page-{number}", ADS[0], 1, number % 10 == 0) for number in range(5000)]
    assert rate(chooser_of(ADS, *rows, max_pairs=1000), 0, "unseen") == approx(0.1, rel=0.05)


def test_a_retired_creative_still_speaks_for_its_campaign():
    assert rate(chooser_of(ADS[1:], ("news", ADS[0], 10_000, 20)), 0) < 0.015


def test_a_lucky_click_moves_the_rate_only_so_far():
    ads = ads_of(campaign("shoes", prior_ctr=0.001))
    assert 0.001 < rate(chooser_of(ads, ("news", ads[0], 1, 1)), 0) < 0.003


def test_clicks_without_impressions_raise_nothing():
    assert rate(chooser_of(ADS, ("news", ADS[0], 0, 500)), 0) == approx(0.02)


def test_ads_whose_clicks_are_not_counted_do_not_mark_a_page_down():
    ads = ads_of(campaign("shoes"), campaign("brand", value_cpm=2, link=False))
    history = ("news", ads[0], 500, 10), ("mail", ads[0], 500, 10), ("news", ads[1], 1_000_000, 0)
    assert rate(chooser_of(ads, *history), 0) == approx(0.02)


def test_estimates_beat_raw_rates_and_are_right_on_average():
    rng = np.random.default_rng(0)
    ads = ads_of(campaign("shoes", 20))
    true = 0.03 * rng.lognormal(0, 0.5, 20) * rng.lognormal(0, 0.5, (50, 1)) * rng.lognormal(0, 0.2, (50, 20))
    clicks = rng.binomial(50, true)
    chooser = chooser_of(ads, *((str(page), ads[ad], 50, count) for (page, ad), count in np.ndenumerate(clicks)))
    estimates = np.array([[rate(chooser, ad, str(page)) for ad in range(20)] for page in range(50)])
    assert np.square(estimates - true).sum() < 0.35 * np.square(clicks / 50 - true).sum()
    assert estimates.mean() == approx(true.mean(), rel=0.06)
