"""What differs between two sets of named arrays, as compressed chunks.

Arrays are compared as machine words, whatever their type, so NaN is safe and a wide row costs only the fields that
changed. An array that is new, or has another shape or type, is compared with zeros.

All work is done in slices, and numpy and zstandard release the GIL for each. A thread here does not hold up bids.
"""

from ast import literal_eval
from collections.abc import Iterator
from math import gcd
from typing import Any, Self

import numpy as np
import zstandard
from msgspec import Raw, Struct, msgpack
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from bidshade.errors import InputError
from bidshade.shading.stored import Arrays

VERSION = 1
_CHUNK_BYTES = 1 << 20
"""A chunk is closed once it has this much, so it is at most one slice larger."""
_SLICE_WORDS = 1 << 16
_COMPRESSION_LEVEL = 1

_Words = NDArray[np.unsignedinteger[Any]]


def _marked_aligned(dtype: Any) -> Any:
    formats, offsets = zip(*dtype.fields.values(), strict=True)
    layout: Any = {"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}
    return np.dtype(layout, align=True)


class _Layout(Struct, frozen=True, array_like=True):
    shape: tuple[int, ...]
    dtype: str
    """As the header of an .npy file gives it."""
    is_aligned: bool
    """Numba compiles anew for a record type that lost this flag."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        return cls(shape=array.shape, dtype=repr(dtype_to_descr(array.dtype)), is_aligned=array.dtype.isalignedstruct)

    def zeros(self) -> NDArray[Any]:
        dtype = descr_to_dtype(literal_eval(self.dtype))
        if self.is_aligned:
            dtype = _marked_aligned(dtype)
        return np.zeros(self.shape, dtype)


class _Slice(Struct, array_like=True):
    array: str
    first_word: int
    differs: bytes
    """A bit for each word."""
    flips: bytes
    """Old XOR new for each word that differs, which leaves zeros where its bytes did not change."""


class _Chunk(Struct, array_like=True):
    layouts: dict[str, _Layout]
    """Of all the arrays, after the change."""
    slices: list[_Slice]


def _layouts(arrays: Arrays) -> dict[str, _Layout]:
    return {name: _Layout.of(array) for name, array in arrays.items()}


def _words(array: NDArray[Any]) -> _Words:
    """A view, if the array is contiguous."""
    word_bytes = gcd(array.nbytes, 8)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).view(f"<u{word_bytes}")


def _parts(words: _Words) -> Iterator[slice]:
    return (slice(start, start + _SLICE_WORDS) for start in range(0, len(words), _SLICE_WORDS))


def _copy(array: NDArray[Any]) -> NDArray[Any]:
    """Unlike numpy's own, it includes the padding between fields."""
    copied = np.empty(array.shape, array.dtype)
    source, target = _words(array), _words(copied)
    for part in _parts(source):
        target[part] = source[part]
    return copied


def copy(arrays: Arrays) -> Arrays:
    """To compare with later, when the arrays have been changed in place."""
    return {name: _copy(array) for name, array in arrays.items()}


def _changed_slices(name: str, before: NDArray[Any] | None, after: NDArray[Any]) -> Iterator[_Slice]:
    if before is after:
        return
    compressor = zstandard.ZstdCompressor(level=_COMPRESSION_LEVEL)
    old = None if before is None else _words(before)
    new = _words(after)
    for part in _parts(new):
        flips = new[part] if old is None else new[part] ^ old[part]
        differs = flips != 0
        if differs.any():
            yield _Slice(
                array=name,
                first_word=part.start,
                differs=compressor.compress(np.packbits(differs).data),
                flips=compressor.compress(flips.compress(differs).data),
            )


def pack(before: Arrays, after: Arrays) -> Iterator[bytes]:
    """The chunks that turn `before` into `after`. There are none if the two are the same."""
    old_layouts, layouts = _layouts(before), _layouts(after)
    slices: list[_Slice] = []
    size = 0
    for name, array in after.items():
        comparable = before[name] if old_layouts.get(name) == layouts[name] else None
        for changed in _changed_slices(name, comparable, array):
            if size >= _CHUNK_BYTES:
                yield msgpack.encode((VERSION, _Chunk(layouts, slices)))
                slices, size = [], 0
            slices.append(changed)
            size += len(changed.differs) + len(changed.flips)
    if slices or layouts != old_layouts:
        yield msgpack.encode((VERSION, _Chunk(layouts, slices)))


def _unpack(data: bytes) -> _Chunk:
    version, chunk = msgpack.decode(data, type=tuple[int, Raw])
    if version > VERSION:
        raise InputError(f"stored arrays have format {version}, and this bidshade reads up to {VERSION}: upgrade it")
    return msgpack.decode(chunk, type=_Chunk)


class Patcher:
    """Applies chunks in their order, of one change or of several.

    The arrays that it starts from are never written to. Each is copied once, when a chunk first changes it.
    """

    def __init__(self, before: Arrays) -> None:
        self.arrays = dict(before)
        self._before = before
        self._layouts = _layouts(before)
        self._decompressor = zstandard.ZstdDecompressor()

    def apply(self, data: bytes) -> None:
        """The caller has checked that `data` is what `pack` gave."""
        chunk = _unpack(data)
        self.arrays = {
            name: self.arrays[name] if self._layouts.get(name) == layout else layout.zeros()
            for name, layout in chunk.layouts.items()
        }
        self._layouts = chunk.layouts
        for changed in chunk.slices:
            self._apply_slice(changed)

    def _apply_slice(self, changed: _Slice) -> None:
        name = changed.array
        if self.arrays[name] is self._before.get(name):
            self.arrays[name] = _copy(self.arrays[name])
        words = _words(self.arrays[name])[changed.first_word :]
        bits = np.frombuffer(self._decompressor.decompress(changed.differs), np.uint8)
        places = np.flatnonzero(np.unpackbits(bits).view(bool))
        words[places] ^= np.frombuffer(self._decompressor.decompress(changed.flips), words.dtype)
