"""What goes wrong. Each fault returns once its cause is gone; recovering is left to bidshade."""

import asyncio
import os
import resource
import signal
from collections import Counter
from contextlib import suppress
from time import sleep, time

from msgspec.structs import replace

from bidshade.shading.inference import model_of_file
from bidshade.store import releases
from bidshade.store.connection import Store
from bidshade.store.drafts import Draft
from bidshade.store.models import Model, ModelNote
from tests.deployment import wait_for
from tests.faults.market import WINDOW_SECONDS

_WORKER_TIMEOUT_SECONDS = 6


class Faults:
    def __init__(self, rig, exchange):
        self._rig, self._exchange = rig, exchange
        self.counts = Counter()
        self.bidder_kills = []
        """The times."""
        self.supervised_kills = 0
        self.corrupt_rounds = []

    def cause(self, fault, rng):
        fault(self, rng)
        self.counts[fault.__name__] += 1

    def _kill(self, host):
        self.bidder_kills.append(time())
        host.kill()

    def kill_bidder(self, rng):
        """`serve` starts another."""
        host = self._rig.hosts[0]
        self.bidder_kills.append(time())
        self.supervised_kills += 1
        os.kill(rng.choice(self._rig.bidders(host)), signal.SIGKILL)

    def kill_host(self, rng):
        """`serve` with its bidding processes."""
        host = rng.choice(self._rig.hosts)
        self._kill(host)
        host.start()

    def kill_redis(self, rng):
        self._rig.redis.kill()
        sleep(rng.uniform(0, 0.5))
        self._rig.redis.start()

    def stall_redis(self, rng):
        """Longer than the bidders' time-out, so that Redis later runs commands that they have given up on."""
        self._rig.redis.signal(signal.SIGSTOP)
        sleep(rng.uniform(2, 4))
        self._rig.redis.signal(signal.SIGCONT)

    def outage(self, rng):
        """Redis is gone for longer than the window, and bidders die with acknowledged notices in their spools.

        One has a neighbour to drain its spool. The other is alone on its host, which comes back after Redis.
        """
        rig = self._rig
        rig.redis.kill()
        sleep(1)
        self.kill_bidder(rng)
        sleep(WINDOW_SECONDS + rng.uniform(0.5, 1))
        self._kill(rig.hosts[1])
        rig.redis.start()
        sleep(1)
        rig.hosts[1].start()

    def full_disk(self, rng):
        """No file can grow, for Redis and for the first host's bidders and worker. Redis then exits by itself."""
        rig = self._rig
        pids = [*rig.bidders(rig.hosts[0]), rig.workers[0].popen.pid]
        before = resource.getrlimit(resource.RLIMIT_FSIZE)

        def limit(pids, size):
            for pid in pids:
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))

        limit(pids, 0)
        sleep(rng.uniform(0.5, 1))
        limit([rig.redis.popen.pid], 0)
        rig.redis.popen.wait(30)
        refused, deadline = self._exchange.statuses["notice", 503], time() + 5
        while self._exchange.statuses["notice", 503] == refused and time() < deadline:
            sleep(0.05)
        sleep(0.7)
        limit(pids, before[0])
        rig.redis.start()

    def corrupt_model(self, rng):
        """Publish a round whose model is damaged, until a bidding process has tried to load one."""

        async def publish():
            store = Store(self._rig.redis.url)
            try:
                release = await releases.read(store)
                state = await releases.read_state_chain(store)
                last, version = release.header, release.header.newest_version + 1
                header = replace(
                    last, round=last.round + 1, published=time(), model_version=version, newest_version=version
                )
                graph = release.model.arrays["graph"].tobytes() if release.model.arrays else b""
                note = ModelNote(version=version, created=time(), source="imported", report={})
                model = Model(note, model_of_file(graph[: len(graph) // 2] + rng.randbytes(64)))
                for _ in range(2):  # As two leaders would.
                    draft = await Draft.open(store)
                    await draft.add_model(model)
                    if await draft.publish(header, plan=release.plan, clicks=release.clicks, state=state):
                        self.corrupt_rounds.append(header.round)
            finally:
                await store.close()

        def failures():
            return sum(host.metric("bidshade_release_load_failures_total") for host in self._rig.hosts)

        def is_refused():
            asyncio.run(publish())
            sleep(0.6)
            return failures() > before

        before = failures()
        wait_for(is_refused, what="a bidding process to refuse the corrupt model")

    def _catch_joining(self, number):
        """Between writing a join's files and moving them into the archive."""
        staging = self._rig.folders[number] / "staging"
        before = set(staging.glob("[!.]*"))
        _catch(lambda: set(staging.glob("[!.]*")) - before)

    def _catch_leading(self, _):
        """Between reading a round's training batches and publishing it."""
        rig = self._rig
        before = rig.attempt(rig.count_training_batches) or 0

        def has_begun():
            nonlocal before
            last, before = before, rig.attempt(rig.count_training_batches) or before
            return before < last

        _catch(has_begun)

    def kill_and_stall_workers(self, rng):
        """The survivor leads the rounds. It is then stopped until the other has taken over, and wakes up mid-job."""
        workers = self._rig.workers
        killed, stalled = rng.sample(range(len(workers)), 2)
        self._catch_joining(killed)
        assert workers[killed].popen.poll() is None, f"a worker stopped by itself: {workers[killed].log}"
        workers[killed].kill()
        workers[killed].start()
        sleep(2)
        (self._catch_joining, self._catch_leading)[self.counts["kill_and_stall_workers"] % 2](stalled)
        workers[stalled].signal(signal.SIGSTOP)
        sleep(_WORKER_TIMEOUT_SECONDS + 2)
        workers[stalled].signal(signal.SIGCONT)


def _catch(happens):
    """Return the moment that it happens, or soon anyway."""
    deadline = time() + 3
    while time() < deadline and not happens():
        sleep(0.001)


IN_TURN = (
    Faults.kill_bidder,
    Faults.kill_host,
    Faults.kill_redis,
    Faults.stall_redis,
    Faults.outage,
    Faults.full_disk,
    Faults.corrupt_model,
)
"""One at a time, while the workers' faults go on beside them."""
