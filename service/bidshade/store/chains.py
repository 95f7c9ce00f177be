"""Large arrays in Redis, as a chain of links: a whole base, and then what each round changed.

A link is a list of chunks, which are written and read one at a time, because the same Redis serves the ledger.
"""

import asyncio
import uuid
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from bidshade.errors import InputError
from bidshade.shading.stored import Arrays
from bidshade.store import changes, keys
from bidshade.store.connection import Script, Store

MAX_LINKS = 50
_UPLOAD_EXPIRY_SECONDS = 300
_CHECKSUM_BYTES = 4
_UPLOAD = Script(__package__, "upload")


class Link(Struct, frozen=True, array_like=True):
    name: str
    chunks: int
    size_bytes: int

    @property
    def key(self) -> str:
        return keys.link(self.name)


Chain = tuple[Link, ...]


class Stored(NamedTuple):
    """Arrays in hand, and the chain that holds the same. It is empty if none does."""

    chain: Chain
    arrays: Arrays


NOTHING = Stored(chain=(), arrays={})


class DamagedError(InputError):
    """Something is missing from Redis, or is not as it was written."""

    def __init__(self, message: str, link: Link | None = None) -> None:
        super().__init__(message)
        self.link = link


def _checksum(link_name: str, index: int, chunk: bytes) -> bytes:
    """A model with a few wrong bytes would still load, and bid wrongly. So would a chunk in another's place."""
    place = crc32(f"{link_name}/{index}".encode())
    return crc32(chunk, place).to_bytes(_CHECKSUM_BYTES)


def _can_grow(chain: Chain) -> bool:
    """Until its changes outweigh its base, or are too many to fetch quickly."""
    if not chain:
        return False
    base, *later = chain
    return len(chain) < MAX_LINKS and sum(link.size_bytes for link in later) <= base.size_bytes


async def _upload(store: Store, before: Arrays, after: Arrays) -> Link:
    name = uuid.uuid4().hex
    count = size_bytes = 0
    chunks = changes.pack(before, after)
    while chunk := await asyncio.to_thread(next, chunks, b""):
        sealed = _checksum(name, count, chunk) + chunk
        await store.one(_UPLOAD([keys.link(name)], sealed, expiry_seconds=_UPLOAD_EXPIRY_SECONDS))
        count += 1
        size_bytes += len(sealed)
    return Link(name=name, chunks=count, size_bytes=size_bytes)


async def write(store: Store, arrays: Arrays, previous: Stored = NOTHING) -> Chain:
    """The previous chain with one more link, or a new base. What is uploaded expires unless a round publishes it."""
    if not _can_grow(previous.chain) or not await is_sound(store, previous.chain):
        previous = NOTHING
    link = await _upload(store, previous.arrays, arrays)
    return (*previous.chain, link) if link.chunks else previous.chain


async def read(store: Store, chain: Chain, held: Stored = NOTHING) -> Arrays:
    """Only the links that `held` lacks are fetched. Its arrays are left as they are, and shared where unchanged."""
    if not held.chain or chain[: len(held.chain)] != held.chain:
        held = NOTHING
    patcher = changes.Patcher(held.arrays)
    for link in chain[len(held.chain) :]:
        for index in range(link.chunks):
            sealed = await store.one(("LINDEX", link.key, index))
            await asyncio.to_thread(_check_and_apply, patcher, link, index, sealed or b"")
    return patcher.arrays


def _check_and_apply(patcher: changes.Patcher, link: Link, index: int, sealed: bytes) -> None:
    checksum, chunk = sealed[:_CHECKSUM_BYTES], sealed[_CHECKSUM_BYTES:]
    if checksum != _checksum(link.name, index, chunk):
        raise DamagedError(f"chunk {index} of {link.key} is damaged", link)
    patcher.apply(chunk)


async def report_damage(store: Store, link: Link) -> None:
    """The leading worker then writes a new base from the arrays that it holds."""
    await store.one(("SADD", keys.DAMAGED_LINKS, link.key))


async def is_sound(store: Store, chain: Chain) -> bool:
    """Whether each link has all its chunks, and no reader has found one of them damaged."""
    damaged, *lengths = await store.run([("SMEMBERS", keys.DAMAGED_LINKS), *(("LLEN", link.key) for link in chain)])
    is_complete = lengths == [link.chunks for link in chain]
    return is_complete and not any(link.key.encode() in damaged for link in chain)
