"""Algorithms 1 to 3 of Li et al., against figures worked out by hand."""

from collections import Counter
from typing import get_args

import numpy as np
import pytest
from pytest import approx

from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import ClickTable
from bidshade.ad_choice.exponentiated_gradient import ExponentiatedGradient
from bidshade.ad_choice.strategies import STRATEGIES, Constants
from bidshade.config import AdChoice, AdStrategy
from tests.ad_choice.histories import ads_of, campaign, chooser_of, draws, events, fill, seeds, shares, stated

ADS = ads_of(*(campaign(f"c{rank}", value_cpc=100 / 3**rank) for rank in range(4)))
"""Best first, and so far apart that no history here reorders them."""
ALL = 0b1111


def test_every_strategy_that_can_be_configured_is_defined():
    assert set(STRATEGIES) == set(get_args(AdStrategy))


def test_exploitation_shows_the_ranking():
    chooser = chooser_of(ADS, strategy="exploit", epsilon=0.5)
    for seed in seeds(50):
        assert [(c.ad_index, c.probability) for c in fill(chooser, ALL, seed, 4)] == [(0, 1), (1, 1), (2, 1), (3, 1)]


def test_algorithm_1_gives_epsilon_to_the_other_ads_alike():
    choices = draws(chooser_of(ADS, strategy="greedy", epsilon=0.3), ALL)
    assert stated(choices) == approx({0: 0.7, 1: 0.1, 2: 0.1, 3: 0.1})
    assert shares(choices) == approx(stated(choices), abs=0.03)


def test_algorithm_1_keeps_the_first_r_and_merges_the_rest():
    chooser = chooser_of(ADS, strategy="greedy", epsilon=0.4, constants=Constants(reserved_slots=1))
    lists = Counter(tuple(choice.ad_index for choice in fill(chooser, ALL, seed, 3)) for seed in seeds(4000))
    # Slot 2: ad 1 with 0.6, the others with 0.2. Slot 3: the better of the two that are left with 0.6.
    by_hand = {(0, 1, 2): 0.36, (0, 1, 3): 0.24, (0, 2, 1): 0.12, (0, 2, 3): 0.08, (0, 3, 1): 0.12, (0, 3, 2): 0.08}
    assert {shown: count / 4000 for shown, count in lists.items()} == approx(by_hand, abs=0.025)


def test_only_retrieved_ads_are_explored():
    chooser = chooser_of(ADS, strategy="greedy", epsilon=0.3, constants=Constants(retrieved_ads=3))
    assert stated(draws(chooser, ALL, count=200)) == approx({0: 0.7, 1: 0.15, 2: 0.15})


@pytest.mark.parametrize(("impressions", "best"), [(1999, 0.5), (2000, 0.55), (9000, 0.7), (50_000, 1)])
def test_epsilon_decreases_by_a_twentieth_every_2000_impressions(impressions, best):
    chooser = chooser_of(ADS, ("news", ADS[0], impressions, impressions // 50), strategy="decreasing")
    assert stated(draws(chooser, ALL, count=30))[0] == approx(best)


def test_algorithm_2_by_hand():
    # T = 2, N = 1000: β = √(ln 20 / 2000) = 0.0387023, κ = 8β / (3 + β) = 0.1018916, τ = κ / 4 = 0.0254729.
    gradient = ExponentiatedGradient(np.zeros(2), 1000)
    gradient.learn(1, np.array([1 / 0.5, 0]))
    # Both gain τβ / 0.5, and the first 2τ = 0.0509458 more. p = (1 − κ) × 0.5127337 + κ / 2.
    assert gradient.probabilities() == approx([0.5114362, 0.4885638], abs=1e-6)
    gradient.learn(1, np.zeros(2))
    # With no click the rarer one catches up by τβ (1 / 0.4885638 − 1 / 0.5114362) = 0.0000902.
    assert gradient.log_weights[0] - gradient.log_weights[1] == approx(0.0508556, abs=1e-6)


def test_a_late_click_counts_at_the_probability_recorded_with_its_decision():
    table = ClickTable(AdChoice(strategy="greedy-eg"))
    table.update(events(("news", ADS[0], 0, 1), arm=2, arm_probability=0.25), 0)
    # T = 10, N = 200,000: β = 0.00151743 and τ = 2β / (3 + β) = 0.00101111.
    weights = table.gradient().log_weights
    assert weights[2] - weights[0] == approx(0.00101111 / 0.25, rel=1e-4)


def test_algorithm_2_draws_one_arm_a_request_and_explores_with_it():
    settings = AdChoice(strategy="greedy-eg")
    table = ClickTable(settings)
    table.update(events(("news", ADS[0], 10_000, 200), arm=4, arm_probability=0.1), 0)
    chooser, probabilities = Chooser(ADS, table, settings), table.gradient().probabilities()
    requests = [fill(chooser, ALL, seed, 2) for seed in seeds(2000)]
    for first, second in requests:
        epsilon = 0.06 + 0.05 * first.arm
        assert first.probability == approx(epsilon / 3 if first.ad_index else 1 - epsilon)
        assert (second.arm, second.arm_probability) == (first.arm, probabilities[first.arm])
    assert probabilities[4] > 0.3
    assert np.bincount([first.arm for first, _ in requests]) / 2000 == approx(probabilities, abs=0.03)


def test_algorithm_3_by_hand():
    history = [("news", ADS[0], 1000, 20), ("news", ADS[1], 300, 6), ("news", ADS[2], 150, 3), ("mail", ADS[3], 900, 9)]
    choices = draws(chooser_of(ADS, *history, strategy="confidence"), ALL)
    # Weights: 0 at w; 1 − tanh 1 = 0.238406; 1 − tanh 0.5 = 0.537883; 1 for the ad that is new to this page.
    assert stated(choices) == approx({0: 0.5, 1: 0.067108, 2: 0.151406, 3: 0.281486}, abs=1e-6)
    assert shares(choices) == approx(stated(choices), abs=0.03)


def test_algorithm_3_exploits_once_no_ad_needs_promotion():
    chooser = chooser_of(ADS, *(("news", ad, 1000, 20) for ad in ADS), strategy="confidence")
    assert stated(draws(chooser, ALL, count=100)) == {0: 1}
