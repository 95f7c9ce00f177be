import json

import pytest

from bidshade.errors import InputError
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.inference import GRAPH, model_of_file
from bidshade.shading.policy import Policy
from tests.learning import STEP, auctions, own_model, trained


def test_the_curve_and_the_win_probability_explain_the_decision():
    policy, log = Policy.load(trained().model, trained().plan), auctions(700, 1)
    log = log.take(log.floor + STEP < log.value)
    made = decide(policy, Allowance(), log, STEP)
    prices, win = policy.curve(log)
    best = ((log.value[:, None] - prices) * win).max(1)
    assert (log.value - made.price) * made.win_probability == pytest.approx(best, rel=1e-4)
    assert policy.win_probability(log, made.price) == pytest.approx(made.win_probability, abs=1e-6)
    assert not policy.win_probability(log, log.floor - 1).any()
    assert json.loads(json.dumps(policy.plan.summary(), allow_nan=False))["strategy"] == "default"


def test_a_corrupt_model_is_refused():
    model = trained().model
    with pytest.raises(InputError, match="ONNX"):
        Policy.load(model | {GRAPH: model[GRAPH][:-100]}, trained().plan)


def test_a_model_that_lacks_a_table_is_refused():
    model = {name: table for name, table in trained().model.items() if name != "weights"}
    with pytest.raises(InputError, match="'weights'"):
        Policy.load(model, trained().plan)


def test_a_plan_for_another_model_is_refused():
    with pytest.raises(InputError, match="not made for this model"):
        Policy.load(model_of_file(own_model()), trained(strategy="cebe").plan)
