"""What rules say about ads: which they exclude and why, and which are left."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import Struct

from bidshade.campaigns.ad_sets import AdSet, size_bytes, without
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.nobid import NoBid

Facts = TypeVar("Facts")

_SET_OVERHEAD_BYTES = 100


class Exclusion(Struct, gc=False):
    """A rule, and the ads that break it."""

    reason: NoBid
    ads: AdSet


class Eligibility(Struct, gc=False):
    ads: AdSet
    """The ads that break no rule."""
    exclusions: list[Exclusion]
    """Every other ad, under the first rule that it breaks."""

    def size_bytes(self) -> int:
        ad_sets = [self.ads, *(exclusion.ads for exclusion in self.exclusions)]
        return sum(_SET_OVERHEAD_BYTES + size_bytes(ads) for ads in ad_sets)


def apply_exclusions(ads: AdSet, exclusions: Iterable[Exclusion]) -> Eligibility:
    remaining = ads
    effective = []
    for exclusion in exclusions:
        excluded = remaining & exclusion.ads
        if excluded:
            effective.append(Exclusion(exclusion.reason, excluded))
            remaining = without(remaining, excluded)
    return Eligibility(ads=remaining, exclusions=effective)


def memoize_rules(ads: AdSet, rules: Callable[[Facts], Iterable[Exclusion]]) -> Memo[Facts, Eligibility]:
    """`memo[facts]` is the eligibility of `ads`. The rules run once for each distinct `facts`.

    They must therefore read nothing else that changes, such as the clock.
    """
    return Memo(lambda facts: apply_exclusions(ads, rules(facts)), Eligibility.size_bytes)
