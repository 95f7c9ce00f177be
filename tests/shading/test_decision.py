from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.auction.labels import UNBOUNDED
from bidshade.config import Learning
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import Decisions, decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.inference import model_of_file
from bidshade.shading.policy import Policy
from tests.learning import STEP, STRATEGIES, auctions, labelled, own_model, requests, trained

PRICES = st.integers(0, 12).flatmap(lambda digits: st.integers(0, 10**digits))
OWN_MODEL = model_of_file(own_model())
"""It has one ladder for all requests, and no optional outputs."""


@cache
def policy(strategy, model):
    if model == "prior":
        return Policy.initial(Learning(strategy=strategy))
    if model == "own":
        learned = Learner(Learning(strategy=strategy), STEP).step(labelled(auctions(300)), pinned=OWN_MODEL)
    else:
        learned = trained(strategy=strategy, model=model)
    return Policy.load(learned.model, learned.plan)


@pytest.mark.parametrize("model", ["prior", "npdm", "pdm", "own"])
@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=25)
@given(st.lists(st.tuples(PRICES, PRICES), max_size=30), st.sampled_from([1, 100, 7_000, 10**6]), PRICES)
def test_bids_stay_between_floor_and_value_and_within_the_allowance(strategy, model, pairs, step, granted):
    value, floor = np.array(pairs, np.int64).reshape(-1, 2).T
    allowance = Allowance(granted, earned=10**15)
    made = decide(policy(strategy, model), allowance, requests(value, floor), step)
    for price in (made.price, made.shaded_price):
        assert ((price == 0) | ((floor <= price) & (price <= value))).all()
        assert not (price % step).any()
    assert allowance.spent == made.cost.sum() <= granted
    assert ((made.price != made.shaded_price) == made.explored).all()
    assert ((made.cost > 0) == made.explored).all()
    assert ((made.price > 0) == (floor // step * step + step < value)).all()


@pytest.mark.parametrize("model", ["prior", "npdm", "pdm", "own"])
@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=25)
@given(st.lists(st.tuples(PRICES, PRICES, PRICES), max_size=30), st.sampled_from([1, 100, 7_000, 10**6]), PRICES)
def test_capped_bids_stay_under_the_cap_and_within_the_allowance(strategy, model, triples, step, granted):
    value, floor, caps = np.array(triples, np.int64).reshape(-1, 3).T
    asked, allowance = requests(value, floor), Allowance(granted, earned=10**15)
    made = decide(policy(strategy, model), allowance, asked, step, caps)
    for price in (made.price, made.shaded_price):
        assert ((price == 0) | ((floor <= price) & (price < value) & (price <= caps))).all()
        assert not (price % step).any()
    assert allowance.spent == made.cost.sum() <= granted
    assert ((made.price != made.shaded_price) == made.explored).all()
    assert ((made.cost > 0) == made.explored).all()
    fits_under_cap = caps // step * step >= np.maximum(floor, 1)
    fits_under_value = floor // step * step + step < value
    assert ((made.price > 0) == np.where(caps < value, fits_under_cap, fits_under_value)).all()


def test_exploring_under_a_cap_costs_no_more_than_its_budget():
    asked, caps = requests(np.full(2000, 5_000_000)), np.full(2000, 2_400_000)
    allowance = Allowance(spends_earnings=True)
    made = decide(policy("default", "prior"), allowance, asked, STEP, caps)
    surplus = (asked.value - made.price) * made.win_probability
    shaded_surplus = (asked.value - made.shaded_price) * made.shaded_win_probability
    assert made.explored.any()
    assert made.price.max() <= 2_400_000
    assert ((made.price != made.shaded_price) == made.explored).all()
    assert (shaded_surplus - surplus).sum() <= allowance.spent <= allowance.earned


@pytest.mark.parametrize(
    ("floor", "cap", "price", "win"),
    [
        (0, 1_500_150, 1_500_100, 0.55),  # the cap, rounded down, halfway between two rungs
        (0, 1_000_100, 1_000_100, 0.4),  # the cap is a rung's bid
        (0, 3_000_100, 2_000_100, 0.7),  # a rung under the cap earns more than the cap
        (1_200_000, 1_200_000, 1_200_000, 0.4),  # only the floor fits
        (1_200_010, 1_200_090, 0, 0),  # no step lies between the floor and the cap
        (0, 0, 0, 0),
    ],
)
def test_the_shaded_bid_and_the_earnings_follow_the_best_surplus_under_the_cap(floor, cap, price, win):
    allowance, own = Allowance(), Policy.load(OWN_MODEL, Plan("bs", 0.01).dump())
    made = decide(own, allowance, requests(5_000_000, floor), STEP, np.array([cap]))
    assert made.price == made.shaded_price == [price]
    assert made.win_probability == pytest.approx([win])
    assert allowance.earned == pytest.approx(0.01 * (5_000_000 - price) * win, abs=1)


@pytest.mark.parametrize("strategy", ["default", "random"])
def test_a_cap_changes_only_its_own_request(strategy):
    log = auctions(600, 1)
    is_capped = np.arange(600) % 2 == 0
    caps = np.where(is_capped, log.value // 4, log.value)
    capped = decide(policy(strategy, "prior"), Allowance(10**15), log, STEP, caps)
    free = decide(policy(strategy, "prior"), Allowance(10**15), log, STEP)
    assert (capped.price <= caps).all()
    assert (capped.price == free.price)[~is_capped].all()


@pytest.mark.parametrize("model", ["prior", "npdm", "pdm", "own"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_explores_with_every_model_that_gives_it_a_reason(strategy, model):
    made = decide(policy(strategy, model), Allowance(10**12, earned=10**12), auctions(1000, 1), STEP)
    lacks_variance = strategy == "default" and model == "own"
    assert made.explored.any() == (strategy != "bs" and not lacks_variance)


@pytest.mark.parametrize("value", [20_000, 40_000_000, 300_000_000])
def test_round_zero_shades_at_any_scale(value):
    assert 0.25 < decide(policy("default", "prior"), Allowance(), requests(value), STEP).price[0] / value < 0.5


def test_the_debit_and_the_earnings_are_those_computed_by_hand():
    # Surplus is 0.4999, 1.5999, 2.0999 and 0.8999 CPM; entropy is highest at the second rung.
    allowance = Allowance(granted=10**9)
    made = decide(Policy.load(OWN_MODEL, Plan("entropy", 0.01).dump()), allowance, requests(5_000_000), STEP)
    assert (made.shaded_price, made.price) == ([2_000_100], [1_000_100])
    assert allowance.spent == pytest.approx(2_099_930 - 1_599_960 + 5_000, abs=1)
    assert allowance.earned == 20_999


@pytest.mark.parametrize("strategy", ["default", "random"])
def test_a_decision_depends_on_its_id_and_not_on_its_batch(strategy):
    unpaced = policy(strategy, "prior")
    log = auctions(600, 1)
    together = decide(unpaced, Allowance(10**15), log, STEP)
    alone = [decide(unpaced, Allowance(10**15), log.take(slice(row, row + 1)), STEP) for row in range(600)]
    assert together.price.tolist() == Decisions.concat(alone).price.tolist()


def test_it_still_bids_after_nothing_but_losses():
    rows = labelled(auctions(3000))
    rows.low[:], rows.high[:] = rows.price, UNBOUNDED
    learned = Learner(Learning(), STEP).step(rows)
    log, allowance = auctions(500, 1), Allowance()
    made = decide(Policy.load(learned.model, learned.plan), allowance, log, STEP)
    assert made.win_probability.mean() < 0.02
    assert (made.price[log.floor + STEP < log.value] > 0).all()
    assert allowance.earned > 0
