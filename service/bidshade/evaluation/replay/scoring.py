"""What a replay measures about one round's decisions. Equations are those of CeBE (Wang et al., WSDM 2024)."""

from dataclasses import replace
from math import ceil

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Mask
from bidshade.evaluation.replay.baselines import figures_of
from bidshade.evaluation.replay.results import CALIBRATION_BINS, Calibration, Figures, SampleCurve
from bidshade.shading.decision import Decisions
from bidshade.shading.exploration import density
from bidshade.shading.inference import Extra
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Auctions

SAMPLE_CURVES = 6
_MAX_OUTLIER_SAMPLE = 2000
"""Finding outliers compares requests in pairs, so a larger round is thinned to this many."""


def round_figures(policy: Policy, auctions: Auctions, decisions: Decisions, budget_nanos: int) -> Figures:
    earned = figures_of(auctions, decisions.price)
    without_exploring = figures_of(auctions, decisions.shaded_price)
    return replace(
        earned,
        explored=int(decisions.explored.sum()),
        explored_outliers=_explored_outliers(policy, auctions, decisions),
        budget=float(budget_nanos),
        expected_cost=float(decisions.cost.sum()),
        realized_cost=without_exploring.surplus - earned.surplus,  # Eq. 11
    )


def _explored_outliers(policy: Policy, auctions: Auctions, decisions: Decisions) -> int:
    """How many explored requests have no neighbour (Eq. 7). It is an estimate if the round had to be thinned."""
    stride = ceil(len(auctions) / _MAX_OUTLIER_SAMPLE)
    thinned = slice(None, None, stride)
    explored = decisions.explored[thinned]
    if not explored.any():
        return 0

    embeddings = policy.model.curves(auctions.take(thinned), Extra.EMBEDDING).embedding_or_curve()
    vectors = density.normalize(embeddings)
    is_same_request = np.eye(len(vectors), dtype=bool)[explored]
    is_neighbour = density.neighbours(vectors[explored], vectors, is_same_request)
    outlier_share = np.mean(~is_neighbour.any(axis=1))
    return round(float(outlier_share * decisions.explored.sum()))


def calibration(auctions: Auctions, decisions: Decisions) -> Calibration:
    # A predicted win rate of exactly 1 belongs to the last bin.
    bins = np.minimum(decisions.win_probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)

    def sum_by_bin(amounts: Floats | Mask) -> Floats:
        return np.bincount(bins, weights=amounts, minlength=CALIBRATION_BINS).astype(np.float64)

    return Calibration(
        bids=sum_by_bin(decisions.price > 0),
        predicted_wins=sum_by_bin(decisions.win_probability),
        wins=sum_by_bin(decisions.price > auctions.to_beat),
    )


def sample_curves(policy: Policy, auctions: Auctions, decisions: Decisions, step_micros: int) -> list[SampleCurve]:
    """The win curves of a few requests, spread evenly from the lowest shaded bid to the highest."""
    rows_with_bid = np.flatnonzero(decisions.shaded_price)
    rows_by_price = rows_with_bid[np.argsort(decisions.shaded_price[rows_with_bid], kind="stable")]
    curves = []
    for group in np.array_split(rows_by_price, SAMPLE_CURVES):
        if len(group) == 0:
            continue
        row = group[len(group) // 2]
        auction = auctions.take(slice(row, row + 1))
        prices, win = policy.curve(auction, step_micros)
        # A price repeats where the floor hides rungs of the ladder.
        distinct_prices, first_index = np.unique(prices[prices <= auction.value], return_index=True)
        curves.append(
            SampleCurve(
                value=int(auction.value[0]),
                floor=int(auction.floor[0]),
                to_beat=int(auction.to_beat[0]),
                shaded_price=int(decisions.shaded_price[row]),
                prices=distinct_prices,
                win=win[0, first_index],
            )
        )
    return curves
