"""Repairs the end of Redis's append-only file, which a power cut can leave torn or filled with zeros.

Redis syncs each write before it answers, so a write that is torn was never acknowledged.
"""

import logging
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from bidshade.errors import InputError
from bidshade.store.files import sync, write_durably

_log = logging.getLogger(__name__)
_MANIFEST = "appendonlydir/appendonly.aof.manifest"
_INCREMENT = re.compile(r"^file (\S+) seq \d+ type i\b", re.MULTILINE)
_COMMAND_START = re.compile(rb"\*([1-9]\d{0,9})\r\n")
_ARGUMENT_START = re.compile(rb"\$(\d{1,10})\r\n")
_MULTI = b"*1\r\n$5\r\nmulti\r\n"
_EXEC = b"*1\r\n$4\r\nexec\r\n"


class _Offsets(NamedTuple):
    damage: int
    """Where the first command that cannot be read begins, or else the file's length."""
    committed: int
    """The end of the last whole transaction before that. Redis writes each script as a transaction."""


def last_file(redis_folder: Path) -> Path | None:
    """The file that Redis appends to. None before the first start, and for Redis 6, which has no manifest."""
    manifest = redis_folder / _MANIFEST
    names = _INCREMENT.findall(manifest.read_text(errors="replace")) if manifest.exists() else []
    return manifest.with_name(names[-1]) if names else None


def cut_damaged_tail(redis_folder: Path) -> bool:
    """Say whether there was one. Raises InputError, and changes nothing, if a whole command follows the damage."""
    file = last_file(redis_folder)
    if file is None or not file.exists():
        return False
    data = file.read_bytes()
    offsets = _scan(data)
    if offsets.committed == len(data):
        return False
    if any(_command_end(data, start.start()) for start in _COMMAND_START.finditer(data, offsets.damage)):
        raise InputError(
            f"{file} is damaged at byte {offsets.damage} of {len(data)}, with whole commands after that, so cutting it "
            f"could forget spend. Nothing was changed. Restore {redis_folder} from a backup, or copy it and then give "
            f"up the later commands with: redis-check-aof --fix {redis_folder / _MANIFEST}"
        )
    tail = data[offsets.committed :]
    copy = redis_folder / f"{file.name}.cut-{time.time_ns()}"
    write_durably(copy, tail)
    os.truncate(file, offsets.committed)
    sync(file)
    _log.warning("cut a damaged tail of %d bytes off %s; it is kept in %s", len(tail), file, copy)
    return True


def _scan(data: bytes) -> _Offsets:
    position = committed = 0
    in_transaction = False
    while end := _command_end(data, position):
        command = data[position:end].lower()
        if command in (_MULTI, _EXEC):
            in_transaction = command == _MULTI
        if not in_transaction:
            committed = end
        position = end
    return _Offsets(damage=position, committed=committed)


def _command_end(data: bytes, start: int) -> int | None:
    """None unless a whole command begins at `start`."""
    command = _COMMAND_START.match(data, start)
    if command is None:
        return None
    position = command.end()
    for _ in range(int(command[1])):
        argument = _ARGUMENT_START.match(data, position)
        if argument is None:
            return None
        position = argument.end() + int(argument[1])
        if not data.startswith(b"\r\n", position):
            return None
        position += 2
    return position
