"""Replay: the service's own decision function, trainer and planner, run over a log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.money import to_nanos
from bidshade.errors import InputError
from bidshade.evaluation.replay.baselines import figures_of, outcomes, past_log
from bidshade.evaluation.replay.results import BINS, Calibration, Figures, Result, Run, SampleCurve
from bidshade.rounds import planner
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import Decisions, decide
from bidshade.shading.exploration import density
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.inference import CHUNK, chunks
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Auctions
from bidshade.training.memory import sample

GRANTS_A_ROUND = 40
BATCH_ANCHORS = 4096
SAMPLE_CURVES = 6


def _play_live(policy: Policy, auctions: Auctions, run: Run) -> tuple[Decisions, int]:
    """The round's decisions and its budget. As in the service, a share is granted only after traffic has earned it."""
    fixed = run.learning.exploration_budget
    allowance, parts = Allowance(), []
    for part in chunks(len(auctions), min(CHUNK, -(-len(auctions) // GRANTS_A_ROUND))):
        allowance.granted = allowance.earned if fixed is None else to_nanos(fixed)
        parts.append(decide(policy, allowance, auctions.take(part), run.step_micros))
    return Decisions.concat(parts), allowance.earned if fixed is None else allowance.granted


def _play_batch(policy: Policy, auctions: Auctions, run: Run, learner: Learner) -> tuple[Decisions, int]:
    """The paper's look-ahead: the plan is made from the round's own requests, and its whole budget is there at once."""
    unlabelled = outcomes(auctions, np.zeros(len(auctions), np.int64), "binary")
    traffic = sample(unlabelled, planner.SAMPLE, np.random.default_rng(run.seed))
    plan = learner.plan(policy.model, traffic, BATCH_ANCHORS)
    unpaced = Policy(policy.model, replace(plan, slack_nanos=1e30))
    budget = int(plan.budget_nanos)
    return decide(unpaced, Allowance(granted=budget), auctions, run.step_micros), budget


def _explored_outliers(policy: Policy, auctions: Auctions, decisions: Decisions) -> int:
    """Exact for rounds of up to 2,000 requests, and estimated from that many otherwise."""
    chosen = slice(None, None, -(-len(auctions) // 2000))
    explored = decisions.explored[chosen]
    if not explored.any():
        return 0
    vectors = density.normalize(policy.model.embed(auctions.take(chosen))[1])
    links = density.neighbours(vectors[explored], vectors, np.eye(len(vectors), dtype=bool)[explored])
    return round(float(np.mean(~links.any(1)) * decisions.explored.sum()))


def _round_figures(policy: Policy, auctions: Auctions, decisions: Decisions, budget: int) -> Figures:
    figures = figures_of(auctions, decisions.price)
    return replace(
        figures,
        explored=int(decisions.explored.sum()),
        explored_outliers=_explored_outliers(policy, auctions, decisions),
        budget=float(budget),
        expected_cost=float(decisions.cost.sum()),
        realized_cost=figures_of(auctions, decisions.shaded_price).surplus - figures.surplus,  # Eq. 11
    )


def _calibration_counts(auctions: Auctions, decisions: Decisions) -> Floats:
    bins = np.minimum(decisions.win_probability * BINS, BINS - 1).astype(np.intp)
    counted = (decisions.price > 0, decisions.win_probability, decisions.price > auctions.to_beat)
    return np.array([np.bincount(bins, column, BINS) for column in counted], np.float64)


def _sample_curves(policy: Policy, auctions: Auctions, decisions: Decisions, step: int) -> list[SampleCurve]:
    """Requests from across the range of shaded prices."""
    bids = np.flatnonzero(decisions.shaded_price)
    bids = bids[np.argsort(decisions.shaded_price[bids], kind="stable")]
    curves = []
    for group in np.array_split(bids, SAMPLE_CURVES):
        if len(group):
            row = group[len(group) // 2]
            one = auctions.take(slice(row, row + 1))
            prices, win = policy.curve(one, step)
            prices, first = np.unique(prices[prices <= one.value], return_index=True)
            facts = (one.value[0], one.floor[0], one.to_beat[0], decisions.shaded_price[row])
            value, floor, to_beat, shaded = map(int, facts)
            curves.append(SampleCurve(value, floor, to_beat, shaded, prices, win[0, first]))
    return curves


def replay(
    pretrain: Auctions | None, evaluate: Auctions, run: Run, progress: Callable[[], object] = lambda: None
) -> Result:
    """Bid on `evaluate` in equal rounds, learning after each. `progress` is called once a round."""
    if not 1 <= run.rounds <= len(evaluate):
        raise InputError(f"{len(evaluate)} auctions cannot be cut into {run.rounds} rounds")
    random = np.random.default_rng(run.seed)
    learner = Learner(run.learning, run.step_micros, run.seed)
    policy, rejected = Policy.initial(run.learning), 0
    if run.start != "cold":
        if not pretrain:
            raise InputError(f"the start {run.start} needs a pretraining log; without one, start cold")
        log = past_log(pretrain, run.start, run.feedback, run.step_micros, random)
        # The plan is for a round of the length to come, not of the log's.
        log.weight *= len(evaluate) / run.rounds / len(log)
        learned = learner.step(log)
        policy = Policy.load(learned.model, learned.plan)
        del log

    rounds, counts = [], np.zeros((3, BINS))
    for number in range(run.rounds):
        auctions = evaluate.take(
            slice(number * len(evaluate) // run.rounds, (number + 1) * len(evaluate) // run.rounds)
        )
        auctions.ids = random.integers(0, 1 << 64, len(auctions), np.uint64)
        if run.plan == "batch":
            decisions, budget = _play_batch(policy, auctions, run, learner)
        else:
            decisions, budget = _play_live(policy, auctions, run)
        rounds.append(_round_figures(policy, auctions, decisions, budget))
        counts += _calibration_counts(auctions, decisions)
        if number + 1 < run.rounds:
            learned = learner.step(outcomes(auctions, decisions.price, run.feedback))
            policy = Policy.load(learned.model, learned.plan)
            rejected += learned.rejected
        progress()
    curves = _sample_curves(policy, auctions, decisions, run.step_micros)
    return Result(run, rounds, Calibration(*counts), curves, rejected)
