"""Samples Redis during the run, for the promises that must hold at every instant."""

from collections import Counter, defaultdict

from msgspec import json, msgpack

from bidshade.budget.exploration import RoundBudget
from bidshade.store import keys


class Watch:
    def __init__(self, rig):
        self._rig = rig
        self.samples = 0
        self.spent = Counter()
        self.most_committed = Counter()
        """Each campaign's highest spent plus reserved, in all or on one day."""
        self.pots = {}
        self.overdrawn_rounds = set()
        self.publications = defaultdict(set)
        """For each round, the times that its header has given."""

    def sample(self):
        for name, totals in self._rig.ledgers().items():
            periods = {field.partition(":")[1:] for field in totals}
            committed = [sum(totals.get("".join((f, *period)), 0) for f in ("spent", "reserved")) for period in periods]
            self.most_committed[name] = max([self.most_committed[name], *committed])
            self.spent[name] = totals.get("spent", 0)
        for number, packed in self._rig.client.hgetall(keys.EXPLORATION).items():
            pot = self.pots[int(number)] = RoundBudget(*msgpack.decode(packed)[:3])
            if max(pot.spent, pot.leased) > pot.budget:
                self.overdrawn_rounds.add(int(number))
        if stored := self._rig.client.hget(keys.RELEASE, "header"):
            header = json.decode(stored)
            self.publications[header["round"]].add(header["published"])
        self.samples += 1

    def run(self, stop):
        while not stop.wait(0.04):
            self._rig.attempt(self.sample)
