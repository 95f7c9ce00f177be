"""Whether a kind of traffic sends billing notices, and for which bids it did.

A win without a bill never ran, unless bills had a break. A break is a run of wins with improbably few bills, found by
summing log odds in the order of the bids, as in Page's CUSUM. Times are those in which bids' windows close.
"""

import math
from collections.abc import Collection
from copy import copy

from msgspec import Struct, field

from bidshade.notices.callbacks.timeline import Span, Stretch, Timeline

_REMEMBERED_WINS = 2000
_LEAST_BILLS = 3
_LEAST_BILLED_SHARE = 0.1
"""A viewer can call a billing address too."""
_LEAST_USUAL_SHARE, _MOST_USUAL_SHARE = 0.2, 0.98
_BREAK_ODDS_RATIO = 5
"""The test weighs "bills come as usual" against "the odds of a bill are this many times lower"."""
_BREAK_LOG_ODDS = 8
_MOST_BREAKS = 16


class Breaks(Struct, omit_defaults=True):
    since: int = 0
    """Wins before this stay charged, as those in a break do."""
    past: tuple[Span, ...] = ()
    usual_wins: float = 0
    usual_bills: float = 0
    log_odds: float = 0
    """That `run` is a break."""
    run: Span = Span(0, 0)
    """It starts with the last stretch that looked as usual, in which a break may have begun."""
    run_is_break: bool = False

    @property
    def spans(self) -> tuple[Span, ...]:
        return (*self.past, self.run) if self.run_is_break else self.past

    def judge(self, stretch: Stretch) -> None:
        if not (self.usual_bills or stretch.bills):
            self.since = stretch.last + 1  # The exchange had not begun to bill.
            return
        self.log_odds = min(_BREAK_LOG_ODDS, max(0, self.log_odds + self._evidence(stretch)))
        self.run = Span(self.run.first or stretch.first, stretch.last)
        if self.log_odds == _BREAK_LOG_ODDS:
            self.run_is_break = True
        if stretch.bills or self.log_odds < _BREAK_LOG_ODDS:
            kept_share = math.exp(-stretch.wins / _REMEMBERED_WINS)
            self.usual_wins = self.usual_wins * kept_share + stretch.wins
            self.usual_bills = self.usual_bills * kept_share + stretch.bills
        if self.log_odds == 0:
            self._end_run(stretch)

    def _evidence(self, stretch: Stretch) -> float:
        measured_share = (self.usual_bills + 1) / (self.usual_wins + 2)
        usual_share = min(max(measured_share, _LEAST_USUAL_SHARE), _MOST_USUAL_SHARE)
        per_win = -math.log(1 - usual_share + usual_share / _BREAK_ODDS_RATIO)
        return stretch.wins * per_win - stretch.bills * math.log(_BREAK_ODDS_RATIO)

    def _end_run(self, stretch: Stretch) -> None:
        self.past = self.spans
        if len(self.past) > _MOST_BREAKS:
            self.since = max(self.since, self.past[0].last + 1)
            self.past = self.past[1:]
        self.run = Span(stretch.first, stretch.last)
        self.run_is_break = False


class Billing(Struct, omit_defaults=True):
    wins: float = 0
    bills: float = 0
    through: int = 0
    """The latest bid that was billed."""
    timeline: Timeline = field(default_factory=Timeline)
    breaks: Breaks = field(default_factory=Breaks)
    """Among the stretches that have left the timeline."""

    @property
    def is_seen(self) -> bool:
        return self.bills >= max(_LEAST_BILLS, _LEAST_BILLED_SHARE * self.wins)

    def add(self, seconds: Collection[Stretch]) -> None:
        wins = sum(second.wins for second in seconds)
        kept_share = math.exp(-wins / _REMEMBERED_WINS)
        self.wins = self.wins * kept_share + wins
        self.bills = self.bills * kept_share + sum(second.bills for second in seconds)
        self.through = max([self.through, *(second.last for second in seconds if second.bills)])
        self.timeline.add(second for second in seconds if second.wins or second.bills)

    def settle(self, expected_through: float, overdue_through: float) -> None:
        """Judge for good the bids whose bills should have come by the measured delay, or are past the deadline.

        Bills that slow down go on with the bids that waited longest, so only a later bid's bill shows a break.
        """
        passed_through = self.through if self.is_seen else 0
        for stretch in self.timeline.take(min(expected_through, max(passed_through, overdue_through))):
            if self.is_seen:
                self.breaks.judge(stretch)
            else:
                self.breaks = Breaks(since=stretch.last + 1)

    def breaks_through(self, expected_through: float) -> Breaks:
        """As they look now. Bills that are still to come may yet mend the latest."""
        breaks = copy(self.breaks)
        for stretch in self.timeline.begun_by(expected_through):
            breaks.judge(stretch)
        return breaks

    def forget_after(self, latest: int) -> None:
        self.through = min(self.through, latest)
        self.breaks.since = min(self.breaks.since, latest)
        self.timeline.forget_after(latest)
