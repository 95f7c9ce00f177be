"""One campaign's money in one process: its current lease, and when to visit Redis for more. No I/O."""

from dataclasses import dataclass, field
from math import inf
from random import Random
from typing import NamedTuple

from bidshade.auction.money import to_micros, to_nanos
from bidshade.budget import ledger
from bidshade.budget.bid_ids import new_block_id
from bidshade.budget.days import calendar_day
from bidshade.budget.ledger import Balance, Close, Fill, Grant
from bidshade.campaigns.campaign import Campaign
from bidshade.openrtb.tokens import BIDS_A_LEASE

LEASE_SECONDS = 8
_RENEW_USED_SECONDS = 2.0
_RENEW_IDLE_SECONDS = 6.0
_BIDS_AHEAD = 4096
_MOST_NANOS = 10**15  # Exact in a Lua number.
_QUICKEST_RETRY_SECONDS = 0.02
_SLOWEST_RETRY_SECONDS = 1.0


@dataclass(slots=True)
class Lease:
    id: int = 0
    day: int = 0
    opened: float = 0
    expires: float = -inf
    """This and `opened` are on the monotonic clock."""
    extra_seconds: float = 0
    """How much longer than usual it may stay unused."""
    deadline: float = 0
    """When Redis may take it back if this process dies."""
    granted: int = 0
    used: int = 0
    used_by_kind: dict[str, int] = field(default_factory=dict)
    low_water: int = 0
    """More is asked for once `used` passes this."""
    bids: int = 0
    last_closes: int = 0

    @property
    def name(self) -> str:
        return ledger.lease_name(self.id)

    def is_worn(self, monotonic: float) -> bool:
        """A lease that has bids is replaced soon, so that their money is freed soon after their window."""
        return self.bids > BIDS_A_LEASE // 2 or (self.bids > 0 and monotonic >= self.opened + _RENEW_USED_SECONDS)

    def close(self) -> Close:
        return Close(lease=self.name, used_nanos=self.used_by_kind, last_closes=self.last_closes)


class Visit(NamedTuple):
    """What to ask of Redis."""

    lease: Lease
    fill: Fill | None
    close: Close | None


class Moment(NamedTuple):
    now: float
    monotonic: float


@dataclass(slots=True, eq=False)
class Account:
    """It serves the exchanges that share one notice window."""

    campaign: Campaign
    key: int
    window: float
    ads: int = 0
    lease: Lease = field(default_factory=Lease)
    retired: Lease | None = None
    """The last lease, until Redis has been told to close it."""
    asked: Lease | None = None
    """A new lease whose answer has not come. It is asked for again, so that a stalled Redis grants only one."""
    balance: Balance = field(default_factory=Balance)
    lacked: int = 1
    """The last amount that the lease could not cover."""
    headroom: int = 0
    was_granted: bool = False
    retry_seconds: float = _QUICKEST_RETRY_SECONDS
    renew_at: float = -inf
    visit_at: float = -inf

    @property
    def highest_bid(self) -> int:
        return to_micros(min(self.campaign.value_cpm or inf, self.campaign.max_bid_cpm or inf))

    @property
    def open_leases(self) -> list[Lease]:
        return [lease for lease in (self.lease, self.retired) if lease and lease.granted]

    @property
    def next_bid_nanos(self) -> int:
        return min(self.lacked, self.highest_bid)

    def is_funded(self, monotonic: float) -> bool:
        lease = self.lease
        return monotonic < lease.expires and lease.granted - lease.used >= self.next_bid_nanos

    def plan_visit(self, moment: Moment, random: Random, *, is_hurried: bool, extra_idle_seconds: float) -> Visit:
        lease = self.lease
        close = self.retired.close() if self.retired else None
        if lease.is_worn(moment.monotonic) or moment.monotonic >= self.renew_at:
            self.headroom = lease.used
            if self.asked is None or moment.monotonic >= self.asked.expires:
                # At random, so that leases that were taken together are not renewed together.
                extra_seconds = 0 if lease.bids else extra_idle_seconds * random.uniform(0.5, 1.5)
                self.asked = self._new_lease(moment, new_block_id(random), extra_seconds)
            lease = self.asked
        elif is_hurried:
            self.headroom = max(self.headroom, 3 * lease.used)
        elif close and (self.is_funded(moment.monotonic) or not close.used_nanos):
            # Money that found no bid here is not taken straight back, since another process may have the traffic.
            return Visit(lease, fill=None, close=close)

        ahead = max(self.headroom, _BIDS_AHEAD * self.highest_bid, 4 * self.lacked)
        daily_budget = self.campaign.daily_budget
        fill = Fill(
            lease=lease.name,
            wanted_nanos=min(lease.used + ahead, _MOST_NANOS),
            least_nanos=self.lacked,
            useful_nanos=lease.used + self.next_bid_nanos,
            deadline=lease.deadline,
            budget_nanos=str(to_nanos(self.campaign.budget)),
            daily_budget_nanos=None if daily_budget is None else str(to_nanos(daily_budget)),
            now=int(moment.now),
            is_idle=self.was_granted and not self.lease.bids,
        )
        return Visit(lease, fill, close)

    def _new_lease(self, moment: Moment, lease_id: int, extra_seconds: float) -> Lease:
        rest_of_day = calendar_day(self.campaign, moment.now).end - moment.now
        seconds = min(LEASE_SECONDS + extra_seconds, rest_of_day)
        return Lease(
            id=lease_id,
            opened=moment.monotonic,
            expires=moment.monotonic + seconds,
            extra_seconds=extra_seconds,
            deadline=moment.now + seconds + self.window + 1,
        )

    def take_grant(self, visit: Visit, grant: Grant, monotonic: float) -> None:
        lease = visit.lease
        self.balance = grant.balance
        self.retired = None
        if lease is not self.lease:
            self._start_using(visit, grant)
        grew = grant.nanos > lease.granted
        if grew:
            self.was_granted = True
            lease.granted = grant.nanos
            lease.day = grant.day
            lease.low_water = (lease.used + grant.nanos) // 2

        self.visit_at = -inf if self.retired else self.renew_at
        if not self.is_funded(monotonic):
            self.retry_seconds = _QUICKEST_RETRY_SECONDS if grew else self._longer_retry(visit, grant)
            self.visit_at = min(self.visit_at, monotonic + self.retry_seconds)

    def _longer_retry(self, visit: Visit, grant: Grant) -> float:
        if visit.fill is None:
            return _SLOWEST_RETRY_SECONDS  # By then every other process has asked for what was given back.
        # With nothing reserved, no money can come back soon.
        slowest = _SLOWEST_RETRY_SECONDS + (0 if grant.balance.reserved else visit.lease.extra_seconds)
        return min(2 * self.retry_seconds, slowest)

    def _start_using(self, visit: Visit, grant: Grant) -> None:
        lease = visit.lease
        self.retired = self.lease if self.lease.granted else None
        self.lease = lease
        self.asked = None
        self.lacked = self.next_bid_nanos
        # When money is short, idle leases go back sooner, for a process that has traffic.
        is_short = visit.fill is not None and grant.nanos < visit.fill.wanted_nanos
        idle_seconds = _RENEW_USED_SECONDS if is_short else _RENEW_IDLE_SECONDS
        self.renew_at = min(lease.expires, lease.opened + idle_seconds + lease.extra_seconds)
