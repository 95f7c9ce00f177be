"""Limits on a process's connections: how many, for how long, and how much memory they hold.

The protocol says what each connection waits for. One sweep a second finds the overdue, so a request sets no timer.
"""

import resource
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from math import ceil, inf
from operator import attrgetter

from bidshade.telemetry import Counter, Meter

MAX_CONNECTIONS = 16_384
MAX_HELD_BYTES = 128 << 20
"""Of unfinished requests and unread responses, over all connections."""
_FILES_FOR_CONNECTIONS = 0.75
"""The rest of the open files is kept for Redis, the spool and models."""
_CLOSED_AT_ONCE = 1 / 32
"""The share of a limit that is freed when it is reached, so that a flood does not cost a sort for each arrival."""
_ROOM_FOR_NEWCOMERS = 1 / 8
"""The share of the connections that may be new or mid-request before those are closed in preference to idle ones."""
_SLOWEST_BYTES_PER_SECOND = 100_000
"""A large request or response is given time in proportion to its size."""
_STALL_SECONDS = 3


class CloseReason(StrEnum):
    UNUSED = auto()
    IDLE = auto()
    SLOW_REQUEST = auto()
    UNREAD_RESPONSE = auto()
    LARGE_HEADERS = auto()
    CONNECTION_LIMIT = auto()
    MEMORY_LIMIT = auto()


@dataclass(frozen=True, eq=False)
class Phase:
    """What a connection waits for."""

    timeout_seconds: float
    overdue: CloseReason


UNUSED = Phase(timeout_seconds=30, overdue=CloseReason.UNUSED)
RECEIVING = Phase(timeout_seconds=10, overdue=CloseReason.SLOW_REQUEST)
SENDING = Phase(timeout_seconds=10, overdue=CloseReason.UNREAD_RESPONSE)
IDLE = Phase(timeout_seconds=620, overdue=CloseReason.IDLE)
"""Load balancers keep an idle connection for up to 600 seconds, and must be the ones to close it."""
ANSWERING = None
"""The client waits for us, so there is no time-out."""


@dataclass(slots=True, eq=False)
class Connection:
    """Its protocol keeps it current."""

    close: Callable[[CloseReason], None]
    since: float
    """When the phase began, or the last response was made."""
    phase: Phase | None = UNUSED
    transfer_bytes: int = 0
    """Of the request that has arrived so far, or of the response that waits to be read."""
    held_bytes: int = 0
    """Changed only by `Connections.hold`."""


def raise_file_limit() -> int:
    """Raise the soft limit on open files as far as is useful and allowed. Gives the connections that then fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    useful = ceil(MAX_CONNECTIONS / _FILES_FOR_CONNECTIONS)
    files = useful if hard == resource.RLIM_INFINITY else min(useful, hard)
    if soft != resource.RLIM_INFINITY and soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return int(files * _FILES_FOR_CONNECTIONS)


class Connections:
    def __init__(self, limit: int, meter: Meter) -> None:
        self._limit = limit
        self._open: set[Connection] = set()
        self._held_bytes = 0
        self._last_sweep = -inf
        self._closed = Counter(
            meter,
            "bidshade_connections_closed",
            "Connections that were closed for passing a limit.",
            labels=["reason"],
            values=CloseReason,
        )

    def admit(self, connection: Connection) -> None:
        """A newcomer may carry a notice, so it is refused only if every other connection is being answered."""
        if len(self._open) >= self._limit:
            self._make_room()
        self._open.add(connection)
        if len(self._open) > self._limit:
            self.close(connection, CloseReason.CONNECTION_LIMIT)

    def forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._held_bytes -= connection.held_bytes
        connection.held_bytes = 0

    def close(self, connection: Connection, reason: CloseReason) -> None:
        if connection in self._open:
            self.forget(connection)
            self._closed.add(reason)
            connection.close(reason)

    def hold(self, connection: Connection, held_bytes: int, now: float) -> None:
        """Note how much memory the connection holds now."""
        if connection not in self._open:
            return
        self._held_bytes += held_bytes - connection.held_bytes
        connection.held_bytes = held_bytes
        if self._held_bytes > MAX_HELD_BYTES:
            self._free_memory(now)

    def sweep(self, now: float) -> None:
        """Close what is overdue. Call it every second."""
        has_stalled = now - self._last_sweep > _STALL_SECONDS
        self._last_sweep = now
        if has_stalled:
            return  # What seems overdue may lie complete in the kernel, unread by us.
        overdue = [
            (connection, phase.overdue)
            for connection in self._open
            if (phase := connection.phase)
            and now - connection.since > phase.timeout_seconds + connection.transfer_bytes / _SLOWEST_BYTES_PER_SECOND
        ]
        for connection, reason in overdue:
            self.close(connection, reason)

    def _make_room(self) -> None:
        """Close those that have waited longest, sparing an exchange's keep-alive connections if a flood is to blame."""
        waiting = [connection for connection in self._open if connection.phase is not ANSWERING]
        unfinished = [connection for connection in waiting if connection.phase is not IDLE]
        candidates = unfinished if len(unfinished) > self._limit * _ROOM_FOR_NEWCOMERS else waiting
        candidates.sort(key=attrgetter("since"))
        for connection in candidates[: max(1, int(self._limit * _CLOSED_AT_ONCE))]:
            self.close(connection, CloseReason.CONNECTION_LIMIT)

    def _free_memory(self, now: float) -> None:
        """Close those that have held the most for the longest. A small or prompt request comes last."""
        holders = [connection for connection in self._open if connection.held_bytes]
        holders.sort(key=lambda connection: connection.held_bytes * (now - connection.since))
        while self._held_bytes > MAX_HELD_BYTES * (1 - _CLOSED_AT_ONCE):
            self.close(holders.pop(), CloseReason.MEMORY_LIMIT)
