"""Aged counts of impressions and clicks by page and ad, and the state of the strategies."""

from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.arrays import Floats, Indexes, Mask, sum_by_group
from bidshade.ad_choice.exponentiated_gradient import ARM_EPSILONS, ExponentiatedGradient
from bidshade.ad_choice.strategies import STRATEGIES
from bidshade.config import AdChoice
from bidshade.errors import InputError

OTHER_PAGES = 0
"""The page key of the row that sums an ad's evicted pairs."""

_MIN_HORIZON_IMPRESSIONS = 200_000
_NEGLIGIBLE_COUNT = 0.001
"""A pair whose counts have aged to this is forgotten."""
_ARM_COUNT = len(ARM_EPSILONS)
_AD_BITS = np.uint64(32)

_VERSION = 1
_STORED_COLUMN_TYPES = {"ads": "<u8", "campaigns": "<u8", "page": "<u4", "ad": "<u4", "shown": "<f4", "clicked": "<f4"}
"""Each column is stored under the name of its attribute in `ClickTable`."""


def page_key(page: str) -> int:
    key = crc32(page.encode("utf-8", "replace"))
    return 1 if key == OTHER_PAGES else key


@dataclass(frozen=True)
class AdEvents:
    """Won impressions and their clicks, as columns. A late click is a row with `shown` 0."""

    page: NDArray[np.uint32]
    """From `page_key`."""
    ad: NDArray[np.uint64]
    """The ad's key, not its index."""
    campaign: NDArray[np.uint64]
    shown: NDArray[Any]
    clicked: NDArray[Any]
    arm: NDArray[np.uint8]
    """As recorded with the choice, like `arm_probability`."""
    arm_probability: NDArray[np.float32]


class _Versioned(msgspec.Struct):
    version: int


class _StoredTable(_Versioned):
    updated: float | None
    impressions: float
    log_weights: list[float]
    columns: dict[str, bytes]


class ClickTable:
    """One row for each pair of page and ad, sorted by page and then by ad."""

    def __init__(self, settings: AdChoice) -> None:
        self._settings = settings
        self._arm_log_weights = np.zeros(_ARM_COUNT)
        self.updated: float | None = None
        """The time to which the counts are aged, in seconds."""
        self.impressions = 0.0
        """All impressions so far, not aged. ε-decreasing steps by this count."""

        # By ad: its key, in ascending order, and its campaign's key.
        self.ads: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self.campaigns: NDArray[np.uint64] = np.zeros(0, np.uint64)

        # By row: the page's key, the ad's place in `ads`, and the aged counts.
        self.page: NDArray[np.uint32] = np.zeros(0, np.uint32)
        self.ad: NDArray[np.uint32] = np.zeros(0, np.uint32)
        self.shown: Floats = np.zeros(0)
        self.clicked: Floats = np.zeros(0)

    def gradient(self) -> ExponentiatedGradient:
        """Algorithm 2. A service has no last round, so its horizon is the impressions that the table remembers."""
        horizon = max(_MIN_HORIZON_IMPRESSIONS, float(self.shown.sum()))
        return ExponentiatedGradient(self._arm_log_weights, horizon)

    def update(self, events: AdEvents, now: float) -> None:
        """Age the counts to `now`, in seconds, and add the events."""
        self._age(now)
        self._add(events)
        if len(self.page) > self._settings.max_pairs:
            self._fold_least_shown_pairs()
        self._keep_rows(self._rows_worth_keeping())
        if STRATEGIES[self._settings.strategy].learns_arms:
            self._reward_arms(events)

    def _age(self, now: float) -> None:
        previous = now if self.updated is None else self.updated
        # A clock that goes back must neither grow the counts nor age them twice.
        self.updated = max(now, previous)
        half_lives = (self.updated - previous) / (3600 * self._settings.half_life_hours)
        share_kept = 0.5**half_lives
        self.shown = self.shown * share_kept
        self.clicked = self.clicked * share_kept

    def _add(self, events: AdEvents) -> None:
        self.impressions += float(events.shown.sum())

        known_count = len(self.ads)
        self.ads, places = np.unique(np.concatenate([self.ads, events.ad.astype(np.uint64)]), return_inverse=True)
        place_of_known_ad = places[:known_count]
        place_of_event_ad = places[known_count:]

        campaigns = np.zeros(len(self.ads), np.uint64)
        campaigns[place_of_known_ad] = self.campaigns
        campaigns[place_of_event_ad] = events.campaign
        self.campaigns = campaigns

        self._set_rows(
            page=np.concatenate([self.page, events.page]),
            ad=np.concatenate([place_of_known_ad[self.ad], place_of_event_ad]),
            shown=np.concatenate([self.shown, events.shown]),
            clicked=np.concatenate([self.clicked, events.clicked]),
        )

    def _set_rows(self, page: NDArray[Any], ad: NDArray[Any], shown: Floats, clicked: Floats) -> None:
        """Replace the rows with these, sorted, and summed where they are of the same pair."""
        # With the page in the high half of one integer and the ad in the low half, a single sort orders by both.
        pair_codes = (page.astype(np.uint64) << _AD_BITS) | ad.astype(np.uint64)
        distinct_codes, row = np.unique(pair_codes, return_inverse=True)
        self.page = (distinct_codes >> _AD_BITS).astype(np.uint32)
        self.ad = distinct_codes.astype(np.uint32)
        self.shown = sum_by_group(row, shown)
        self.clicked = sum_by_group(row, clicked)

    def _fold_least_shown_pairs(self) -> None:
        """Sum them into one row for each ad. Clicks play no part, because that would bias the pairs that stay."""
        max_pairs = self._settings.max_pairs
        # Every ad may need a row for its other pages.
        kept_count = max(max_pairs - len(self.ads), max_pairs // 2)
        shown_on_single_page = np.where(self.page == OTHER_PAGES, 0, self.shown)
        page = self.page.copy()
        page[_all_but_largest(shown_on_single_page, kept_count)] = OTHER_PAGES
        self._set_rows(page=page, ad=self.ad, shown=self.shown, clicked=self.clicked)

    def _rows_worth_keeping(self) -> Mask:
        keep = self.shown + self.clicked > _NEGLIGIBLE_COUNT
        # With very many ads, folding alone does not get under the limit.
        if len(keep) > self._settings.max_pairs:
            keep[_all_but_largest(self.shown, self._settings.max_pairs)] = False
        return keep

    def _keep_rows(self, keep: Mask) -> None:
        """Drop the other rows, and the ads that then have none."""
        self.page = self.page[keep]
        self.ad = self.ad[keep]
        self.shown = self.shown[keep]
        self.clicked = self.clicked[keep]

        has_rows = np.bincount(self.ad, minlength=len(self.ads)) > 0
        self.ads = self.ads[has_rows]
        self.campaigns = self.campaigns[has_rows]
        self.ad = has_rows.cumsum(dtype=np.uint32)[self.ad] - 1

    def _reward_arms(self, events: AdEvents) -> None:
        # A probability of 1 marks a choice that drew no arm.
        drew_arm = (events.arm_probability > 0) & (events.arm_probability < 1) & (events.arm < _ARM_COUNT)
        rewards = events.clicked[drew_arm] / events.arm_probability[drew_arm]
        gradient = self.gradient()
        gradient.learn(
            impressions=float(events.shown[drew_arm].sum()),
            gains=sum_by_group(events.arm[drew_arm].astype(np.intp), rewards, _ARM_COUNT),
        )
        self._arm_log_weights = gradient.log_weights

    def dump(self) -> bytes:
        columns = {
            name: getattr(self, name).astype(stored_type).tobytes()
            for name, stored_type in _STORED_COLUMN_TYPES.items()
        }
        stored = _StoredTable(
            version=_VERSION,
            updated=self.updated,
            impressions=self.impressions,
            log_weights=self._arm_log_weights.tolist(),
            columns=columns,
        )
        return msgspec.msgpack.encode(stored)

    @classmethod
    def load(cls, data: bytes, settings: AdChoice) -> Self:
        table = cls(settings)
        try:
            table._restore(_decode(data))
            table._check_columns()
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"cannot read the click table: {error}") from None
        return table

    def _restore(self, stored: _StoredTable) -> None:
        self.updated = stored.updated
        self.impressions = stored.impressions
        self._arm_log_weights = np.array(stored.log_weights)
        for name, stored_type in _STORED_COLUMN_TYPES.items():
            column = np.frombuffer(stored.columns.get(name, b""), stored_type)
            working_type = getattr(self, name).dtype
            setattr(self, name, column.astype(working_type))

    def _check_columns(self) -> None:
        lengths_agree = (
            len(self.page) == len(self.ad) == len(self.shown) == len(self.clicked)
            and len(self.ads) == len(self.campaigns)
            and len(self._arm_log_weights) == _ARM_COUNT
        )
        ads_are_known = (self.ad < len(self.ads)).all()
        counts = np.concatenate([self.shown, self.clicked])
        counts_are_valid = (np.isfinite(counts) & (counts >= 0)).all()
        if not (lengths_agree and ads_are_known and counts_are_valid):
            raise ValueError("its columns do not agree")


def _decode(data: bytes) -> _StoredTable:
    # The version is read alone first, since a newer table may have other fields.
    version = msgspec.msgpack.decode(data, type=_Versioned).version
    if version > _VERSION:
        raise ValueError(f"it has version {version}, and this bidshade reads up to {_VERSION}")
    return msgspec.msgpack.decode(data, type=_StoredTable)


def _all_but_largest(values: Floats, count: int) -> Indexes:
    """The indexes of all values but the `count` largest."""
    return np.argpartition(values, -count)[:-count]
