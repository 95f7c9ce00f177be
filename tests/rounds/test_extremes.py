"""Whatever it is taught, the learner makes a model that keeps the contract. A warning fails a test, too."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.auction.labels import UNBOUNDED
from bidshade.config import Learning
from bidshade.evaluation.replay.baselines import outcomes
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.features import MAX_FEATURES, STANDARD, encode
from bidshade.shading.inference import OnnxModel
from bidshade.shading.rows import Auctions, Rows
from bidshade.shading.trial import try_model
from tests.learning import FAMILIES, STEP, STRATEGIES, Buyer, auctions, labelled, policy_of

COUNT = 120
NAMES = [*STANDARD, *(f"custom{number}" for number in range(MAX_FEATURES - len(STANDARD)))]
FEATURES = {
    "none": encode([{}] * COUNT),
    "slots": encode([{"slot": row % 2} for row in range(COUNT)]),
    "most": encode([dict.fromkeys(NAMES, row % 2) for row in range(COUNT)]),
}
PRICES = st.integers(0, 12).flatmap(lambda digits: st.integers(10**digits // 10, 10**digits))


def extreme(features, value, floor, to_beat):
    value, floor, to_beat = (np.resize(np.array(price, np.int64), COUNT) for price in (value, floor, to_beat))
    ids = np.arange(COUNT, dtype=np.uint64)
    return Auctions(ids=ids, features=FEATURES[features], value=value, floor=floor, to_beat=np.maximum(to_beat, floor))


def assert_legal(made, log, step):
    assert ((made.price == 0) | ((log.floor < made.price) & (made.price < log.value))).all()
    assert not (made.price % step).any()
    assert ((made.win_probability >= 0) & (made.win_probability <= 1)).all()


def assert_usable(learned, log, step):
    if learned.model:
        try_model(OnnxModel(learned.model), log)
    allowance = Allowance(spends_earnings=True)
    assert_legal(decide(policy_of(learned), allowance, log, step), log, step)
    assert 0 <= allowance.spent <= allowance.earned


@pytest.mark.parametrize("model", ["npdm", "pdm"])
@pytest.mark.parametrize(
    ("step", "value", "to_beat"),
    [(1, 1, 0), (1, 10**12, 10**13), (10**12, 10**12, 5), (100, 0, 50), (10**6, 20_000, 10_000), (1, 10**12, 1)],
)
def test_known_prices_at_the_limits_still_give_a_usable_model(model, step, value, to_beat):
    log = extreme("slots", value, 0, to_beat)
    rows = labelled(log)
    rows.price[:], rows.low[:], rows.high[:] = value, to_beat, to_beat + 1
    learner = Learner(Learning(model=model), step)
    for _ in range(2):
        learned = learner.step(rows)
        assert learned.model
        assert_usable(learned, log, step)


some_prices = st.lists(PRICES, min_size=1, max_size=3)
markets = st.builds(extreme, st.sampled_from(list(FEATURES)), some_prices, st.just([0]) | some_prices, some_prices)


@settings(max_examples=60)
@given(
    family=st.sampled_from(list(FAMILIES)),
    strategy=st.sampled_from(STRATEGIES),
    step=st.sampled_from([1, STEP, 10**6, 10**12]),
    rounds=st.lists(st.tuples(markets, st.sampled_from(["binary", "price"])), min_size=1, max_size=4),
)
def test_any_run_of_markets_gives_legal_bids(family, strategy, step, rounds):
    learner = Learner(FAMILIES[family].model_copy(update={"strategy": strategy}), step)
    for log, feedback in rounds:
        # An imported log may hold bids under the floor, and bids that are no multiple of the step.
        bids = 1 + (np.linspace(0, 1, COUNT) * log.value).astype(np.int64)
        assert_usable(learner.step(outcomes(log, bids, feedback)), log, step)
    assert_usable(learner.step(Rows.empty()), auctions(20), step)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("to_beat", [0, UNBOUNDED - 2], ids=["all wins", "all losses"])
def test_it_keeps_bidding_when_every_outcome_is_the_same(family, to_beat):
    buyer = Buyer(FAMILIES[family])
    log = extreme("slots", 4_000_000, 0, to_beat)
    for _ in range(12):
        made = buyer.play(log)
        assert_legal(made, log, STEP)
        assert made.price.all()
