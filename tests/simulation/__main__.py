"""Plays the cases of `cases.py` over several seeds, and prints each figure's range. It exits with 1 on a miss."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.simulation.cases import CASES
from tests.simulation.play import play


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="How the cases' names begin; by default all.")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    played = {}

    def player(seed):
        def play_once(scenario):
            key = (repr(scenario), seed)
            if key not in played:
                with tempfile.TemporaryDirectory() as folder:
                    played[key] = play(scenario, seed, Path(folder))
            return played[key]

        return play_once

    all_hold = True
    for case in (case for case in CASES if case.name.startswith(tuple(options.names))):
        started = time.perf_counter()
        results = [case.judge(player(seed)) for seed in range(options.seeds)]
        print(f"{case.name} ({time.perf_counter() - started:.0f} s)")
        for figures in zip(*results, strict=True):
            values = [figure.value for figure in figures]
            misses = sum(not figure.holds for figure in figures)
            verdict = f"MISSED on {misses} seeds" if misses else "holds"
            print(f"  {figures[0].name}: {min(values):.1f} to {max(values):.1f}; {verdict}", flush=True)
            all_hold = all_hold and not misses
    sys.exit(0 if all_hold else 1)


main()
