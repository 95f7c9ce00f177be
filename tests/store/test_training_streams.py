import pytest

from bidshade.store import streams, training_streams
from bidshade.store.training_streams import NewBatch, Retention

PARTITIONS = 3
AMPLE = Retention(batches=100, seconds=3600)


async def add(store, partition, data, labels=1, retention=AMPLE):
    batch = NewBatch(data=data, labels=labels)
    await streams.commit(
        store, partition, [], to_park=[], staged_name=None, training_batch=batch, retention=retention, totals={}
    )


async def read(store, waiting):
    return [batch async for batch in training_streams.read(store, waiting.newest)]


def test_round_takes_each_batch_once_and_leaves_those_that_come_during_it(store):
    async def job(store):
        large = [bytes([number]) * 600_000 for number in range(5)]
        for batch in large:
            await add(store, 0, batch, labels=10)
        await add(store, 2, b"small", labels=3)
        first = await training_streams.waiting(store, PARTITIONS)
        await add(store, 0, b"later", labels=7)
        assert (await read(store, first), first.labels) == ([*large, b"small"], 53)

        await training_streams.forget(store, PARTITIONS, first.newest)
        second = await training_streams.waiting(store, PARTITIONS)
        assert (await read(store, second), second.labels) == ([b"later"], 7)

    store(job)


def test_partitions_are_read_in_the_order_of_their_batches(store):
    async def job(store):
        for milliseconds, partition in [(8, 1), (9, 0), (10, 1), (11, 2), (12, 0)]:
            await store.one(("XADD", training_streams.key(partition), f"{milliseconds}-0", "batch", milliseconds))
        return await read(store, await training_streams.waiting(store, PARTITIONS))

    assert list(map(int, store(job))) == [8, 9, 10, 11, 12]


@pytest.mark.parametrize(("batches", "seconds", "kept"), [(2, 3600, 5), (100, 0, 5), (2, 0, 2)])
def test_batch_is_dropped_only_when_it_is_old_and_many_are_newer(store, batches, seconds, kept):
    async def job(store):
        for _ in range(5):
            await add(store, 0, b"batch", retention=Retention(batches=batches, seconds=seconds))
        return (await training_streams.waiting(store, PARTITIONS)).labels

    assert store(job) == kept
