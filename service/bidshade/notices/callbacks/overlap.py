"""How many notices are lost, estimated from the overlap of two signals. One signal alone cannot show it."""

import math
from typing import NamedTuple, Self

from msgspec import Struct, field, structs

_LATEST_WINS = 30
_RECENT_WINS = 200
_LASTING_WINS = 5000
_REMEMBERED_CLICKS = 500
_LEAST_OVERLAP = 10
_MOST_LOST = 0.55
"""With more missing, the signal is taken for one that the exchange sends only sometimes."""
_LEAST_LOSSES_PER_SILENT_BID = 0.1
_STRAY_CLICK_SHARE = 0.05
"""Exchanges' scanners click on ads that never ran."""
_MARGIN = 0.05
"""For the estimate's own error, as a part of the lost share."""


class NoticeCounts(Struct, array_like=True):
    """Bids, by the notices that they got."""

    wins: float = 0
    bills: float = 0
    both: float = 0
    losses: float = 0
    silent: float = 0

    @property
    def charges(self) -> float:
        return self.wins + self.bills - self.both

    @property
    def silent_share(self) -> float:
        return self.silent / max(1, self.silent + self.losses + self.charges)

    @property
    def has_losses(self) -> bool:
        return self.losses >= _LEAST_LOSSES_PER_SILENT_BID * self.silent

    @property
    def answers_most_bids(self) -> bool:
        """The exchange is taken to send a win or a loss for every bid."""
        return self.losses >= _LEAST_OVERLAP and self.has_losses and self.silent_share <= _MOST_LOST

    def blend(self, new: "NoticeCounts", remembered_wins: float) -> Self:
        # Bids without wins age the counts too, but slowly, so that enough wins remain where they are rare.
        age = new.charges + (new.losses + new.silent) / 100
        kept_share = math.exp(-age / remembered_wins)
        pairs = zip(structs.astuple(self), structs.astuple(new), strict=True)
        return type(self)(*(old * kept_share + added for old, added in pairs))


class LostNotices(NamedTuple):
    share: float = 0
    unseen_per_charge: float = 0
    """Impressions of which no notice came, for each of which one did."""
    owed_per_unbilled: float = 0
    """The share of the wins without a bill whose bill was lost."""


class Overlap(Struct, omit_defaults=True):
    recent: NoticeCounts = field(default_factory=NoticeCounts)
    """For how many are lost now."""
    lasting: NoticeCounts = field(default_factory=NoticeCounts)
    """For which signals the exchange sends."""
    latest: NoticeCounts = field(default_factory=NoticeCounts)
    """For the pair with losses, of ads that are not suspected of being dropped.

    That estimate stands for whole impressions, so its lag after a change is paid in full, while its noise averages out.
    """
    clicks: float = 0
    silent_clicks: float = 0
    """On bids that got no other notice."""

    def add(self, counts: NoticeCounts, clicks: int, silent_clicks: int) -> None:
        self.recent = self.recent.blend(counts, _RECENT_WINS)
        self.lasting = self.lasting.blend(counts, _LASTING_WINS)
        kept_share = math.exp(-clicks / _REMEMBERED_CLICKS)
        self.clicks = self.clicks * kept_share + clicks
        self.silent_clicks = self.silent_clicks * kept_share + silent_clicks

    def add_late_wins(self, wins: int) -> None:
        """Their bids were counted as billed without a win in an earlier join.

        Late bills are not added. Where bills are slow they are many, and would hide a real loss whenever traffic falls.
        """
        for counts in (self.recent, self.lasting):
            paired = min(wins, counts.bills - counts.both)
            counts.wins += paired
            counts.both += paired

    def add_latest(self, counts: NoticeCounts, late_losses: int) -> None:
        """The bids of `late_losses` were counted as silent in an earlier join."""
        self.latest = self.latest.blend(counts, _LATEST_WINS)
        self.latest.silent = max(0, self.latest.silent - late_losses)

    def estimate(self) -> LostNotices:
        """From the best pair of signals that exists."""
        latest, recent, lasting = self.latest, self.recent, self.lasting
        if lasting.both >= _LEAST_OVERLAP and recent.both >= 1:
            return self._from_bills()
        if lasting.losses >= _LEAST_OVERLAP and latest.has_losses:
            return _from_silent_share(latest.silent_share)
        if self.clicks >= _LEAST_OVERLAP:
            return self._from_clicks()
        return LostNotices()

    def _from_bills(self) -> LostNotices:
        """Capture and recapture. A bill without its win shows a loss; a win without its bill may not have run."""
        recent, lasting = self.recent, self.lasting
        unannounced = 1 - recent.both / recent.bills
        unbilled = 1 - recent.both / recent.wins
        unpaired = lasting.charges - lasting.both
        some_wins_never_run = lasting.wins - lasting.bills > 2.5 * math.sqrt(max(0, unpaired))
        # Where all wins run, the unbilled share is the better estimate, as long as the other bears it out.
        noise = 0 if some_wins_never_run else 4 * math.sqrt(max(0, unannounced) / recent.bills)
        lost = min(unbilled, unannounced + noise, _MOST_LOST)
        if lost <= 1e-6:
            return LostNotices()

        lost_per_seen = lost / (1 - lost)
        unseen = (recent.bills - recent.both) * lost_per_seen
        return LostNotices(
            share=min(unbilled, unannounced),
            unseen_per_charge=unseen / recent.charges + _MARGIN * lost,
            owed_per_unbilled=min(1, lost_per_seen * (1 - unbilled) / unbilled),
        )

    def _from_clicks(self) -> LostNotices:
        share = self.silent_clicks / self.clicks
        error = math.sqrt(share * (1 - share) / self.clicks)
        if share - error < _STRAY_CLICK_SHARE:
            return LostNotices()
        return _from_silent_share(share)


def _from_silent_share(lost: float) -> LostNotices:
    if lost > _MOST_LOST:
        return LostNotices()
    return LostNotices(share=lost, unseen_per_charge=(1 + _MARGIN * lost) / (1 - lost) - 1)
