"""Times in which wins were made and never reported, where an exchange sends loss notices too.

The overlap holds money for each win that was heard, and in such a time there is none. So a share of the silent bids'
own money stays held. Times are those in which bids' windows close.
"""

import math
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

from msgspec import Struct, field

from bidshade.notices.callbacks.overlap import NoticeCounts
from bidshade.notices.callbacks.timeline import Stretch, Timeline

_USUAL_WINS = 500
_LEAST_MISSED_WINS = 20
_LEAST_MISSED_WINS_WITHOUT_LOSSES = 50
"""Where most ads are dropped at once, wins and losses both become rare."""
_MARGIN_ERRORS = 1.5
"""Wins that can only be estimated are taken to be this many standard errors more."""
_LEASE_SECONDS = 3
"""A lease is judged by its last bid, which comes up to this long after its first."""
_MOST_SPANS = 16


class MissedSpan(NamedTuple):
    first: int
    last: int
    won_share: float
    """Of the silent bids."""


def _counts(stretch: Stretch) -> NoticeCounts:
    return NoticeCounts(wins=stretch.wins, losses=stretch.losses, silent=stretch.silent)


def _error_of_usual_wins(run: Stretch, usual: NoticeCounts) -> float:
    """Chance acts on the run itself, and on the bids that the usual share was measured on."""
    answered = usual.wins + usual.losses
    variance = usual.wins * usual.losses / answered**2
    return run.bids * math.sqrt(variance / run.bids + variance / answered)


def _won_share(run: Stretch, usual: NoticeCounts) -> float:
    """Of the silent bids in a run without wins. It is 0 where chance or a dearer market explains the run."""
    if not (run.silent and usual.answers_most_bids):
        return 0
    usual_wins = run.bids * usual.wins / (usual.wins + usual.losses)
    heard_share = 1 - usual.silent_share
    true_losses = run.losses / heard_share
    losses_went_on = true_losses >= (run.bids - usual_wins) / 2
    if losses_went_on:
        missed_wins = run.bids - true_losses
        # Ads that are dropped take their losses with them, so the wins to expect go by the losses too.
        expected_notices = min(usual_wins * heard_share, run.losses * usual.wins / usual.losses)
        is_explained = expected_notices < _LEAST_MISSED_WINS or missed_wins < usual_wins / 2
    else:
        missed_wins = usual_wins + _MARGIN_ERRORS * _error_of_usual_wins(run, usual)
        is_explained = usual_wins * heard_share < _LEAST_MISSED_WINS_WITHOUT_LOSSES
    return 0 if is_explained else min(1, missed_wins / run.silent)


class WinlessRuns(Struct, omit_defaults=True):
    usual: NoticeCounts = field(default_factory=NoticeCounts)
    past: tuple[MissedSpan, ...] = ()
    run: Stretch | None = None
    """The bids since the last stretch that had a win."""
    last_winning_from: int = 0
    """The start of that stretch. Wins may have stopped within it."""

    def judge(self, stretch: Stretch) -> None:
        if not stretch.wins:
            self.run = self.run.joined_with(stretch) if self.run else stretch
            return
        if missed := self._missed_through(stretch.last):
            self.past = (*self.past, missed)[-_MOST_SPANS:]
        else:
            since_last_win = self.run.joined_with(stretch) if self.run else stretch
            self.usual = self.usual.blend(_counts(since_last_win), _USUAL_WINS)
        self.run = None
        self.last_winning_from = stretch.first

    def spans(self) -> tuple[MissedSpan, ...]:
        ongoing = self._missed_through(self.run.last) if self.run else None
        return (*self.past, ongoing) if ongoing else self.past

    def _missed_through(self, last: int) -> MissedSpan | None:
        won_share = _won_share(self.run, self.usual) if self.run else 0
        return MissedSpan(self.last_winning_from, last + _LEASE_SECONDS, won_share) if won_share else None


class MissedWins(Struct, omit_defaults=True):
    timeline: Timeline = field(default_factory=Timeline)
    runs: WinlessRuns = field(default_factory=WinlessRuns)
    """Among the stretches that have left the timeline."""

    def add(self, seconds: Iterable[Stretch], expected_through: float) -> None:
        """The bids up to `expected_through` are judged for good."""
        self.timeline.add(seconds)
        for stretch in self.timeline.take(expected_through):
            self.runs.judge(stretch)

    def spans_through(self, through: float) -> tuple[MissedSpan, ...]:
        """As they look now. Wins that are still to come may yet end the latest."""
        runs = copy(self.runs)
        for stretch in self.timeline.begun_by(through):
            runs.judge(stretch)
        return runs.spans()
