"""A bidding process's side of the callback rule: it reports the notices that it hears, and asks for probes."""

import logging

from bidshade.auction.money import to_nanos
from bidshade.config import Settings
from bidshade.notices.callbacks import health
from bidshade.notices.callbacks.probes import Probes
from bidshade.store.connection import Command

_log = logging.getLogger(__name__)
_PROBES_A_DAY = 300


class CallbackMonitor:
    def __init__(self, settings: Settings) -> None:
        self._probe_budget = None if settings.probe_budget is None else to_nanos(settings.probe_budget)
        self._heard: dict[str, tuple[float, bool]] = {}
        self._asked: dict[str, int] = {}
        self.probes = Probes()
        self.resumed: dict[str, float] = {}

    def hear(self, kind: str, now: float, *, is_probe: bool) -> None:
        _, only_probes = self._heard.get(kind, (0, True))
        self._heard[kind] = (now, only_probes and is_probe)

    def report(self, now: float) -> Command:
        self._asked, self.probes.wanted = self.probes.wanted, {}
        self._reported = dict(self._heard)
        asks = {
            kind: (cost, _PROBES_A_DAY * cost if self._probe_budget is None else self._probe_budget)
            for kind, cost in self._asked.items()
        }
        return health.listen(now, self._reported, asks)

    def follow(self, reply: bytes) -> None:
        kinds, permitted = health.read(reply)
        self._heard = {kind: heard for kind, heard in self._heard.items() if heard is not self._reported.get(kind)}
        self.resumed = {kind.name: kind.resumed for kind in kinds if kind.resumed}
        probes = self.probes
        silent = {kind.name for kind in kinds if kind.silent}
        for name in silent - probes.silent_kinds:
            _log.error("no notices arrive for %s, so only probes are bid; check public_url and the exchange", name)
        probes.silent_kinds = silent
        probes.kinds = silent | {kind.name for kind in kinds if kind.probing}
        permits = probes.permits | {name: self._asked[name] for name in permitted}
        probes.permits = {kind: cost for kind, cost in permits.items() if kind in probes.kinds}
