"""Sets of ads, looked up by what they have in common, and the verdicts of rules on them."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from msgspec import Struct

from bidshade.openrtb.nobid import NoBid

K = TypeVar("K")

Refusal = tuple[NoBid, int]
"""A rule, and the ads that break it."""


class Index(Generic[K]):
    def __init__(self, entries: Iterable[tuple[int, Iterable[K]]]) -> None:
        """Each entry is a set of ads and the keys that they have."""
        self.sets: dict[K, int] = {}
        self.keyed = 0
        """The ads that have any key."""
        for ads, keys in entries:
            # Keys with the same ads share one integer, or a long list of domains would hold a copy for each.
            joined = {0: ads}
            for key in keys:
                before = self.sets.get(key, 0)
                self.sets[key] = joined.get(before) or joined.setdefault(before, before | ads)
            if keys:
                self.keyed |= ads

    def any_of(self, keys: Iterable[K]) -> int:
        ads = 0
        for key in self.sets.keys() & keys:
            ads |= self.sets[key]
        return ads

    def none_of(self, keys: Iterable[K]) -> int:
        """The ads that have keys, but none of these."""
        return self.keyed ^ self.any_of(keys)

    def where(self, test: Callable[[K], bool]) -> int:
        return self.any_of(filter(test, self.sets))


class Verdict(Struct, gc=False):
    ads: int
    """Those that break no rule."""
    refusals: list[Refusal]

    def weight(self) -> int:
        return sum(100 + ads.bit_length() // 7 for ads in (self.ads, *(refused for _, refused in self.refusals)))


def judge(ads: int, refusals: Iterable[Refusal]) -> Verdict:
    """Each ad is refused by the first rule that it breaks."""
    kept = []
    for reason, breaking in refusals:
        if refused := ads & breaking:
            kept.append((reason, refused))
            ads ^= refused
    return Verdict(ads, kept)
