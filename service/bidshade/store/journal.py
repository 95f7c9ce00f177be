"""The files in which a data folder remembers what Redis has acknowledged. `budget/memory.py` says what they hold.

Each bidding process locks one numbered folder in `ledger/`, and the next process takes it over. There it appends
entries to an open file. When that is full, a checkpoint replaces it, and it is kept sealed while its tokens live.
"""

import asyncio
import fcntl
import logging
import os
import secrets
import shutil
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

import zstandard
from msgspec import DecodeError, Struct, json

from bidshade.errors import InputError
from bidshade.store.files import sync, write_durably
from bidshade.telemetry import FailureLog

VERSION = 1
_OPEN_BYTES = 2 << 20
"""A process that starts reads every open file, so they stay small."""
_MOST_UNWRITTEN_BYTES = 16 << 20
"""While the disk is full, entries past this size are dropped. The next checkpoint still has their money."""
_HEADER = struct.Struct("<III")
"""An entry's length, its checksum, and the second until which it is needed beside a checkpoint."""

_log = logging.getLogger(__name__)


class _Label(Struct):
    format: int
    currency: str


class _Frame(NamedTuple):
    entry: bytes
    keep_until: int


def _pack(entry: bytes, keep_until: int = 0) -> bytes:
    return _HEADER.pack(len(entry), crc32(entry), keep_until) + entry


def _unpack(data: bytes) -> Iterator[_Frame]:
    """Up to the first entry that is not whole, as after a power cut or while it is being written."""
    start = 0
    while start + _HEADER.size <= len(data):
        length, checksum, keep_until = _HEADER.unpack_from(data, start)
        start += _HEADER.size + length
        entry = data[start - length : start]
        if not entry or crc32(entry) != checksum:
            return
        yield _Frame(entry, keep_until)


class JournalFolder:
    """The journals of all the processes of one data folder."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "ledger"
        self._label = self.path / "label.json"

    @property
    def has_begun(self) -> bool:
        """False until a process has trusted a Redis, and in a folder of the first release."""
        return self._label.exists()

    def check(self, currency: str) -> None:
        """Raise InputError unless the journals can be read, and are in this currency."""
        if not self.has_begun:
            return
        try:
            label = json.decode(self._label.read_bytes(), type=_Label)
        except DecodeError as error:
            raise InputError(f"{self._label} is damaged: {error}") from None
        if label.format > VERSION:
            raise InputError(f"{self.path} has format {label.format}, and this bidshade reads {VERSION}; upgrade it")
        if label.currency != currency:
            raise InputError(
                f"currency: Redis holds money in {label.currency}, as {self.path} remembers, "
                f"and the configuration says {currency}"
            )

    def begin(self, currency: str) -> None:
        self.path.mkdir(exist_ok=True)
        write_durably(self._label, json.encode(_Label(format=VERSION, currency=currency)))

    def writers(self) -> set[str]:
        """The names under which its processes write to the ledger."""
        return {file.read_text() for file in self.path.glob("*/writer")}

    def entries(self, *, with_sealed: bool = False) -> Iterator[bytes]:
        """Files are read in the order in which entries pass through them, so a running process hides none."""
        patterns = ["*/*.open", "*/*.sealed", "*/checkpoint"] if with_sealed else ["*/*.open", "*/checkpoint"]
        for pattern in patterns:
            for file in sorted(self.path.glob(pattern)):
                yield from (frame.entry for frame in _read(file))

    def delete_expired(self, now: float) -> None:
        for file in self.path.glob("*/*.sealed"):
            if int(file.stem.partition("-")[0]) < now:
                file.unlink(missing_ok=True)

    def forget(self) -> None:
        # In one step, because a running process opens a new journal as soon as it misses its own.
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path.rename(self.path.with_name(f".forgotten-{secrets.token_hex(4)}")))


def _read(file: Path) -> list[_Frame]:
    try:
        data = file.read_bytes()
        frames = list(_unpack(data if file.suffix == ".open" else zstandard.decompress(data)))
    except FileNotFoundError:
        return []
    except zstandard.ZstdError as error:
        _log.error("%s is damaged, so what it remembered cannot be restored: %s", file, error)
        return []
    return frames


def _lock_free_folder(root: Path) -> tuple[Path, BinaryIO]:
    for number in count():
        folder = root / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("wb")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            break
    return folder, lock


class Journal:
    """One process's files."""

    def __init__(self, root: JournalFolder) -> None:
        self._folder, self._lock = _lock_free_folder(root.path)
        name_file = self._folder / "writer"
        if not name_file.exists():
            write_durably(name_file, f"{socket.gethostname()}/{secrets.token_hex(6)}".encode())
        self.writer = name_file.read_text()
        self._wants_checkpoint = any(self._folder.glob("*.open"))
        self._checkpoint_bytes = 0
        self._unwritten = bytearray()
        self._failures = FailureLog("writing the ledger's journal")
        self._open_file()

    def _open_file(self) -> None:
        path = self._folder / f"{secrets.token_hex(8)}.open"
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        self._path = path
        self._written_bytes = 0
        self._synced_bytes = 0

    @property
    def was_deleted(self) -> bool:
        return not self._path.exists()

    def append(self, entry: bytes, keep_until: int = 0) -> None:
        """It does not wait for the disk. The entry outlives this process at once, and a power cut after `save`."""
        if len(self._unwritten) < _MOST_UNWRITTEN_BYTES:
            self._unwritten += _pack(entry, keep_until)
        else:
            self._wants_checkpoint = True
        self._write()

    def _write(self) -> None:
        try:
            while self._unwritten:
                written = os.write(self._descriptor, self._unwritten)
                self._written_bytes += written
                del self._unwritten[:written]
        except OSError as error:
            self._failures.failed(error)
        else:
            self._failures.passed()

    async def save(self, checkpoint: Callable[[], bytes]) -> None:
        """Sync what was appended. `checkpoint` gives one entry that stands for all so far, less what expires."""
        self._write()
        if self._unwritten or self.was_deleted:
            return
        if self._written_bytes > max(_OPEN_BYTES, self._checkpoint_bytes):
            full = self._descriptor
            self._open_file()
            os.close(full)
            self._wants_checkpoint = True
        if self._wants_checkpoint:
            await asyncio.to_thread(self._seal_earlier_files, checkpoint())
            self._wants_checkpoint = False
        if self._written_bytes > self._synced_bytes:
            written = self._written_bytes
            await asyncio.to_thread(self._sync)
            self._synced_bytes = written

    def _sync(self) -> None:
        sync(self._path)
        if not self._synced_bytes:
            sync(self._folder)

    def _seal_earlier_files(self, checkpoint: bytes) -> None:
        write_durably(self._folder / "checkpoint", zstandard.compress(_pack(checkpoint), 1))
        self._checkpoint_bytes = len(checkpoint)
        for file in set(self._folder.glob("*.open")) - {self._path}:
            if kept := [frame for frame in _read(file) if frame.keep_until]:
                name = f"{max(frame.keep_until for frame in kept)}-{file.stem}.sealed"
                write_durably(self._folder / name, zstandard.compress(b"".join(_pack(*frame) for frame in kept), 1))
            file.unlink()

    def close(self) -> None:
        if not self._lock.closed:
            self._write()
            os.close(self._descriptor)
            self._lock.close()
