"""One kind of traffic in one bidding process: how to bid on it, and what happened since the last report."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bidshade.notices.callbacks.timeline import Stretch


@dataclass(slots=True)
class Tally:
    """A bid's time is the second in which its window closes."""

    expected_wins: float = 0
    """Of the bids that were made."""
    promised_seconds: int = 0
    """The longest `imp.exp`."""
    heard: float = 0
    """When the last notice of any sort arrived."""
    charge_delays: Counter[int] = field(default_factory=Counter)
    """Of the first win or billing notice for each bid."""
    win_delays: Counter[int] = field(default_factory=Counter)
    bill_delays: Counter[int] = field(default_factory=Counter)
    loss_delays: Counter[int] = field(default_factory=Counter)
    """Of the notices that a bid was outbid."""
    won_through: int = 0
    won_without_probe_through: int = 0
    seconds: dict[int, Stretch] = field(default_factory=dict)
    probe_cost_nanos: int = 0
    """Of a probe that the process would like to bid."""

    def second(self, closes: int) -> Stretch:
        if closes not in self.seconds:
            self.seconds[closes] = Stretch(first=closes, last=closes)
        return self.seconds[closes]


@dataclass(slots=True)
class Traffic:
    may_bill: bool = True
    """False once it has won for long without sending bills."""
    horizon_minutes: int = 0
    """The least that its tokens must live."""
    grace_seconds: float = 0
    """How long after its window a notice can still be expected."""
    overdue_before: float = 0
    """A longer grace does not reopen the windows that a shorter one had ended."""
    tally: Tally = field(default_factory=Tally)

    def overdue_from(self, now: float) -> float:
        """A notice that arrives now is late if its window closed before this."""
        return max(self.overdue_before, now - self.grace_seconds)


TrafficByKind = defaultdict[str, Traffic]
