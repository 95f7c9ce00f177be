"""Notices that Redis could not take, on disk until it can.

Each bidding process owns a folder, and locks a file in it for as long as it lives. A folder that
nobody has locked belonged to a dead process, and any process on the same disk drains it.
"""

import fcntl
import logging
import mmap
import shutil
import uuid
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import Self

import msgspec
import zstandard

from bidshade.store import events
from bidshade.store.events import Notice
from bidshade.store.files import sync, write_durably

_log = logging.getLogger(__name__)


class Spool:
    def __init__(self, folder: Path) -> None:
        """Raises BlockingIOError if the folder's owner is alive."""
        self.folder = folder
        self.name = folder.name
        self._lock = (folder / "lock").open("r+b")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self._lock.close()
            raise
        self._unsent_records = memoryview(mmap.mmap(self._lock.fileno(), 8)).cast("q")

    @property
    def unsent_records(self) -> int:
        """The owner's bid records that have not reached Redis. The number outlives a killed owner, to be counted."""
        return self._unsent_records[0]

    @unsent_records.setter
    def unsent_records(self, count: int) -> None:
        self._unsent_records[0] = count

    @classmethod
    def create(cls, root: Path) -> Self:
        name = uuid.uuid4().hex
        draft = root / f".{name}"
        draft.mkdir(parents=True)
        write_durably(draft / "lock", bytes(8))
        spool = cls(draft)
        # Others see the folder only once it is locked.
        spool.folder = draft.rename(root / name)
        spool.name = name
        sync(root)
        return spool

    @classmethod
    def orphans(cls, root: Path) -> Iterator[Self]:
        for lock in root.glob("[!.]*/lock"):
            try:
                yield cls(lock.parent)
            except (BlockingIOError, FileNotFoundError):
                continue

    @staticmethod
    def count_files(root: Path) -> int:
        """Of notices that were acknowledged and are not yet charged, over all processes."""
        return sum(1 for pattern in ("*/*.notices", "*.unreadable") for _ in root.glob(pattern))

    def write(self, notices: Sequence[Notice]) -> None:
        received_microseconds = int(notices[0].received * 1e6)
        file = self.folder / f"{received_microseconds}-{uuid.uuid4().hex[:8]}.notices"
        write_durably(file, events.pack(notices))

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.notices"))

    def oldest(self) -> float:
        """No notice here was received before this time."""
        return min((int(file.stem.partition("-")[0]) / 1e6 for file in self.files()), default=inf)

    @staticmethod
    def read(file: Path) -> list[Notice]:
        """A damaged file is moved to the spool's top folder, so that it holds up no other."""
        data = file.read_bytes()
        try:
            notices: list[Notice] = events.unpack(data, list[Notice])
        except (ValueError, IndexError, msgspec.DecodeError, zstandard.ZstdError) as error:
            kept = file.parent.parent / f"{file.name}.unreadable"
            write_durably(kept, data)
            _log.error("spooled notices are unreadable and were not charged: %s (%s)", kept, error)
            return []
        return notices

    def close(self) -> None:
        """Leave what is left for another process."""
        if not self._lock.closed:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # The memory map would hold the lock until it is collected.
            self._lock.close()

    def remove(self) -> None:
        shutil.rmtree(self.folder)
        self.close()
