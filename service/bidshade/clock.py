"""The time, as an argument: a simulation passes its own."""

import time


class Clock:
    def time(self) -> float:
        """Unix seconds, for what is stored or shared between processes."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never go back, for durations within one process."""
        return time.monotonic()
