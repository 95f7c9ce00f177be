"""Writes a round: first its large parts, which nobody sees, and then one script that publishes it all."""

import logging
from typing import Self
from zlib import crc32

from msgspec import json
from msgspec.structs import replace

from bidshade.shading.stored import Arrays
from bidshade.store import chains, keys, models
from bidshade.store.chains import NOTHING, Chain, DamagedError, Link, Stored
from bidshade.store.connection import Script, Store
from bidshade.store.models import PRIOR, Model, ModelNote
from bidshade.store.releases import Header

_log = logging.getLogger(__name__)
_PUBLISH = Script(__package__, "publish")
_KEYS = (
    keys.STATE,
    keys.RELEASE,
    keys.MODEL_NOTES,
    keys.LINKS,
    keys.DAMAGED_LINKS,
    keys.MODELS_OF_FORMAT_1,
    keys.EXPLORATION,
)


class Draft:
    """Open it after reading the last round's header. If Redis has changed since, `publish` is refused."""

    def __init__(self, store: Store, notes: list[ModelNote]) -> None:
        self._store = store
        self._published_notes = notes
        self._notes = {note.version: note for note in notes}
        self._uploaded: list[Link] = []

    @classmethod
    async def open(cls, store: Store) -> Self:
        return cls(store, await models.list_notes(store))

    async def write(self, arrays: Arrays, previous: Stored = NOTHING) -> Chain:
        chain = await chains.write(self._store, arrays, previous)
        self._uploaded += [link for link in chain if link not in previous.chain]
        return chain

    async def add_model(self, model: Model, previous: Model = PRIOR) -> Model:
        """Returns it with its chain."""
        chain = await self.write(model.arrays, previous.stored)
        note = replace(model.note, chain=chain, checksum=None)
        self._notes[note.version] = note
        return Model(note, model.arrays)

    async def keep_model(self, model: Model) -> Model:
        """A model of an earlier round. It is written again if Redis does not have it as a sound chain."""
        if model is PRIOR:
            return model
        if not model.note.is_format_1:
            stored = self._notes.get(model.version)
            if stored and stored.chain == model.note.chain and await chains.is_sound(self._store, stored.chain):
                return model
            _log.warning("model version %d is damaged in Redis, so it is written again", model.version)
        return await self.add_model(model)

    async def publish(self, header: Header, *, plan: bytes, clicks: bytes, state: Chain) -> Header | None:
        """None if another process published this round first, or if an upload has expired."""
        await self._migrate_format_1()
        kept = models.to_keep(self._notes.values(), in_use={header.model_version, header.trained_version})
        unused_keys = await self._keys_outside({*models.links_of(kept), *state})
        parts = {"plan": plan, "clicks": clicks, "state": json.encode(state)}
        # Format 1's checksum of the model stays, so that its bidders do not take the missing field for the prior.
        header = replace(header, checksums=header.checksums | {name: crc32(part) for name, part in parts.items()})
        command = _PUBLISH(
            [*_KEYS, *(link.key for link in self._uploaded), *unused_keys],
            json.encode(header),
            *parts.values(),
            round=header.round,
            uploaded=[{"key": link.key, "chunks": link.chunks} for link in self._uploaded],
            unused_keys=unused_keys,
            kept_versions={str(note.version): True for note in kept},
            new_notes={str(note.version): json.encode(note).decode() for note in kept if self._is_new(note)},
        )
        return header if await self._store.one(command) else None

    def _is_new(self, note: ModelNote) -> bool:
        return note not in self._published_notes

    async def _keys_outside(self, needed: set[Link]) -> list[str]:
        published = {key.decode() for key in await self._store.one(("SMEMBERS", keys.LINKS))}
        uploaded = {link.key for link in self._uploaded}
        return sorted((published | uploaded) - {link.key for link in needed})

    async def _migrate_format_1(self) -> None:
        for version in [note.version for note in self._notes.values() if note.is_format_1]:
            try:
                await self.add_model(await models.read(self._store, version))
            except DamagedError:
                del self._notes[version]
