"""What the ledger may free. The callback rule works it out, and `lua/release.lua` applies it.

The times that are compared with a bid are compared with the second in which its window closes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from msgspec import Struct, msgpack


class KindRule(Struct, kw_only=True):
    """For one kind of traffic."""

    through: float
    """Silent bids up to here give their money back."""
    missed_spans: Sequence[tuple[int, int, float]] = ()
    """The first and the last second of each time whose wins went unreported, and the share that stays held for them."""
    billed_from: float = 0
    billed_through: float = 0
    """A win between these two is refunded once its bill is overdue."""
    billing_breaks: Sequence[tuple[int, int]] = ()
    """The first and the last second of each time whose wins stay charged all the same."""
    unseen_per_charge: float = 0
    """For each nano that was charged, this much is held for impressions whose notices were all lost."""
    owed_per_unbilled: float = 0
    """This share of a refund stays held, for impressions whose bill was lost."""


class ReleaseRules(NamedTuple):
    through: float
    """Every notice that was received before this time is in the ledger. No rule reaches further."""
    packed: bytes

    @classmethod
    def of(cls, through: float, kinds: Mapping[str, KindRule], any_kind_through: float) -> Self:
        """`any_kind_through` is for bids whose kind is not known, as those of a dead process."""
        return cls(through, msgpack.encode({"kinds": kinds, "any_kind_through": any_kind_through}))


NOTHING_YET = ReleaseRules.of(0, {}, 0)
