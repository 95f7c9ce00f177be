"""One process's part of a round's exploration budget."""

from dataclasses import dataclass


@dataclass(slots=True)
class Allowance:
    """Amounts are in nanos."""

    granted: int = 0
    """What the process may spend. The caller raises it; `decide` never lets `spent` pass it."""
    spent: int = 0
    """The expected cost (CeBE Eq. 12) of its exploring bids."""
    earned: int = 0
    """The budget that its traffic has brought. `decide` paces `spent` against it."""
    spends_earnings: bool = False
    """Whether `earned` is the limit in place of `granted`: the process then need not wait for a grant."""

    def left(self) -> int:
        """What may still be spent."""
        limit = self.earned if self.spends_earnings else self.granted
        return limit - self.spent
