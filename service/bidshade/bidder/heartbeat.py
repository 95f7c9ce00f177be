"""One round trip that tells the fleet how far this process has stored its events, and brings back what to follow."""

import asyncio
from dataclasses import dataclass, field
from math import inf

from bidshade.bidder.record_writer import RecordWriter
from bidshade.budget.exploration import ExplorationLeases
from bidshade.budget.leases import BudgetLeases
from bidshade.budget.ledger import Releasable
from bidshade.clock import Clock
from bidshade.notices.callbacks.monitor import CallbackMonitor
from bidshade.notices.writer import NoticeWriter
from bidshade.store import fleet
from bidshade.store.connection import Store
from bidshade.store.fleet import BidderReport, Fleet

BUSY_SECONDS = 0.1
_IDLE_SECONDS = 0.4


@dataclass(kw_only=True)
class Heartbeat:
    name: str
    partitions: int
    store: Store
    clock: Clock
    notices: NoticeWriter
    records: RecordWriter
    callbacks: CallbackMonitor
    leases: BudgetLeases
    exploration: ExplorationLeases
    fleet: Fleet | None = None
    """The last answer."""
    _last_beat: float = -inf
    _beating: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self._listening_since = self.clock.time()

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
                listening_since=self._listening_since,
                stored_through=min(now, self.notices.stored_through, self.records.stored_through),
                notice_gap=self.notices.notice_gap,
                leaving=leaving,
            )
            allowance = self.exploration.allowance
            # In this order: silence is judged up to `stored_through`, so what was heard by then goes first.
            commands = [
                self.callbacks.report(now),
                fleet.heartbeat(now, self.partitions, bidder=report),
                *self.exploration.report(leaving=leaving),
            ]
            callbacks_reply, fleet_reply, *_, grant = await self.store.run(commands)

            self._last_beat = self.clock.monotonic()
            if self.notices.notice_gap is report.notice_gap:
                self.notices.notice_gap = None
            allowance.granted += max(grant, 0)
            self.callbacks.follow(callbacks_reply)
            self.fleet = fleet.read(fleet_reply)
            self.leases.note_heartbeat(Releasable(self.fleet.releasable_through, self.callbacks.resumed))
