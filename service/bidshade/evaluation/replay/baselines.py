"""Bidders without a model, and what any bids would have learned and earned on a log.

The bidders are the earlier one whose outcomes a replay pretrains on, and the two tuned ones that a model must beat.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from bidshade.auction.curves import Floats, step_above
from bidshade.auction.labels import UNKNOWN, Micros, intervals
from bidshade.bidder.record import record_columns
from bidshade.evaluation.replay.results import Feedback, Figures, Start
from bidshade.shading.rows import Auctions, Rows

_START_FACTORS = {"high": 0.7, "low": 0.15}
"""The share of the value that the earlier bidder bid. With the start `uniform` it is drawn for each auction."""
_MAX_TUNING_AUCTIONS = 100_000
_CONSTANT_CANDIDATES = 401


def legal_bid(auctions: Auctions, target_micros: Floats | float, step_micros: int) -> Micros:
    """The whole number of steps nearest the target that is above the floor and at most the value; 0 if none is."""
    nearest_steps = np.rint(target_micros / step_micros).astype(np.int64)
    affordable_steps = auctions.value // step_micros
    price = np.minimum(nearest_steps, affordable_steps) * step_micros
    price = np.maximum(price, step_above(auctions.floor, step_micros))
    return np.where(price <= auctions.value, price, 0)


def outcomes(auctions: Auctions, price: Micros, feedback: Feedback) -> Rows:
    """What a bidder learns from its bids. Where the price is 0 it made no bid, and learns nothing."""
    won = price > auctions.to_beat
    outbid = (price > 0) & ~won
    reported_price = auctions.to_beat if feedback == "price" else np.full(len(price), UNKNOWN)
    rows = record_columns(auctions, price)
    rows.low, rows.high = intervals(price, won, outbid, reported_price)
    return rows


def past_log(auctions: Auctions, start: Start, feedback: Feedback, step: int, random: np.random.Generator) -> Rows:
    """The outcomes of an earlier bidder that bid a share of the value, in steps of `step` micros."""
    factor = random.random(len(auctions)) if start == "uniform" else _START_FACTORS[start]
    price = legal_bid(auctions, factor * auctions.value, step)
    return outcomes(auctions, price, feedback)


def figures_of(auctions: Auctions, price: Micros) -> Figures:
    """What these bids earn. A bid wins when it is strictly above the price to beat (CeBE Eq. 3 and 4)."""
    won = price > auctions.to_beat
    winnable = auctions.value > auctions.to_beat
    # Sums are taken in floats, which a long log of high prices cannot overflow.
    value = auctions.value.astype(np.float64)
    return Figures(
        requests=len(price),
        wins=int(won.sum()),
        surplus=float((value - price) @ won),
        value=float(value @ won),
        spend=float(price.astype(np.float64) @ won),
        optimal_wins=int(winnable.sum()),
        optimal_surplus=float((value - auctions.to_beat) @ winnable),
        optimal_value=float(value @ winnable),
    )


@dataclass(frozen=True, slots=True)
class Baseline:
    """A bidder with a single setting, and what it earned."""

    setting: float
    """The bid in micros, or the share of the value."""
    total: Figures


def tuned_constant(pretrain: Auctions, evaluate: Auctions, step_micros: int) -> Baseline:
    """One price for all auctions, chosen knowing every pretraining price."""

    def bid(auctions: Auctions, price_micros: float) -> Micros:
        return legal_bid(auctions, price_micros, step_micros)

    # The best constant is one step above some price to beat: anything higher pays more for the same wins.
    quantiles = np.linspace(0, 1, _CONSTANT_CANDIDATES)
    prices_to_beat = np.quantile(pretrain.to_beat, quantiles, method="lower").astype(np.int64)
    candidates = np.unique(step_above(prices_to_beat, step_micros)).astype(np.float64)
    return _tune(pretrain, evaluate, candidates, bid)


def tuned_factor(pretrain: Auctions, evaluate: Auctions, step_micros: int) -> Baseline:
    """One share of the value for all auctions, chosen knowing every pretraining price."""

    def bid(auctions: Auctions, factor: float) -> Micros:
        return legal_bid(auctions, factor * auctions.value, step_micros)

    # Whole percents are too coarse where values are far above prices.
    small_factors = np.geomspace(0.001, 0.04, 30)
    whole_percents = np.arange(5, 101) / 100
    return _tune(pretrain, evaluate, np.append(small_factors, whole_percents), bid)


def _tune(
    pretrain: Auctions, evaluate: Auctions, candidates: Floats, bid: Callable[[Auctions, float], Micros]
) -> Baseline:
    """Choose the setting that earns most on `pretrain`, and score it on `evaluate`."""
    stride = ceil(len(pretrain) / _MAX_TUNING_AUCTIONS)
    tuning = pretrain.take(slice(None, None, stride))

    def surplus_with(setting: float) -> float:
        return figures_of(tuning, bid(tuning, setting)).surplus

    best = max(candidates.tolist(), key=surplus_with)
    return Baseline(setting=best, total=figures_of(evaluate, bid(evaluate, best)))
