"""The Python API, and `bidshade replay` on a log of the paper's size."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl

import bidshade
from bidshade.auction.money import MICROS
from bidshade.evaluation.market import Market, simulate
from tests.deployment import BIDSHADE


def _table(count, seed=0):
    simulated = simulate(Market(slots=2000), count, seed)
    auctions = simulated.auctions
    prices = {"value": auctions.value, "floor": auctions.floor, "min_to_win": auctions.to_beat}
    features = {name: pl.Series(values).gather(index) for name, (values, index) in simulated.columns.items()}
    return pl.DataFrame(features | {name: (micros / MICROS).round(4) for name, micros in prices.items()})


def library():
    model = bidshade.fit(_table(50_000))
    for count in (100, 10_000, 1_000_000):
        requests, seconds = _table(count, seed=1).drop("min_to_win"), []
        for _ in range(3):
            started = time.process_time()
            model.shade(requests)
            seconds.append(time.process_time() - started)
        print(f"`Model.shade` on {count:,} rows: {count / sorted(seconds)[1]:,.0f} decisions a CPU second")


def replay():
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        with log.open("wb") as file:
            for part in range(12):
                _table(1_000_000, part).write_csv(file, include_header=not part)
        arguments = ["--evaluate", log, "--split", "0.5", "--strategy", "default", "--seeds", "1"]
        started, process = time.monotonic(), subprocess.Popen([*BIDSHADE, "replay", *arguments])
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        print(f"12,000,000 rows of CSV: {time.monotonic() - started:.0f} s, {usage.ru_maxrss / 2**20:.2f} GB")
