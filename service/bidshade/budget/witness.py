"""A bidding process's memory of the ledger. Each call says what it remembers, and each answer goes to the journal."""

import asyncio
from collections.abc import Callable, Sequence
from enum import Enum, auto
from math import inf
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, msgpack
from redis.exceptions import RedisError

from bidshade.budget.memory import DiskMemory, Entry, Refund
from bidshade.budget.shares import LedgerCopy, decode_share
from bidshade.clock import Clock
from bidshade.store.events import Posting
from bidshade.store.journal import Journal, JournalFolder

LEDGER_LOST = (
    "the ledger in Redis is missing or older than a data folder remembers, so bidding has stopped; "
    "run `bidshade ledger restore` on each bidding host, with the --config, --data-dir and --redis-url of `serve`"
)
_TIDY_SECONDS = 60


class LedgerLostError(RedisError):
    """To its callers, a ledger that cannot be trusted is a Redis that is unavailable."""


class Trust(Enum):
    UNCHECKED = auto()
    TRUSTED = auto()
    LOST = auto()


class Claim(Struct, kw_only=True, gc=False):
    """A ledger that is older than this refuses the call."""

    writer: str
    share_revision: int
    ledger_revision: int
    wait_seconds: int


class ShareReceipt(NamedTuple):
    campaign: int
    packed_share: bytes
    """Empty if the writer has none."""
    refunded_wins: Sequence[bytes] = ()


class Witness:
    def __init__(self, data_dir: Path, clock: Clock) -> None:
        self.folder = JournalFolder(data_dir)
        self.trust = Trust.UNCHECKED
        self.on_loss: Callable[[], None] = lambda: None
        self.wait_seconds = 0
        """The longest that a bid waits for its notice. A restore holds money for as long."""
        self._clock = clock
        self._tidied = -inf
        self.journal = Journal(self.folder)
        self.memory = DiskMemory.of(self.folder)

    @property
    def is_trusted(self) -> bool:
        return self.trust is Trust.TRUSTED

    @property
    def is_lost(self) -> bool:
        return self.trust is Trust.LOST

    def require_trust(self) -> None:
        if not self.is_trusted:
            raise LedgerLostError(LEDGER_LOST if self.is_lost else "Redis is not available")

    def note_loss(self) -> None:
        if not self.is_lost:
            self.trust = Trust.LOST
            self.on_loss()

    def refused(self) -> LedgerLostError:
        """Call it when a ledger has refused a claim, and raise the result."""
        self.note_loss()
        return LedgerLostError(LEDGER_LOST)

    def claim(self, campaign: int) -> Claim:
        remembered = self.memory.ledger(campaign)
        return Claim(
            writer=self.journal.writer,
            share_revision=remembered.revision_of(self.journal.writer),
            ledger_revision=remembered.revision,
            wait_seconds=self.wait_seconds,
        )

    def note_receipts(self, receipts: Sequence[ShareReceipt], postings: Sequence[Posting] = ()) -> None:
        writer = self.journal.writer
        entry = Entry(postings=list(postings))
        keep_until = max((posting.forget_at for posting in postings), default=0)
        for campaign, packed_share, refunded_wins in receipts:
            if not packed_share:
                continue
            share = decode_share(packed_share)
            if share.revision > self.memory.ledger(campaign).revision_of(writer):
                entry.ledgers[campaign] = LedgerCopy({writer: share})
            if refunded_wins:
                entry.refunds += [Refund(campaign, win.decode()) for win in refunded_wins]
                keep_until = max(keep_until, share.forget_at)
        self.remember(entry, keep_until)

    def remember(self, entry: Entry, keep_until: int = 0) -> None:
        if entry.ledgers or entry.edits or entry.postings or entry.refunds:
            self.memory.take(entry)
            self.journal.append(msgpack.encode(entry), keep_until)

    async def save(self) -> None:
        await self.journal.save(self.memory.checkpoint)
        if self._clock.monotonic() >= self._tidied + _TIDY_SECONDS:
            self._tidied = self._clock.monotonic()
            await asyncio.to_thread(self.folder.delete_expired, self._clock.time())

    def start_afresh(self) -> None:
        """After its journal was deleted, as by `bidshade ledger reset`."""
        journal = Journal(self.folder)
        self.journal.close()
        self.journal = journal
        self.memory = DiskMemory.of(self.folder)
