"""Exchanges whose notices could be taken for lost ones, or that change their ways in the middle of a budget."""

import pytest

from tests.deployment import campaign_toml
from tests.simulation.actions import change_exchange, note_status
from tests.simulation.cases import WITH_LOSSES, for_a_time
from tests.simulation.play import play
from tests.simulation.scenario import PROMPT, Event, Notices, Scenario, long_tailed

BUDGET = 1.0
CREATIVES = tuple("abcdefghij")
START_OF_LOSS = Event(60, change_exchange(notices=Notices(loss_delay=PROMPT, lost_share=0.3)))
EXCHANGES = {
    "slow-losses": {"notices": Notices(loss_delay=long_tailed(60))},
    "most-creatives-dropped": {"notices": WITH_LOSSES, "filtered": frozenset(CREATIVES[2:])},
    "notices-lost-midway": {"notices": WITH_LOSSES, "events": (START_OF_LOSS,)},
    "wins-missed-for-a-time": for_a_time(40, 50, Notices(win_delay=None, loss_delay=PROMPT), usual=WITH_LOSSES),
}


@pytest.mark.parametrize("exchange", EXCHANGES)
def test_money_is_held_for_the_notices_that_are_lost_and_no_others(tmp_path, exchange):
    config = "notice_window_seconds = 30\n" + campaign_toml(value_cpm=4.0, budget=BUDGET, creatives=CREATIVES)
    books = play(Scenario(hours=0.1, auctions_a_second=6, config=config, **EXCHANGES[exchange]), 0, tmp_path)
    assert 0.95 * BUDGET <= books.owed() <= 1.02 * BUDGET


def test_wins_and_bills_with_long_tails_of_delay_do_not_look_lost(tmp_path):
    config = "notice_window_seconds = 10\n" + campaign_toml(value_cpm=4.0)
    notices = Notices(win_delay=long_tailed(15), bill_delay=long_tailed(15))
    events = tuple(Event(at, note_status(at)) for at in range(20, 270, 20))
    books = play(Scenario(hours=0.075, auctions_a_second=6, config=config, notices=notices, events=events), 0, tmp_path)
    assert max(status["traffic"][0]["lost_share"] for status in books.notes.values()) < 0.03
    assert books.ledger["house"]["unseen"] < 0.003 * books.owed()
