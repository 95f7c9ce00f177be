"""Which kinds of traffic have gone silent. Broken callbacks would otherwise look like losing everything."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, msgpack

from bidshade.store import keys
from bidshade.store.connection import Command, Script

_TRAFFIC = Script(__package__, "health")
SILENT_WINS, SILENT_SECONDS = 100, 2
"""Silence is not believed once it covers this many expected wins, and this long a time of bidding."""


class CallbackHealth(Struct, array_like=True):
    name: str
    heard: float
    """When its last notice arrived."""
    resumed: float
    """When a notice last ended a suspicion. Silence before then says nothing."""
    suspect: bool
    """Many wins were expected since `heard`: keep its reservations, and learn nothing."""
    silent: bool
    """And they were spread over time: send only probes."""
    probing: bool


def listen(now: float, heard: Mapping[str, tuple[float, bool]], probes: Mapping[str, tuple[int, int]]) -> Command:
    """Report each kind's last notice and whether all were for probes. Ask for probes: a cost and the day's cap."""
    return _TRAFFIC([keys.TRAFFIC], now=now, heard=heard, probes=probes)


def tally(partition: int, unanswered: Sequence[tuple[Any, ...]]) -> Command:
    """Report bids made since their kind was last heard, second by second.

    Each entry has the kind, the second in which the windows closed, the expected wins, and the first and last time.
    """
    return _TRAFFIC(
        [keys.TRAFFIC], partition=partition, unanswered=unanswered, wins=SILENT_WINS, seconds=SILENT_SECONDS
    )


def look() -> Command:
    return _TRAFFIC([keys.TRAFFIC])


def read(reply: bytes) -> tuple[list[CallbackHealth], list[str]]:
    """All kinds, and those that were granted a probe."""
    return msgpack.decode(reply, type=tuple[list[CallbackHealth], list[str]])
