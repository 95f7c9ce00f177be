"""Aged counts of impressions and clicks by page and ad, and the state of the strategies."""

from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.strategies import CANDIDATES, ExponentiatedGradient, Floats
from bidshade.config import AdChoice
from bidshade.errors import InputError

VERSION = 1
OTHER_PAGES = 0
"""The page key of the row that sums an ad's evicted pairs."""

_MIN_HORIZON = 200_000
_FORGOTTEN = 0.001
_COLUMNS = {"ads": "<u8", "campaigns": "<u8", "page": "<u4", "ad": "<u4", "shown": "<f4", "clicked": "<f4"}


def page_key(page: str) -> int:
    return crc32(page.encode("utf-8", "replace")) or 1


@dataclass(frozen=True)
class AdEvents:
    """Won impressions and their clicks. A late click is a row with `shown` 0."""

    page: NDArray[np.uint32]
    ad: NDArray[np.uint64]
    campaign: NDArray[np.uint64]
    shown: NDArray[Any]
    clicked: NDArray[Any]
    arm: NDArray[np.uint8]
    arm_probability: NDArray[np.float32]


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    updated: float | None
    impressions: float
    log_weights: list[float]
    columns: dict[str, bytes]


class ClickTable:
    """One row a pair, sorted by page and ad. `ad` indexes `ads` (sorted keys) and `campaigns`."""

    def __init__(self, settings: AdChoice) -> None:
        self._settings = settings
        self._log_weights = np.zeros(len(CANDIDATES))
        self.updated: float | None = None
        self.impressions = 0.0
        """All impressions so far, not aged: the clock of ε-decreasing."""
        self.ads: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self.campaigns: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self.page: NDArray[np.uint32] = np.zeros(0, np.uint32)
        self.ad: NDArray[np.uint32] = np.zeros(0, np.uint32)
        self.shown: Floats = np.zeros(0)
        self.clicked: Floats = np.zeros(0)

    def gradient(self) -> ExponentiatedGradient:
        """Algorithm 2. A service has no last round, so its horizon is the impressions that the table remembers."""
        return ExponentiatedGradient(self._log_weights, max(_MIN_HORIZON, float(self.shown.sum())))

    def update(self, events: AdEvents, now: float) -> None:
        """Age the counts to `now`, in seconds, and add the events."""
        last = now if self.updated is None else self.updated
        kept = 0.5 ** (max(now - last, 0) / (3600 * self._settings.half_life_hours))
        self.updated = max(now, last)
        self.impressions += float(events.shown.sum())

        known = len(self.ads)
        self.ads, slot = np.unique(np.concatenate([self.ads, events.ad.astype(np.uint64)]), return_inverse=True)
        campaigns = np.zeros(len(self.ads), np.uint64)
        campaigns[slot[:known]], campaigns[slot[known:]] = self.campaigns, events.campaign
        self.campaigns = campaigns
        self._sum_rows(
            np.concatenate([self.page, events.page]),
            np.concatenate([slot[self.ad], slot[known:]]),
            np.concatenate([self.shown * kept, events.shown]),
            np.concatenate([self.clicked * kept, events.clicked]),
        )
        self._evict()
        if self._settings.strategy == "greedy-eg":
            self._reward_candidates(events)

    def _sum_rows(self, page: NDArray[Any], ad: NDArray[Any], shown: Floats, clicked: Floats) -> None:
        pairs, row = np.unique(page.astype(np.uint64) << np.uint64(32) | ad.astype(np.uint64), return_inverse=True)
        self.page, self.ad = (pairs >> np.uint64(32)).astype(np.uint32), pairs.astype(np.uint32)
        self.shown, self.clicked = (np.bincount(row, counts).astype(np.float64) for counts in (shown, clicked))

    def _evict(self) -> None:
        """Fold the least shown pairs into their ads. Clicks play no part: that would bias the pairs that stay."""
        limit = self._settings.max_pairs
        if len(self.page) > limit:
            # Every ad may need a row for its other pages.
            room = max(limit - len(self.ads), limit // 2)
            page = self.page.copy()
            page[np.argpartition(np.where(page == OTHER_PAGES, 0, self.shown), -room)[:-room]] = OTHER_PAGES
            self._sum_rows(page, self.ad, self.shown, self.clicked)
        keep = self.shown + self.clicked > _FORGOTTEN
        if len(keep) > limit:
            keep[np.argpartition(self.shown, -limit)[:-limit]] = False
        self.page, self.shown, self.clicked, ad = self.page[keep], self.shown[keep], self.clicked[keep], self.ad[keep]
        used = np.bincount(ad, minlength=len(self.ads)) > 0
        self.ads, self.campaigns, self.ad = self.ads[used], self.campaigns[used], used.cumsum(dtype=np.uint32)[ad] - 1

    def _reward_candidates(self, events: AdEvents) -> None:
        # A probability of 1 marks a choice that drew no candidate.
        drawn = (events.arm_probability > 0) & (events.arm_probability < 1) & (events.arm < len(CANDIDATES))
        gains = np.bincount(events.arm[drawn], events.clicked[drawn] / events.arm_probability[drawn], len(CANDIDATES))
        gradient = self.gradient()
        gradient.learn(float(events.shown[drawn].sum()), gains.astype(np.float64))
        self._log_weights = gradient.log_weights

    def dump(self) -> bytes:
        columns = {name: getattr(self, name).astype(kind).tobytes() for name, kind in _COLUMNS.items()}
        stored = _Stored(VERSION, self.updated, self.impressions, self._log_weights.tolist(), columns)
        return msgspec.msgpack.encode(stored)

    @classmethod
    def load(cls, data: bytes, settings: AdChoice) -> Self:
        try:
            version = msgspec.msgpack.decode(data, type=_Versioned).version
            if version > VERSION:
                raise ValueError(f"it has version {version}, and this bidshade reads up to {VERSION}")
            stored = msgspec.msgpack.decode(data, type=_Stored)
            table = cls(settings)
            for name, kind in _COLUMNS.items():
                column = np.frombuffer(stored.columns.get(name, b""), kind)
                setattr(table, name, column.astype(getattr(table, name).dtype))
            table.updated, table.impressions = stored.updated, stored.impressions
            table._log_weights = np.array(stored.log_weights)
            table._check()
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"cannot read the click table: {error}") from None
        return table

    def _check(self) -> None:
        counts = np.concatenate([self.shown, self.clicked])
        if not (
            len(self.page) == len(self.ad) == len(self.shown) == len(self.clicked)
            and len(self.ads) == len(self.campaigns)
            and len(self._log_weights) == len(CANDIDATES)
            and (self.ad < len(self.ads)).all()
            and (np.isfinite(counts) & (counts >= 0)).all()
        ):
            raise ValueError("its columns do not agree")
