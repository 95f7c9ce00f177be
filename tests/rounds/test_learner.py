from dataclasses import replace

import numpy as np
import pytest

from bidshade.auction.labels import UNBOUNDED
from bidshade.config import Learning
from bidshade.errors import InputError
from bidshade.evaluation.replay.baselines import figures_of, outcomes
from bidshade.rounds.learner import VERSION, Learner
from bidshade.shading.contract import check_model
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Auctions, Rows
from bidshade.shading.stored import pack
from tests.learning import MARKET, STEP, auctions, labelled, own_model


def bids(learned, log):
    return decide(Policy.load(learned.model, learned.plan), Allowance(), log, STEP).price


def after_first_round(**settings):
    learner = Learner(Learning(**settings), STEP)
    return learner, learner.step(labelled(auctions(1000)))


@pytest.mark.parametrize("count", [0, 1, 200])
def test_a_round_with_nothing_to_learn_still_gives_a_plan(count):
    rows = labelled(auctions(count))
    rows.low[:], rows.high[:] = 0, UNBOUNDED
    learned = Learner(Learning(), STEP).step(rows)
    assert (learned.model, learned.trained, learned.rejected) == (b"", None, False)
    assert bids(learned, auctions(10)).any()


def test_labels_gather_over_small_rounds():
    learner = Learner(Learning(), STEP)
    models = [learner.step(labelled(auctions(12, seed))).trained for seed in range(3)]
    assert [model is not None for model in models] == [False, False, True]


def test_rows_of_a_round_without_training_are_trained_on_in_the_next():
    learner = Learner(Learning(), STEP)
    assert learner.step(labelled(auctions(200)), may_train=False).trained is None
    assert learner.step(Rows.empty()).trained


def test_a_restart_resumes_exactly():
    learner, _ = after_first_round()
    resumed = Learner.load(learner.dump(), Learning(), STEP)
    rows = labelled(auctions(300, 1))
    assert resumed.step(rows).model == learner.step(rows).model


@pytest.mark.parametrize(("before", "after"), [("npdm", "pdm"), ("pdm", "npdm")])
def test_the_settings_may_change_between_runs(before, after):
    learner, first = after_first_round(model=before)
    resumed = Learner.load(learner.dump(), Learning(model=after, strategy="cebe"), 10_000)
    assert resumed.step(Rows.empty()).model == first.model
    assert resumed.step(labelled(auctions(300, 1))).trained


@pytest.mark.parametrize(
    ("data", "cause"), [(b"junk", "corrupt"), (pack(VERSION + 1, {}), "upgrade")], ids=["junk", "newer"]
)
def test_unreadable_state_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        Learner.load(data, Learning(), STEP)


def test_a_pinned_model_stays_live_while_training_goes_on():
    learner = Learner(Learning(), STEP)
    learned = learner.step(labelled(auctions(300)), pinned=own_model())
    assert learned.model == own_model()
    assert learner.step(Rows.empty()).model == learned.trained


def test_a_model_that_is_worse_on_the_newest_rows_does_not_go_live():
    learner, first = after_first_round()
    rows = labelled(auctions(2000, 1))
    rows.low[:1800], rows.high[:1800] = rows.price[:1800], UNBOUNDED  # an outage that looked like losses, then ended
    learned = learner.step(rows)
    assert (learned.rejected, learned.trained, learned.model) == (True, None, first.model)


def test_late_wins_correct_what_was_learned():
    rows, log = labelled(auctions(1000)), auctions(500, 1)
    learner = Learner(Learning(), STEP)
    misled = learner.step(replace(rows, low=rows.price.copy(), high=np.full(1000, UNBOUNDED)))
    learner.correct(rows.ids, rows.low, rows.high)
    corrected = learner.step(labelled(auctions(100, 2)))
    assert figures_of(log, bids(corrected, log)).surplus_pct > figures_of(log, bids(misled, log)).surplus_pct + 20


def test_known_prices_and_won_or_lost_labels_teach_one_model():
    log = auctions(2000, 9)
    binary, known = labelled(auctions(150, 1)), labelled(auctions(150, 2), "price")

    def error(rows):
        learned = Learner(Learning(), STEP).step(rows)
        win = Policy.load(learned.model, learned.plan).win_probability(log, log.value // 3)
        return np.square(win - (log.value // 3 > log.to_beat)).mean()

    assert error(Rows.concat([binary, known])) < error(binary)


def test_one_model_serves_prices_two_thousand_times_apart():
    def logs(seed):
        return [auctions(1500, seed, replace(MARKET, scale_cpm=scale)) for scale in (0.02, 40)]

    past = Auctions.concat(logs(0))
    together = Learner(Learning(), STEP).step(labelled(past.take(np.random.default_rng(0).permutation(3000))))
    for own, log in zip(logs(0), logs(1), strict=True):
        alone = Learner(Learning(), STEP).step(labelled(own))
        assert figures_of(log, bids(together, log)).surplus_pct > figures_of(log, bids(alone, log)).surplus_pct - 3


@pytest.mark.parametrize(("feedback", "rounds"), [("binary", 5), ("price", 0)])
def test_a_bid_lands_one_step_above_a_rivals_round_price(feedback, rounds):
    log = auctions(2000)
    log.value[:], log.floor[:], log.to_beat[:] = 5_000_000, 0, 2_000_000
    learner = Learner(Learning(), STEP)
    learned = learner.step(labelled(log, feedback))
    for _ in range(rounds):
        made = decide(Policy.load(learned.model, learned.plan), Allowance(10**8), log, STEP)
        learned = learner.step(outcomes(log, made.price, feedback))
    assert np.median(bids(learned, log)) == 2_000_000 + STEP


@pytest.mark.parametrize("model", ["npdm", "pdm"])
@pytest.mark.parametrize(
    ("step", "value", "to_beat"),
    [(1, 3, 0), (1, 10**12, 10**13), (10**12, 10**12, 5), (100, 0, 50), (10**6, 20_000, 10_000), (1, 10**12, 1)],
)
def test_prices_at_the_limits_still_give_a_usable_model(model, step, value, to_beat):
    rows = labelled(auctions(100))
    rows.value[:], rows.floor[:], rows.price[:], rows.low[:], rows.high[:] = value, 0, value, to_beat, to_beat + 1
    learner = Learner(Learning(model=model), step)
    for _ in range(2):
        learned = learner.step(rows)
        check_model(learned.model)
        assert (bids(learned, rows) <= value).all()
