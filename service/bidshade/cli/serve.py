"""`bidshade serve` and `bidshade worker`."""

import logging
import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from ipaddress import ip_address
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Annotated, Any

import typer

from bidshade.bidder.setup import BidderSetup
from bidshade.campaigns.campaign import Configuration
from bidshade.cli import options
from bidshade.cli.options import DEFAULT_DATA_DIR, Config, DataDir, RedisUrl
from bidshade.cli.private_redis import PrivateRedis, private_redis, running_url
from bidshade.cli.processes import run_bidder, run_worker
from bidshade.config import secret_from_environment
from bidshade.errors import InputError
from bidshade.openrtb.sellers import sellers_by_code
from bidshade.store import identity
from bidshade.telemetry import CELLS, start_logging

_log = logging.getLogger(__name__)
_SPAWN = multiprocessing.get_context("spawn")
_REDIS_PATIENCE_SECONDS = 10
_STOP_SECONDS = 25

Job = tuple[Callable[..., None], tuple[Any, ...]]


def _listen(host: str, port: int, settings: Configuration) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)[
            0
        ]
    except OSError as error:
        raise InputError(f"--host {host}: {error.strerror}") from None
    keyless = [seller.name for seller in sellers_by_code(settings).values() if not seller.key]
    if not ip_address(address[0]).is_loopback:
        if keyless:
            raise InputError(
                f"--host {host} is not loopback, so exchanges.{keyless[0]} needs a key or key_env: "
                "whoever can ask for a bid can also claim the win"
            )
        secret_from_environment("BIDSHADE_API_TOKEN")  # Refuses a short one.
        if not settings.public_url:
            raise InputError(f"--host {host} is not loopback, so public_url must say where exchanges send notices")
    try:
        listener = socket.create_server(address, family=family, backlog=4096)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener


def _meet_redis(url: str, settings: Configuration, data_dir: Path) -> None:
    """A process that has run here before starts without Redis, so that notices reach the spool."""
    known = identity.has_secrets(data_dir)
    try:
        options.with_store(
            url,
            settings,
            lambda store: identity.share_secrets(store, data_dir),
            patience_seconds=0 if known else _REDIS_PATIENCE_SECONDS,
            timeout_seconds=2,
        )
    except options.RedisAwayError as error:
        if not known:
            raise
        _log.error("%s; no bids until it is back", error)
    identity.read_secrets(data_dir)


def _supervise(jobs: dict[str, Job], redis: PrivateRedis | None, listener: socket.socket) -> None:
    """Keep every process running until a signal, then let them drain."""
    signals: list[int] = []
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, lambda number, _: signals.append(number))
    running: dict[str, BaseProcess] = {}
    try:
        while not signals:
            for name, (target, arguments) in jobs.items():
                if name in running and not running[name].is_alive():
                    _log.error("%s stopped with code %s and is started again", name, running.pop(name).exitcode)
                if name not in running:
                    running[name] = _SPAWN.Process(target=target, args=arguments, name=name)
                    running[name].start()
                    _log.info("%s has process id %d", name, running[name].pid)
            if redis and redis.revive():
                _log.error("Redis stopped and is started again")
            time.sleep(0.2)
    finally:
        listener.close()
        for process in running.values():
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for process in running.values():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()


def serve(
    config: Config = None,
    host: Annotated[str, typer.Option(envvar="BIDSHADE_HOST", help="Off loopback, exchanges need keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="BIDSHADE_PORT", min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Bidding processes; one a core.")] = 1,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    redis_url: RedisUrl = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave learning to `bidshade worker`.")] = False,
) -> None:
    """Answer bid requests and notices, and learn from them."""
    settings = options.load_configuration(config)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, settings))
        options.prepare(data_dir)
        start_logging()
        redis = None if redis_url else stack.enter_context(private_redis(data_dir))
        url = redis.url if redis else str(redis_url)
        _meet_redis(url, settings, data_dir)
        bound, port = listener.getsockname()[:2]
        address = f"http://[{bound}]:{port}" if ":" in bound else f"http://{bound}:{port}"
        setup = BidderSetup(
            settings=settings,
            has_config_file=options.config_path(config) is not None,
            data_dir=data_dir,
            public_url=settings.public_url or address,
        )
        meters = _SPAWN.RawArray("d", workers * CELLS)
        jobs: dict[str, Job] = {
            f"bidder-{row}": (run_bidder, (setup, url, listener, meters, row)) for row in range(workers)
        }
        if not no_worker:
            jobs["worker"] = (run_worker, (settings, data_dir, url))
        _log.info(
            "listening on %s; unless BIDSHADE_API_TOKEN is set, the token is in %s", address, data_dir / "api-token"
        )
        if settings.currency != "USD" and "USD" not in settings.rates:
            _log.warning("rates has no USD, so requests that name no currency get no bid")
        _supervise(jobs, redis, listener)
        _log.info("stopped")


def worker(config: Config = None, data_dir: DataDir = DEFAULT_DATA_DIR, redis_url: RedisUrl = None) -> None:
    """Join bids with outcomes, archive them, retrain and replan. Several workers share the joining."""
    settings, url = options.load_configuration(config), redis_url or running_url(data_dir)
    if url is None:
        raise InputError(f"give --redis-url: no `bidshade serve` is running a private Redis in {data_dir}")
    options.prepare(data_dir)
    options.with_store(url, settings, lambda store: store.ping(), patience_seconds=_REDIS_PATIENCE_SECONDS)
    run_worker(settings, data_dir, url)
