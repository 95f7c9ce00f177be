"""Whether a Redis keeps what it is given. A lost key is lost spend, or a notice that is charged again.

It asks with INFO, because hosted services often disable CONFIG.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis.exceptions import RedisError

from bidshade.errors import InputError
from bidshade.store.connection import UNAVAILABLE, Command, ServerInfo, Store
from bidshade.store.jobs import stop_if_cancelled

_log = logging.getLogger(__name__)
_RECHECK_SECONDS = 2


def _why_unfit(primaries: dict[str, ServerInfo]) -> str | None:
    """The `volatile-` policies evict keys that expire, as the duplicate checks do.

    A policy does nothing while there is no `maxmemory`, but a hosted service may set one at any time.
    """
    for name, info in primaries.items():
        policy = info.get("maxmemory_policy", "noeviction")
        if policy != "noeviction":
            return (
                f"{name} has maxmemory-policy {policy}, so it may forget spend or charge an impression twice; "
                "set maxmemory-policy to noeviction"
            )
    return None


def _doubts(primaries: dict[str, ServerInfo]) -> set[str]:
    doubts = set()
    for name, info in primaries.items():
        if "maxmemory_policy" not in info:
            doubts.add(f"{name} does not tell its maxmemory-policy; make sure that it is noeviction")
        # While Redis loads its append-only file, it reports the file as off.
        if not info.get("aof_enabled") and not info.get("loading"):
            doubts.add(
                f"{name} keeps no append-only file, so its restart forgets spend; "
                "set appendonly to yes and appendfsync to always"
            )
    return doubts


async def refuse_eviction(store: Store) -> None:
    """Raise InputError if a primary may evict keys."""
    if reason := _why_unfit(await store.describe_primaries()):
        raise InputError(reason)


class GuardedStore(Store):
    """For a running process: while a primary may evict keys, Redis counts as unavailable.

    Stopping the process would lose notices. This way bidding stops, and they wait in the spool.
    """

    def __init__(self, url: str, timeout_seconds: float) -> None:
        super().__init__(url, timeout_seconds)
        self._unfit: str | None = None
        self._doubts: set[str] = set()
        self._rechecking: asyncio.Task[None] | None = None

    async def attempt(self, commands: Sequence[Command]) -> list[Any]:
        if not commands:
            return []
        if self._rechecking is None:
            await self._check()
            # In the background from now on, so that a stalled primary holds up no command for the others.
            self._rechecking = self._rechecking or asyncio.create_task(self._recheck())
        if self._unfit:
            raise RedisError(self._unfit)
        return await super().attempt(commands)

    async def close(self) -> None:
        if self._rechecking:
            self._rechecking.cancel()
            await asyncio.wait([self._rechecking])
        await super().close()

    async def _recheck(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            with suppress(*UNAVAILABLE):
                await self._check()
            stop_if_cancelled()

    async def _check(self) -> None:
        primaries = await self.describe_primaries()
        unfit = _why_unfit(primaries)
        if unfit and unfit != self._unfit:
            _log.error("%s. Until then it is not used", unfit)
        self._unfit = unfit
        for doubt in sorted(_doubts(primaries) - self._doubts):
            _log.warning(doubt)
            self._doubts.add(doubt)
