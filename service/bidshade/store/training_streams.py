"""Training batches wait in a stream of their partition, from the join that made them until a round has learned them."""

import heapq
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from bidshade.store import keys
from bidshade.store.connection import Script, Store, lua_source

_LIBRARY = lua_source(__package__, "training")
_FORGET = Script(__package__, "training_forget", library=_LIBRARY)
_WAITING = Script(__package__, "training_waiting", library=_LIBRARY)
_PAGE = Script(__package__, "training_page", library=_LIBRARY)
_PAGE_BYTES = 1 << 20
_START = "0-0"

Cursors = Mapping[int, str]
"""For each partition, the id of a batch."""


class NewBatch(NamedTuple):
    data: bytes
    labels: int


class Retention(NamedTuple):
    """A batch that no round has taken is dropped only when it is beyond both."""

    batches: int
    seconds: float


class Waiting(NamedTuple):
    newest: dict[int, str]
    """Only of the partitions that have a batch."""
    labels: int


class _Entry(NamedTuple):
    added_ms: int
    partition: int
    batch: bytes


def key(partition: int) -> str:
    return keys.partition(partition, "lessons")


async def forget(store: Store, partitions: int, learned: Cursors) -> None:
    """Delete the batches up to the cursors."""
    left = [partition for partition in range(partitions) if partition in learned]
    while left:
        commands = [_FORGET([key(each)], cursor=learned[each], page_bytes=_PAGE_BYTES) for each in left]
        deleted = await store.run(commands)
        left = [partition for partition, count in zip(left, deleted, strict=True) if count]


async def waiting(store: Store, partitions: int) -> Waiting:
    commands = [_WAITING([key(partition), keys.partition(partition, "totals")]) for partition in range(partitions)]
    replies = {partition: reply for partition, reply in enumerate(await store.run(commands)) if reply}
    return Waiting(
        newest={partition: newest.decode() for partition, (newest, _) in replies.items()},
        labels=sum(labels for _, labels in replies.values()),
    )


async def _read_partition(store: Store, partition: int, through: str) -> AsyncIterator[_Entry]:
    after = _START
    while page := await store.one(_PAGE([key(partition)], after=after, through=through, page_bytes=_PAGE_BYTES)):
        for entry_id, batch in page:
            after = entry_id.decode()
            yield _Entry(added_ms=int(after.partition("-")[0]), partition=partition, batch=batch)


async def read(store: Store, through: Cursors) -> AsyncIterator[bytes]:
    """The batches up to the cursors, in the order in which they were added. One page a partition is in memory."""
    readers = {partition: _read_partition(store, partition, cursor) for partition, cursor in through.items()}
    heads: list[_Entry] = []

    async def advance(partition: int) -> None:
        if entry := await anext(readers[partition], None):
            heapq.heappush(heads, entry)

    for partition in readers:
        await advance(partition)
    while heads:
        oldest = heapq.heappop(heads)
        yield oldest.batch
        await advance(oldest.partition)
