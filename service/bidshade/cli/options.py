"""The options that the service's commands share, and what each does first with them."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from bidshade import config
from bidshade.campaigns.campaign import Configuration
from bidshade.errors import InputError
from bidshade.store import identity
from bidshade.store.connection import UNAVAILABLE, Store

T = TypeVar("T")
DEFAULT_CONFIG = Path("bidshade.toml")
DEFAULT_DATA_DIR = Path("bidshade-data")

Config = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="BIDSHADE_CONFIG", metavar="FILE", help=f"By default {DEFAULT_CONFIG}, if present."
    ),
]
DataDir = Annotated[
    Path,
    typer.Option("--data-dir", envvar="BIDSHADE_DATA_DIR", metavar="DIR", help="Archive, spool and private Redis."),
]
RedisUrl = Annotated[
    str | None,
    typer.Option("--redis-url", envvar="BIDSHADE_REDIS_URL", metavar="URL", help="By default a private Redis."),
]


class RedisAwayError(InputError):
    pass


def config_path(path: Path | None) -> Path | None:
    return path or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)


def load_configuration(path: Path | None) -> Configuration:
    path = config_path(path)
    return config.load(path, Configuration) if path else Configuration()


def has_private_redis(data_dir: Path) -> bool:
    return (data_dir / "redis").is_dir()


def prepare(data_dir: Path) -> None:
    try:
        data_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--data-dir {data_dir}: {error.strerror}") from None
    if not os.access(data_dir, os.W_OK):
        raise InputError(f"--data-dir {data_dir}: not writable")


def with_store(
    url: str,
    settings: config.Settings,
    job: Callable[[Store], Awaitable[T]],
    *,
    read_only: bool = False,
    patience_seconds: float = 0,
    timeout_seconds: float = 30,
) -> T:
    """Run `job` on a Redis that agrees with the settings, waiting a while for one that is still starting."""

    meet = identity.check if read_only else identity.claim
    deadline = time.monotonic() + patience_seconds

    async def wait_for(store: Store) -> None:
        while True:
            try:
                return await meet(store, settings.currency)
            except UNAVAILABLE:
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(0.1)

    async def run() -> T:
        store = Store(url, timeout_seconds)
        try:
            await wait_for(store)
            return await job(store)
        except UNAVAILABLE as error:
            raise RedisAwayError(f"cannot use Redis: {error}") from None
        finally:
            await store.close()

    return asyncio.run(run())
