"""The figures of docs/results.md: `python benchmarks/learning.py DATA_FOLDER [PART...]`.

DATA_FOLDER holds the iPinYou samples, imp.2013060[6-9].txt.gz and prices-*.csv.gz. Times are CPU time on one core.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import resource
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bidshade.config import Learning
from bidshade.evaluation.market import Market, simulate
from bidshade.evaluation.replay.baselines import figures_of, past_log, tuned_constant, tuned_factor
from bidshade.evaluation.replay.engine import replay
from bidshade.evaluation.replay.results import Run
from bidshade.logs import LogOptions, read_auctions
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.policy import Policy
from bidshade.training import memory

STARTS = ("uniform", "high", "low", "cold")
WHOLE, FINE = 1_000_000, 100
LARGE = Market(slots=2000)


def halves(log):
    return log.take(slice(len(log) // 2)), log.take(slice(len(log) // 2, None))


def surplus(logs, seeds, strategy="default", model="npdm", **run):
    runs = [Run(Learning(strategy=strategy, model=model), seed=seed, **run) for seed in range(seeds)]
    return np.mean([replay(*logs, one).total.surplus_pct for one in runs])


def show(label, *numbers):
    print(f"{label:<44}", *(f"{number:8.2f}" for number in numbers), flush=True)


def timed(job):
    began = time.process_time()
    return job(), time.process_time() - began


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@cache
def days(folder):
    return [read_auctions([folder / f"imp.2013060{day}.txt.gz" for day in pair]).auctions for pair in ("67", "89")]


def ipinyou(folder, seeds):
    """surplus_pct from uniform, high, low and cold, then their mean"""
    for strategy in ("default", "bs", "cebe"):
        row = [surplus(days(folder), seeds, strategy, start=start) for start in STARTS]
        show(strategy, *row, np.mean(row))
    show("default, price feedback", surplus(days(folder), seeds, feedback="price"))
    show(
        "tuned constant, tuned factor",
        *(t(*days(folder), WHOLE).total.surplus_pct for t in (tuned_constant, tuned_factor)),
    )
    show("seconds for one replay", timed(lambda: replay(*days(folder), Run()))[1])


def lookahead(folder, seeds):
    """cebe's surplus_pct with batch planning, from uniform, high, low and cold, then their mean"""
    row = [surplus(days(folder), seeds, "cebe", start=start, plan="batch") for start in STARTS]
    show("cebe, batch", *row, np.mean(row))


def compared(label, logs, seeds, step, start="uniform"):
    learned = [surplus(logs, seeds, strategy, start=start, step_micros=step) for strategy in ("default", "bs")]
    show(label, *learned, *(tune(*logs, step).total.surplus_pct for tune in (tuned_constant, tuned_factor)))


def prices(folder, seeds):
    """surplus_pct of default, bs, the tuned constant and the tuned factor; value 300, first half to pretrain"""
    for path in sorted(folder.glob("prices-*.csv.gz")):
        compared(path.name, halves(read_auctions([path], LogOptions(value=300)).auctions), seeds, WHOLE)


def markets(folder, seeds):
    """simulated: surplus_pct of default, bs, the tuned constant and the tuned factor"""
    for seed, (scale, start) in enumerate(((0.02, "uniform"), (2, "high"), (40, "low"), (2, "cold")), 1):
        logs = halves(simulate(Market(scale, seed=seed), 24_000).auctions)
        compared(f"{scale} CPM, from {start}", logs, seeds, FINE, start)


def jumps(folder, seeds):
    """simulated: surplus_pct in the fifth round after a jump, and that of a model trained on the new market"""
    for jump in (1.5, 0.5):
        fifth = np.zeros(2)
        for seed in range(seeds):
            for column, moment in enumerate((12 / 17, 0)):
                log = simulate(Market(jump_at=moment, jump=jump, seed=seed + 1), 17_000).auctions
                run = Run(seed=seed, rounds=5, step_micros=FINE)
                result = replay(log.take(slice(12_000)), log.take(slice(12_000, None)), run)
                fifth[column] += result.rounds[-1].surplus_pct / seeds
        show(f"prices × {jump}", *fifth)


def large_round(count):
    return past_log(simulate(LARGE, count).auctions, "uniform", "binary", FINE, np.random.default_rng(0))


def rounds(folder, seeds):
    """simulated: seconds to train and plan the first round and the next, peak GB, and MB of stored state"""
    for count in (100_000, 1_000_000):
        rows, learner = large_round(count), Learner(Learning(), FINE)
        seconds = [timed(lambda: learner.step(rows))[1] for _ in range(2)]  # noqa: B023
        show(f"{count:,} rows", *seconds, peak_gb(), len(learner.dump()) / 1e6)


def sampling(folder, seeds):
    """simulated: surplus_pct after a round of 1,000,000 rows, sampled as usual and with room for all"""
    rows, log, earned = large_round(1_000_000), simulate(LARGE, 500_000, seed=1).auctions, []
    for room in (memory.MAX_BYTES, 10**10):
        with patch.object(memory, "MAX_BYTES", room):
            learned = Learner(Learning(), FINE).step(rows)
        bids = decide(Policy.load(learned.model, learned.plan), Allowance(), log, FINE).price
        earned.append(figures_of(log, bids).surplus_pct)
    show("sampled, all", *earned)


def decisions(folder, seeds):
    """microseconds a decision, exploration included"""
    past, log = days(folder)
    learned = Learner(Learning(), FINE).step(past_log(past, "uniform", "binary", FINE, np.random.default_rng(0)))
    policy = Policy.load(learned.model, learned.plan)
    for size in (1, 32, 64, 1_000_000):
        batches = [log.take(np.arange(start, start + size) % len(log)) for start in range(1 + 2000 // size)]

        def decide_all(batches=batches):
            for batch in batches:
                decide(policy, Allowance(granted=10**18), batch, FINE)

        show(f"batches of {size:,}", min(timed(decide_all)[1] for _ in range(3)) / len(batches) / size * 1e6)


# Peak memory is the process's, so the parts that report it come before larger ones.
PARTS = {part.__name__: part for part in (ipinyou, lookahead, prices, markets, jumps, rounds, decisions, sampling)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}")
        PARTS[name](arguments.folder, arguments.seeds)
