"""One bidding process: its parts, and the background jobs that keep them in step with Redis."""

import asyncio
import gc
import logging
from contextlib import suppress
from pathlib import Path
from time import monotonic, time

from bidshade.api.counters import Counters
from bidshade.api.notices import NoticeReader
from bidshade.api.playbook import Playbook
from bidshade.api.postbox import Postbox
from bidshade.api.probes import Probes
from bidshade.api.recorder import Recorder
from bidshade.api.wallet import LEASE_SECONDS, Serial, Wallet
from bidshade.auction.money import to_micros
from bidshade.campaigns.campaign import Configuration
from bidshade.openrtb.tokens import Signer
from bidshade.store import campaigns, identity, presence, traffic
from bidshade.store.connection import UNAVAILABLE, Store
from bidshade.store.ledger import Settled
from bidshade.store.presence import Fleet
from bidshade.store.retry import repeat
from bidshade.store.spool import Spool
from bidshade.telemetry import Meter

_log = logging.getLogger(__name__)
_REDIS_TIMEOUT_SECONDS = 1.5
_BUSY_BEAT_SECONDS, _IDLE_BEAT_SECONDS = 0.1, 0.4


class Service:
    def __init__(
        self, settings: Configuration, data_dir: Path, redis_url: str, public_url: str, meter: Meter, filed: bool
    ) -> None:
        self._unapplied = filed
        self.settings, self.data_dir = settings, data_dir
        self.step_micros = to_micros(settings.price_step_cpm)
        self.horizon_minutes = int(-(-settings.token_horizon_seconds // 60))
        self.secrets = identity.read_secrets(data_dir)
        self.store = Store(redis_url, _REDIS_TIMEOUT_SECONDS)
        self.counters = Counters(meter, settings)
        self.signer = Signer(self.secrets.signing_keys)
        self.reader = NoticeReader(settings, self.signer, self.counters)
        self._spool = Spool.create(data_dir / "spool")
        self.postbox = Postbox(self.store, settings, self._spool, self.counters)
        self.recorder = Recorder(self.store, settings, self._spool)
        self.serial = Serial()
        self.wallet = Wallet(self.store, map(settings.window, settings.exchanges))
        self.playbook = Playbook(self.store, settings, public_url, self.wallet, self.counters)
        self.fleet: Fleet | None = None
        self.paused = False
        self.settled = Settled(0, {})
        self.probes = Probes(settings)
        self.has_loaded = False
        self._started = time()
        self._last_beat = -float(LEASE_SECONDS)
        self._beating = asyncio.Lock()
        self._jobs: list[asyncio.Task[None]] = []

    def why_not_ready(self) -> str | None:
        if dead := [job.get_name() for job in self._jobs if job.done()]:
            return f"a background job stopped: {dead[0]}"
        return None if self.has_loaded else "waiting for Redis"

    @property
    def has_died(self) -> bool:
        return any(job.done() for job in self._jobs)

    @property
    def reaches_redis(self) -> bool:
        return monotonic() - self._last_beat < 2 * _REDIS_TIMEOUT_SECONDS

    async def start(self) -> None:
        with suppress(*UNAVAILABLE):
            await self.postbox.drain()
            await self.refresh()
        jobs = (
            ("the heartbeat", self._beat_if_due, _BUSY_BEAT_SECONDS, None),
            ("loading the plan and campaigns", self._follow, 0.05, None),
            ("leasing budget", lambda: self.wallet.refill(self.settled), 0.05, self.wallet.wake),
            ("sending bid records", self._send_records, 0.025, None),
            ("draining the spool", self.postbox.drain, 0.5, None),
        )
        self._jobs = [asyncio.create_task(repeat(*job), name=job[0]) for job in jobs]
        self._jobs.append(asyncio.create_task(self.postbox.run(), name="writing notices"))
        for job in self._jobs:
            job.add_done_callback(_report_death)
        # What is alive now stays alive. The collector would only pause bids to look at it again.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)

    async def refresh(self) -> None:
        """Catch up with Redis at once."""
        await self._beat()
        await self._follow()

    async def stop(self) -> None:
        """Called once the last request is answered: hand over the records and return the leases."""
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        self.wallet.follow({})
        try:
            await self._send_records()
            await self.postbox.drain()
            await self.wallet.refill(self.settled)
            await self._beat(leaving=True)
            self._spool.remove()
        except UNAVAILABLE as error:
            _log.error("stopping without Redis; the next start drains the spool: %s", error)
        await self.store.close()

    async def _follow(self) -> None:
        if self._unapplied:
            await identity.check(self.store, self.settings.currency)
            await campaigns.apply_file(self.store, self.settings.campaigns)
            self._unapplied = False
            await self._beat()
        if self.fleet:
            version = self.playbook.campaigns_version
            await self.playbook.follow(self.fleet)
            if version != self.playbook.campaigns_version or not self.has_loaded:
                await self.wallet.refill(self.settled)
                self.has_loaded = True

    async def _send_records(self) -> None:
        self.recorder.pack()
        await self.recorder.send()

    async def _beat_if_due(self) -> None:
        if self.playbook.explorer.has_news or self.probes.wanted or monotonic() - self._last_beat >= _IDLE_BEAT_SECONDS:
            await self._beat()

    async def _beat(self, *, leaving: bool = False) -> None:
        async with self._beating:
            now, postbox = time(), self.postbox
            deaf = postbox.deaf
            heard, asked = self.reader.heard(), self.probes.ask()
            allowance, leases = self.playbook.explorer.report(self._spool.name, leaving=leaving)
            # In this order: silence is judged up to `handed_over`, so what was heard by then goes first.
            kinds, fleet, *_, grant = await self.store.run(
                [
                    traffic.listen(now, heard, asked),
                    presence.look(
                        now,
                        self.settings.partitions,
                        bidder=self._spool.name,
                        listening_since=self._started,
                        handed_over=min(now, postbox.handed_over, self.recorder.handed_over),
                        deaf=deaf,
                        lost_records=self.recorder.lost,
                        leaving=leaving,
                    ),
                    *leases,
                ]
            )
            self._last_beat = monotonic()
            self.reader.forget_heard(now)
            postbox.deaf = None if postbox.deaf is deaf else postbox.deaf
            allowance.granted += max(grant, 0)
            self.fleet = presence.read_fleet(fleet)
            self.paused = self.fleet.paused
            known, permits = traffic.read(kinds)
            self.settled = Settled(self.fleet.settled, {kind.name: kind.resumed for kind in known if kind.resumed})
            self.probes.follow(known, {name: asked[name][0] for name in permits})


def _report_death(job: asyncio.Task[None]) -> None:
    if not job.cancelled():
        _log.critical("a background job stopped: %s", job.get_name(), exc_info=job.exception())
