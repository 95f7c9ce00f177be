"""Takes closed windows from a partition to the archive and the learner, each exactly once."""

import asyncio
import uuid
from collections.abc import Sequence
from pathlib import Path
from time import time

import polars as pl

from bidshade.auction.money import ONE_IMPRESSION
from bidshade.campaigns.campaign import stable_key
from bidshade.config import Settings
from bidshade.openrtb.tokens import SEQUENCE_BITS
from bidshade.store import ledger, presence, streams, traffic
from bidshade.store.archive import CORRECTIONS, DECISIONS, Archive
from bidshade.store.connection import Store
from bidshade.store.presence import Fleet
from bidshade.store.traffic import Kind
from bidshade.worker import accounts, join, lessons
from bidshade.worker.join import Matched


class Joiner:
    def __init__(self, store: Store, settings: Settings, data_dir: Path) -> None:
        self._store = store
        self.archive = Archive(data_dir)
        shortest = min(settings.notice_window_seconds, *map(settings.window, settings.exchanges))
        self.interval_seconds = min(30, max(0.5, min(settings.round_seconds / 2, shortest / 4)))
        """Long enough to make few archive files, and short enough not to hold up a round or a reservation."""
        joins_a_round = settings.round_seconds / max(1, self.interval_seconds)
        self._rows_a_join = max(
            100,
            int(lessons.ROWS_A_ROUND / max(1, joins_a_round) / min(settings.partitions, max(1, self.interval_seconds))),
        )
        self._lessons_kept = 100 + int(4 * joins_a_round)

    async def join(self, partition: int, fleet: Fleet) -> int:
        """Join the partition's next batches, and return the last second that is now complete."""
        through, batches = await streams.due(self._store, partition, fleet.closed)
        if batches:
            matched = await asyncio.to_thread(join.match, batches)
            kinds = await self._watch_for_silence(partition, matched.decisions)
            gaps = await presence.read_gaps(self._store, fleet)
            name = f"{batches[0].closes}-{partition}-{uuid.uuid4().hex[:12]}"
            lesson, totals = await asyncio.to_thread(self._stage, name, matched, kinds, gaps)
            staged = name if name in self.archive.staged() else None
            await streams.commit(self._store, partition, batches, staged, lesson, totals, self._lessons_kept)
            await self.admit_committed()
        return through

    async def _watch_for_silence(self, partition: int, decisions: pl.DataFrame) -> list[Kind]:
        kinds, _ = traffic.read(await self._store.one(traffic.look()))
        unanswered = (
            decisions.filter(join.is_unanswered(kinds))
            .group_by("kind", "closes")
            .agg(pl.col("win_probability").sum(), first=pl.col("time").min(), last=pl.col("time").max())
        )
        if unanswered.is_empty():
            return kinds
        kinds, _ = traffic.read(await self._store.one(traffic.tally(partition, unanswered.sort("closes").rows())))
        held = (
            decisions.filter(join.is_suspect(kinds))
            .group_by("campaign", pl.col("id") // (1 << SEQUENCE_BITS), "kind", pl.lit(partition), "closes")
            .agg((pl.col("price_micros") * (pl.col("quantity") / ONE_IMPRESSION)).ceil().sum(), pl.col("time").max())
        )
        await self._store.run([ledger.keep(stable_key(name), *rest) for name, *rest in held.sort("closes").rows()])
        return kinds

    def _stage(
        self, name: str, matched: Matched, kinds: Sequence[Kind], gaps: Sequence[tuple[float, float]]
    ) -> tuple[bytes, dict[str, float]]:
        decisions, corrections = join.label(matched.decisions, kinds, gaps), join.correct(matched.strays)
        ads = lessons.ad_events(decisions, matched.strays)
        self.archive.stage(name, DECISIONS, accounts.for_archive(decisions))
        self.archive.stage(name, CORRECTIONS, accounts.for_archive(corrections.with_columns(time=time())))
        totals = accounts.totals(decisions) | {
            "clicks": float(ads["clicked"].sum()),
            "corrections": float(corrections["relabels"].sum()),
            "unmatched": len({stray.id for stray in matched.strays if stray.first and not stray.late}),
        }
        return lessons.write(decisions, corrections, ads, self._rows_a_join), totals

    async def admit_committed(self) -> None:
        """Also finishes what a killed worker on this disk had committed."""
        for name, files in self.archive.staged().items():
            partition = int(name.split("-")[1])
            if await streams.is_committed(self._store, partition, name):
                # Listed again, because the first listing may have caught another worker halfway.
                for file in self.archive.staged().get(name, files):
                    await asyncio.to_thread(self.archive.admit, file)
                await streams.forget_commit(self._store, partition, name)
