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
from types import FrameType
from typing import Any

from bidshade.bidder.setup import BidderSetup
from bidshade.campaigns.campaign import Configuration
from bidshade.clock import Clock
from bidshade.store.connection import Store
from bidshade.telemetry import Meter, start_logging

_LAME_DUCK_SECONDS = 1
"""Busy connections are told to close during this time, so that none is closed with a request on its way."""
_DRAIN_SECONDS = 10
_KEEP_ALIVE_SECONDS = 620
"""`LeanProtocol` sets this timer only after a pipelined or large request. Load balancers close sooner."""


def _stop_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def run_bidder(setup: BidderSetup, redis_url: str, listener: socket.socket, meters: Any, row: int) -> None:
    """`meters` is the shared memory of all the processes' counters, and `row` this one's."""
    import uvicorn

    from bidshade.api.app import App
    from bidshade.api.lean_protocol import LeanProtocol
    from bidshade.bidder.process import REDIS_TIMEOUT_SECONDS, BidderProcess

    start_logging()
    _stop_with_parent()
    # A thread that loads a model would otherwise hold bids up for 5 ms at a time.
    sys.setswitchinterval(0.0002)

    def make_process() -> BidderProcess:
        return BidderProcess(setup, Store(redis_url, REDIS_TIMEOUT_SECONDS), Meter(meters, row), Clock(), Random())

    app = App(make_process)

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            # Unlike uvicorn's own, a second signal does not cut the drain short.
            self.should_exit = True

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Refuse new connections first. Closing later would reset those that the lame duck sends back.
            for accepting in self.servers:
                accepting.close()
            listener.close()
            await super().shutdown()

    config = uvicorn.Config(
        app,
        interface="asgi3",
        loop="uvloop",
        http=LeanProtocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=_LAME_DUCK_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = Server(config)
    app.in_progress = server.server_state.tasks
    server.run([listener])


def run_worker(settings: Configuration, data_dir: Path, redis_url: str) -> None:
    from bidshade.worker.process import Worker

    start_logging()
    _stop_with_parent()

    async def work() -> None:
        store = Store(redis_url, timeout_seconds=10)
        task = asyncio.create_task(Worker(store, settings, data_dir, Clock()).run())
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        with suppress(asyncio.CancelledError):
            await task
        await store.close()

    asyncio.run(work())
