"""Counts in the order of the bids, whatever the order in which their notices came.

A bid's time is the second in which its window closes.
"""

from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

_MOST_STRETCHES = 32


class Span(NamedTuple):
    """Both ends belong to it."""

    first: int
    last: int


class Stretch(Struct, array_like=True):
    """The bids of some seconds, by the notices that they got."""

    first: int
    last: int
    bids: int = 0
    wins: int = 0
    """Bids that a win or a bill has charged."""
    bills: int = 0
    """Those that the exchange itself sent."""
    losses: int = 0

    @property
    def silent(self) -> int:
        return max(0, self.bids - self.wins - self.losses)

    def joined_with(self, other: "Stretch") -> "Stretch":
        return Stretch(
            first=min(self.first, other.first),
            last=max(self.last, other.last),
            bids=self.bids + other.bids,
            wins=self.wins + other.wins,
            bills=self.bills + other.bills,
            losses=self.losses + other.losses,
        )


class Timeline(Struct, omit_defaults=True):
    """The stretches whose notices can still be expected, oldest first."""

    stretches: list[Stretch] = []
    taken_through: int = 0

    def add(self, seconds: Iterable[Stretch]) -> None:
        """News of a second that was already taken is left out."""
        stretches = self.stretches
        for second in seconds:
            if second.first <= self.taken_through:
                continue
            place = bisect_right(stretches, second.first, key=attrgetter("first"))
            if place and second.first <= stretches[place - 1].last:
                stretches[place - 1] = stretches[place - 1].joined_with(second)
            else:
                stretches.insert(place, second)
        while len(stretches) > _MOST_STRETCHES:
            self._join_shortest_pair()

    def _join_shortest_pair(self) -> None:
        stretches = self.stretches
        place = min(range(len(stretches) - 1), key=lambda each: stretches[each + 1].last - stretches[each].first)
        stretches[place] = stretches[place].joined_with(stretches.pop(place + 1))

    def begun_by(self, through: float) -> list[Stretch]:
        return [stretch for stretch in self.stretches if stretch.first <= through]

    def take(self, through: float) -> list[Stretch]:
        """Remove and return the stretches that have ended by then."""
        taken = [stretch for stretch in self.stretches if stretch.last <= through]
        if taken:
            del self.stretches[: len(taken)]
            self.taken_through = taken[-1].last
        return taken

    def forget_after(self, latest: int) -> None:
        self.taken_through = min(self.taken_through, latest)
        self.stretches = [stretch for stretch in self.stretches if stretch.last <= latest]
