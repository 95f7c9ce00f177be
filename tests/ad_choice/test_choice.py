import random
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from bidshade.ad_choice import choice
from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import ClickTable
from bidshade.config import AdChoice, AdStrategy
from tests.ad_choice.histories import Row, ads_of, campaign, chooser_of, draws, events, fill, seeds, shares, stated

STRATEGIES = get_args(AdStrategy)
MIXED = ads_of(campaign("shoes", 3), campaign("hats", 2, value_cpc=0.8), campaign("brand", 2, value_cpm=19))
HISTORY = ("news", MIXED[0], 400, 9), ("news", MIXED[3], 50, 1), ("mail", MIXED[1], 300, 2), ("news", MIXED[5], 900, 9)
MANY = ads_of(*(campaign(f"c{number}", 10, value_cpc=1 + number / 10) for number in range(60)))


def everything(ads):
    return (1 << len(ads)) - 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_highest_known_value_always_wins(strategy):
    ads = ads_of(campaign("a", value_cpm=1.99), campaign("b", value_cpm=2))
    chooser = chooser_of(ads, strategy=strategy)
    assert set(draws(chooser, 0b11, floor=2_000_000, count=50)) == {(1, 2_000_000, 1, 0, 1)}
    assert chooser.choose(0b11, "news", floor_micros=2_000_001, seed=1) is None


def test_equal_campaigns_share_the_traffic_and_their_creatives_rotate():
    ads = ads_of(campaign("a", value_cpm=2), campaign("b", 2, value_cpm=2, link=False))
    choices = draws(chooser_of(ads), 0b111)
    assert stated(choices) == approx({0: 0.5, 1: 0.25, 2: 0.25})
    assert shares(choices) == approx(stated(choices), abs=0.03)


def test_the_better_clicked_creative_of_a_per_mille_campaign_is_favoured():
    ads = ads_of(campaign("a", 2, value_cpm=2))
    choices = draws(chooser_of(ads, ("news", ads[0], 5000, 50), ("news", ads[1], 5000, 100)), 0b11)
    assert 0.7 < shares(choices)[1] < 0.97


def test_new_creatives_of_a_per_click_campaign_rotate():
    assert stated(draws(chooser_of(MIXED), 0b111, count=50)) == approx(dict.fromkeys(range(3), 1 / 3))


@pytest.mark.parametrize("value", [{"value_cpm": 20}, {}])
def test_pace_ranks_and_meets_the_floor_but_leaves_the_value(value):
    ads = ads_of(campaign("a", **value), campaign("b", value_cpm=10))
    chooser = chooser_of(ads, strategy="exploit")
    assert chooser.choose(0b11, "news", floor_micros=0, seed=1).ad_index == 0
    chooser.set_pace({ads[0].campaign_key: 0.25})
    assert chooser.choose(0b11, "news", floor_micros=0, seed=1).ad_index == 1
    assert chooser.choose(0b01, "news", floor_micros=5_000_000, seed=1).value_micros == 20_000_000
    assert chooser.choose(0b01, "news", floor_micros=5_000_001, seed=1) is None
    chooser.set_pace({ads[0].campaign_key: 0})
    assert chooser.choose(0b01, "news", floor_micros=0, seed=1) is None


@pytest.mark.parametrize("floor", [0, 17_000_000])
@pytest.mark.parametrize("strategy", ["default", "greedy", "confidence"])
def test_the_stated_probability_is_the_share_of_draws(strategy, floor):
    choices = draws(chooser_of(MIXED, *HISTORY, strategy=strategy), everything(MIXED), floor=floor, count=5000)
    assert len(stated(choices)) > 2
    assert sum(stated(choices).values()) == approx(1, abs=0.005)
    assert shares(choices) == approx(stated(choices), abs=0.02)


def test_the_stated_probability_holds_in_a_later_slot_of_a_rotation():
    chooser = chooser_of(ads_of(campaign("a", 5, value_cpm=2)))
    requests = [fill(chooser, 0b11111, seed, 5) for seed in seeds(3000)]
    assert [chosen.probability for chosen in requests[0]] == approx([1 / 5, 1 / 4, 1 / 3, 1 / 2, 1])
    seconds = [request[1] for request in requests if request[0].ad_index == 0]
    assert shares(seconds) == approx(dict.fromkeys(range(1, 5), 0.25), abs=0.06)


@settings(max_examples=150)
@given(
    st.sampled_from(STRATEGIES),
    st.integers(1, everything(MIXED)),
    st.sampled_from(["news", "mail", "", "\ud800"]),
    st.integers(0, 30_000_000) | st.sampled_from([0, 10**30]),
    st.floats(0.01, 1),
    st.integers(0, 2**64 - 1),
)
def test_slots_take_each_ad_that_reaches_the_floor_once_at_its_estimated_value(
    strategy, eligible, page, floor, pace, seed
):
    exploiting = chooser_of(MIXED, *HISTORY, strategy="exploit")
    eligible_ads = [ad_index for ad_index in range(len(MIXED)) if eligible & (1 << ad_index)]
    paced_campaign = MIXED[0].campaign_key
    reaching = []
    for ad_index in eligible_ads:
        value_micros = exploiting.choose(1 << ad_index, page, floor_micros=0, seed=0).value_micros
        ad_pace = pace if MIXED[ad_index].campaign_key == paced_campaign else 1
        if value_micros * ad_pace >= floor:
            reaching.append((ad_index, value_micros))

    chooser = chooser_of(MIXED, *HISTORY, strategy=strategy)
    chooser.set_pace({paced_campaign: pace})
    chosen = fill(chooser, eligible, seed, slots=10, page=page, floor=floor)
    assert sorted((each.ad_index, each.value_micros) for each in chosen) == reaching
    assert all(0 < each.probability < 1 + 1e-9 for each in chosen)
    assert fill(chooser, eligible, seed, 10, page, floor) == chosen


@pytest.mark.parametrize("ads", [MIXED, MANY, ads_of(campaign("a", 5, value_cpm=2))], ids=["mixed", "many", "rotation"])
@pytest.mark.parametrize("strategy", ["default", "greedy-eg"])
def test_a_request_replays_from_its_seed_whatever_was_chosen_before(strategy, ads):
    history = ("news", ads[0], 400, 9), ("news", ads[3], 50, 1)
    busy = chooser_of(ads, *history, strategy=strategy)
    for seed in seeds(20):
        fill(busy, everything(ads) - 1, seed, slots=2, page="mail")
        fresh = chooser_of(ads, *history, strategy=strategy)
        assert fill(busy, everything(ads), seed, slots=4) == fill(fresh, everything(ads), seed, slots=4)


@pytest.mark.parametrize("cpc", [1e-6, 1, 900])
def test_values_are_exact_at_any_scale(cpc):
    chooser = chooser_of(ads_of(campaign("a", 2, value_cpc=cpc)))
    assert chooser.choose(0b11, "news", floor_micros=0, seed=1).value_micros == round(cpc * 20_000_000)


def test_in_a_long_set_an_unlisted_ad_wins_the_page_where_it_is_best():
    chooser = chooser_of(MANY, ("news", MANY[0], 10_000, 5000), ("news", MANY[-1], 100_000, 2000))
    assert shares(draws(chooser, everything(MANY), count=300))[0] > 0.5
    assert 0 not in shares(draws(chooser, everything(MANY) - 1, count=300))


def test_a_long_set_fills_more_slots_than_its_shortlist_has_ads():
    chooser = chooser_of(MANY, *(("news", ad, 100, 2) for ad in MANY[:20]))
    assert len({chosen.ad_index for chosen in fill(chooser, everything(MANY), 1, 100, floor=30_000_000)}) == 100


def test_the_cache_of_sets_is_bounded(monkeypatch):
    monkeypatch.setattr(choice, "_CACHE_BYTES", 50_000)
    chooser = chooser_of(MANY)
    for eligible in range(1, 500):
        assert eligible >> chooser.choose(eligible, "news", floor_micros=0, seed=1).ad_index & 1
    assert len(chooser._layouts) < 50


def test_no_ads_at_all():
    assert chooser_of([], *HISTORY).choose(0, "news", floor_micros=0, seed=1) is None


@pytest.mark.parametrize("pages", [1, 500])
@pytest.mark.parametrize("prior", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("same_campaign", [True, False])
def test_a_new_and_better_ad_takes_most_of_the_traffic(same_campaign, prior, pages):
    if same_campaign:
        ads = ads_of(campaign("a", 2, prior_ctr=prior))
    else:
        ads = ads_of(campaign("a", prior_ctr=prior), campaign("b", prior_ctr=prior))
    true_ctr = [0.02, 0.1]
    rng = random.Random(0)
    table = ClickTable(AdChoice())
    for round_index in range(20):
        chooser = Chooser(ads, table, AdChoice())
        # The better ad arrives half way through.
        eligible = 0b01 if round_index < 10 else 0b11
        rows = []
        for _ in range(300):
            page = str(rng.randrange(pages))
            ad_index = chooser.choose(eligible, page, floor_micros=0, seed=rng.getrandbits(64)).ad_index
            rows.append(Row(page, ads[ad_index], shown=1, clicked=rng.random() < true_ctr[ad_index]))
        table.update(events(*rows), now=round_index)
    assert np.mean([row.ad is ads[1] for row in rows]) > 0.9
