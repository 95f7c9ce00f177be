"""The few high bids that are still made where no notices arrive, to learn when they do again."""

from dataclasses import dataclass, field

from msgspec import Struct

_PROBES_A_DAY = 300
_SHORTEST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 900
_SILENCE_PER_PAUSE = 30


@dataclass(slots=True)
class Probes:
    """One process's."""

    kinds: set[str] = field(default_factory=set)
    """The kinds of traffic that get probes."""
    silent_kinds: set[str] = field(default_factory=set)
    """Those that get nothing else."""
    permits: dict[str, int] = field(default_factory=dict)
    """The nanos that this process may spend on one probe of a kind."""
    wanted: dict[str, int] = field(default_factory=dict)

    def take(self, kind: str, cost_nanos: int) -> bool:
        """Use this process's permit. Without one that covers the cost, the next heartbeat asks for it."""
        if self.permits.get(kind, -1) >= cost_nanos:
            del self.permits[kind]
            return True
        if kind in self.kinds:
            self.wanted[kind] = max(cost_nanos, self.wanted.get(kind, 0))
        return False


class ProbeRation(Struct, array_like=True):
    """What all processes have spent on probing one kind of traffic."""

    day: int = 0
    spent_nanos: int = 0
    next_probe: float = 0

    def grant(self, cost_nanos: int, daily_nanos: int | None, silent_seconds: float, now: float) -> bool:
        today = int(now // 86400)
        if self.day != today:
            self.day = today
            self.spent_nanos = 0
        if daily_nanos is None:
            daily_nanos = _PROBES_A_DAY * cost_nanos
        is_too_soon = now < self.next_probe <= now + _LONGEST_PAUSE_SECONDS
        if is_too_soon or self.spent_nanos + cost_nanos > daily_nanos:
            return False
        # Once a second at first, then rarer, so that the day's money lasts.
        pause = max(_SHORTEST_PAUSE_SECONDS, silent_seconds / _SILENCE_PER_PAUSE)
        self.next_probe = now + min(pause, _LONGEST_PAUSE_SECONDS)
        self.spent_nanos += cost_nanos
        return True
