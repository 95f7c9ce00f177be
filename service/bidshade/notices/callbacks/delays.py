"""How long notices take, and from that how long one can still be expected."""

import math
from collections.abc import Mapping

from msgspec import Struct

Histogram = dict[int, float]
"""A weight for each bucket of delays."""

_SHORTEST_SECONDS = 0.1
_BUCKET_RATIO = 1.05
_RECENT_NOTICES = 50
_LEAST_LASTING_NOTICES = 200
_HALF_LIFE_WINDOWS = 30
_NEGLIGIBLE_WEIGHT = 0.01


def bucket_of(delay_seconds: float) -> int:
    return math.ceil(math.log(max(delay_seconds / _SHORTEST_SECONDS, 1), _BUCKET_RATIO))


def _quantile(histogram: Histogram, share: float) -> float:
    left = share * sum(histogram.values())
    for bucket in sorted(histogram):
        left -= histogram[bucket]
        if left <= 0:
            break
    return _SHORTEST_SECONDS * _BUCKET_RATIO**bucket


def _longest_expected(histogram: Histogram, share: float) -> float:
    """Beyond the quantile by half of the spread.

    Notices that take longer than we have been bidding are not in the histogram yet. While that is so, the spread is
    wide, and this stays above the age of the oldest bid.
    """
    slow = _quantile(histogram, share)
    spread = slow - _quantile(histogram, 0.5)
    margin = 1.1 + 1.5 / sum(histogram.values())
    return margin * (slow + spread / 2)


def _blend(histogram: Histogram, kept_share: float, new: Mapping[int, int]) -> Histogram:
    kept = {bucket: weight * kept_share for bucket, weight in histogram.items()}
    blended = {bucket: weight for bucket, weight in kept.items() if weight > _NEGLIGIBLE_WEIGHT}
    for bucket, count in new.items():
        blended[bucket] = blended.get(bucket, 0) + count
    return blended


class Delays(Struct, omit_defaults=True):
    recent: Histogram = {}
    """It shows at once when notices slow down."""
    lasting: Histogram = {}
    """It remembers the slow ones through a burst of quick ones."""
    updated: float = 0
    wait_seconds: float = 0
    """From a bid until its notice can no longer be expected."""

    @property
    def count(self) -> float:
        return sum(self.lasting.values())

    def add(self, new: Mapping[int, int], now: float, window_seconds: float) -> None:
        """`new` counts notices by `bucket_of` their delay."""
        if not new:
            return
        room = _RECENT_NOTICES * math.exp(-sum(new.values()) / _RECENT_NOTICES)
        self.recent = _blend(self.recent, min(1, room / max(sum(self.recent.values()), 1)), new)

        # Time without traffic forgets nothing.
        elapsed = max(0, min(now - self.updated, window_seconds))
        half_life = _HALF_LIFE_WINDOWS * window_seconds + self.wait_seconds
        least_kept = min(1, _LEAST_LASTING_NOTICES / max(self.count, 1))
        self.lasting = _blend(self.lasting, max(0.5 ** (elapsed / half_life), least_kept), new)

        self.updated = now
        self.wait_seconds = max(_longest_expected(self.recent, 0.96), _longest_expected(self.lasting, 0.98))
