"""Keeps the processes of one `serve` running, and stops them together."""

import logging
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Protocol

from bidshade.errors import InputError

_log = logging.getLogger(__name__)
SPAWN = multiprocessing.get_context("spawn")
_POLL_SECONDS = 0.2
_STOP_SECONDS = 25
_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30
_HEALTHY_RUN_SECONDS = 30


class Supervised(Protocol):
    name: str

    def exit_code(self) -> int | None:
        """None while it runs."""

    def restart(self) -> None: ...


class Child:
    """A Python process, which is started at once."""

    def __init__(self, name: str, run: Callable[[], None]) -> None:
        self.name = name
        self._run = run
        self.process = self._launch()

    def _launch(self) -> BaseProcess:
        process = SPAWN.Process(target=self._run, name=self.name)
        process.start()
        _log.info("%s has process id %d", self.name, process.pid)
        return process

    def exit_code(self) -> int | None:
        return self.process.exitcode

    def restart(self) -> None:
        self.process = self._launch()


class RestartDelay:
    """The first restart is prompt. Each further one waits twice as long, until a run has been healthy."""

    def __init__(self) -> None:
        self._next_delay_seconds = 0.0

    def delay_after(self, run_seconds: float) -> float:
        delay = 0.0 if run_seconds >= _HEALTHY_RUN_SECONDS else self._next_delay_seconds
        self._next_delay_seconds = min(max(2 * delay, _FIRST_DELAY_SECONDS), _LONGEST_DELAY_SECONDS)
        return delay


class _Restarter:
    def __init__(self, supervised: Supervised, now: float) -> None:
        self._supervised = supervised
        self._backoff = RestartDelay()
        self._started = now
        self._restart_at: float | None = None

    def poll(self, now: float) -> None:
        if self._restart_at is None:
            code = self._supervised.exit_code()
            if code is None:
                return
            delay = self._backoff.delay_after(now - self._started)
            _log.error("%s stopped with code %d and is started again in %g s", self._supervised.name, code, delay)
            self._restart_at = now + delay
        if now >= self._restart_at:
            self._started = now
            self._restart_at = None
            try:
                self._supervised.restart()
            except (OSError, InputError) as error:  # The others must go on. The next poll finds it still stopped.
                _log.error("%s cannot be started: %s", self._supervised.name, error)


class Supervisor:
    """Make it before the first child, so that a signal from then on lets them drain."""

    def __init__(self) -> None:
        self._signals: list[int] = []
        self._children: list[Child] = []
        self._restarters: list[_Restarter] = []
        for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(stop, lambda number, _: self._signals.append(number))

    def start(self, name: str, run: Callable[[], None]) -> None:
        child = Child(name, run)
        self._children.append(child)
        self.watch(child)

    def watch(self, supervised: Supervised) -> None:
        """Restart it when it dies. Stopping it is left to the caller."""
        self._restarters.append(_Restarter(supervised, time.monotonic()))

    def run_until_signal(self) -> None:
        while not self._signals:
            for restarter in self._restarters:
                restarter.poll(time.monotonic())
            time.sleep(_POLL_SECONDS)

    def stop_children(self) -> None:
        """Let them drain, and kill what has not stopped in time."""
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for child in self._children:
            child.process.join(max(0, deadline - time.monotonic()))
            child.process.kill()
