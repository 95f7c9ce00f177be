"""What a data folder remembers of Redis. Entries can be taken in any order, and more than once."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import Struct, msgpack

from bidshade.budget.shares import NOTHING, LedgerCopy
from bidshade.campaigns.campaign import stable_key
from bidshade.store import edits
from bidshade.store.edits import Edit
from bidshade.store.events import Posting
from bidshade.store.journal import JournalFolder


class Refund(Struct, array_like=True, gc=False):
    campaign: int
    win: str
    """Its entry among the wins that awaited a bill."""


class Entry(Struct, kw_only=True, omit_defaults=True):
    """One entry of the journal, whose version covers this layout."""

    ledgers: dict[int, LedgerCopy] = {}
    edits: dict[str, Edit] = {}
    postings: list[Posting] = []
    refunds: list[Refund] = []
    """These two bring back the duplicate checks. Their money is in `ledgers`, and a checkpoint leaves them out."""


decode_entry = msgpack.Decoder(Entry).decode


@dataclass
class DiskMemory:
    ledgers: dict[int, LedgerCopy] = field(default_factory=dict)
    edits: dict[str, Edit] = field(default_factory=dict)
    ids: dict[int, str] = field(default_factory=dict)
    """Of the campaigns, by their keys."""

    @classmethod
    def of(cls, folder: JournalFolder) -> Self:
        memory = cls()
        for packed in folder.entries():
            memory.take(decode_entry(packed))
        return memory

    def take(self, entry: Entry) -> None:
        for campaign, copy in entry.ledgers.items():
            self.ledgers[campaign] = self.ledger(campaign).merged_with(copy)
        for item, edit in entry.edits.items():
            if edit.stamp > self.stamp(item):
                self.edits[item] = edit
                if edits.is_campaign(item):
                    campaign = stable_key(item)
                    self.ids[campaign] = item
                    self.ledgers.setdefault(campaign, NOTHING)

    def ledger(self, campaign: int) -> LedgerCopy:
        return self.ledgers.get(campaign, NOTHING)

    def stamp(self, item: str) -> int:
        edit = self.edits.get(item)
        return edit.stamp if edit else 0

    def checkpoint(self) -> bytes:
        return msgpack.encode(Entry(ledgers=self.ledgers, edits=self.edits))
