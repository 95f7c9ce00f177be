"""Rounds of made-up arrays, on a real Redis."""

import asyncio

import numpy as np
import pytest

from bidshade.store import chains, keys, models, releases
from bidshade.store.chains import DamagedError
from bidshade.store.drafts import Draft
from bidshade.store.models import PRIOR, Model, ModelNote
from bidshade.store.releases import Header

ROWS = 20_000
BASE_BYTES = 8 * ROWS


def table(version, rows_a_round=100):
    """Random numbers, of which each version changes some."""
    numbers = np.random.default_rng(0).integers(2**63, size=ROWS)
    for step in range(1, version + 1):
        random = np.random.default_rng(step)
        numbers[random.choice(ROWS, rows_a_round, replace=False)] = random.integers(2**63, size=rows_a_round)
    return numbers


async def draft_round(store, previous, numbers):
    draft = await Draft.open(store)
    note = ModelNote(version=previous.version + 1, created=0, source="trained", report={})
    return draft, await draft.add_model(Model(note, {"table": numbers}), previous)


async def commit(draft, number, live=None):
    header = Header(round=number, model_version=live or number, trained_version=number, newest_version=number)
    return await draft.publish(header, plan=b"plan", clicks=b"clicks", state=())


async def publish_rounds(store, count, model=PRIOR, live=None, rows_a_round=100):
    for number in range(model.version + 1, model.version + 1 + count):
        draft, model = await draft_round(store, model, table(number, rows_a_round))
        assert await commit(draft, number, live)
    return model


async def stored_links(store):
    """Each link's key, and its seconds to live."""
    return {key.decode(): await store.one(("TTL", key)) for key in await store.one(("KEYS", keys.link("*")))}


async def traffic(store, direction):
    return (await store.describe_primaries())["Redis"][f"total_net_{direction}_bytes"]


def test_round_is_published_once_and_in_turn(store):
    async def job(store):
        return [bool(await commit(await Draft.open(store), number)) for number in (1, 1, 3, 2)]

    assert store(job) == [True, False, False, True]


def test_round_writes_only_its_changes_and_a_bidder_fetches_only_those(store):
    async def job(store):
        first = await publish_rounds(store, 1)
        held = (await releases.read(store)).model
        written, fetched = await traffic(store, "input"), await traffic(store, "output")
        await publish_rounds(store, 2, first)
        release = await releases.read(store, held)
        assert await traffic(store, "input") - written < BASE_BYTES / 10
        assert await traffic(store, "output") - fetched < BASE_BYTES / 5
        assert np.array_equal(release.model.arrays["table"], table(3))
        assert np.array_equal(held.arrays["table"], table(1))
        again = await releases.read(store, release.model)
        assert again.model.arrays["table"] is release.model.arrays["table"]

    store(job)


@pytest.mark.parametrize(
    ("rows_a_round", "most_links", "byte_limit", "kept"),
    [
        pytest.param(100, 6, 2**30, [2, *range(6, 26)], id="long chains"),
        pytest.param(ROWS // 5, 50, 2**30, [2, *range(6, 26)], id="heavy chains"),
        pytest.param(100, 6, 3.5 * BASE_BYTES, [2, *range(19, 26)], id="byte limit"),
        pytest.param(100, 6, 0, [2, 25], id="only those in use"),
    ],
)
def test_pruning_leaves_each_kept_version_whole_and_nothing_else(
    store, monkeypatch, rows_a_round, most_links, byte_limit, kept
):
    monkeypatch.setattr(chains, "MAX_LINKS", most_links)
    monkeypatch.setattr(models, "BYTES_KEPT", byte_limit)

    async def job(store):
        await publish_rounds(store, 25, live=2, rows_a_round=rows_a_round)
        notes = await models.list_notes(store)
        assert [note.version for note in notes] == kept
        model = PRIOR
        for note in notes:
            assert len(note.chain) <= 6
            model = await models.read(store, note.version, held=model)
            assert np.array_equal(model.arrays["table"], table(note.version, rows_a_round))
        assert await stored_links(store) == {link.key: -1 for link in models.links_of(notes)}

    store(job)


def test_of_two_racing_workers_one_publishes_and_the_other_leaves_nothing(store):
    async def job(store):
        first = await publish_rounds(store, 1)
        rivals = await asyncio.gather(*(draft_round(store, first, table(version)) for version in (2, 3)))
        assert sorted(seconds > 0 for seconds in (await stored_links(store)).values()) == [False, True, True]
        headers = await asyncio.gather(*(commit(draft, 2) for draft, _ in rivals))
        ((draft, winner),) = (rival for rival, header in zip(rivals, headers, strict=True) if header)
        assert not await commit(draft, 2), "a repeated call"
        assert await stored_links(store) == {link.key: -1 for link in winner.note.chain}
        assert np.array_equal((await releases.read(store)).model.arrays["table"], winner.arrays["table"])

    store(job)


def test_round_whose_upload_has_expired_is_not_published(store):
    async def job(store):
        draft, model = await draft_round(store, PRIOR, table(1))
        await store.one(("EXPIRE", model.note.chain[0].key, 0))
        assert not await commit(draft, 1)

    store(job)


@pytest.mark.parametrize("part", ["plan", "header"])
def test_damaged_round_is_never_loaded_and_the_next_replaces_it(store, part):
    async def job(store):
        first = await publish_rounds(store, 1)
        await store.one(("HSET", keys.RELEASE, part, b"plant"))
        with pytest.raises(DamagedError):
            await releases.read(store)
        header = await releases.read_header(store)
        assert (header.round, header.newest_version) == (1, 1)
        await publish_rounds(store, 1, first)
        assert (await releases.read(store)).plan == b"plan"

    store(job)
