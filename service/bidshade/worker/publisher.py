"""One round: learn from the training batches, and publish. The worker, `train` and `model` all go through here."""

import asyncio
import logging
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from bidshade.ad_choice.clicks import ClickTable
from bidshade.auction.money import to_micros
from bidshade.clock import Clock
from bidshade.config import Settings
from bidshade.rounds.learner import Learner, RoundResult
from bidshade.shading.rows import Rows
from bidshade.store import releases, streams
from bidshade.store.connection import Store
from bidshade.store.releases import Header, ModelNote, Release
from bidshade.worker import training_batches

_log = logging.getLogger(__name__)
_QUICK_TRAINING_SECONDS = 2
_REST_FACTOR = 3
"""A longer training is followed by this many times as long without one, so that with short rounds or a busy machine
it does not crowd out joining and bidding. Rounds still remember their rows and publish a plan."""


@dataclass(frozen=True)
class Change:
    """What an operator asks of a round."""

    pin: int | None = None
    imported: bytes | None = None
    """A model to add and pin."""
    unpin: bool = False
    past: Rows | None = None
    """A log to warm-start from."""

    def pinned_version(self, last: Header) -> int:
        """The kept model that is to be live; 0 for the newest trained one."""
        if self.pin:
            return self.pin
        return last.model_version if last.pinned and not self.unpin else 0


@dataclass
class _Learned:
    """As of the header's round."""

    header: Header
    learner: Learner
    clicks: ClickTable


class RoundPublisher:
    def __init__(self, store: Store, settings: Settings, clock: Clock) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._learned: _Learned | None = None
        self._rests_until = -inf

    async def publish(self, partitions: int, change: Change | None = None) -> Header | None:
        """The new round, or None if another process published it first."""
        change = change or Change()
        now = self._clock.time()
        learned = await self._take_learned()
        last = learned.header

        batches: list[bytes] = []
        cursors = last.cursors
        if change.past is None:  # A warm start leaves the batches for the worker's next round.
            batches, cursors = await streams.take_training_batches(self._store, partitions, cursors)
        pinned_model = change.imported
        if pinned_model is None and change.pinned_version(last):
            pinned_model = await releases.read_model(self._store, change.pinned_version(last))

        result = await asyncio.to_thread(self._learn, learned, batches, change.past, pinned_model, now)
        header, added_models = _next_header(last, result, change, now)
        release = Release(
            header=replace(header, cursors=cursors),
            model=result.model,
            plan=result.plan,
            clicks=await asyncio.to_thread(learned.clicks.dump),
        )
        learner_changed = batches or change.past is not None or result.trained or result.rejected
        learner_state = await asyncio.to_thread(learned.learner.dump) if learner_changed else b""

        published = await releases.publish(self._store, release, learner_state, added_models)
        if published:
            learned.header = published
            self._learned = learned
            _log.info("published round %d with model %d", published.round, published.model_version)
        return published

    async def _take_learned(self) -> _Learned:
        """Until this round is published, what is in memory is ahead of Redis and must not be used again."""
        learned, self._learned = self._learned, None
        if learned and learned.header == await releases.read_header(self._store):
            return learned
        return await asyncio.to_thread(self._restore, *await releases.read_learning(self._store))

    def _restore(self, header: Header, learner_state: bytes | None, clicks: bytes | None) -> _Learned:
        learning, ads = self._settings.learning, self._settings.ads
        step = to_micros(self._settings.price_step_cpm)
        return _Learned(
            header=header,
            learner=Learner.load(learner_state, learning, step) if learner_state else Learner(learning, step),
            clicks=ClickTable.load(clicks, ads) if clicks else ClickTable(ads),
        )

    def _learn(
        self, learned: _Learned, batches: list[bytes], past: Rows | None, pinned_model: bytes | None, now: float
    ) -> RoundResult:
        started = self._clock.monotonic()
        rows = Rows.empty() if past is None else past
        if batches:
            batch = training_batches.read(batches)
            rows = batch.rows
            learned.learner.correct(*batch.corrections)
            learned.clicks.update(batch.ad_events, now)
        result = learned.learner.step(rows, pinned_model, may_train=started >= self._rests_until)
        seconds = self._clock.monotonic() - started
        if (result.trained or result.rejected) and seconds > _QUICK_TRAINING_SECONDS:
            self._rests_until = started + (1 + _REST_FACTOR) * seconds
        return result


def _next_header(
    last: Header, result: RoundResult, change: Change, now: float
) -> tuple[Header, list[tuple[ModelNote, bytes]]]:
    """With the models that the round adds, each under a new version."""
    added: list[tuple[ModelNote, bytes]] = []
    newest = last.newest_version
    trained = last.trained_version if result.model else 0
    pinned = change.pinned_version(last)
    if result.trained:
        newest += 1
        trained = newest
        added.append((ModelNote(newest, now, "trained", dict(result.report)), result.trained))
    if change.imported:
        newest += 1
        pinned = newest
        added.append((ModelNote(newest, now, "imported", {}), change.imported))
    live = pinned or trained
    header = replace(
        last,
        round=last.round + 1,
        published=now,
        model_version=live,
        model_published=last.model_published if live == last.model_version else now,
        pinned=pinned > 0,
        trained_version=trained,
        newest_version=newest,
        rejected_models=last.rejected_models + int(result.rejected),
    )
    return header, added
