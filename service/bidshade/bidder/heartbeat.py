"""One round trip that tells the fleet how far this process has stored its events, and brings back what to follow."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Any

from bidshade.bidder.record_writer import RecordWriter
from bidshade.budget.exploration import ExplorationLeases
from bidshade.budget.leases import BudgetLeases
from bidshade.budget.witness import Witness
from bidshade.clock import Clock
from bidshade.config import Settings
from bidshade.notices.callbacks import health
from bidshade.notices.callbacks.monitor import CallbackMonitor
from bidshade.notices.writer import NoticeWriter
from bidshade.store import fleet
from bidshade.store.connection import Store
from bidshade.store.fleet import BidderReport, Fleet

BUSY_SECONDS = 0.1
_IDLE_SECONDS = 0.4
_CALLBACKS_SECONDS = 0.2


@dataclass(kw_only=True)
class Heartbeat:
    name: str
    settings: Settings
    store: Store
    clock: Clock
    notices: NoticeWriter
    records: RecordWriter
    callbacks: CallbackMonitor
    leases: BudgetLeases
    witness: Witness
    exploration: ExplorationLeases
    fleet: Fleet | None = None
    """The last answer."""
    _last_beat: float = -inf
    _last_callbacks: float = -inf
    _beating: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self._started = self.clock.monotonic()
        self._longest_window = max(map(self.settings.window, self.settings.exchanges))

    async def beat_if_due(self) -> None:
        has_news = self.exploration.has_news or self.callbacks.probes.wanted
        if has_news or self.clock.monotonic() - self._last_beat >= _IDLE_SECONDS:
            await self.beat()

    async def beat(self, *, leaving: bool = False) -> None:
        async with self._beating:
            now = self.clock.time()
            report = BidderReport(
                name=self.name,
                lost_records=self.records.lost_records,
                listening_since=now - (self.clock.monotonic() - self._started),
                stored_through=min(self._waited_through(), self.notices.stored_through, self.records.stored_through),
                notice_gap=self.notices.notice_gap,
                leaving=leaving,
            )
            with_callbacks = leaving or self.clock.monotonic() >= self._last_callbacks + _CALLBACKS_SECONDS
            if with_callbacks:
                # Silence is judged up to `stored_through`, so what was heard by then goes first.
                await self.callbacks.report(self.store, now)

            allowance = self.exploration.allowance
            look = health.LOOK if with_callbacks else []
            commands = [
                fleet.heartbeat(now, self.settings.partitions, bidder=report),
                *look,
                *self.exploration.report(leaving=leaving),
            ]
            fleet_reply, *replies, grant = await self.store.run(commands)

            self._last_beat = self.clock.monotonic()
            if self.notices.notice_gap is report.notice_gap:
                self.notices.notice_gap = None
            allowance.granted += max(grant, 0)
            self.fleet = fleet.read(fleet_reply)
            self.callbacks.last_gap = self.fleet.last_gap
            if with_callbacks:
                self._follow_callbacks(replies[: len(look)], self.fleet, now)

    def _follow_callbacks(self, histories: Sequence[Any], answer: Fleet, now: float) -> None:
        """Pass the callback rule's conclusions on to the bids, the leases and the journal."""
        self._last_callbacks = self._last_beat
        self.callbacks.follow(histories, now)
        self.leases.note_heartbeat(health.release_rules(self.callbacks.health.values(), answer.releasable_through))
        self.witness.wait_seconds = ceil(max(self._longest_window, self._longest_wait()))

    def _longest_wait(self) -> float:
        return max((known.wait_seconds for known in self.callbacks.health.values()), default=0)

    def _waited_through(self) -> float:
        return self.clock.earliest_time(waited_seconds=self._longest_wait())
