"""The few high bids that are still made where no notices arrive, to learn when they do again."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Probes:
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
            self.wanted[kind] = cost_nanos
        return False
