from dataclasses import replace

import numpy as np
import pytest

from bidshade.auction.labels import UNBOUNDED
from bidshade.config import Learning
from bidshade.errors import InputError
from bidshade.evaluation.replay.baselines import figures_of, outcomes
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.inference import model_of_file
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Auctions, Rows
from bidshade.store import changes
from tests.learning import MARKET, STEP, auctions, contents, labelled, own_model, shaded_bids


def after_first_round(**settings):
    learner = Learner(Learning(**settings), STEP)
    return learner, learner.step(labelled(auctions(1000)))


def restarted(learner, learned, learning, step=STEP):
    return Learner.restore(changes.copy(learner.state()), learned.model, learning, step)


def surplus_pct(learned, log, step=STEP):
    return figures_of(log, shaded_bids(learned, log, step)).surplus_pct


@pytest.mark.parametrize("count", [0, 1, 200])
def test_a_round_with_nothing_to_learn_still_gives_a_plan(count):
    rows = labelled(auctions(count))
    rows.low[:], rows.high[:] = 0, UNBOUNDED
    learned = Learner(Learning(), STEP).step(rows)
    assert (learned.model, learned.trained, learned.rejected) == ({}, None, False)
    assert shaded_bids(learned, auctions(10)).any()


def test_labels_gather_over_small_rounds():
    learner = Learner(Learning(), STEP)
    models = [learner.step(labelled(auctions(12, seed))).trained for seed in range(3)]
    assert [model is not None for model in models] == [False, False, True]


def test_an_empty_round_keeps_the_model_and_the_plan():
    learner, first = after_first_round()
    learned = learner.step(Rows.empty())
    assert learned.trained is None
    assert contents(learned.model) == contents(first.model)
    assert learned.plan == first.plan


def test_later_rounds_leave_a_published_model_as_it_was():
    learner, first = after_first_round()
    published = contents(first.model)
    learner.step(labelled(auctions(1000, 1)))
    assert contents(first.model) == published


@pytest.mark.parametrize("model", ["npdm", "pdm"])
@pytest.mark.parametrize("first_labels", [10, 3000])
def test_a_restart_resumes_exactly(model, first_labels):
    learner = Learner(Learning(model=model), STEP, seed=7)
    resumed = restarted(learner, learner.step(labelled(auctions(first_labels))), learner.learning)
    # Prices move, and the new slots make the tables grow.
    later = replace(MARKET, slots=600, jump_at=0, jump=1.5)
    for seed, feedback in enumerate(["binary", "price", "binary"], start=1):
        rows = labelled(auctions(1000, seed, later), feedback)
        expected, learned = learner.step(rows), resumed.step(rows)
        assert contents(learned.model) == contents(expected.model)
        assert (learned.plan, learned.report) == (expected.plan, expected.report)


@pytest.mark.parametrize(
    ("before", "after", "step"),
    [("npdm", "pdm", STEP), ("pdm", "npdm", STEP), ("npdm", "npdm", 10_000), ("npdm", "pdm", 1)],
)
def test_what_was_learned_outlasts_a_change_of_settings(before, after, step):
    learner, first = after_first_round(model=before)
    resumed = restarted(learner, first, Learning(model=after, strategy="cebe"), step)
    assert contents(resumed.step(Rows.empty()).model) == contents(first.model)

    learned = resumed.step(labelled(auctions(100, 1), step=step))
    log = auctions(2000, 2)
    assert learned.trained
    assert surplus_pct(learned, log, step) > surplus_pct(first, log) - 3


@pytest.mark.parametrize("missing", ["counters", "weights", "traffic.ids"])
def test_incomplete_state_is_refused(missing):
    state = Learner(Learning(), STEP).state()
    del state[missing]
    with pytest.raises(InputError, match="corrupt"):
        Learner.restore(state, {}, Learning(), STEP)


def test_a_pinned_model_stays_live_while_training_goes_on():
    learner, pinned = Learner(Learning(), STEP), model_of_file(own_model())
    learned = learner.step(labelled(auctions(300)), pinned)
    assert contents(learned.model) == contents(pinned)
    assert contents(learner.step(Rows.empty()).model) == contents(learned.trained)


def test_a_model_that_is_worse_on_the_newest_rows_does_not_go_live():
    learner, first = after_first_round()
    rows = labelled(auctions(2000, 1))
    rows.low[:1800], rows.high[:1800] = rows.price[:1800], UNBOUNDED  # an outage that looked like losses, then ended
    learned = learner.step(rows)
    assert (learned.rejected, learned.trained) == (True, None)
    assert contents(learned.model) == contents(first.model)


def test_late_wins_correct_what_was_learned():
    rows, log = labelled(auctions(1000)), auctions(500, 1)
    learner = Learner(Learning(), STEP)
    misled = learner.step(replace(rows, low=rows.price.copy(), high=np.full(1000, UNBOUNDED)))
    learner.correct(rows.ids, rows.low, rows.high)
    corrected = learner.step(labelled(auctions(100, 2)))
    assert surplus_pct(corrected, log) > surplus_pct(misled, log) + 10


def test_a_late_win_takes_back_its_loss():
    rows, log = labelled(auctions(3000)), auctions(1000, 1)
    is_late = rows.won() & (rows.ids % 3 == 0)
    assumed_lost = replace(
        rows, low=np.where(is_late, rows.price, rows.low), high=np.where(is_late, UNBOUNDED, rows.high)
    )

    def win_rate(learned):
        return Policy.load(learned.model, learned.plan).win_probability(log, log.value // 2).mean()

    on_time = win_rate(Learner(Learning(), STEP).step(rows))
    learner = Learner(Learning(), STEP)
    assert win_rate(learner.step(assumed_lost)) < on_time - 0.15
    learner.correct(rows.ids[is_late], rows.low[is_late], rows.high[is_late])
    corrected = learner.finish_round()
    assert win_rate(corrected) == pytest.approx(on_time, abs=0.05)
    assert corrected.report["moved_curves"] == 0


def test_a_correction_that_is_repeated_or_unknown_teaches_nothing():
    learner, _ = after_first_round()
    before = contents(learner.state())
    known = labelled(auctions(1000))
    learner.correct(known.ids, known.low, known.high)
    learner.correct(known.ids + np.uint64(1000), np.zeros(1000, np.int64), known.price)
    assert contents(learner.state()) == before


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
        cheap, dear = (auctions(1500, seed, replace(MARKET, scale_cpm=scale)) for scale in (0.02, 40))
        dear.features[:, :2] += 1  # The domain and the slot.
        return [cheap, dear]

    past = Auctions.concat(logs(0))
    together = Learner(Learning(), STEP).step(labelled(past.take(np.random.default_rng(0).permutation(3000))))
    for own, log in zip(logs(0), logs(1), strict=True):
        alone = Learner(Learning(), STEP).step(labelled(own))
        assert surplus_pct(together, log) > surplus_pct(alone, log) - 3


@pytest.mark.parametrize(("feedback", "rounds"), [("binary", 5), ("price", 0)])
def test_a_bid_lands_one_step_above_a_rivals_round_price(feedback, rounds):
    log = auctions(2000)
    log.value[:], log.floor[:], log.to_beat[:] = 5_000_000, 0, 2_000_000
    learner = Learner(Learning(), STEP)
    learned = learner.step(labelled(log, feedback))
    for _ in range(rounds):
        made = decide(Policy.load(learned.model, learned.plan), Allowance(10**8), log, STEP)
        learned = learner.step(outcomes(log, made.price, feedback))
    assert np.median(shaded_bids(learned, log)) == 2_000_000 + STEP
