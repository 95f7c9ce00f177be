"""Fetches each round's release and prepares it. It is a job of its own, so a large model holds up nothing else."""

import asyncio
import logging
from typing import NamedTuple

from bidshade.bidder.snapshot import PreparedRelease
from bidshade.config import Settings
from bidshade.errors import InputError
from bidshade.store import chains, releases
from bidshade.store.chains import DamagedError
from bidshade.store.connection import Store
from bidshade.store.fleet import Fleet
from bidshade.store.models import PRIOR
from bidshade.telemetry import Counter

_log = logging.getLogger(__name__)


class FetchedRound(NamedTuple):
    number: int
    release: PreparedRelease | None
    """None if it is unusable."""


class ReleaseFetcher:
    def __init__(self, store: Store, settings: Settings, load_failures: Counter) -> None:
        self._store = store
        self._settings = settings
        self._load_failures = load_failures
        self._round = 0
        self._model = PRIOR
        """The last good one. The next is built from its arrays."""
        self.ready: FetchedRound | None = None
        """Clear it once it is swapped in. Nothing is fetched until then, so at most two models are in memory."""

    def awaits_first_round(self, fleet: Fleet) -> bool:
        return bool(fleet.round) and not self._round

    async def follow(self, published_round: int) -> None:
        # A Redis that was emptied has no round. The model in hand serves until it has one.
        if published_round and published_round != self._round and self.ready is None:
            self.ready = await self._fetch(published_round)
            self._round = self.ready.number

    async def _fetch(self, published_round: int) -> FetchedRound:
        try:
            release = await releases.read(self._store, held=self._model)
            prepared = await asyncio.to_thread(PreparedRelease.of, release, self._settings)
        except InputError as error:
            self._load_failures.add(())
            _log.error("round %d cannot be loaded, so model %d stays: %s", published_round, self._model.version, error)
            if isinstance(error, DamagedError) and error.link:
                await chains.report_damage(self._store, error.link)
            return FetchedRound(number=published_round, release=None)
        self._model = release.model
        return FetchedRound(number=release.header.round, release=prepared)
