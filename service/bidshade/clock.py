"""The time, as an argument: a simulation passes its own."""

import logging
import time

_log = logging.getLogger(__name__)
_DRIFT_SECONDS = 2
"""The system's clock is followed at once when it moves by less than this."""
_PATIENCE_SECONDS = 30


class Clock:
    """Follows the system's clock, but a jump only once it has lasted. A passing one would end every open window."""

    def __init__(self) -> None:
        self._followed_since = self.monotonic()
        self._offset = self.system_time() - self._followed_since
        self._jumped_at: float | None = None
        self._earlier_offset = self._offset

    def system_time(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never go back, for durations within one process."""
        return time.monotonic()

    def time(self) -> float:
        """Unix seconds, for what is stored or shared between processes."""
        monotonic = self.monotonic()
        offset = self.system_time() - monotonic
        if abs(offset - self._offset) < _DRIFT_SECONDS:
            self._offset = offset
            self._jumped_at = None
        else:
            self._consider_jump(offset, monotonic)
        return monotonic + self._offset

    def earliest_time(self, waited_seconds: float) -> float:
        """The time, less a jump ahead within the last `waited_seconds`. Jumping is not waiting."""
        now = self.time()
        if self.monotonic() - self._followed_since < waited_seconds:
            return min(now, self.monotonic() + self._earlier_offset)
        return now

    def _consider_jump(self, offset: float, monotonic: float) -> None:
        if self._jumped_at is None:
            self._jumped_at = monotonic
        patience: float = _PATIENCE_SECONDS
        is_jump_back = offset < self._offset
        if is_jump_back:
            # A process that has just started may have started while the clock was ahead.
            patience = min(patience, self._jumped_at - self._followed_since)
        if monotonic - self._jumped_at >= patience:
            _log.warning("the system's clock has moved by %+.0f seconds, and is followed now", offset - self._offset)
            self._earlier_offset = self._offset
            self._offset = offset
            self._followed_since = monotonic
            self._jumped_at = None
