"""What the last round published, as bidders and the next round read it. `drafts` writes it."""

import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar
from zlib import crc32

from msgspec import DecodeError, Struct, json

from bidshade.shading.stored import unpack
from bidshade.store import chains, keys, models
from bidshade.store.chains import NOTHING, Chain, DamagedError, Stored
from bidshade.store.connection import Store
from bidshade.store.models import PRIOR, Model

_log = logging.getLogger(__name__)
T = TypeVar("T")


class Header(Struct, frozen=True):
    round: int = 0
    published: float = 0
    model_version: int = 0
    """The live model."""
    model_published: float = 0
    pinned: bool = False
    trained_version: int = 0
    """The learner's latest accepted model, which is live unless another is pinned."""
    newest_version: int = 0
    rejected_models: int = 0
    checksums: dict[str, int] = {}
    cursors: dict[int, str] = {}
    """The last training batch learned from each partition."""


class Release(NamedTuple):
    """What a bidder needs."""

    header: Header
    model: Model
    plan: bytes
    clicks: bytes


class Learning(NamedTuple):
    """What the next round starts from. A part that is damaged is left empty."""

    header: Header
    state: Stored
    trained: Model
    clicks: bytes


class _Parts(NamedTuple):
    """Fields of the release, all of one round."""

    header: Header
    fields: dict[str, bytes | None]

    def checked(self, name: str) -> bytes:
        data = self.fields[name] or b""
        if crc32(data) != self.header.checksums.get(name, 0):
            raise DamagedError(f"the published {name} is damaged")
        return data


async def _fetch(store: Store, *names: str) -> _Parts:
    """A damaged header gives way to a blank one with the same numbers, so that rounds go on."""
    number, (stored, *fields) = await store.run(
        [("HGET", keys.STATE, "round"), ("HMGET", keys.RELEASE, "header", *names)]
    )
    try:
        header = json.decode(stored or b"", type=Header)
    except (DecodeError, UnicodeError):
        newest = max(map(int, await store.one(("HKEYS", keys.MODEL_NOTES))), default=0)
        header = Header(round=int(number or 0), newest_version=newest)
    return _Parts(header, dict(zip(names, fields, strict=True)))


async def read_header(store: Store) -> Header:
    return (await _fetch(store)).header


async def _is_overtaken(store: Store, header: Header) -> bool:
    """A later round may have deleted links while they were being read, which looks like damage."""
    return (await read_header(store)).round != header.round


async def read(store: Store, held: Model = PRIOR) -> Release:
    """Of the model, only what `held` lacks is fetched. Raises DamagedError."""
    parts = await _fetch(store, "plan", "clicks")
    try:
        return await _read_release(store, parts, held)
    except DamagedError:
        if not await _is_overtaken(store, parts.header):
            raise
    return await _read_release(store, await _fetch(store, "plan", "clicks"), held)


async def _read_release(store: Store, parts: _Parts, held: Model) -> Release:
    return Release(
        header=parts.header,
        plan=parts.checked("plan"),
        clicks=parts.checked("clicks"),
        model=await models.read(store, parts.header.model_version, held),
    )


async def read_state_chain(store: Store) -> Chain:
    return _state_chain(await _fetch(store, "state"))


def _state_chain(parts: _Parts) -> Chain:
    return json.decode(parts.checked("state") or b"[]", type=Chain)


async def _read_state(store: Store, parts: _Parts) -> Stored:
    if "state" in parts.header.checksums:
        chain = _state_chain(parts)
        return Stored(chain, await chains.read(store, chain))
    format_1 = parts.checked("learner")
    return Stored(chain=(), arrays=unpack("the learner's state", 1, format_1)) if format_1 else NOTHING


async def read_learning(store: Store) -> Learning:
    parts = await _fetch(store, "state", "learner", "clicks")
    header = parts.header

    async def unless_damaged(what: str, read_part: Callable[[], Awaitable[T]], empty: T) -> T:
        try:
            return await read_part()
        except DamagedError:
            # A round that starts from an overtaken one is never published, so nothing is lost.
            if not await _is_overtaken(store, header):
                _log.error("the stored %s is damaged, so it starts afresh", what)
            return empty

    async def read_clicks() -> bytes:
        return parts.checked("clicks")

    return Learning(
        header=header,
        state=await unless_damaged("learner state", lambda: _read_state(store, parts), NOTHING),
        trained=await unless_damaged("model", lambda: models.read(store, header.trained_version), PRIOR),
        clicks=await unless_damaged("click table", read_clicks, b""),
    )
