import numpy as np
import pytest

from bidshade.evaluation.ads.comparison import Result, bucket, tune, tuning_runs
from bidshade.evaluation.ads.marketplace import Marketplace, per_click_ads, simulated
from bidshade.evaluation.ads.simulation import Course, Traffic, run


def test_the_marketplace_has_the_papers_size_and_its_ads_come_and_go():
    market = simulated("changing", 0)
    assert (len(market.pages), len(market.ads), len(market.pair_ad)) == (1000, 10_000, 65_000)
    first, last = market.rates(0, 0.01)[0], market.rates(0.99, 1)[0]
    assert (first & ~last).bit_count() > 2000 < (last & ~first).bit_count()


def test_the_metrics_by_hand():
    # The prior favours the worse ad, whose rate bears it out, so exploitation never tries the better one.
    ads, rates = per_click_ads([0, 1], np.array([0.1, 0.001])), np.array([0.1, 0.4])
    market = Marketplace(["p"], np.ones(1), ads, np.zeros(2), np.ones(2), np.zeros(2, int), np.arange(2), rates, rates)
    traffic = Traffic(200, 4, slots=1)
    course = run(market, bucket("exploit", traffic), traffic, 0)
    figures = Result(bucket("exploit", traffic), [course]).summary()
    assert course.reach.tolist() == [0, 1, 1, 1]
    assert [figures[name] for name in ("expected_ctr", "oracle_ctr", "regret", "regret_pct")] == pytest.approx(
        [0.1, 0.4, 60, 75]
    )


@pytest.mark.parametrize("kind", ["static", "changing", "misfit"])
def test_on_the_same_page_views_default_has_less_regret_than_algorithm_3(kind):
    market, traffic = simulated(kind, 0, pages=10), Traffic(500_000, 50, slots=1)
    default, confidence = (run(market, bucket(name, traffic), traffic, 0) for name in ("default", "confidence"))
    assert np.array_equal(default.oracle_clicks, confidence.oracle_clicks)
    assert confidence.clicks.sum() < default.clicks.sum() < default.oracle_clicks.sum()


def test_tuning_keeps_what_earns_most():
    played = []

    def play(trial):
        played.append(trial)
        return Course(*np.full((4, 1), (trial.settings.epsilon == 0.25) + (trial.constants.scale == 3000)))

    best = tune("confidence", Traffic(1000, 10), play)
    assert (best.settings.epsilon, best.constants.scale, best.constants.limit) == (0.25, 3000, 10_000)
    assert len(played) == tuning_runs("confidence")
