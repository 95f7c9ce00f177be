"""Whether a kind of traffic sends billing notices, and for which bids it did."""

import math

from msgspec import Struct

from bidshade.notices.callbacks.tally import Tally

_REMEMBERED_WINS = 2000
_LEAST_BILLS = 3
_LEAST_BILLED_SHARE = 0.1
"""A viewer can call a billing address too."""
_SUSPICIOUS_WINS = 50


class Billing(Struct, omit_defaults=True):
    """Its times are those in which bids' windows close."""

    wins: float = 0
    bills: float = 0
    since: float = 0
    """Bills came without a break for the bids from here on."""
    through: int = 0
    """The latest bid that was billed."""
    wins_without_bill: int = 0
    suspicious_at: int = 0
    """The bid by which so many wins had come without a bill that bills may have stopped."""

    @property
    def is_seen(self) -> bool:
        return self.bills >= max(_LEAST_BILLS, _LEAST_BILLED_SHARE * self.wins)

    def unbroken_through(self, window_seconds: float) -> float:
        """A few wins after the latest billed one may not have run. Many mean that bills have stopped."""
        return self.through if self.suspicious_at else self.through + window_seconds

    def add(self, tally: Tally, window_seconds: float) -> None:
        wins = tally.charge_delays.total()
        bills = tally.exchange_bills
        was_seen = self.is_seen
        kept_share = math.exp(-wins / _REMEMBERED_WINS)
        self.wins = self.wins * kept_share + wins
        self.bills = self.bills * kept_share + bills

        if not bills:
            self.wins_without_bill += wins
            if self.wins_without_bill >= _SUSPICIOUS_WINS:
                self.suspicious_at = self.suspicious_at or tally.won_through
            return

        # Slow bills start again with the bids that waited longest. Bills that were broken skip those.
        had_break = self.suspicious_at and tally.billed_from > self.suspicious_at + window_seconds
        if had_break:
            self.since = tally.billed_from
        elif not self.since:
            self.since = tally.billed_from - window_seconds  # The first few wins may not have run.
        elif not was_seen and not self.suspicious_at:
            self.since = min(self.since, tally.billed_from)
        self.through = max(self.through, tally.billed_through)
        self.wins_without_bill = 0
        self.suspicious_at = 0
