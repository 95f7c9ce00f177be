"""This process's part of the round's exploration budget: a share of its traffic, or leases of an amount."""

from dataclasses import dataclass
from itertools import count

from bidshade.auction.money import to_nanos
from bidshade.config import Learning
from bidshade.shading.exploration.allowance import Allowance
from bidshade.store import exploration
from bidshade.store.connection import Command

_LEASES_A_BUDGET = 50


@dataclass(slots=True)
class _Round:
    number: int
    allowance: Allowance
    reported: tuple[int, int] | None = None
    """What had been earned and spent."""


class Explorer:
    def __init__(self, learning: Learning) -> None:
        self._fixed = None if learning.exploration_budget is None else to_nanos(learning.exploration_budget)
        self._rounds: list[_Round] = []
        self._reports = count(1)
        self.start_round(0)

    def start_round(self, number: int) -> None:
        self.allowance = Allowance(spends_earnings=self._fixed is None)
        self._rounds.append(_Round(number, self.allowance))

    @property
    def has_news(self) -> bool:
        return self._rounds[-1].reported != (self.allowance.earned, self.allowance.spent)

    def report(self, sender: str, *, leaving: bool = False) -> tuple[Allowance, list[Command]]:
        """The last command's reply is a grant to the allowance. Rounds that are over return their lease."""
        commands = []
        for past in self._rounds:
            now, wanted = past.allowance, 0
            if self._fixed is not None and (past is not self._rounds[-1] or leaving):
                wanted, now.granted = now.spent - now.granted, now.spent
            elif self._fixed is not None:
                wanted = max(0, max(now.earned, now.spent + 1 + self._fixed // _LEASES_A_BUDGET) - now.granted)
            past.reported = totals = now.earned, now.spent
            commands.append(exploration.lease(sender, next(self._reports), past.number, self._fixed, *totals, wanted))
        del self._rounds[:-1]
        return self.allowance, commands
