"""Copies of a campaign's ledger, which can be compared and merged.

Beside its totals, a ledger keeps what each writer has added to them: that writer's share. A writer is one bidding
process and its successors on the same disk. Only it revises its share, so a lost write still shows after others have
written again, and of two copies the newer share of each writer is the truth.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from bidshade.store import keys
from bidshade.store.connection import Script, Store

_COPY = Script(__package__, "copy", runs_when_full=False)


class Share(Struct, frozen=True, kw_only=True, gc=False):
    """`lua/share.lua` writes it."""

    revision: int
    sums: dict[str, int]
    """By field of the ledger's totals, such as `spent`, or `spent:20514` for one budget day."""
    forget_at: int = 0
    """When the last duplicate check of this writer's notices ends."""
    ledger_revision: int = 0
    reserved: int = 0
    day: int = 0
    """These three are the whole ledger's, as of this revision."""
    wait_seconds: int = 0
    """The longest that any bid then waited for its notice."""


decode_share = msgpack.Decoder(Share).decode


class Base(Struct, frozen=True, kw_only=True):
    """The part of a ledger that is in no share."""

    read_at: float = 0
    sums: dict[str, int] = {}
    """What was spent before ledgers had shares."""
    budget_day: dict[str, int] = {}
    """The fields of the totals that say which day it is."""

    def says_the_same_as(self, other: "Base") -> bool:
        return (self.sums, self.budget_day) == (other.sums, other.budget_day)


class LedgerCopy(Struct, frozen=True, omit_defaults=True):
    shares: dict[str, Share] = {}
    """By writer."""
    base: Base = Base()

    @property
    def revision(self) -> int:
        return sum(share.revision for share in self.shares.values())

    def revision_of(self, writer: str) -> int:
        share = self.shares.get(writer)
        return share.revision if share else 0

    def shares_newer_than(self, other: "LedgerCopy") -> dict[str, Share]:
        return {writer: share for writer, share in self.shares.items() if share.revision > other.revision_of(writer)}

    def merged_with(self, other: "LedgerCopy") -> "LedgerCopy":
        base = other.base if other.base.read_at > self.base.read_at else self.base
        return LedgerCopy(self.shares | other.shares_newer_than(self), base)

    def totals(self) -> Counter[str]:
        totals = Counter(self.base.sums)
        for share in self.shares.values():
            totals.update(share.sums)
        return totals


NOTHING = LedgerCopy()


class StoredLedger(NamedTuple):
    copy: LedgerCopy
    revision: int
    """As the totals have it. Every revision of a share raises it by one."""
    spent: int

    def is_older_than(self, remembered: LedgerCopy) -> bool:
        has_lost_base = bool(remembered.base.sums) and not self.copy.base.sums
        return has_lost_base or self.revision < remembered.revision or bool(remembered.shares_newer_than(self.copy))


def _parse(reply: list[Any], now: float) -> StoredLedger:
    fields, values, packed = reply
    totals = {field.decode(): int(value or 0) for field, value in zip(fields, values, strict=True)}
    shares = {writer.decode(): decode_share(share) for writer, share in zip(packed[::2], packed[1::2], strict=True)}
    revision = totals.pop("revision")
    budget_day = {field: totals.pop(field) for field in list(totals) if field.startswith(("day", "started:"))}
    shared = LedgerCopy(shares).totals()
    unshared = {field: total - shared[field] for field, total in totals.items() if total > shared[field]}
    base = Base(read_at=now, sums=unshared, budget_day=budget_day)
    return StoredLedger(LedgerCopy(shares, base), revision, totals["spent"])


async def read(store: Store, campaigns: Collection[int], now: float) -> dict[int, StoredLedger]:
    commands = [_COPY([keys.ledger(campaign, "totals"), keys.ledger(campaign, "shares")]) for campaign in campaigns]
    return {campaign: _parse(reply, now) for campaign, reply in zip(campaigns, await store.run(commands), strict=True)}
