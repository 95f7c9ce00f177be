"""The Redis that `serve` runs for itself when it is given none: durable, and on a socket in the data folder."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

from redis import Redis, RedisError

from bidshade.cli import append_only_file
from bidshade.errors import InputError

_SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    "save": "",
}
_INSTALL_COMMANDS = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "apk": "sudo apk add valkey",
    "pacman": "sudo pacman -S valkey",
    "brew": "brew install redis",
}
_DEFAULT_INSTALL_COMMAND = "conda install -c conda-forge redis-server"
_SOCKET_NAME = "redis.sock"
_MAX_SOCKET_PATH_BYTES = 100
"""The kernel's limit is 104 or 108 bytes, depending on the system."""
_LOCK_WAIT_SECONDS = 5
_GAVE_UP = 1
"""The exit code of a Redis that cannot load or write its files."""
_STOP_WITH_PARENT = 'exec 9<&0; (read -r _ <&9; kill $$) & exec "$@"'
"""A shell script that becomes Redis, and leaves a watcher behind that stops it when standard input closes.

Standard input is a pipe from this process, so it closes in `stop`, or as soon as this process is killed.
The watcher reads a copy on descriptor 9, because the shell gives a background job /dev/null as its input.
"""


def find_server() -> str:
    server = shutil.which("redis-server") or shutil.which("valkey-server")
    if server is None:
        raise InputError(
            f"no redis-server or valkey-server is on PATH. Give --redis-url, or install one: {_install_command()}"
        )
    return server


def _install_command() -> str:
    for package_manager, command in _INSTALL_COMMANDS.items():
        if shutil.which(package_manager):
            return command
    return _DEFAULT_INSTALL_COMMAND


def _url(socket: Path) -> str:
    return f"unix://{quote(str(socket.resolve()))}"


def running_url(data_dir: Path) -> str | None:
    """The address of the folder's Redis, if it answers."""
    url = _url(data_dir / _SOCKET_NAME)
    try:
        with Redis.from_url(url, retry=None, socket_timeout=5) as client:
            client.ping()
    except (RedisError, OSError):
        return None
    return url


class PrivateRedis:
    """A Redis process, which is started at once. It answers after `wait_until_ready`."""

    name = "Redis"

    def __init__(self, data_dir: Path) -> None:
        self._executable = find_server()
        self._data_dir = data_dir
        self._folder = data_dir.resolve() / "redis"
        self._folder.mkdir(exist_ok=True)
        self._log = self._folder / "log"
        self._lock = self._take_lock()
        self._socket = self._prepare_socket()
        self.url = _url(self._socket)
        self._process = self._launch()

    def _take_lock(self) -> IO[str]:
        """Redis inherits the lock, so two never write one folder, even if one outlives its parent for a moment."""
        lock = (self._folder / "lock").open("w")
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    lock.close()
                    raise InputError(f"--data-dir: another bidshade is running in {self._data_dir}") from None
                time.sleep(0.05)
            else:
                return lock

    def _prepare_socket(self) -> Path:
        """Where clients find the socket. If that path is too long for one, it is a link into a temporary folder."""
        socket = self._data_dir.resolve() / _SOCKET_NAME
        socket.unlink(missing_ok=True)
        if len(os.fsencode(socket)) > _MAX_SOCKET_PATH_BYTES:
            short_folder = Path(tempfile.mkdtemp(prefix="bidshade-"))
            socket.symlink_to(short_folder / _SOCKET_NAME)
        return socket

    def _launch(self) -> subprocess.Popen[bytes]:
        paths = {"dir": self._folder, "unixsocket": self._socket.resolve(), "pidfile": self._folder / "pid"}
        command = [self._executable]
        for name, value in (_SETTINGS | paths).items():
            command += [f"--{name}", str(value)]
        if append_only_file.last_file(self._folder):
            # Redis would cut the file itself and keep no copy, even where a damaged length only looks like its end.
            command += ["--aof-load-truncated", "no"]
        with self._log.open("a") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", _STOP_WITH_PARENT, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[self._lock.fileno()],
                start_new_session=True,  # Ctrl-C must not reach it before the bidders have drained.
            )

    def wait_until_ready(self) -> None:
        while not running_url(self._data_dir):
            if self.exit_code() is not None:
                if not self._repair():
                    last_lines = self._log.read_text(errors="replace").splitlines()[-3:]
                    raise InputError(f"Redis did not start; {self._log} ends: {' '.join(last_lines)}")
                self._relaunch()
            time.sleep(0.01)

    def exit_code(self) -> int | None:
        return self._process.poll()

    def restart(self) -> None:
        self._repair()
        self._relaunch()

    def _repair(self) -> bool:
        """Say whether anything was repaired. Reading the file is slow, so it waits until Redis itself has given up."""
        if self.exit_code() != _GAVE_UP:
            return False
        try:
            return append_only_file.cut_damaged_tail(self._folder)
        except OSError as error:
            raise InputError(f"cannot repair the append-only file in {self._folder}: {error.strerror}") from None

    def _relaunch(self) -> None:
        self._end_process()
        if not self._folder.exists():  # It was deleted under the running Redis, and the lock with it.
            self._folder.mkdir()
            self._lock.close()
            self._lock = self._take_lock()
        self._process = self._launch()

    def _end_process(self) -> None:
        """Close the standard input, which stops Redis and its watcher, and wait for Redis to exit."""
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()

    def stop(self) -> None:
        self._end_process()
        if self._socket.is_symlink():
            shutil.rmtree(self._socket.resolve().parent)
            self._socket.unlink()
        self._lock.close()


@contextmanager
def private_redis(data_dir: Path) -> Iterator[PrivateRedis]:
    server = PrivateRedis(data_dir)
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.stop()


@contextmanager
def redis_for(data_dir: Path, url: str | None) -> Iterator[str]:
    """For a short command: the given Redis, or that of the running `serve`, or else one started on the folder."""
    url = url or running_url(data_dir)
    if url:
        yield url
    else:
        with private_redis(data_dir) as server:
            yield server.url
