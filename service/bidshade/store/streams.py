"""The event streams. A partition holds records and outcomes until they are joined, and then training batches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bidshade.config import Settings
from bidshade.store import keys
from bidshade.store.connection import Command, Script, Store, numbers

RECORDS, OUTCOMES = b"bids", b"outcomes"
"""What a batch of events holds."""

_APPEND = Script(__package__, "append")
_DUE = Script(__package__, "due")
_COMMIT = Script(__package__, "commit")
_TAKE_TRAINING = Script(__package__, "take_training")
_TRAINING = "lessons"
_JOINED_AT_ONCE_BYTES = 8 << 20
_ENTRY_BYTES = 200
"""About what Redis needs for a batch beside its data."""
_OUTCOME_HEADROOM = 1.5
"""Records are refused before outcomes are, because a lost win would look like a loss."""


class Address(NamedTuple):
    """Where a bid's record and its outcomes meet. Its token carries this."""

    partition: int
    closes: int


class EventBatch(NamedTuple):
    id: bytes
    closes: int
    holds: bytes
    data: bytes


def _keys(partition: int, *more: str) -> list[str]:
    return [keys.partition(partition, part) for part in ("events", "due", "totals", *more)]


def _backlog_limit(settings: Settings) -> float:
    return settings.max_backlog_mb * 2**20 / settings.partitions


def append_records(settings: Settings, address: Address, data: bytes, sender: str, number: int) -> Command:
    """The reply is 0 if the backlog is full. A sender numbers its batches, and one that it repeats is taken once."""
    return _APPEND(
        _keys(address.partition, f"sent:{sender}"),
        data,
        holds=RECORDS.decode(),
        closes=address.closes,
        size=len(data) + _ENTRY_BYTES,
        limit=_backlog_limit(settings) / _OUTCOME_HEADROOM,
        number=number,
    )


def append_outcomes(settings: Settings, address: Address, data: bytes) -> Command:
    """The reply is 0 if the backlog is full."""
    return _APPEND(
        _keys(address.partition),
        data,
        holds=OUTCOMES.decode(),
        closes=address.closes,
        size=len(data) + _ENTRY_BYTES,
        limit=_backlog_limit(settings),
    )


async def due(store: Store, partition: int, closed_by: float) -> tuple[int, list[EventBatch]]:
    """The last second that the next batches to join complete, and those batches."""
    command = _DUE(_keys(partition), closed_by=closed_by, limit=_JOINED_AT_ONCE_BYTES, entry_bytes=_ENTRY_BYTES)
    through, batches = await store.one(command)
    return through, [EventBatch(*batch) for batch in batches]


async def commit(
    store: Store,
    partition: int,
    batches: Sequence[EventBatch],
    *,
    staged_name: str | None,
    training_batch: bytes,
    training_batches_kept: int,
    totals: Mapping[str, float],
) -> None:
    """Replace the batches with what came of them, unless another worker came first.

    From here on the staged archive files of that name count.
    """
    command = _COMMIT(
        _keys(partition, _TRAINING, "committed"),
        training_batch,
        ids=[batch.id.decode() for batch in batches],
        size=sum(len(batch.data) + _ENTRY_BYTES for batch in batches),
        totals={field: repr(float(amount)) for field, amount in totals.items()},
        staged_name=staged_name,
        training_batches_kept=training_batches_kept,
    )
    await store.one(command)


async def is_committed(store: Store, partition: int, staged_name: str) -> bool:
    return bool(await store.one(("SISMEMBER", keys.partition(partition, "committed"), staged_name)))


async def forget_commit(store: Store, partition: int, staged_name: str) -> None:
    await store.one(("SREM", keys.partition(partition, "committed"), staged_name))


def training_key(partition: int) -> str:
    return keys.partition(partition, _TRAINING)


async def take_training_batches(
    store: Store, partitions: int, cursors: Mapping[int, str]
) -> tuple[list[bytes], dict[int, str]]:
    """The training batches after `cursors`, and the cursors after them. Earlier batches are deleted."""
    commands = [
        _TAKE_TRAINING([training_key(partition)], cursor=cursors.get(partition, "0-0"))
        for partition in range(partitions)
    ]
    batches = []
    new_cursors = dict(cursors)
    for partition, entries in enumerate(await store.run(commands)):
        for entry_id, (_, batch) in entries:
            batches.append(batch)
            new_cursors[partition] = entry_id.decode()
    return batches, new_cursors


async def read_totals(store: Store, partitions: int) -> Counter[str]:
    commands = [("HGETALL", keys.partition(partition, "totals")) for partition in range(partitions)]
    totals: Counter[str] = Counter()
    for reply in await store.run(commands):
        totals.update(numbers(reply))
    return totals
