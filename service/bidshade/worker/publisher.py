"""Learns from a round's lessons, and publishes the result. The worker, `train` and `model` all go through here."""

import asyncio
import logging
from dataclasses import dataclass
from time import time

from msgspec.structs import replace

from bidshade.ad_choice.clicks import ClickTable
from bidshade.auction.money import to_micros
from bidshade.config import Settings
from bidshade.rounds.learner import Learner
from bidshade.shading.rows import Rows
from bidshade.store import releases, streams
from bidshade.store.connection import Store
from bidshade.store.releases import Header, ModelNote, Release
from bidshade.worker import lessons

_log = logging.getLogger(__name__)
_QUICK_TRAINING_SECONDS, _REST = 2, 3
"""A longer training is followed by three times as long without one, so that with short rounds or a busy machine it
does not crowd out joining and bidding. Rounds still remember their rows and publish a plan."""


@dataclass(frozen=True)
class Change:
    """What an operator asks of a round."""

    pin: int | None = None
    imported: bytes | None = None
    """A model to add and pin."""
    unpin: bool = False
    past: Rows | None = None
    """A log to warm-start from."""


class Publisher:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._known: tuple[Header, Learner, ClickTable] | None = None
        self._rested = 0.0

    def _restore(self, header: Header, state: bytes | None, clicks: bytes | None) -> tuple[Header, Learner, ClickTable]:
        learning, ads, step = self._settings.learning, self._settings.ads, to_micros(self._settings.price_step_cpm)
        learner = Learner.load(state, learning, step) if state else Learner(learning, step)
        return header, learner, ClickTable.load(clicks, ads) if clicks else ClickTable(ads)

    async def publish(self, partitions: int, change: Change | None = None) -> Header | None:
        """The new round, or None if another process published it first."""
        store, started, change = self._store, time(), change or Change()
        # Until this round is published, what is in memory is ahead of Redis and must not be used again.
        known, self._known = self._known, None
        if known is None or known[0] != await releases.read_header(store):
            known = await asyncio.to_thread(self._restore, *await releases.read_learning(store))
        last, learner, clicks = known
        # A warm start leaves the lessons for the worker's next round.
        taught, cursors = await streams.take_lessons(store, partitions if change.past is None else 0, last.cursors)
        pin = change.pin or (last.model_version if last.pinned and not change.unpin else 0)
        pinned = change.imported or (await releases.read_model(store, pin) if pin else None)

        def learn() -> tuple[Release, bytes, list[tuple[ModelNote, bytes]]]:
            rows = Rows.empty()
            if lesson := lessons.read(taught):
                rows = lesson.rows
                learner.correct(*lesson.corrections)
                clicks.update(lesson.ads, started)
            result = learner.step(
                rows if change.past is None else change.past, pinned, may_train=started >= self._rested
            )
            if (result.trained or result.rejected) and (seconds := time() - started) > _QUICK_TRAINING_SECONDS:
                self._rested = time() + _REST * seconds
            added, newest, trained, live = [], last.newest_version, last.trained_version if result.model else 0, pin
            if result.trained:
                trained = newest = newest + 1
                added.append((ModelNote(trained, started, "trained", dict(result.report)), result.trained))
            if change.imported:
                live = newest = newest + 1
                added.append((ModelNote(live, started, "imported", {}), change.imported))
            header = replace(
                last,
                round=last.round + 1,
                published=started,
                model_version=live or trained,
                model_published=started if (live or trained) != last.model_version else last.model_published,
                pinned=bool(live),
                trained_version=trained,
                newest_version=newest,
                rejected_models=last.rejected_models + result.rejected,
                cursors=cursors,
            )
            state = learner.dump() if lesson or result.trained else b""
            return Release(header, result.model, result.plan, clicks.dump()), state, added

        release, state, added = await asyncio.to_thread(learn)
        if header := await releases.publish(store, release, state, added):
            self._known = header, learner, clicks
            _log.info("published round %d with model %d", header.round, header.model_version)
        return header
