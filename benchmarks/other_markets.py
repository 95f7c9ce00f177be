"""Two simulated markets whose forms the learner does not assume. Prints the surplus that `bidshade replay` earns.

    python benchmarks/other_markets.py [--seed N] [OPTIONS OF REPLAY]

It uses only the command line, so it can measure any version that is installed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

AUCTIONS = 200_000
SLOTS = 150
ROUNDS = 30


def requests(random):
    popularity = 1 / np.arange(2, SLOTS + 2)
    slot = random.choice(SLOTS, AUCTIONS, p=popularity / popularity.sum())
    return slot, random.integers(6, size=AUCTIONS), random.integers(3, size=AUCTIONS)


def log_of(slot, country, device, **prices):
    rounded = {name: np.round(price, 3) for name, price in prices.items()}
    return pl.DataFrame({"slot": slot, "domain": slot // 4, "country": country, "device": device, **rounded})


def four_rivals(random):
    """There is no crowd. A slot has four rivals, each of whom bids close to one price, in some of the countries."""
    slot, country, device = requests(random)
    usual_bid = random.lognormal(0, 0.4, (SLOTS, 1)) * random.uniform(0.4, 2.4, (SLOTS, 4))
    wobble = random.choice([0, 0.03, 0.12], (SLOTS, 4))
    presence = random.uniform(0.2, 0.9, (SLOTS, 4))
    targets = random.random((SLOTS, 6, 4)) < 0.8

    bids = usual_bid[slot] * np.exp(wobble[slot] * random.normal(size=(AUCTIONS, 4)))
    takes_part = (random.random((AUCTIONS, 4)) < presence[slot]) & targets[slot, country]
    value = random.choice([2.5, 4.0, 7.0], AUCTIONS)
    return log_of(slot, country, device, value=value, floor=np.zeros(AUCTIONS), min_to_win=(bids * takes_part).max(1))


def tides(random):
    """Weibull prices of any steepness, a few very high bids, floors that differ in every request, and a daily tide."""
    slot, country, device = requests(random)
    phase = random.uniform(0, 1, SLOTS)[slot]
    tide = 0.3 * np.sin(2 * np.pi * np.linspace(0, 2, AUCTIONS) + phase)
    by_audience = random.normal(0, 0.25, (6, 3))[country, device]
    scale = 1.4 * random.lognormal(0, 0.5, SLOTS)[slot] * np.exp(tide + by_audience)

    crowd = scale * random.weibull(random.uniform(1.2, 6, SLOTS)[slot])
    retargeter = scale * 3 * (1 + random.pareto(2, AUCTIONS)) * (random.random(AUCTIONS) < 0.08)
    floor = scale * random.uniform(0.1, 0.7, AUCTIONS)
    value = 4 * random.lognormal(0, 0.3, AUCTIONS)
    to_beat = np.maximum.reduce([crowd, retargeter, floor])
    return log_of(slot, country, device, value=value, floor=floor, min_to_win=to_beat)


def surplus_pcts(log, replay_options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.parquet")
        log.write_parquet(path)
        command = [Path(sys.executable).with_name("bidshade"), "replay", "--evaluate", path, "--json"]
        command += ["--rounds", str(ROUNDS), "--seeds", "1", *replay_options]
        runs = json.loads(subprocess.check_output(command))
    return {run["strategy"]: round(run["surplus_pct"], 2) for run in runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    options, replay_options = parser.parse_known_args()
    for market in (four_rivals, tides):
        log = market(np.random.default_rng(options.seed))
        print(market.__name__, surplus_pcts(log, replay_options), flush=True)


if __name__ == "__main__":
    main()
