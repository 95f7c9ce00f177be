"""The figures of docs/results.md: `python benchmarks/learning.py DATA_FOLDER [PART...]`.

DATA_FOLDER holds the iPinYou samples, imp.2013060[6-9].txt.gz and prices-*.csv.gz. The simulated parts do not read it.
Times are CPU time on one core.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from bidshade.auction.labels import UNBOUNDED
from bidshade.config import Learning
from bidshade.evaluation.market import Market, simulate
from bidshade.evaluation.replay.baselines import past_log, tuned_constant, tuned_factor
from bidshade.evaluation.replay.engine import replay
from bidshade.evaluation.replay.results import Run
from bidshade.logs import LogOptions, read_auctions
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.features import FIELD_SHIFT, standard_tag
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Rows
from bidshade.training.warm_up import warm_up

STARTS = ("uniform", "high", "low", "cold")
WHOLE_STEP_MICROS = 1_000_000
FINE_STEP_MICROS = 100


def show(label, *numbers):
    print(f"{label:<44}", *(f"{number:8.2f}" for number in numbers), flush=True)


def cpu_seconds(job, *arguments):
    began = time.process_time()
    job(*arguments)
    return time.process_time() - began


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def megabytes(arrays):
    return sum(array.nbytes for array in arrays.values()) / 1e6


def split(log, first_count):
    return log.take(slice(first_count)), log.take(slice(first_count, None))


def halves(log):
    return split(log, len(log) // 2)


def uniform_bidders_log(auctions):
    return past_log(auctions, "uniform", "binary", FINE_STEP_MICROS, np.random.default_rng(0))


@cache
def ipinyou_days(folder):
    """The two days to pretrain on, and the two to evaluate on."""

    def read(*days):
        return read_auctions([folder / f"imp.201306{day:02}.txt.gz" for day in days]).auctions

    return read(6, 7), read(8, 9)


def mean_surplus_pct(logs, seeds, strategy="default", **run):
    runs = [Run(Learning(strategy=strategy), seed=seed, **run) for seed in range(seeds)]
    return np.mean([replay(*logs, each).total.surplus_pct for each in runs])


def tuned_surplus_pcts(logs, step_micros):
    return [tune(*logs, step_micros).total.surplus_pct for tune in (tuned_constant, tuned_factor)]


def show_each_start(label, logs, seeds, strategy, **run):
    by_start = [mean_surplus_pct(logs, seeds, strategy, start=start, **run) for start in STARTS]
    show(label, *by_start, np.mean(by_start))


def show_beside_baselines(label, logs, seeds, step_micros, start="uniform"):
    learned = [
        mean_surplus_pct(logs, seeds, strategy, start=start, step_micros=step_micros) for strategy in ("default", "bs")
    ]
    show(label, *learned, *tuned_surplus_pcts(logs, step_micros))


def ipinyou(options):
    """surplus_pct from uniform, high, low and cold, then their mean"""
    logs = ipinyou_days(options.folder)
    for strategy in ("default", "bs", "cebe"):
        show_each_start(strategy, logs, options.seeds, strategy)
    show("default, price feedback", mean_surplus_pct(logs, options.seeds, feedback="price"))
    show("tuned constant, tuned factor", *tuned_surplus_pcts(logs, WHOLE_STEP_MICROS))
    show("seconds for one replay", cpu_seconds(replay, *logs, Run()))


def lookahead(options):
    """cebe's surplus_pct with batch planning, from uniform, high, low and cold, then their mean"""
    show_each_start("cebe, batch", ipinyou_days(options.folder), options.seeds, "cebe", plan="batch")


def prices(options):
    """surplus_pct of default, bs, the tuned constant and the tuned factor; value 300, first half to pretrain"""
    for path in sorted(options.folder.glob("prices-*.csv.gz")):
        log = read_auctions([path], LogOptions(value=300)).auctions
        show_beside_baselines(path.name, halves(log), options.seeds, WHOLE_STEP_MICROS)


def markets(options):
    """simulated: surplus_pct of default, bs, the tuned constant and the tuned factor"""
    cases = ((0.02, "uniform"), (2, "high"), (40, "low"), (2, "cold"))
    for seed, (scale_cpm, start) in enumerate(cases, start=1):
        log = simulate(Market(scale_cpm, seed=seed), 24_000).auctions
        show_beside_baselines(f"{scale_cpm} CPM, from {start}", halves(log), options.seeds, FINE_STEP_MICROS, start)


def jumps(options):
    """simulated: surplus_pct in the fifth round after a jump, and that of a model trained on the new market"""
    pretraining, total = 12_000, 17_000

    def fifth_round(jump, jump_at, seed):
        log = simulate(Market(jump_at=jump_at, jump=jump, seed=seed + 1), total).auctions
        run = Run(seed=seed, rounds=5, step_micros=FINE_STEP_MICROS)
        return replay(*split(log, pretraining), run).rounds[-1].surplus_pct

    for jump in (1.5, 0.5):
        surprised = [fifth_round(jump, pretraining / total, seed) for seed in range(options.seeds)]
        prepared = [fifth_round(jump, 0, seed) for seed in range(options.seeds)]
        show(f"prices × {jump}", np.mean(surprised), np.mean(prepared))


def rounds(options):
    """simulated: seconds to train and plan the first round and the next, peak GB, and MB of stored state"""
    for count in (100_000, 1_000_000):
        rows = uniform_bidders_log(simulate(Market(slots=2000), count).auctions)
        learner = Learner(Learning(), FINE_STEP_MICROS)
        first = cpu_seconds(learner.step, rows)
        second = cpu_seconds(learner.step, rows)
        show(f"{count:,} rows", first, second, peak_gb(), megabytes(learner.state()))


def decisions(options):
    """microseconds a decision, exploration included"""
    past, log = ipinyou_days(options.folder)
    learned = Learner(Learning(), FINE_STEP_MICROS).step(uniform_bidders_log(past))
    policy = Policy.load(learned.model, learned.plan)

    def decide_all(batches):
        for batch in batches:
            decide(policy, Allowance(granted=10**18), batch, FINE_STEP_MICROS)

    for size in (1, 32, 64, 1_000_000):
        batches = [log.take(np.arange(start, start + size) % len(log)) for start in range(1 + 2000 // size)]
        seconds = min(cpu_seconds(decide_all, batches) for _ in range(3))
        show(f"batches of {size:,}", 1e6 * seconds / (len(batches) * size))


class WideMarket:
    """Labels with all 15 standard features, from a long tail of slots. It is cheap to draw from at any size."""

    SLOTS_PER_VALUE = (("slot", 1), ("domain", 5), ("publisher", 50))
    VALUES_BY_SLOT = (("exchange", 3), ("size", 8), ("media", 3), ("position", 4))
    VALUES_BY_REQUEST = (
        ("deal", 1), ("country", 30), ("region", 200), ("city", 2000),
        ("device", 4), ("os", 5), ("browser", 6), ("hour", 24),
    )  # fmt: skip
    MEDIAN_MICROS = 1_500_000
    VALUE_MICROS = 4_000_000

    def __init__(self, slots):
        self._random = np.random.default_rng(0)
        popularity = np.arange(3, slots + 3) ** -0.8
        self._popularity = popularity / popularity.sum()
        self._median = self.MEDIAN_MICROS * self._random.lognormal(0, 0.5, slots)
        self._hashes = self._random.choice(1 << FIELD_SHIFT, max(slots, 2000), replace=False).astype(np.uint32)

    def labels(self, slot):
        """A won or lost bid in each of these slots."""
        count = len(slot)
        bid = (self._median[slot] * self._random.lognormal(0, 0.2, count)).astype(np.int64)
        won = bid > self._median[slot] * self._random.lognormal(0, 0.5, count)
        has_floor = slot % 2
        return Rows(
            ids=np.arange(count, dtype=np.uint64),
            features=self._features(slot),
            value=np.full(count, self.VALUE_MICROS),
            floor=has_floor * (slot % 7 + 1) * 50_000,
            price=bid,
            low=np.where(won, 0, bid),
            high=np.where(won, bid, UNBOUNDED),
            weight=np.ones(count, np.float32),
        )

    def draw_slots(self, count):
        return self._random.choice(len(self._popularity), count, p=self._popularity)

    def _features(self, slot):
        values = {name: slot // slots for name, slots in self.SLOTS_PER_VALUE}
        values |= {name: slot % kinds for name, kinds in self.VALUES_BY_SLOT}
        for name, kinds in self.VALUES_BY_REQUEST:
            # Cubing makes the first values far more common than the last.
            values[name] = (kinds * self._random.random(len(slot)) ** 3).astype(np.intp)
        ids = [(standard_tag(name) << FIELD_SHIFT) | self._hashes[value] for name, value in values.items()]
        return np.column_stack(ids)


def scale(options):
    """simulated: thousands of labels a second with the round's end, thousands of weights, peak GB, MB of model"""
    market = WideMarket(options.slots)
    learner = Learner(Learning(), FINE_STEP_MICROS)
    # A round has as many labels as there are slots. The first has one from each, so that all are in the table.
    every_slot = np.random.default_rng(0).permutation(options.slots)
    for number in range(1, 7):
        slots = every_slot if number == 1 else market.draw_slots(options.slots)
        seconds = sum(cpu_seconds(learner.learn, market.labels(part)) for part in np.array_split(slots, 4))
        began = time.process_time()
        learned = learner.finish_round()
        seconds += time.process_time() - began
        thousands_a_second = len(slots) / seconds / 1000
        show(
            f"round {number}", thousands_a_second, learned.report["weights"] / 1000, peak_gb(), megabytes(learned.model)
        )


PARTS = {part.__name__: part for part in (ipinyou, lookahead, prices, markets, jumps, rounds, decisions, scale)}


def run_part(name, options):
    warm_up()  # Compiling is no part of any figure.
    print(f"\n{name}: {PARTS[name].__doc__}")
    PARTS[name](options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--slots", type=int, default=1_000_000, help="for the part `scale`")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        # Peak memory is a process's, so each part has its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(run_part, name, options).result()


if __name__ == "__main__":
    main()
