"""Background jobs that outlast Redis and the disk being away."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from bidshade.store.connection import UNAVAILABLE
from bidshade.telemetry import FailureLog

_RETRY_SECONDS = 0.2


def stop_if_cancelled() -> None:
    """A cancellation that comes just as a call to Redis ends can be swallowed by its time-out."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


@dataclass(frozen=True, eq=False)
class Job:
    """A process repeats it in real time. A simulation calls `step` itself."""

    name: str
    step: Callable[[], Awaitable[None]]
    interval_seconds: float
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    """Set it to run the next step sooner."""

    async def repeat(self) -> None:
        """Until it is cancelled."""
        failures = FailureLog(self.name)
        while True:
            try:
                await self.step()
            except UNAVAILABLE as error:
                failures.failed(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                failures.passed()
            stop_if_cancelled()
            timer = asyncio.get_running_loop().call_later(self.interval_seconds, self.wake.set)
            await self.wake.wait()
            self.wake.clear()
            timer.cancel()
