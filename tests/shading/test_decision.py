from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.config import Learning
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import Decisions, decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.policy import Policy
from tests.learning import STEP, STRATEGIES, auctions, labelled, own_model, requests, trained

PRICES = st.integers(0, 12).flatmap(lambda digits: st.integers(0, 10**digits))


@cache
def policy(strategy, model):
    if model == "prior":
        return Policy.initial(Learning(strategy=strategy))
    if model == "own":
        learned = Learner(Learning(strategy=strategy), STEP).step(labelled(auctions(300)), pinned=own_model())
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


@pytest.mark.parametrize("model", ["prior", "npdm", "own"])
@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"bs"}))
def test_every_strategy_explores_with_every_model(strategy, model):
    assert decide(policy(strategy, model), Allowance(10**12, earned=10**12), auctions(1000, 1), STEP).explored.any()


@pytest.mark.parametrize("value", [20_000, 40_000_000, 300_000_000])
def test_round_zero_shades_at_any_scale(value):
    assert 0.25 < decide(policy("default", "prior"), Allowance(), requests(value), STEP).price[0] / value < 0.5


def test_the_debit_and_the_earnings_are_those_computed_by_hand():
    # Surplus is 0.4999, 1.5999, 2.0999 and 0.8999 CPM; entropy is highest at the second rung.
    allowance = Allowance(granted=10**9)
    made = decide(Policy.load(own_model(), Plan("entropy", 0.01).dump()), allowance, requests(5_000_000), STEP)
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
    rows.low[:], rows.high[:] = rows.price, 1 << 62
    learned = Learner(Learning(), STEP).step(rows)
    log, allowance = auctions(500, 1), Allowance()
    made = decide(Policy.load(learned.model, learned.plan), allowance, log, STEP)
    assert made.win_probability.mean() < 0.02
    assert (made.price[log.floor + STEP < log.value] > 0).all()
    assert allowance.earned > 0
