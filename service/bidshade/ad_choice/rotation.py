"""Ads valued per mille. Their value is known, so the best one wins; equal campaigns and their creatives take turns."""

from bisect import bisect_right

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bidshade.ad_choice.arrays import Floats, Indexes, Mask, float_view
from bidshade.ad_choice.randomness import PRIME

_CTR_POWER = 3
"""A creative with twice the click rate gets eight times the traffic."""
_MIN_WEIGHT = 1e-100
"""Keeps a campaign's weights from adding up to zero."""


def creative_weights(upper_ctr: Floats, reports_clicks: Mask, campaign_of_ad: Indexes) -> Floats:
    """Weights among a campaign's creatives. One whose clicks are not counted gets the average of the others."""
    weights = np.where(reports_clicks, upper_ctr**_CTR_POWER + _MIN_WEIGHT, 0)
    reporting_creatives = np.bincount(campaign_of_ad, weights=reports_clicks)
    campaign_average = np.bincount(campaign_of_ad, weights=weights) / reporting_creatives.clip(min=1)
    # In a campaign that counts no clicks at all, the creatives are equal.
    campaign_average = np.where(campaign_average > 0, campaign_average, 1)
    return np.where(reports_clicks, weights, campaign_average[campaign_of_ad])


class Rotation(Struct, gc=False):
    """The per-mille ads of one eligible set that have the highest paced value.

    The sequences are memoryviews, which yield single numbers faster than arrays do.
    """

    paced_micros: float
    value_micros_of_ad: memoryview
    """By ad index, for all ads, eligible or not."""
    ads: memoryview
    """By position: the ad's index."""
    shares: "memoryview[float]"
    """By position: the ad's share of the traffic."""
    cumulative_shares: "memoryview[float]"

    def draw_position(self, seed: int, stream: int, taken: tuple[int, ...] = ()) -> int:
        """Draw by the shares, again and again until the ad is not one of those `taken`."""
        state = seed
        while True:
            state = state * stream % PRIME
            position = bisect_right(self.cumulative_shares, state / PRIME)
            if self.ads[position] not in taken:
                return position
            # Without this step, a state of 0 would stay 0 for ever.
            state += 1


class PerMilleAds:
    """Makes the rotation for any eligible set. The arrays cover all ads; one valued per click has the value 0."""

    def __init__(self, value_micros: NDArray[np.int64], campaign_of_ad: Indexes, weights: Floats) -> None:
        self._value_micros = value_micros
        self._campaign_of_ad = campaign_of_ad
        self._weights = weights

    def set_pace(self, pace_of_ad: Floats) -> None:
        """Rotations made before this are stale."""
        self._paced_micros = pace_of_ad * self._value_micros

    def rotation(self, ads: Indexes) -> Rotation | None:
        """None if none of the ads has a paced value per mille. `ads` must not be empty."""
        paced_micros = self._paced_micros[ads]
        best_micros = paced_micros.item(paced_micros.argmax())
        if best_micros <= 0:
            return None
        best_ads = ads[paced_micros == best_micros]

        # Each campaign gets the same share, however many creatives it has.
        campaigns = self._campaign_of_ad[best_ads]
        weights = self._weights[best_ads]
        weights /= np.bincount(campaigns, weights=weights)[campaigns]

        cumulative = weights.cumsum()
        total = cumulative[-1]
        return Rotation(
            paced_micros=best_micros,
            value_micros_of_ad=self._value_micros.data,
            ads=best_ads.data,
            shares=float_view(weights / total),
            cumulative_shares=float_view(cumulative / total),
        )
