"""Whether Redis has lost what a data folder remembers, and the flags with which such a loss stops the whole fleet."""

from collections.abc import Collection
from pathlib import Path

from bidshade.budget import shares
from bidshade.budget.memory import DiskMemory
from bidshade.budget.shares import StoredLedger
from bidshade.store import edits, identity, keys
from bidshade.store.batches import batched
from bidshade.store.connection import Store
from bidshade.store.journal import JournalFolder

LEDGERS_AT_ONCE = 32


async def awaited_writers(store: Store) -> set[str]:
    """Nobody bids or charges until the data folders of all of these have been restored."""
    return {writer.decode() for writer in await store.one(("SMEMBERS", keys.AWAITED_WRITERS))}


async def await_writers(store: Store, writers: Collection[str]) -> None:
    if writers:
        await store.one(("SADD", keys.AWAITED_WRITERS, *writers))


async def stop_awaiting(store: Store, writers: Collection[str]) -> None:
    if writers:
        await store.one(("SREM", keys.AWAITED_WRITERS, *writers))


async def stamps_unless_older(store: Store, memory: DiskMemory) -> dict[str, int] | None:
    # Taken first: what this process learns while it waits for Redis may rightly be newer than the reply.
    remembered = dict(memory.edits)
    stamps = await edits.read_stamps(store)
    is_older = any(stamps.get(item, 0) < edit.stamp for item, edit in remembered.items())
    return None if is_older else stamps


async def ledgers_unless_older(
    store: Store, memory: DiskMemory, campaigns: Collection[int], now: float
) -> dict[int, StoredLedger] | None:
    remembered = {campaign: memory.ledger(campaign) for campaign in campaigns}  # Taken first, as above.
    stored = await shares.read(store, campaigns, now)
    is_older = any(stored[campaign].is_older_than(copy) for campaign, copy in remembered.items())
    return None if is_older else stored


def has_archive(data_dir: Path) -> bool:
    return any(data_dir.glob("archive/decisions/*/*.parquet"))


def was_used(data_dir: Path) -> bool:
    return identity.has_secrets(data_dir) or has_archive(data_dir)


async def is_lost_without_journal(store: Store, data_dir: Path) -> bool:
    """A folder of the first release can only tell that this is not the Redis in which `serve` left its secrets."""
    if JournalFolder(data_dir).has_begun or not was_used(data_dir):
        return False
    return not await identity.holds_secrets(store, data_dir)


async def is_lost(store: Store, data_dir: Path, memory: DiskMemory, now: float) -> bool:
    """It only reads."""
    if await is_lost_without_journal(store, data_dir) or await stamps_unless_older(store, memory) is None:
        return True
    for campaigns in batched(list(memory.ledgers), LEDGERS_AT_ONCE):
        if await ledgers_unless_older(store, memory, campaigns, now) is None:
            return True
    return False


async def is_lost_to_folder(store: Store, data_dir: Path, now: float) -> bool:
    """For a command, which has no memory of its own."""
    return await is_lost(store, data_dir, DiskMemory.of(JournalFolder(data_dir)), now)
