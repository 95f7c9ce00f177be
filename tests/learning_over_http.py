"""Three markets in which a bold learner earns nothing for rounds on end, played over real HTTP from a cold start.

`python -m tests.learning_over_http [MARKET...]` prints what each round earns, as a share of the best constant bid's
surplus on the same auctions. It fails if a round misses its bar.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np

from tests.deployment import Deployment, bid_request, campaign_toml, wait_for

NOTICE_WINDOW_SECONDS = 0.5
ROUND_SECONDS = 1
"""Windows close on whole seconds, so with these rounds a label is about two rounds late, and with shorter ones more."""
ROUNDS = 25
AUCTIONS_A_ROUND = 200
IMPS_A_REQUEST = 50
CONNECTIONS = 8
PRICE_STEP_CPM = 0.0001


@dataclass(frozen=True)
class Market:
    value_cpm: float
    median_cpm: float
    spread: float = 0
    """The deviation of the log price to beat; 0 for one rival with a fixed bid."""


MARKETS = {
    "rival": Market(value_cpm=4, median_cpm=0.8),
    "cheap": Market(value_cpm=4, median_cpm=0.03, spread=0.5),
    "dear-rival": Market(value_cpm=8, median_cpm=2.5),
}


@dataclass(frozen=True)
class Round:
    number: int
    """From 1."""
    service_round: int
    """At its start. A slow machine lets several of the service's rounds pass for one of these."""
    model_version: int
    unlabelled_rounds: float
    """How many rounds' auctions were still waiting for their labels at its start."""
    median_bid_cpm: float
    share_of_best: float

    def bar(self):
        if self.number >= 20:
            return 0.95
        return 0.8 if self.number > 5 else 0

    def misses_bar(self):
        return self.share_of_best < self.bar()


def best_constant_surplus(value_cpm, to_beat):
    bids = np.sort(to_beat) + PRICE_STEP_CPM
    wins = np.arange(1, len(bids) + 1)
    return ((value_cpm - bids) * wins).max()


def hold_auctions(service, to_beat, connections):
    """Each auction's bid, or 0. The exchange sends only win notices."""
    prices = np.zeros(len(to_beat))
    notices = []
    for first in range(0, len(to_beat), IMPS_A_REQUEST):
        numbers = range(first, first + IMPS_A_REQUEST)
        request = bid_request()
        request["imp"] = [request["imp"][0] | {"id": str(number), "tagid": "top"} for number in numbers]
        response = service.http.post("/bid", json=request)
        assert response.status_code in (200, 204), response.text
        for bid in response.json()["seatbid"][0]["bid"] if response.content else []:
            number = int(bid["impid"])
            prices[number] = bid["price"]
            if bid["price"] > to_beat[number]:
                notices.append(connections.submit(service.win, bid))
    assert all(notice.result() == 204 for notice in notices)
    return prices


def wait_for_round_after(service, number):
    """The service's status, once it bids with the model of a later round."""

    def later_status():
        status = service.status()
        has_loaded = status["loaded_model_version"] == status["model_version"]
        return status if status["round"] > number and has_loaded else None

    return wait_for(later_status, 120)


def play(deployment, market, round_seconds):
    """Yields rounds without end. Each has the same number of auctions, and waits for a new round of the service."""
    settings = f"round_seconds = {round_seconds}\nnotice_window_seconds = {NOTICE_WINDOW_SECONDS}\n"
    # No ad appears twice in a response.
    creatives = [f"ad{number}" for number in range(IMPS_A_REQUEST)]
    service = deployment.serve(settings + campaign_toml(value_cpm=market.value_cpm, creatives=creatives))
    random = np.random.default_rng(0)
    service_round = 0
    with ThreadPoolExecutor(CONNECTIONS) as connections:
        for played in count():
            status = wait_for_round_after(service, service_round)
            service_round = status["round"]
            to_beat = (market.median_cpm * random.lognormal(0, market.spread, AUCTIONS_A_ROUND)).round(4)
            prices = hold_auctions(service, to_beat, connections)
            surplus = (market.value_cpm - prices) @ (prices > to_beat)
            yield Round(
                number=played + 1,
                service_round=service_round,
                model_version=status["loaded_model_version"],
                unlabelled_rounds=played - status["labelled"] / AUCTIONS_A_ROUND,
                median_bid_cpm=np.median(prices),
                share_of_best=surplus / best_constant_surplus(market.value_cpm, to_beat),
            )


def report(name, round_seconds):
    """Print the market's rounds, and return how many missed their bar."""
    print(f"\n{name}: {MARKETS[name]}")
    print("round  service's  model  unlabelled  median bid  share")
    misses = 0
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as deployment:
        for each in islice(play(deployment, MARKETS[name], round_seconds), ROUNDS):
            misses += each.misses_bar()
            verdict = f"  under {each.bar():.0%}" if each.misses_bar() else ""
            print(
                f"{each.number:5}  {each.service_round:9}  {each.model_version:5}  {each.unlabelled_rounds:10.1f}"
                f"  {each.median_bid_cpm:10.4f}  {each.share_of_best:5.1%}{verdict}"
            )
    return misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("markets", nargs="*", choices=[[], *MARKETS], metavar="MARKET", help=", ".join(MARKETS))
    parser.add_argument("--round-seconds", type=float, default=ROUND_SECONDS)
    arguments = parser.parse_args()
    missed_rounds = sum(report(name, arguments.round_seconds) for name in arguments.markets or MARKETS)
    sys.exit(f"{missed_rounds} rounds missed their bar" if missed_rounds else 0)
