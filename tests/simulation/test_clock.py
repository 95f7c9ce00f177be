import pytest

from tests.deployment import campaign_toml
from tests.simulation.actions import note_status, restart_bidder, restart_worker, set_clock
from tests.simulation.play import play
from tests.simulation.scenario import HOUR, Event, Notices, Scenario, fixed

JUMP = 150
RESTARTS = (Event(JUMP + 2, restart_bidder(killed=True)), Event(JUMP + 2, restart_worker()))


@pytest.mark.parametrize(
    ("seconds_ahead", "others"), [(6, ()), (6, RESTARTS), (50, ())], ids=["passing", "with-restarts", "followed"]
)
def test_clock_that_is_an_hour_ahead_for_a_while_freezes_nothing_and_frees_nothing(tmp_path, seconds_ahead, others):
    jump = (Event(JUMP, set_clock(HOUR)), *others, Event(JUMP + seconds_ahead, set_clock(0)))
    scenario = Scenario(
        hours=0.14,
        config="notice_window_seconds = 60\n" + campaign_toml(value_cpm=4.0, budget=0.4),
        notices=Notices(win_delay=fixed(40)),
        events=(*jump, Event(JUMP + 120, note_status("after"))),
    )
    books = play(scenario, 0, tmp_path)
    after, end = books.notes["after"], books.status
    assert end["round"] >= after["round"] + 3
    assert end["labelled"] > after["labelled"]
    assert end["join_lag_seconds"] < 30
    assert books.bids(since=JUMP + 120)
    assert books.owed() <= 0.4
