"""The versions of the model that are kept, to be live or to be pinned."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import DecodeError, Struct, json

from bidshade.shading.inference import model_of_file
from bidshade.shading.stored import Arrays
from bidshade.store import chains, keys
from bidshade.store.chains import Chain, DamagedError, Link, Stored
from bidshade.store.connection import Store

VERSIONS_KEPT = 20
BYTES_KEPT = 256 << 20


class ModelNote(Struct, frozen=True):
    version: int
    created: float
    source: Literal["trained", "imported"]
    report: dict[str, float | None]
    chain: Chain = ()
    checksum: int | None = None
    """Only format 1 has it. There a model is a whole ONNX file, and has no chain."""

    @property
    def is_format_1(self) -> bool:
        return self.checksum is not None


class Model(NamedTuple):
    note: ModelNote
    arrays: Arrays

    @property
    def version(self) -> int:
        return self.note.version

    @property
    def stored(self) -> Stored:
        return Stored(self.note.chain, self.arrays)


PRIOR = Model(ModelNote(version=0, created=0, source="trained", report={}), arrays={})


def _decode(note: bytes | None) -> ModelNote | None:
    try:
        return json.decode(note or b"", type=ModelNote)
    except (DecodeError, UnicodeError):
        return None


async def list_notes(store: Store) -> list[ModelNote]:
    """Oldest first. A version whose note is damaged is left out."""
    notes = filter(None, map(_decode, await store.one(("HVALS", keys.MODEL_NOTES))))
    return sorted(notes, key=lambda note: note.version)


async def read(store: Store, version: int, held: Model = PRIOR) -> Model:
    """Only what `held` lacks is fetched. Raises DamagedError."""
    if version == PRIOR.version:
        return PRIOR
    note = _decode(await store.one(("HGET", keys.MODEL_NOTES, version)))
    if note is None:
        raise DamagedError(f"there is no model version {version}; `bidshade model list` shows those that are kept")
    try:
        arrays = await (_read_file(store, note) if note.is_format_1 else chains.read(store, note.chain, held.stored))
    except DamagedError as error:
        message = f"model version {version} is damaged; if it is pinned, unpin it or pin another"
        raise DamagedError(message, error.link) from error
    return Model(note, arrays)


async def _read_file(store: Store, note: ModelNote) -> Arrays:
    file = await store.one(("HGET", keys.MODELS_OF_FORMAT_1, note.version))
    if file is None or crc32(file) != note.checksum:
        raise DamagedError("the ONNX file is damaged")
    return model_of_file(file)


def links_of(notes: Iterable[ModelNote]) -> set[Link]:
    return {link for note in notes for link in note.chain}


def to_keep(notes: Collection[ModelNote], in_use: Collection[int]) -> list[ModelNote]:
    """The versions in use, and the newest others within the limits. A link that several share counts once."""
    kept = [note for note in notes if note.version in in_use]
    newest_first = sorted(notes, key=lambda note: note.version, reverse=True)
    for note in newest_first[:VERSIONS_KEPT]:
        if note.version in in_use:
            continue
        if sum(link.size_bytes for link in links_of([*kept, note])) > BYTES_KEPT:
            break
        kept.append(note)
    return kept
