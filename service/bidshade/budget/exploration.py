"""Each round's exploration budget, in nanos of expected cost, and one process's part of it."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from msgspec import msgpack

from bidshade.auction.money import to_nanos
from bidshade.config import Learning
from bidshade.shading.exploration.allowance import Allowance
from bidshade.store import keys
from bidshade.store.connection import Command, Script, Store

_EXPLORE = Script(__package__, "explore")
_LEASES_A_BUDGET = 50


class RoundBudget(NamedTuple):
    budget: int = 0
    leased: int = 0
    spent: int = 0


async def read_round_budgets(store: Store) -> dict[int, RoundBudget]:
    """The latest rounds by their number, oldest first."""
    stored = await store.one(("HGETALL", keys.EXPLORATION))
    budgets = {int(number): RoundBudget(*msgpack.decode(packed)) for number, packed in stored.items()}
    return dict(sorted(budgets.items()))


@dataclass(slots=True)
class _Round:
    number: int
    allowance: Allowance


class ExplorationLeases:
    """A share-based budget is earned by the process's own traffic. A budget in money is leased from Redis."""

    def __init__(self, learning: Learning, process_name: str) -> None:
        budget = learning.exploration_budget
        self._fixed_nanos = None if budget is None else to_nanos(budget)
        self._keys = (keys.EXPLORATION, keys.STATE, keys.process(process_name))
        self._report_numbers = count(1)
        self._rounds: list[_Round] = []
        """The current round, after those that ended since the last report."""
        self.start_round(0)

    def start_round(self, number: int) -> None:
        self.allowance = Allowance(spends_earnings=self._fixed_nanos is None)
        self._rounds.append(_Round(number, self.allowance))
        self._reported: tuple[int, int] | None = None

    @property
    def has_news(self) -> bool:
        return self._reported != (self.allowance.earned, self.allowance.spent)

    def report(self, *, leaving: bool) -> list[Command]:
        """The last command's reply is a grant to the current `allowance`."""
        *ended, current = self._rounds
        commands = [self._report(each, self._give_back(each.allowance)) for each in ended]
        wanted = self._give_back(current.allowance) if leaving else self._wanted(current.allowance)
        commands.append(self._report(current, wanted))
        self._rounds = [current]
        self._reported = (current.allowance.earned, current.allowance.spent)
        return commands

    def _wanted(self, allowance: Allowance) -> int:
        if self._fixed_nanos is None:
            return 0
        one_lease_ahead = allowance.spent + 1 + self._fixed_nanos // _LEASES_A_BUDGET
        return max(0, max(allowance.earned, one_lease_ahead) - allowance.granted)

    def _give_back(self, allowance: Allowance) -> int:
        """Stop using the rest of the lease. Returns it as a negative amount."""
        if self._fixed_nanos is None:
            return 0
        unused = allowance.granted - allowance.spent
        allowance.granted = allowance.spent
        return -unused

    def _report(self, reported: _Round, wanted: int) -> Command:
        return _EXPLORE(
            self._keys,
            number=next(self._report_numbers),
            round=reported.number,
            fixed_budget=self._fixed_nanos,
            earned=reported.allowance.earned,
            spent=reported.allowance.spent,
            wanted=wanted,
        )
