import numpy as np
import pytest
from pytest import approx

from bidshade.evaluation.ads.buckets import Parameters, make_bucket, tuned_bucket, tuning_run_count
from bidshade.evaluation.ads.comparison import Result
from bidshade.evaluation.ads.marketplace import Marketplace, per_click_ads
from bidshade.evaluation.ads.simulation import PageViews, RunFigures, simulate
from bidshade.evaluation.ads.synthetic import synthetic_marketplace


def test_the_marketplace_has_the_papers_size_and_its_ads_come_and_go():
    market = synthetic_marketplace("changing", seed=0)
    assert (len(market.pages), len(market.ads), market.pair_count) == (1000, 10_000, 65_000)
    first = market.period(0, 0.01).running_ads
    last = market.period(0.99, 1).running_ads
    assert (first & ~last).bit_count() > 2000
    assert (last & ~first).bit_count() > 2000


def test_the_metrics_by_hand():
    # The prior favours the worse ad, whose rate bears it out, so exploitation never tries the better one.
    true_ctr = np.array([0.1, 0.4])
    market = Marketplace(
        pages=["news"],
        view_shares=np.ones(1),
        ads=per_click_ads(campaign_of_ad=[0, 1], prior_ctr_of_campaign=np.array([0.1, 0.001])),
        arrives=np.zeros(2),
        expires=np.ones(2),
        page_of_pair=np.array([0, 0]),
        ad_of_pair=np.array([0, 1]),
        first_ctr=true_ctr,
        last_ctr=true_ctr,
    )
    traffic = PageViews(page_views=200, rounds=4, slots=1)
    bucket = make_bucket("exploit", traffic, Parameters())
    run = simulate(market, bucket, traffic, seed=0)
    summary = Result(bucket, [run]).summary()
    assert run.reach.tolist() == [0, 1, 1, 1]
    assert summary.expected_ctr == approx(0.1)
    assert summary.oracle_ctr == approx(0.4)
    assert summary.regret == approx(60)
    assert summary.regret_pct == approx(75)


@pytest.mark.parametrize("kind", ["static", "changing", "misfit"])
def test_on_the_same_page_views_default_has_less_regret_than_algorithm_3(kind):
    market = synthetic_marketplace(kind, seed=0, page_count=10)
    traffic = PageViews(page_views=500_000, rounds=50, slots=1)
    default = simulate(market, make_bucket("default", traffic, Parameters()), traffic, seed=0)
    confidence = simulate(market, make_bucket("confidence", traffic, Parameters()), traffic, seed=0)
    assert np.array_equal(default.oracle_clicks, confidence.oracle_clicks)
    assert confidence.clicks.sum() < default.clicks.sum() < default.oracle_clicks.sum()


def test_tuning_keeps_what_earns_most():
    trials = []

    def run(trial):
        trials.append(trial)
        clicks = np.zeros(1)
        if trial.settings.epsilon == 0.25:
            clicks += 1
        if trial.constants.promotion_scale == 3000:
            clicks += 1
        return RunFigures(impressions=np.ones(1), clicks=clicks, oracle_clicks=np.ones(1), reach=np.ones(1))

    best = tuned_bucket("confidence", PageViews(page_views=1000, rounds=10), run)
    assert best.settings.epsilon == 0.25
    assert best.constants.promotion_scale == 3000
    assert best.constants.promotion_limit == 10_000
    assert len(trials) == tuning_run_count("confidence")
