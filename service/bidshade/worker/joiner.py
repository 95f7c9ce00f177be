"""Takes closed windows from a partition to the archive and the learner, each exactly once."""

import asyncio
import uuid
from collections.abc import Sequence
from pathlib import Path

from bidshade.clock import Clock
from bidshade.config import Settings
from bidshade.notices.callbacks import silence
from bidshade.notices.callbacks.health import CallbackHealth
from bidshade.store import streams
from bidshade.store.archive import CORRECTIONS, DECISIONS, Archive
from bidshade.store.connection import Store
from bidshade.store.fleet import Fleet, NoticeGap, read_notice_gaps
from bidshade.worker import archive_rows, join, labels, totals, training_batches
from bidshade.worker.join import Matched

_ROUNDS_OF_BATCHES_KEPT = 4


class Joiner:
    def __init__(self, store: Store, settings: Settings, data_dir: Path, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self.archive = Archive(data_dir)
        shortest_window = min(settings.notice_window_seconds, *map(settings.window, settings.exchanges))
        self.interval_seconds = min(30, max(0.5, min(settings.round_seconds / 2, shortest_window / 4)))
        """Long enough to make few archive files, and short enough not to hold up a round or a reservation."""

        # A bidder fills one partition a second, so a shorter interval finds no more of them filled.
        seconds_a_join = max(1, self.interval_seconds)
        joins_a_round = settings.round_seconds / seconds_a_join
        batches_a_round = max(1, joins_a_round) * min(settings.partitions, seconds_a_join)
        self._rows_a_batch = max(100, int(training_batches.ROWS_A_ROUND / batches_a_round))
        self._batches_kept = 100 + int(_ROUNDS_OF_BATCHES_KEPT * joins_a_round)

    async def join(self, partition: int, fleet: Fleet) -> int:
        """Join the partition's next batches, and return the last second that is now complete."""
        through, batches = await streams.due(self._store, partition, fleet.stored_through)
        if not batches:
            return through
        matched = await asyncio.to_thread(join.match, batches)
        kinds = await silence.watch(self._store, partition, matched.decisions)
        gaps = await read_notice_gaps(self._store, fleet)
        name = f"{batches[0].closes}-{partition}-{uuid.uuid4().hex[:12]}"
        training_batch, sums = await asyncio.to_thread(self._label_and_stage, name, matched, kinds, gaps)
        await streams.commit(
            self._store,
            partition,
            batches,
            staged_name=name if name in self.archive.staged() else None,
            training_batch=training_batch,
            training_batches_kept=self._batches_kept,
            totals=sums,
        )
        await self.admit_committed()
        return through

    def _label_and_stage(
        self, name: str, matched: Matched, kinds: Sequence[CallbackHealth], gaps: Sequence[NoticeGap]
    ) -> tuple[bytes, dict[str, float]]:
        decisions = labels.label(silence.mark_unheard(matched.decisions, kinds), gaps)
        corrections = labels.corrections(matched.strays)
        ad_events = training_batches.ad_events(decisions, matched.strays)
        self.archive.stage(name, DECISIONS, archive_rows.of_decisions(decisions))
        self.archive.stage(name, CORRECTIONS, archive_rows.of_corrections(corrections, self._clock.time()))
        training_batch = training_batches.write(decisions, corrections, ad_events, self._rows_a_batch)
        return training_batch, totals.of_join(decisions, corrections, ad_events, matched.strays)

    async def admit_committed(self) -> None:
        """Move staged files into the archive. This also finishes what a killed worker on this disk had committed."""
        for name, files in self.archive.staged().items():
            partition = int(name.split("-")[1])
            if await streams.is_committed(self._store, partition, name):
                # Listed again, because the first listing may have caught another worker halfway.
                for file in self.archive.staged().get(name, files):
                    await asyncio.to_thread(self.archive.admit, file)
                await streams.forget_commit(self._store, partition, name)
