"""Decides whether a bidding process trusts Redis, and while it does, keeps the data folder's copy current."""

import asyncio
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

from bidshade.budget import loss
from bidshade.budget.memory import Entry
from bidshade.budget.shares import Base, LedgerCopy
from bidshade.budget.witness import Trust, Witness
from bidshade.clock import Clock
from bidshade.store import edits, identity
from bidshade.store.batches import batched
from bidshade.store.connection import Store

CHECK_SECONDS = 0.5
_log = logging.getLogger(__name__)


class LedgerWatch:
    def __init__(self, store: Store, witness: Witness, data_dir: Path, currency: str, clock: Clock) -> None:
        self._store = store
        self._witness = witness
        self._data_dir = data_dir
        self._currency = currency
        self._clock = clock
        self._checking = asyncio.Lock()
        self._next_campaigns: list[int] = []
        self._last_look: list[Any] | None = None

    async def check(self) -> None:
        witness = self._witness
        async with self._checking:
            if witness.journal.was_deleted:
                await self._start_afresh()
            awaited = await loss.awaited_writers(self._store)
            if awaited:
                witness.note_loss()
            if witness.is_trusted:
                await self.check_edits()
            if witness.is_trusted:
                await self._check_ledgers(self._take_turn())
            if witness.is_trusted or witness.journal.writer in awaited:
                return
            if await loss.is_lost(self._store, self._data_dir, witness.memory, self._clock.time()):
                await self._stop_the_fleet()
            elif not awaited:
                await self._trust()

    async def check_edits(self) -> None:
        """The pause and the campaigns alone, so that a stalled shard of ledgers holds up neither."""
        look = await self._store.run(edits.LOOK)
        if look == self._last_look:
            return
        memory = self._witness.memory
        stamps = await loss.stamps_unless_older(self._store, memory)
        if stamps is None:
            self._witness.note_loss()
        elif self._witness.is_trusted:
            newer = [item for item, stamp in stamps.items() if stamp > memory.stamp(item)]
            self._witness.remember(Entry(edits=await edits.read(self._store, newer)))
            self._last_look = look

    def _take_turn(self) -> list[int]:
        """Leases and postings check their own ledgers. This is for other writers' shares, and paused campaigns."""
        self._next_campaigns = self._next_campaigns or list(self._witness.memory.ledgers)
        turn = self._next_campaigns[: loss.LEDGERS_AT_ONCE]
        del self._next_campaigns[: loss.LEDGERS_AT_ONCE]
        return turn

    async def _check_ledgers(self, campaigns: Collection[int]) -> None:
        memory = self._witness.memory
        stored = await loss.ledgers_unless_older(self._store, memory, campaigns, self._clock.time())
        if stored is None:
            self._witness.note_loss()
            return
        news = {}
        for campaign, ledger in stored.items():
            remembered = memory.ledger(campaign)
            newer_shares = ledger.copy.shares_newer_than(remembered)
            has_new_base = not ledger.copy.base.says_the_same_as(remembered.base)
            if newer_shares or has_new_base:
                news[campaign] = LedgerCopy(newer_shares, ledger.copy.base if has_new_base else Base())
        self._witness.remember(Entry(ledgers=news))

    async def _stop_the_fleet(self) -> None:
        self._witness.note_loss()
        await loss.await_writers(self._store, [self._witness.journal.writer])
        if self._witness.folder.has_begun:
            # A host that starts now would otherwise make up a signing key of its own.
            await identity.offer_secrets(self._store, self._data_dir)

    async def _trust(self) -> None:
        witness = self._witness
        await edits.stamp_unstamped(self._store)
        if not witness.folder.has_begun:
            witness.folder.begin(self._currency)
        if witness.is_lost:
            _log.info("the ledger is whole again, so bidding resumes")
        witness.trust = Trust.TRUSTED
        self._last_look = None
        await self.check_edits()
        for campaigns in batched(list(witness.memory.ledgers), loss.LEDGERS_AT_ONCE):
            await self._check_ledgers(campaigns)

    async def _start_afresh(self) -> None:
        witness = self._witness
        await loss.stop_awaiting(self._store, [witness.journal.writer])
        witness.start_afresh()
        if witness.is_trusted:
            await self._trust()
