"""What share of the silent bids' money stays held after a time without wins."""

import pytest

from bidshade.notices.callbacks.missed_wins import MissedWins
from bidshade.notices.callbacks.timeline import Stretch

# Of 100 bids a second.
ANSWERED = {"wins": 60, "losses": 40}
LOSSY = {"wins": 42, "losses": 28}
WINS_ONLY = {"wins": 60}


def spans_after(*periods):
    """Each period lasts 100 seconds, and its bids are judged 20 seconds later."""
    missed = MissedWins()
    for second in range(1, 100 * len(periods) + 1):
        notices = periods[(second - 1) // 100]
        missed.add([Stretch(first=second, last=second, bids=100, **notices)], expected_through=second - 20)
    return missed.spans_through(100 * len(periods))


@pytest.mark.parametrize(
    ("usual", "silence", "won_share"),
    [(ANSWERED, {"losses": 40}, 1), (ANSWERED, {}, 0.6), (LOSSY, {"losses": 28}, 60 / 72)],
    ids=["wins-stop", "all-notices-stop", "wins-stop-where-notices-get-lost"],
)
@pytest.mark.parametrize("has_ended", [True, False])
def test_money_stays_held_for_the_silent_bids_that_won(usual, silence, won_share, has_ended):
    (span,) = spans_after(usual, silence, *[usual] * has_ended)
    assert 95 <= span.first <= 101
    assert 200 <= span.last <= 205
    assert span.won_share == pytest.approx(won_share, abs=0.03)


@pytest.mark.parametrize(
    ("usual", "silence"),
    [(ANSWERED, {"losses": 100}), (LOSSY, {"losses": 68}), (WINS_ONLY, {})],
    ids=["with-losses", "where-notices-get-lost", "without-losses"],
)
def test_dear_market_holds_nothing(usual, silence):
    assert spans_after(usual, silence, usual) == ()


def test_wins_that_were_only_slow_hold_nothing():
    missed = MissedWins()
    missed.add([Stretch(first=1, last=1, bids=100, **ANSWERED)], expected_through=1)
    missed.add([Stretch(first=2, last=2, bids=100, losses=40)], expected_through=1)
    assert missed.spans_through(2)
    missed.add([Stretch(first=2, last=2, wins=60)], expected_through=2)
    assert missed.spans_through(2) == ()
