"""What operators have set: each campaign, the global pause, and the record of the applied file.

Each of these items has a stamp that every change raises, so a copy can tell whether Redis is older than itself.
`lua/stamps.lua` makes the stamps.
"""

from collections.abc import Collection, Mapping

from msgspec import Struct

from bidshade.store import keys
from bidshade.store.batches import batched
from bidshade.store.connection import Command, Script, Store

PAUSE = "!pause"
APPLIED_FILE = "!file"
"""Every other item is named by its campaign's id, which cannot begin like these."""

_ITEMS_AT_ONCE = 200
_EDITS = Script(__package__, "stamps", "edits")
_KEYS = (keys.STATE, keys.CAMPAIGNS, keys.FILED_CAMPAIGNS, keys.SHELVED_CAMPAIGNS, keys.APPLIED_FILE, keys.STAMPS)


class Edit(Struct, frozen=True):
    """One item as of one stamp. An empty text stands for no entry, and only a campaign has the last two."""

    stamp: int
    live: str
    filed: str = ""
    shelved: str = ""


def is_campaign(item: str) -> bool:
    return item not in (PAUSE, APPLIED_FILE)


LOOK: list[Command] = [("HGET", keys.STATE, "campaigns"), ("HGET", keys.STAMPS, PAUSE)]
"""While the replies stay the same, so do the stamps."""


async def set_paused(store: Store, paused: bool) -> None:
    await store.one(_EDITS(_KEYS, paused="1" if paused else "0"))


async def stamp_unstamped(store: Store) -> None:
    """The first release made no stamps."""
    await store.one(_EDITS(_KEYS, stamp_unstamped=True))


async def read_stamps(store: Store) -> dict[str, int]:
    stored = await store.one(("HGETALL", keys.STAMPS))
    return {item.decode(): int(stamp) for item, stamp in stored.items()}


async def read(store: Store, items: Collection[str]) -> dict[str, Edit]:
    found = {}
    for batch in batched(items, _ITEMS_AT_ONCE):
        replies = await store.one(_EDITS(_KEYS, read=batch))
        for item, (stamp, *texts) in zip(batch, replies, strict=True):
            found[item] = Edit(stamp, *(text.decode() for text in texts))
    return found


async def restore(store: Store, remembered: Mapping[str, Edit]) -> list[str]:
    """Put back the items of which Redis has an older version, and name them."""
    restored = []
    for batch in batched(remembered.items(), _ITEMS_AT_ONCE):
        restored += [item.decode() for item in await store.one(_EDITS(_KEYS, restore=dict(batch)))]
    return restored
