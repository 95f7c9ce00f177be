"""What runs in a bidding process and in a worker process."""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

from bidshade.bidder.setup import BidderSetup
from bidshade.campaigns.campaign import Configuration
from bidshade.clock import Clock
from bidshade.store.durability import GuardedStore
from bidshade.telemetry import Meter, start_logging


def _stop_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def run_bidder(setup: BidderSetup, redis_url: str, listener: socket.socket, meters: Any, row: int) -> None:
    """`meters` is the shared memory of all the processes' counters, and `row` this one's."""
    from bidshade.api.app import App
    from bidshade.api.server import Server
    from bidshade.bidder.process import REDIS_TIMEOUT_SECONDS, BidderProcess

    start_logging()
    _stop_with_parent()
    # A thread that loads a model would otherwise hold bids up for 5 ms at a time.
    sys.setswitchinterval(0.0002)

    meter = Meter(meters, row)

    def make_process() -> BidderProcess:
        store = GuardedStore(redis_url, REDIS_TIMEOUT_SECONDS)
        return BidderProcess(setup, store, meter, Clock(), Random())

    Server(App(make_process), meter).run([listener])


def run_worker(settings: Configuration, data_dir: Path, redis_url: str) -> None:
    from bidshade.worker import warm_up
    from bidshade.worker.process import Worker

    start_logging()
    _stop_with_parent()

    async def work() -> None:
        store = GuardedStore(redis_url, timeout_seconds=10)
        task = asyncio.create_task(Worker(store, settings, data_dir, Clock()).run())
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        with suppress(asyncio.CancelledError):
            await task
        await store.close()

    asyncio.run(work())
    if warm_up.is_running():
        os._exit(0)  # A usual exit would unload the compiler under the thread that is using it.
