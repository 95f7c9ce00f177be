"""What is kept in Redis about each kind of traffic."""

from collections.abc import Callable, Collection
from typing import TypeVar

from msgspec import Struct, field, msgpack

from bidshade.notices.callbacks.billing import Billing
from bidshade.notices.callbacks.delays import Delays
from bidshade.notices.callbacks.missed_wins import MissedWins
from bidshade.notices.callbacks.overlap import Overlap
from bidshade.notices.callbacks.probes import ProbeRation
from bidshade.notices.callbacks.tally import Tally
from bidshade.store import hashes, keys
from bidshade.store.connection import Store

OUTAGE_WINS = 100
OUTAGE_SECONDS = 2
"""Callbacks are taken to be broken once silence covers this many expected wins, and this long a time of bidding."""
_DOUBTFUL_WINS = 20
_DOUBTFUL_FIRST_WINS = 5
_KEPT_PER_WIN = 0.8
_TOLERATED_OPTIMISM = 4
_REPORT_SECONDS = 2


class NoticeHistory(Struct, omit_defaults=True):
    """What the bidding processes have seen. A bid's time is the second in which its window closes."""

    first_bid: float = 0
    """When watching began."""
    promised_seconds: int = 0
    heard: float = 0
    won_through: int = 0
    """The latest bid that won. Its notice vouches for the silence before it."""
    won_without_probe_through: int = 0
    expected_since_win: float = 0
    expected_per_win: float = 0
    """Lately. It is about 1 once the model has learned the market."""
    charges: Delays = field(default_factory=Delays)
    wins: Delays = field(default_factory=Delays)
    bills: Delays = field(default_factory=Delays)
    losses: Delays = field(default_factory=Delays)
    billing: Billing = field(default_factory=Billing)
    missed_wins: MissedWins = field(default_factory=MissedWins)
    probes: ProbeRation = field(default_factory=ProbeRation)

    @property
    def doubtful_wins(self) -> int:
        """With this many wins expected and none heard, the notices may be slower than we know."""
        return _DOUBTFUL_WINS if self.won_through else _DOUBTFUL_FIRST_WINS

    @property
    def optimism(self) -> float:
        """A factor on the silence that it takes to withhold labels or to stop bidding.

        Where wins do come, but far more rarely than the model expects, only that silence can teach it so.
        """
        return max(1, self.expected_per_win / _TOLERATED_OPTIMISM)

    def add(self, tally: Tally, now: float, window_seconds: float, billing_deadline_seconds: float) -> None:
        self._forget_the_future(now, window_seconds)
        if tally.expected_wins:
            self.first_bid = self.first_bid or now
        self.promised_seconds = max(self.promised_seconds, tally.promised_seconds)
        self.heard = max(self.heard, tally.heard)

        if not tally.won_through:
            self.expected_since_win += tally.expected_wins
        else:
            if self.expected_since_win >= self.doubtful_wins:
                self.charges.recent = {}  # If notices have slowed down, these are the first to show it.
            wins = max(1, tally.charge_delays.total())
            latest = self.expected_since_win / wins
            self.expected_per_win = latest + (self.expected_per_win - latest) * _KEPT_PER_WIN**wins
            self.expected_since_win = 0
        self.won_through = max(self.won_through, tally.won_through)
        self.won_without_probe_through = max(self.won_without_probe_through, tally.won_without_probe_through)

        self.charges.add(tally.charge_delays, now, window_seconds)
        self.wins.add(tally.win_delays, now, window_seconds)
        self.bills.add(tally.bill_delays, now, window_seconds)
        self.losses.add(tally.loss_delays, now, window_seconds)

        # Other processes may not have reported the last moments yet.
        reported_through = now + window_seconds - _REPORT_SECONDS
        self.billing.add(tally.seconds.values())
        self.billing.settle(
            expected_through=reported_through - self.bills.wait_seconds,
            overdue_through=reported_through - billing_deadline_seconds,
        )
        if self.losses.count:
            wait_seconds = max(window_seconds, self.charges.wait_seconds, self.losses.wait_seconds)
            # Only a later bid's win shows that the wins before it are not merely slow.
            self.missed_wins.add(tally.seconds.values(), min(reported_through - wait_seconds, self.won_through))

    def _forget_the_future(self, now: float, window_seconds: float) -> None:
        """A clock that was ahead, or a window that was longer, must not vouch for bids that are yet to be made."""
        latest_closes = int(now + window_seconds) + 2
        self.first_bid = min(self.first_bid, now)
        self.heard = min(self.heard, now)
        self.won_through = min(self.won_through, latest_closes)
        self.won_without_probe_through = min(self.won_without_probe_through, latest_closes)
        self.billing.forget_after(latest_closes)
        self.missed_wins.timeline.forget_after(latest_closes)


class SilentRun(Struct, array_like=True):
    """Joined bids that got no notice, all made after some sign of life."""

    expected_wins: float = 0
    first: float = 0
    last: float = 0

    def after(self, sign_of_life: float) -> "SilentRun":
        """A later sign ends the run."""
        return self if self.first > sign_of_life else SilentRun()

    def followed_by(self, later: "SilentRun") -> "SilentRun":
        if not self.first or not later.first:
            return self if self.first else later
        return SilentRun(
            expected_wins=self.expected_wins + later.expected_wins,
            first=min(self.first, later.first),
            last=max(self.last, later.last),
        )


class JoinHistory(Struct, omit_defaults=True):
    """What the workers have seen."""

    since_notice: SilentRun = field(default_factory=SilentRun)
    """Its times are those of the bids. The next two have those in which their windows closed."""
    since_win: SilentRun = field(default_factory=SilentRun)
    since_win_without_probe: SilentRun = field(default_factory=SilentRun)
    resumed: float = 0
    """When a notice last ended an outage. Bids before then teach nothing."""
    overlap: Overlap = field(default_factory=Overlap)

    def resumed_by(self, heard: float) -> float:
        """What `resumed` becomes, given when the last notice arrived."""
        ends_outage = self.since_notice.expected_wins >= OUTAGE_WINS and self.since_notice.first <= heard
        return heard if ends_outage else self.resumed


History = TypeVar("History", NoticeHistory, JoinHistory)
KEYS = {NoticeHistory: keys.NOTICE_HISTORIES, JoinHistory: keys.JOIN_HISTORIES}


def unpack(packed: bytes | None, schema: type[History]) -> History:
    return msgpack.decode(packed, type=schema) if packed else schema()


async def update(
    store: Store, schema: type[History], kinds: Collection[str], change: Callable[[str, History], None]
) -> dict[str, History]:
    """Returns the changed histories. Those that another process changed in between are left out, and stay as it did."""
    changed = {}

    def repack(kind: str, packed: bytes) -> bytes:
        changed[kind] = unpack(packed, schema)
        change(kind, changed[kind])
        return msgpack.encode(changed[kind])

    return {kind: changed[kind] for kind in await hashes.update(store, KEYS[schema], kinds, repack)}
