from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bidshade.config import Learning
from bidshade.errors import InputError
from bidshade.evaluation.replay.baselines import tuned_constant, tuned_factor
from bidshade.evaluation.replay.engine import replay
from bidshade.evaluation.replay.results import Run
from bidshade.logs import read_auctions
from tests.learning import MARKET, STEP, STRATEGIES, auctions

IPINYOU = Path(__file__).parents[3] / "shared" / "data" / "ipinyou"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("plan", "budget"), [("live", None), ("live", 0.002), ("batch", None)])
def test_every_round_stays_within_its_budget(strategy, plan, budget):
    run = Run(Learning(strategy=strategy, exploration_budget=budget), "cold", rounds=2, plan=plan, step_micros=STEP)
    result = replay(None, auctions(901), run)
    assert all(figures.expected_cost <= figures.budget for figures in result.rounds)
    assert (result.total.explored > 0) == (strategy != "bs")
    assert result.total.requests == 901
    assert result.calibration.wins.sum() == result.total.wins


def test_realized_cost_is_the_surplus_that_exploring_gave_up():
    def total(strategy):
        return replay(
            auctions(500), auctions(500, 1), Run(Learning(strategy=strategy), rounds=1, step_micros=STEP)
        ).total

    exploring = total("random")
    assert exploring.realized_cost == total("bs").surplus - exploring.surplus != 0


def test_delayed_labels_change_the_bids_that_many_rounds_later():
    def spend_by_round(label_delay):
        run = Run(Learning(strategy="bs"), "cold", rounds=4, step_micros=STEP, label_delay=label_delay)
        return [figures.spend for figures in replay(None, auctions(1200), run).rounds]

    never_learned, delayed = spend_by_round(4), spend_by_round(2)
    assert delayed[:3] == never_learned[:3]
    assert delayed[3] != never_learned[3]


def test_the_budget_lasts_the_round():
    result = replay(auctions(1000), auctions(6000, 1), Run(Learning(strategy="cebe"), rounds=2, step_micros=STEP))
    assert all(figures.expected_cost > 0.85 * figures.budget for figures in result.rounds)


def test_a_seed_gives_the_same_result_again():
    run = Run(rounds=2, step_micros=STEP)
    first, again, other = (replay(auctions(300), auctions(300, 1), replace(run, seed=seed)) for seed in (1, 1, 2))
    assert first.rounds == again.rounds != other.rounds


def test_the_model_beats_both_tuned_baselines_in_a_simulated_market():
    past, log = auctions(3000), auctions(3000, 1)
    earned = replay(past, log, Run(rounds=3, step_micros=STEP)).total.surplus
    assert all(earned > tune(past, log, STEP).total.surplus for tune in (tuned_constant, tuned_factor))


def test_default_spends_less_as_it_converges_and_more_when_the_market_moves():
    log = auctions(24_000, 1, replace(MARKET, slots=3, jump_at=0.75, jump=0.5))
    rounds = replay(None, log, Run(start="cold", rounds=12, step_micros=STEP)).rounds
    spend = np.array([figures.expected_cost / figures.budget for figures in rounds])
    converged = spend[6:9].mean()
    assert spend[:3].mean() > 1.3 * converged
    assert spend[9:].max() > 1.3 * converged


@pytest.mark.parametrize(
    ("run", "cause"), [(Run(start="cold", rounds=11), "11 rounds"), (Run(rounds=1), "pretraining")]
)
def test_an_impossible_replay_is_refused(run, cause):
    with pytest.raises(InputError, match=cause):
        replay(None, auctions(10), run)


@pytest.mark.skipif(not IPINYOU.is_dir(), reason="the iPinYou logs are absent")
def test_from_cold_it_beats_the_tuned_constant_on_ipinyou():
    past, log = (
        read_auctions([IPINYOU / f"imp.2013060{day}.txt.gz" for day in days]).auctions for days in ("67", "89")
    )
    constant = tuned_constant(past, log, 1_000_000)
    assert constant.total.surplus_pct == pytest.approx(71.6, abs=0.1)
    assert replay(None, log, Run(start="cold")).total.surplus_pct > 72
