"""A simulated day of 500,000 auctions with the default window and rounds. One seed gives one fingerprint."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.deployment import campaign_toml
from tests.simulation.actions import change_exchange, restart_bidder, restart_worker
from tests.simulation.play import play
from tests.simulation.scenario import HOUR, Event, Notices, Rivals, Scenario, long_tailed

DAY = Scenario(
    hours=24,
    config=campaign_toml("brand", value_cpm=4.0, daily_budget=200.0, creatives=("a", "b"))
    + campaign_toml("house", value_cpm=2.0),
    auctions_a_second=500_000 / (24 * HOUR),
    notices=Notices(win_delay=long_tailed(3), repeated_share=0.02),
    click_rate=0.01,
    events=(
        Event(6 * HOUR, restart_bidder(killed=True)),
        Event(12 * HOUR, change_exchange(rivals=Rivals(median=1.6))),
        Event(18 * HOUR, restart_worker()),
    ),
)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.day", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        books = play(DAY, seed, Path(folder))
    print(f"{books.auctions:,} simulated auctions, {len(books.entries):,} bids; fingerprint {books.fingerprint()}")
    for name, campaign in books.ledger.items():
        print(f"{name}: owed {books.owed(campaign=name):.9f}, ledger {campaign['spent']:.9f}")
    print(f"surplus {books.surplus():.3f}; {books.status['round']} rounds")
    print(f"{time.perf_counter() - started:.0f} s, of which")
    for job, seconds in books.real_seconds.most_common():
        print(f"{seconds:8.0f} s {job}")


if __name__ == "__main__":
    main()
