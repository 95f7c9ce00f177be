"""Heartbeats. They say which silences can be trusted, and bring back the state that all processes follow."""

from math import inf
from typing import NamedTuple

from msgspec import Struct, msgpack

from bidshade.store import keys
from bidshade.store.connection import Command, Script, Store

_FLEET = Script(__package__, "fleet")


class NoticeGap(NamedTuple):
    """A time in which a notice may have been missed."""

    start: float
    end: float


class Fleet(Struct):
    """The deployment as a whole. Its three watermarks are Unix seconds, each named for what has passed it."""

    stored_through: float
    """Every notice and record from before this time is in Redis."""
    joined_through: float
    """Every window that closed before this time is joined."""
    releasable_through: float
    """Reservations whose window closed before this time may be freed."""
    bidders: int
    workers: list[str]
    last_listened: float
    """When a bidding process last reported."""
    partitions: int
    """The most that any process was ever configured with."""
    round: int
    campaigns_version: int
    backoffs_version: int
    paused: bool
    last_gap: NoticeGap
    redis_time: float
    """By the clock of Redis's machine. It serves only to notice clocks that disagree."""


class BidderReport(Struct, omit_defaults=True):
    name: str
    lost_records: int
    """A running total, so that a report may be lost or repeated."""
    listening_since: float = -1
    stored_through: float = -1
    """All its notices and records from before this time are in Redis."""
    notice_gap: NoticeGap | None = None
    leaving: bool = False
    killed: bool = False
    """Another process found its spool unlocked, and reports for it."""


class WorkerReport(Struct):
    name: str
    joined_through: dict[str, int]
    """For each partition that it has joined since its last report."""
    leaving: bool = False


def heartbeat(
    now: float, partitions: int, *, bidder: BidderReport | None = None, worker: WorkerReport | None = None
) -> Command:
    """The reply is for `read`. With no report, this only moves the watermarks."""
    process = keys.process(bidder.name if bidder else "")
    names = (keys.STATE, keys.BIDDERS, keys.WORKERS, keys.JOINED, keys.GAPS, process)
    return _FLEET(names, now=now, partitions=partitions, bidder=bidder, worker=worker)


def read(reply: bytes) -> Fleet:
    return msgpack.decode(reply, type=Fleet)


async def read_notice_gaps(store: Store, fleet: Fleet) -> list[NoticeGap]:
    spans = await store.one(("ZRANGE", keys.GAPS, 0, -1))
    gaps = [NoticeGap(*map(float, span.split(b":"))) for span in spans]
    if not fleet.bidders:
        gaps.append(NoticeGap(fleet.last_listened, inf))
    return gaps


async def is_paused(store: Store) -> bool:
    return bool(await store.one(("HGET", keys.STATE, "paused")) == b"1")
