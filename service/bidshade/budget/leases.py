"""This process's leases of campaign budget. A bid draws on them without waiting for Redis."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from random import Random
from typing import NamedTuple

from msgspec import Struct

from bidshade.auction.money import to_micros, to_nanos
from bidshade.budget import ledger
from bidshade.budget.bid_ids import new_block_id
from bidshade.budget.ledger import Balance, Close, Fill, Releasable
from bidshade.budget.pacing import budget_day
from bidshade.campaigns.campaign import Campaign, stable_key
from bidshade.clock import Clock
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.tokens import BIDS_A_LEASE
from bidshade.store.connection import Command, Store

LEASE_SECONDS = 8
SWEEP_SECONDS = 0.05
_RENEW_USED_SECONDS = 2.0
_RENEW_IDLE_SECONDS = 6.0
_OUT_OF_TOUCH_SECONDS = 3.0
_BIDS_AHEAD = 4096
_MOST_NANOS = 10**15  # Exact in a Lua number.
_VISITS_AT_ONCE = 32
"""Bids go on between two round trips."""
_QUICKEST_RETRY_SECONDS = 0.02
_SLOWEST_RETRY_SECONDS = 1.0


class FundedCampaign(NamedTuple):
    key: int
    campaign: Campaign
    ads: int


class Reservation(Struct, gc=False):
    bid_id: int
    day: int


@dataclass(slots=True)
class _Lease:
    id: int = 0
    day: int = 0
    opened: float = 0
    expires: float = -inf
    """This and `opened` are on the monotonic clock."""
    deadline: float = 0
    """When Redis may take it back if this process dies."""
    granted: int = 0
    used: int = 0
    low_water: int = 0
    """More is asked for once `used` passes this."""
    bids: int = 0
    last_closes: int = 0

    def is_worn(self, monotonic: float) -> bool:
        """A lease that has bids is replaced soon, so that their money is freed soon after their window."""
        return self.bids > BIDS_A_LEASE // 2 or (self.bids > 0 and monotonic >= self.opened + _RENEW_USED_SECONDS)

    def close(self) -> Close:
        return Close(self.id, self.used, self.last_closes)


@dataclass(slots=True, eq=False)
class _Account:
    """A campaign's money for the exchanges that share one notice window."""

    campaign: Campaign
    key: int
    window: float
    ads: int = 0
    lease: _Lease = field(default_factory=_Lease)
    retired: _Lease | None = None
    """The last lease, until Redis has been told to close it."""
    asked: _Lease | None = None
    """A new lease whose answer has not come. It is asked for again, so that a stalled Redis grants only one."""
    balance: Balance = field(default_factory=Balance)
    lacked: int = 1
    """The last amount that the lease could not cover."""
    headroom: int = 0
    retry_seconds: float = _QUICKEST_RETRY_SECONDS
    renew_at: float = -inf
    visit_at: float = -inf

    @property
    def highest_bid(self) -> int:
        return to_micros(min(self.campaign.value_cpm or inf, self.campaign.max_bid_cpm or inf))

    @property
    def open_leases(self) -> list[_Lease]:
        return [lease for lease in (self.lease, self.retired) if lease and lease.granted]

    def is_funded(self, monotonic: float) -> bool:
        lease = self.lease
        return monotonic < lease.expires and lease.granted - lease.used >= min(self.lacked, self.highest_bid)


class _Visit(NamedTuple):
    lease: _Lease
    wanted: int
    command: Command


class BudgetLeases:
    def __init__(self, store: Store, windows: Iterable[float], clock: Clock, random: Random) -> None:
        self._store = store
        self._clock = clock
        self._random = random
        self._accounts: dict[float, dict[int, _Account]] = {window: {} for window in windows}
        self._funded_ads = dict.fromkeys(self._accounts, 0)
        self._closing: list[_Account] = []
        self._urgent: dict[_Account, None] = {}
        self._next_sweep = -inf
        self._visiting = asyncio.Lock()
        self._releasable = Releasable(0, {})
        self._last_heartbeat = -inf
        self.wake = asyncio.Event()
        """Set when `refill` has work that should not wait."""

    def note_heartbeat(self, releasable: Releasable) -> None:
        self._releasable = releasable
        self._last_heartbeat = self._clock.monotonic()

    @property
    def reaches_redis(self) -> bool:
        return self._clock.monotonic() - self._last_heartbeat < _OUT_OF_TOUCH_SECONDS

    @property
    def shortage(self) -> NoBid:
        return NoBid.BUDGET_SPENT if self.reaches_redis else NoBid.NO_LEASE

    def funded_ads(self, window_seconds: float) -> int:
        return self._funded_ads[window_seconds]

    def reserve(self, campaign_key: int, window_seconds: float, cost_nanos: int, closes: int) -> Reservation | None:
        account = self._accounts[window_seconds][campaign_key]
        lease = account.lease
        monotonic = self._clock.monotonic()
        if monotonic >= lease.expires or lease.used + cost_nanos > lease.granted:
            if monotonic < lease.expires:
                account.lacked = cost_nanos
            self._update_funded(account, monotonic)
            self._hurry(account)
            return None
        reservation = Reservation(bid_id=lease.id * BIDS_A_LEASE + lease.bids, day=lease.day)
        lease.bids += 1
        lease.used += cost_nanos
        lease.last_closes = closes
        if lease.bids == BIDS_A_LEASE:
            lease.expires = -inf
        if lease.used > lease.low_water or lease.bids > BIDS_A_LEASE // 2:
            lease.low_water = lease.granted
            self._hurry(account)
        return reservation

    def balances(self) -> dict[int, Balance]:
        """Of the campaigns that hold money here, as of each one's last visit."""
        accounts = next(iter(self._accounts.values()))
        return {key: account.balance for key, account in accounts.items()}

    async def read_balances(self, campaigns: Sequence[Campaign]) -> list[Balance]:
        """From Redis, after freeing what is due."""
        now = self._clock.time()
        balances = []
        for start in range(0, len(campaigns), _VISITS_AT_ONCE):
            commands = [self._inspect(campaign, now) for campaign in campaigns[start : start + _VISITS_AT_ONCE]]
            balances += [ledger.read_lease(reply)[1] for reply in await self._store.run(commands)]
        return balances

    def _inspect(self, campaign: Campaign, now: float) -> Command:
        key = stable_key(campaign.id)
        accounts = [each[key] for each in self._accounts.values() if key in each]
        used = {lease.id: lease.used for account in accounts for lease in account.open_leases}
        return ledger.inspect(key, budget_day(campaign, now).number, self._releasable, used)

    def follow(self, campaigns: Sequence[FundedCampaign]) -> None:
        """Hold money for these campaigns and no others."""
        monotonic = self._clock.monotonic()
        terms = {each.key: _terms(each.campaign) for each in campaigns}
        for window, accounts in self._accounts.items():
            for key, account in list(accounts.items()):
                # A lease that was taken under a larger budget must not be spent.
                if terms.get(key) != _terms(account.campaign):
                    account.ads = 0
                    self._closing.append(accounts.pop(key))
            self._funded_ads[window] = 0
            for key, campaign, ads in campaigns:
                account = accounts.setdefault(key, _Account(campaign, key, window))
                account.campaign = campaign
                account.ads = ads
                self._update_funded(account, monotonic)
        self._next_sweep = -inf
        self.wake.set()

    async def refill(self) -> None:
        """Visit Redis for each account that is due. Those that are running dry go first."""
        async with self._visiting:
            await self._close_dropped()
            due = self._sweep()
            while due or self._urgent:
                hurried = list(self._urgent)[:_VISITS_AT_ONCE]
                for account in hurried:
                    del self._urgent[account]
                group = dict.fromkeys(hurried + due[:_VISITS_AT_ONCE])
                del due[:_VISITS_AT_ONCE]
                await self._visit([account for account in group if account.ads], hurried)

    def _hurry(self, account: _Account) -> None:
        self._urgent[account] = None
        self.wake.set()

    def _update_funded(self, account: _Account, monotonic: float) -> None:
        if account.is_funded(monotonic):
            self._funded_ads[account.window] |= account.ads
        else:
            self._funded_ads[account.window] &= ~account.ads

    def _sweep(self) -> list[_Account]:
        monotonic = self._clock.monotonic()
        if monotonic < self._next_sweep:
            return []
        self._next_sweep = monotonic + SWEEP_SECONDS
        return [
            account
            for accounts in self._accounts.values()
            for account in accounts.values()
            if monotonic >= account.visit_at or account.lease.is_worn(monotonic)
        ]

    async def _visit(self, accounts: list[_Account], hurried: list[_Account]) -> None:
        visits = [self._plan(account, is_hurried=account in hurried) for account in accounts]
        replies = await self._store.attempt([visit.command for visit in visits])
        failure = None
        for account, visit, reply in zip(accounts, visits, replies, strict=True):
            if isinstance(reply, Exception):
                failure = reply
            else:
                self._take_grant(account, visit, *ledger.read_lease(reply))
        if failure:
            self._urgent.clear()
            raise failure

    def _plan(self, account: _Account, *, is_hurried: bool) -> _Visit:
        monotonic = self._clock.monotonic()
        lease = account.lease
        close = account.retired.close() if account.retired else None
        if lease.is_worn(monotonic) or monotonic >= account.renew_at:
            account.headroom = lease.used
            if account.asked is None or monotonic >= account.asked.expires:
                account.asked = self._new_lease(account)
            lease = account.asked
        elif is_hurried:
            account.headroom = max(account.headroom, 3 * lease.used)
        elif close and account.is_funded(monotonic):
            return _Visit(lease, lease.granted, ledger.lease(account.key, lease.day, self._releasable, close=close))

        ahead = max(account.headroom, _BIDS_AHEAD * account.highest_bid, 4 * account.lacked)
        daily_budget = account.campaign.daily_budget
        fill = Fill(
            lease=lease.id,
            wanted_nanos=min(lease.used + ahead, _MOST_NANOS),
            least_nanos=account.lacked,
            deadline=lease.deadline,
            budget_nanos=str(to_nanos(account.campaign.budget)),
            daily_budget_nanos=daily_budget is not None and str(to_nanos(daily_budget)),
            now=int(self._clock.time()),
        )
        return _Visit(lease, fill.wanted_nanos, ledger.lease(account.key, lease.day, self._releasable, fill, close))

    def _new_lease(self, account: _Account) -> _Lease:
        now = self._clock.time()
        monotonic = self._clock.monotonic()
        day = budget_day(account.campaign, now)
        seconds = min(LEASE_SECONDS, day.end - now)
        return _Lease(
            id=new_block_id(self._random),
            day=day.number,
            opened=monotonic,
            expires=monotonic + seconds,
            deadline=now + seconds + account.window + 1,
        )

    def _take_grant(self, account: _Account, visit: _Visit, granted: int, balance: Balance) -> None:
        monotonic = self._clock.monotonic()
        lease = visit.lease
        account.balance = balance
        account.retired = None
        if lease is not account.lease:
            account.retired = account.lease if account.lease.granted else None
            account.lease = lease
            account.asked = None
            account.lacked = min(account.lacked, account.highest_bid)
            # When money is short, idle leases go back sooner, for a process that has traffic.
            idle_seconds = _RENEW_IDLE_SECONDS if granted == visit.wanted else _RENEW_USED_SECONDS
            account.renew_at = min(lease.expires, lease.opened + idle_seconds)
        grew = granted > lease.granted
        if grew:
            lease.granted = granted
            lease.low_water = (lease.used + granted) // 2
        self._update_funded(account, monotonic)

        account.visit_at = -inf if account.retired else account.renew_at
        if not account.is_funded(monotonic):
            backed_off = min(2 * account.retry_seconds, _SLOWEST_RETRY_SECONDS)
            account.retry_seconds = _QUICKEST_RETRY_SECONDS if grew else backed_off
            account.visit_at = min(account.visit_at, monotonic + account.retry_seconds)

    async def _close_dropped(self) -> None:
        dropped = self._closing[:]
        commands = [
            ledger.lease(account.key, lease.day, self._releasable, close=lease.close())
            for account in dropped
            for lease in account.open_leases
        ]
        await self._store.run(commands)
        del self._closing[: len(dropped)]


def _terms(campaign: Campaign) -> tuple[object, ...]:
    return campaign.budget, campaign.daily_budget, campaign.timezone
