"""Spend as the archive has it, for a data folder of the first release, which kept no journal.

The archive lacks wins that were not yet joined or whose record was lost, and it does not see refunds.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from bidshade.budget.days import calendar_day
from bidshade.budget.memory import DiskMemory
from bidshade.budget.shares import LedgerCopy, Share
from bidshade.campaigns.campaign import Configuration, stable_key
from bidshade.store import archive
from bidshade.store.events import NoticeKind, Posting

_TOKEN_MARGIN = 2
"""Duplicate checks are restored for this many times the configured life of a token."""


class ArchivedSpend:
    def __init__(self, folder: Path, settings: Configuration, now: float) -> None:
        self._settings = settings
        self._now = now
        charged = pl.col("won") & ~pl.col("test") & (pl.col("campaign") != "") & (pl.col("mode") != "shadow")
        nanos = (pl.coalesce("paid_micros", "price_micros") * pl.col("quantity")).ceil().cast(pl.Int64)
        self._wins = archive.scan(folder).filter(charged).select("id", "campaign", "time", nanos=nanos).unique("id")
        # Each archive is one share of the ledger, so those of several hosts add up, and none counts twice.
        self._writer = f"archive/{min(folder.glob(archive.DECISION_FILES)).stem}"

    def memory(self) -> DiskMemory:
        """A campaign that is not in the configuration has no known time zone. Its last 24 hours count as today."""
        days = {campaign.id: calendar_day(campaign, self._now) for campaign in self._settings.campaigns}
        day_starts = {name: day.start for name, day in days.items()}
        day_start = pl.col("campaign").replace_strict(day_starts, default=self._now - 86400, return_dtype=pl.Float64)
        sums = self._wins.group_by("campaign").agg(
            spent=pl.col("nanos").sum(),
            wins=pl.len(),
            spent_today=pl.col("nanos").filter(pl.col("time").dt.epoch("s") >= day_start).sum(),
        )
        memory = DiskMemory()
        for name, spent, wins, spent_today in sums.collect().iter_rows():
            day_number = days[name].number if name in days else int(self._now // 86400)
            share = Share(revision=wins, sums={"spent": spent, "wins": wins, f"spent:{day_number}": spent_today})
            memory.ledgers[stable_key(name)] = LedgerCopy({self._writer: share})
            memory.ids[stable_key(name)] = name
        return memory

    def notices(self) -> Iterator[Posting]:
        """Each win counts as billed, so that neither notice charges it again."""
        settings = self._settings
        life_seconds = _TOKEN_MARGIN * (settings.token_horizon_seconds + max(map(settings.window, settings.exchanges)))
        alive = self._wins.filter(pl.col("time") > datetime.fromtimestamp(self._now - life_seconds, UTC))
        for bid_id, name, time, nanos in alive.collect().iter_rows():
            yield Posting(
                kind=NoticeKind.BILL,
                campaign=stable_key(name),
                bid_id=bid_id,
                day=0,
                reserved_nanos=nanos,
                amount_nanos=nanos,
                late=False,
                bill_by=0,
                forget_at=int(time.timestamp() + life_seconds),
            )
