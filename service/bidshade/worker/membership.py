"""Workers share the partitions, and one of them leads the rounds.

This only saves work. Joins and rounds are committed by comparing with Redis, so two workers that
both think a job is theirs do no harm.
"""

import asyncio
import uuid

from bidshade.clock import Clock
from bidshade.config import Settings
from bidshade.store import fleet
from bidshade.store.connection import Store
from bidshade.store.fleet import Fleet, WorkerReport
from bidshade.store.jobs import Job

_BEAT_SECONDS = 0.25
_OPERATOR = "!"  # Sorts first, so an operator's command leads while it runs.


class Membership:
    def __init__(self, store: Store, settings: Settings, clock: Clock, *, is_operator: bool = False) -> None:
        self._store = store
        self._configured_partitions = settings.partitions
        self._clock = clock
        prefix = _OPERATOR if is_operator else ""
        self._name = f"{prefix}{int(clock.time())}-{uuid.uuid4().hex[:8]}"
        self._joined_through: dict[str, int] = {}
        self.fleet: Fleet
        self.has_joined_fleet = asyncio.Event()
        self.heartbeat = Job("the heartbeat", self.beat, _BEAT_SECONDS)

    def note_joined(self, partition: int, through: int) -> None:
        self._joined_through[str(partition)] = through

    async def beat(self) -> None:
        report = WorkerReport(self._name, self._joined_through)
        self._joined_through = {}
        self.fleet = fleet.read(await self._send(report))
        self.has_joined_fleet.set()

    async def leave(self) -> None:
        await self._send(WorkerReport(self._name, joined_through={}, leaving=True))

    async def _send(self, report: WorkerReport) -> bytes:
        command = fleet.heartbeat(self._clock.time(), self._configured_partitions, worker=report)
        return bytes(await self._store.one(command))

    @property
    def leads(self) -> bool:
        """The oldest worker does."""
        return min(self.fleet.workers) == self._name

    @property
    def partitions(self) -> range:
        """Those that this worker joins."""
        joiners = sorted(name for name in self.fleet.workers if not name.startswith(_OPERATOR))
        return range(joiners.index(self._name), self.fleet.partitions, len(joiners))
