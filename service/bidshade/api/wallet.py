"""This process's leases of campaign budget. A bid draws on them without waiting for Redis."""

import asyncio
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import monotonic, time

from bidshade.auction.money import to_micros, to_nanos
from bidshade.budget.pacing import budget_day
from bidshade.campaigns.campaign import Campaign
from bidshade.openrtb.tokens import SEQUENCE_BITS
from bidshade.store import ledger
from bidshade.store.connection import Command, Store
from bidshade.store.ledger import Balance, Close, Fill, Settled

LEASE_SECONDS = 8
_RENEW_USED, _RENEW_IDLE = 2.0, 6.0
_BIDS_A_LEASE = 1 << SEQUENCE_BITS
_FIRST_BIDS = 4096
_MOST_NANOS = 10**15  # Exact in a Lua number.
_VISITS_AT_ONCE = 32
_QUICKEST_RETRY, _SLOWEST_RETRY = 0.02, 1.0


@dataclass(slots=True)
class Lease:
    day: int = 0
    expires: float = 0
    """On this process's monotonic clock."""
    deadline: float = 0
    """When Redis may take it back if this process dies."""
    id: int = field(default_factory=lambda: secrets.randbits(63 - SEQUENCE_BITS))
    opened: float = field(default_factory=monotonic)
    granted: int = 0
    used: int = 0
    low_water: int = 0
    bids: int = 0
    last_closes: int = 0

    def next_id(self) -> int:
        """A new bid's id, or 0 if the lease has none left."""
        if self.bids == _BIDS_A_LEASE:
            self.expires = 0
            return 0
        self.bids += 1
        return self.id << SEQUENCE_BITS | self.bids - 1


class Serial:
    """Ids for decisions that spend none of our campaigns' money."""

    def __init__(self) -> None:
        self._lease = Lease()

    def next_id(self) -> int:
        while not (number := self._lease.next_id()):
            self._lease = Lease()
        return number


@dataclass(slots=True, eq=False)
class Account:
    """A campaign's money for the exchanges that share one notice window."""

    campaign: Campaign
    key: int
    window: float
    ads: int = 0
    lease: Lease = field(default_factory=Lease)
    retired: Lease | None = None
    asked: Lease | None = None
    """A new lease whose answer has not come. It is asked for again, so that a stalled Redis grants only one."""
    balance: Balance = field(default_factory=Balance)
    lacked: int = 1
    """The last amount that the lease could not cover."""
    headroom: int = 0
    retry_seconds: float = _QUICKEST_RETRY
    renew_at: float = 0
    visit_at: float = 0

    @property
    def highest_bid(self) -> int:
        return to_micros(min(cpm for cpm in (self.campaign.value_cpm, self.campaign.max_bid_cpm) if cpm))


class Wallet:
    def __init__(self, store: Store, windows: Iterable[float]) -> None:
        self._store = store
        self.accounts: dict[float, dict[int, Account]] = {window: {} for window in windows}
        self.funded = dict.fromkeys(self.accounts, 0)
        """For each window, the set of ads whose campaign has money in hand."""
        self.wake = asyncio.Event()
        self._closing: list[Account] = []
        self._urgent: set[Account] = set()
        self._next_sweep = 0.0
        self._visiting = asyncio.Lock()

    def reserve(self, account: Account, nanos: int, closes: int, clock: float) -> bool:
        lease = account.lease
        if clock >= lease.expires or lease.used + nanos > lease.granted:
            if clock < lease.expires:
                account.lacked = nanos
            self._mark(account, clock)
            self._hurry(account)
            return False
        lease.used += nanos
        lease.last_closes = closes
        if lease.used > lease.low_water or lease.bids > _BIDS_A_LEASE // 2:
            lease.low_water = lease.granted
            self._hurry(account)
        return True

    def used(self, campaign: int) -> dict[int, int]:
        """What each of the campaign's leases in this process has reserved."""
        accounts = (each[campaign] for each in self.accounts.values() if campaign in each)
        return {lease.id: lease.used for a in accounts for lease in (a.lease, a.retired) if lease}

    def _hurry(self, account: Account) -> None:
        self._urgent.add(account)
        self.wake.set()

    def _mark(self, account: Account, clock: float) -> None:
        lease = account.lease
        if clock < lease.expires and lease.granted - lease.used >= min(account.lacked, account.highest_bid):
            self.funded[account.window] |= account.ads
        else:
            self.funded[account.window] &= ~account.ads

    def follow(self, campaigns: dict[int, tuple[Campaign, int]]) -> None:
        """Hold money for these campaigns and no others. Each comes under its key, with its set of ads."""
        clock = monotonic()
        for window, accounts in self.accounts.items():
            for key, account in list(accounts.items()):
                # A lease that was taken under a larger budget must not be spent.
                if key not in campaigns or _terms(campaigns[key][0]) != _terms(account.campaign):
                    account.ads = 0
                    self._closing.append(accounts.pop(key))
            self.funded[window] = 0
            for key, (campaign, ads) in campaigns.items():
                account = accounts.setdefault(key, Account(campaign, key, window))
                account.campaign, account.ads = campaign, ads
                self._mark(account, clock)
        self._next_sweep = 0
        self.wake.set()

    async def refill(self, settled: Settled) -> None:
        """Visit Redis for each account that is due, a few at a time so that bids go on in between."""
        async with self._visiting:
            await self._close_dropped(settled)
            clock = monotonic()
            due = []
            if clock >= self._next_sweep:
                self._next_sweep = clock + 0.05
                due = [a for accounts in self.accounts.values() for a in accounts.values() if self._is_due(a, clock)]
            while due or self._urgent:
                hurried = [self._urgent.pop() for _ in range(min(len(self._urgent), _VISITS_AT_ONCE))]
                group = {*hurried, *(due.pop() for _ in range(min(len(due), _VISITS_AT_ONCE)))}
                await self._visit([account for account in group if account.ads], set(hurried), settled)

    @staticmethod
    def _is_due(account: Account, clock: float) -> bool:
        lease = account.lease
        return clock >= account.visit_at or (lease.bids > 0 and clock >= lease.opened + _RENEW_USED)

    async def _visit(self, accounts: list[Account], hurried: set[Account], settled: Settled) -> None:
        clock, now = monotonic(), time()
        plans = [self._plan(account, account in hurried, settled, clock, now) for account in accounts]
        replies = await self._store.attempt([command for *_, command in plans])
        for account, (lease, wanted, _), reply in zip(accounts, plans, replies, strict=True):
            if not isinstance(reply, Exception):
                self._take(account, lease, wanted, *ledger.read_lease(reply))
        for reply in replies:
            if isinstance(reply, Exception):
                self._urgent.clear()
                raise reply

    def _plan(
        self, account: Account, hurried: bool, settled: Settled, clock: float, now: float
    ) -> tuple[Lease, int, Command]:
        lease, campaign, close = account.lease, account.campaign, _close(account.retired)
        aged = lease.bids > _BIDS_A_LEASE // 2 or (lease.bids and clock >= lease.opened + _RENEW_USED)
        if aged or clock >= account.renew_at:
            account.headroom = lease.used
            day, _, day_ends = budget_day(campaign, now)
            seconds = min(LEASE_SECONDS, day_ends - now)
            if account.asked is None or clock >= account.asked.expires:
                account.asked = Lease(day, clock + seconds, now + seconds + account.window + 1)
            lease = account.asked
        elif hurried:
            account.headroom = max(account.headroom, 3 * lease.used)
        elif close and self.funded[account.window] & account.ads:
            return lease, lease.granted, ledger.lease(account.key, lease.day, settled, close=close)
        ahead = max(account.headroom, _FIRST_BIDS * account.highest_bid, 4 * account.lacked)
        wanted = min(lease.used + ahead, _MOST_NANOS)
        daily = campaign.daily_budget is not None and str(to_nanos(campaign.daily_budget))
        fill = Fill(lease.id, wanted, account.lacked, lease.deadline, str(to_nanos(campaign.budget)), daily, int(now))
        return lease, wanted, ledger.lease(account.key, lease.day, settled, fill, close)

    def _take(self, account: Account, lease: Lease, wanted: int, granted: int, balance: Balance) -> None:
        clock, grew = monotonic(), granted > lease.granted
        account.balance, account.retired = balance, None
        if lease is not account.lease:
            account.retired, account.lease = account.lease if account.lease.granted else None, lease
            account.asked, account.lacked = None, min(account.lacked, account.highest_bid)
            # When money is short, idle leases go back sooner, for a process that has traffic.
            account.renew_at = min(lease.expires, lease.opened + (_RENEW_IDLE if granted == wanted else _RENEW_USED))
        if grew:
            lease.granted, lease.low_water = granted, (lease.used + granted) // 2
        account.visit_at = account.renew_at
        self._mark(account, clock)
        if account.retired:
            account.visit_at = 0
        if not self.funded[account.window] & account.ads:
            account.retry_seconds = _QUICKEST_RETRY if grew else min(2 * account.retry_seconds, _SLOWEST_RETRY)
            account.visit_at = min(account.visit_at, clock + account.retry_seconds)

    async def _close_dropped(self, settled: Settled) -> None:
        dropped = self._closing[:]
        leases = [(a.key, lease) for a in dropped for lease in (a.lease, a.retired) if lease and lease.granted]
        await self._store.run([ledger.lease(key, lease.day, settled, close=_close(lease)) for key, lease in leases])
        del self._closing[: len(dropped)]


def _terms(campaign: Campaign) -> tuple[object, ...]:
    return campaign.budget, campaign.daily_budget, campaign.timezone


def _close(lease: Lease | None) -> Close | None:
    return Close(lease.id, lease.used, lease.last_closes) if lease else None
