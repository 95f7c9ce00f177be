"""How long notices take, and from that how long one can still be expected."""

import math
from collections.abc import Mapping

from msgspec import Struct

Histogram = dict[int, float]
"""A weight for each bucket of delays."""

_SHORTEST_SECONDS = 0.1
_BUCKET_RATIO = 1.05
_LEAST_RECENT_NOTICES = 50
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
    """Beyond the quantile by a third of the spread.

    Notices that take longer than we have been bidding are not in the histogram yet. While that is so, the spread is
    wide, and this stays above the age of the oldest bid.
    """
    slow = _quantile(histogram, share)
    spread = slow - _quantile(histogram, 0.5)
    margin = 1.1 + 1.5 / sum(histogram.values())
    return margin * (slow + spread / 3)


def _blend(histogram: Histogram, half_lives: float, least_notices: int, new: Mapping[int, int]) -> Histogram:
    """Fade the histogram, but not below `least_notices`, and add the new counts."""
    kept_share = min(1, max(0.5**half_lives, least_notices / max(sum(histogram.values()), 1)))
    kept = {bucket: weight * kept_share for bucket, weight in histogram.items()}
    blended = {bucket: weight for bucket, weight in kept.items() if weight > _NEGLIGIBLE_WEIGHT}
    for bucket, count in new.items():
        blended[bucket] = blended.get(bucket, 0) + count
    return blended


class Delays(Struct, omit_defaults=True):
    recent: Histogram = {}
    """It fades within a wait, so it soon shows when notices slow down."""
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
        # Time without traffic forgets nothing.
        elapsed = max(0, min(now - self.updated, window_seconds))
        recent_half_life = max(window_seconds / 2, self.wait_seconds)
        lasting_half_life = _HALF_LIFE_WINDOWS * window_seconds + self.wait_seconds
        self.recent = _blend(self.recent, elapsed / recent_half_life, _LEAST_RECENT_NOTICES, new)
        self.lasting = _blend(self.lasting, elapsed / lasting_half_life, _LEAST_LASTING_NOTICES, new)
        self.updated = now
        self.wait_seconds = max(_longest_expected(self.recent, 0.96), _longest_expected(self.lasting, 0.98))
