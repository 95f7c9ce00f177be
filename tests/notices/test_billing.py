"""Which wins without a bill are refunded."""

from collections import defaultdict
from random import Random
from typing import NamedTuple

import pytest

from bidshade.config import Settings
from bidshade.notices.callbacks.delays import bucket_of
from bidshade.notices.callbacks.health import CallbackHealth
from bidshade.notices.callbacks.history import JoinHistory, NoticeHistory
from bidshade.notices.callbacks.tally import Tally

WINDOW, DEADLINE, START = 120, 3600, 1_000_000


class Win(NamedTuple):
    second: int
    bill_delay: int | None


def wins_of(seconds, *, billed_share=1.0, delay=5, each_second=1):
    chance = Random(seconds.start)
    return [
        Win(second, delay if chance.random() < billed_share else None) for second in seconds for _ in range(each_second)
    ]


def history_of(wins):
    tallies = defaultdict(Tally)
    for win in wins:
        closes = START + win.second + WINDOW
        tallies[win.second].second(closes).wins += 1
        if win.bill_delay is not None:
            tally = tallies[win.second + win.bill_delay]
            tally.second(closes).bills += 1
            tally.bill_delays[bucket_of(win.bill_delay)] += 1
    notices = NoticeHistory()
    for second in sorted(tallies):
        notices.add(tallies[second], START + second, WINDOW, DEADLINE)
    return notices


def kept_charged(wins):
    """The wins without a bill that are not refunded at the last one's deadline."""
    now = START + wins[-1].second + DEADLINE
    rule = CallbackHealth("default/site/banner", Settings(), history_of(wins), JoinHistory(), now).release_rule(now)

    def is_refunded(closes):
        in_break = any(first <= closes <= last for first, last in rule.billing_breaks)
        return rule.billed_from <= closes <= rule.billed_through and not in_break

    return {win for win in wins if win.bill_delay is None and not is_refunded(START + win.second + WINDOW)}


def test_a_viewers_few_bills_do_not_make_an_exchange_bill():
    viewers = wins_of(range(500), billed_share=0.02)
    assert not history_of(viewers).billing.is_seen
    assert history_of(viewers + wins_of(range(500, 1000), billed_share=0.8)).billing.is_seen


@pytest.mark.parametrize(("billed_share", "length"), [(1, 6), (0.7, 12), (0.3, 35), (0.7, 500)])
def test_wins_from_a_break_in_the_bills_stay_charged_and_few_others(billed_share, length):
    broken = wins_of(range(300, 300 + length), billed_share=0)
    before = wins_of(range(300), billed_share=billed_share)
    after = wins_of(range(300 + length, 1000), billed_share=billed_share)
    kept = kept_charged(before + broken + after)
    assert kept >= set(broken)
    assert len(kept) < length + 70


@pytest.mark.parametrize("each_second", [1, 20])
def test_wins_that_never_ran_are_refunded(each_second):
    assert len(kept_charged(wins_of(range(2000), billed_share=0.7, each_second=each_second))) < 20


def test_bills_that_slow_down_are_no_break():
    slow = wins_of(range(300, 900), billed_share=0.7, delay=300)
    assert kept_charged(wins_of(range(300), billed_share=0.7) + slow).isdisjoint(slow)


@pytest.mark.parametrize(("length", "billed_by_viewers"), [(3, 0), (500, 0.02)])
def test_wins_from_before_an_exchange_began_to_bill_stay_charged(length, billed_by_viewers):
    before = wins_of(range(length), billed_share=billed_by_viewers)
    unbilled = {win for win in before if win.bill_delay is None}
    assert kept_charged(before + wins_of(range(length, length + 200))) == unbilled


@pytest.mark.parametrize(("unbilled_wins", "kept"), [(3, 0), (10, 10)])
def test_wins_after_the_last_bill_are_refunded_unless_bills_have_stopped(unbilled_wins, kept):
    assert len(kept_charged(wins_of(range(100)) + wins_of(range(100, 100 + unbilled_wins), billed_share=0))) == kept
