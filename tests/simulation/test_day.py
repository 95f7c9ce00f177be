import pytest

from tests.deployment import campaign_toml
from tests.simulation.actions import patch, restart_bidder, restart_worker
from tests.simulation.play import play
from tests.simulation.scenario import MINUTE, Event, Notices, Scenario, fixed

BUSY = Scenario(
    hours=0.2,
    config=campaign_toml(value_cpm=4.0, creatives=("a", "b")),
    notices=Notices(bill_delay=fixed(20), repeated_share=0.1),
    click_rate=0.05,
    bidders=2,
    events=(
        Event(3 * MINUTE, restart_bidder(killed=True)),
        Event(5 * MINUTE, restart_worker()),
        Event(7 * MINUTE, restart_bidder(1)),
        Event(11 * MINUTE, patch("house", paused=True)),
    ),
)


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    return play(BUSY, 1, tmp_path_factory.mktemp("busy"))


def test_ledger_equals_the_exchanges_books_through_restarts_and_repeats(books):
    assert books.ledger["house"]["spent"] == books.owed() > 0
    assert books.ledger["house"]["wins"] == len(books.bids(shown=True))
    assert books.status["model_version"] > 0


def test_pause_stops_the_bids(books):
    assert books.bids(since=10 * MINUTE)
    assert not books.bids(since=11 * MINUTE + 5)


def test_one_seed_gives_one_result(books, tmp_path):
    again = play(BUSY, 1, tmp_path)
    assert again.fingerprint() == books.fingerprint()
    assert again.ledger == books.ledger


def test_budget_is_spent_and_not_passed_by_two_processes(tmp_path):
    scenario = Scenario(hours=0.3, config=campaign_toml(value_cpm=4.0, budget=0.3), bidders=2)
    assert 0.95 * 0.3 <= play(scenario, 2, tmp_path).owed() <= 0.3


def test_exploring_under_a_cap_keeps_to_its_budget(tmp_path):
    books = play(Scenario(hours=0.03, config=campaign_toml(max_bid_cpm=2.4), auctions_a_second=20), 3, tmp_path)
    prices = [entry.price_micros for entry in books.entries]
    usual = max(set(prices), key=prices.count)
    assert max(prices) <= 2_400_000
    # With no model yet, the win rate at b is b² / (b² + 1.5²).
    surplus = {price: (5e6 - price) * price**2 / (price**2 + 1.5e6**2) for price in set(prices)}
    cost = sum(surplus[usual] - surplus[price] for price in prices) / 1e9
    assert 0 < cost <= sum(each["budget"] for each in books.status["exploration"])
