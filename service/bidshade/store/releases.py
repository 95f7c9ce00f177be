"""What each round publishes, and the models that can be pinned."""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from bidshade.errors import InputError
from bidshade.store import keys
from bidshade.store.connection import Script, Store

_PUBLISH = Script(__package__, "publish")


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


class ModelNote(Struct):
    version: int
    created: float
    source: Literal["trained", "imported"]
    report: dict[str, float | None]
    checksum: int = 0


class Release(NamedTuple):
    header: Header
    model: bytes
    plan: bytes
    clicks: bytes


async def _fetch(store: Store, *names: str) -> tuple[Header, list[bytes | None]]:
    """A damaged header gives way to a blank one with the same numbers, so that rounds go on."""
    number, (stored, *parts) = await store.run(
        [("HGET", keys.STATE, "round"), ("HMGET", keys.RELEASE, "header", *names)]
    )
    try:
        return json.decode(stored or b"", type=Header), parts
    except (DecodeError, UnicodeError):
        newest = max(map(int, await store.one(("HKEYS", keys.MODELS))), default=0)
        return Header(round=int(number or 0), newest_version=newest), parts


def _is_intact(header: Header, part: str, data: bytes | None) -> bool:
    """A model with a few wrong bytes would still load, and bid wrongly."""
    return crc32(data or b"") == header.checksums.get(part, 0)


async def read_header(store: Store) -> Header:
    return (await _fetch(store))[0]


async def read(store: Store) -> Release:
    names = Release._fields[1:]
    header, parts = await _fetch(store, *names)
    for name, part in zip(names, parts, strict=True):
        if not _is_intact(header, name, part):
            raise InputError(f"the published {name} is damaged")
    return Release(header, *(part or b"" for part in parts))


async def read_learning(store: Store) -> tuple[Header, bytes | None, bytes | None]:
    """The learner's state and the click table as of the header's round. A damaged one is given up."""
    header, (learner, clicks) = await _fetch(store, "learner", "clicks")

    def if_intact(part: str, data: bytes | None) -> bytes | None:
        if _is_intact(header, part, data):
            return data
        logging.getLogger(__name__).error("the stored %s state is damaged, so it starts afresh", part)
        return None

    return header, if_intact("learner", learner), if_intact("clicks", clicks)


def _note_for_script(note: ModelNote, model: bytes) -> dict[str, object]:
    return {"version": note.version, "note": json.encode(replace(note, checksum=crc32(model))).decode()}


async def publish(
    store: Store, release: Release, learner: bytes, added: Sequence[tuple[ModelNote, bytes]]
) -> Header | None:
    """None if another process published this round first. An empty `learner` keeps the stored one."""
    parts = {"model": release.model, "plan": release.plan, "clicks": release.clicks}
    if learner:
        parts["learner"] = learner
    checksums = release.header.checksums | {name: crc32(part) for name, part in parts.items()}
    header = replace(release.header, checksums=checksums)
    command = _PUBLISH(
        (keys.STATE, keys.RELEASE, keys.MODELS, keys.MODEL_NOTES, keys.EXPLORATION),
        json.encode(header),
        release.plan,
        release.clicks,
        release.model,
        learner,
        *(model for _, model in added),
        round=header.round,
        live_version=header.model_version,
        trained_version=header.trained_version,
        newest_version=header.newest_version,
        added=[_note_for_script(note, model) for note, model in added],
    )
    return header if await store.one(command) else None


async def list_models(store: Store) -> list[ModelNote]:
    notes = [json.decode(note, type=ModelNote) for note in await store.one(("HVALS", keys.MODEL_NOTES))]
    return sorted(notes, key=lambda note: note.version)


async def read_model(store: Store, version: int) -> bytes:
    model, note = await store.run([("HGET", keys.MODELS, version), ("HGET", keys.MODEL_NOTES, version)])
    if model is None:
        raise InputError(f"there is no model version {version}; `bidshade model list` shows those that are kept")
    if crc32(model) != json.decode(note, type=ModelNote).checksum:
        raise InputError(f"model version {version} is damaged; unpin it, or pin another")
    return bytes(model)
