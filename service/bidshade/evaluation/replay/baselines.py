"""Bidders without a model: the earlier bidder of a pretraining log, and the two that any model must beat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidshade.auction.curves import Floats, step_above
from bidshade.auction.labels import UNKNOWN, Micros, intervals
from bidshade.evaluation.replay.results import Feedback, Figures, Start
from bidshade.shading.rows import Auctions, Rows

_START_FACTORS = {"high": 0.7, "low": 0.15}
_TUNING_ROWS = 100_000


def legal_bid(auctions: Auctions, wish: Floats | float, step: int) -> Micros:
    """The wished price as a whole number of steps, lifted above the floor and held to the value; 0 if none fits."""
    price = np.minimum(np.rint(wish / step).astype(np.int64), auctions.value // step) * step
    price = np.maximum(price, step_above(auctions.floor, step))
    return np.where(price <= auctions.value, price, 0)


def outcomes(auctions: Auctions, price: Micros, feedback: Feedback) -> Rows:
    """What a bidder learns from its bids. Where it made none it learns nothing."""
    bid, won = price > 0, price > auctions.to_beat
    told = auctions.to_beat if feedback == "price" else np.full(len(price), UNKNOWN)
    low, high = intervals(price, won, bid & ~won, told)
    weight = np.ones(len(price), np.float32)
    return Rows(auctions.ids, auctions.features, auctions.value, auctions.floor, price, low, high, weight)


def past_log(auctions: Auctions, start: Start, feedback: Feedback, step: int, random: np.random.Generator) -> Rows:
    """The outcomes of an earlier bidder that bid a share of the value."""
    factor = random.random(len(auctions)) if start == "uniform" else _START_FACTORS[start]
    return outcomes(auctions, legal_bid(auctions, factor * auctions.value, step), feedback)


def figures_of(auctions: Auctions, price: Micros) -> Figures:
    """A bid wins when it is strictly above the price to beat (CeBE Eq. 3 and 4)."""
    won, value = price > auctions.to_beat, auctions.value.astype(np.float64)
    winnable = auctions.value > auctions.to_beat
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
    setting: float
    """The bid in micros, or the share of the value."""
    total: Figures


def _tuned(
    pretrain: Auctions, evaluate: Auctions, settings: Floats, bid: Callable[[Auctions, float], Micros]
) -> Baseline:
    tuning = pretrain.take(slice(None, None, -(-len(pretrain) // _TUNING_ROWS)))
    best = max(settings.tolist(), key=lambda setting: figures_of(tuning, bid(tuning, setting)).surplus)
    return Baseline(best, figures_of(evaluate, bid(evaluate, best)))


def tuned_constant(pretrain: Auctions, evaluate: Auctions, step: int) -> Baseline:
    """One price for all, chosen knowing every pretraining price."""
    beaten = np.quantile(pretrain.to_beat, np.linspace(0, 1, 401), method="lower").astype(np.int64)
    prices = np.unique(step_above(beaten, step)).astype(np.float64)
    return _tuned(pretrain, evaluate, prices, lambda auctions, price: legal_bid(auctions, price, step))


def tuned_factor(pretrain: Auctions, evaluate: Auctions, step: int) -> Baseline:
    """One share of the value for all, chosen knowing every pretraining price."""
    factors = np.append(np.geomspace(0.001, 0.04, 30), np.arange(5, 101) / 100)
    return _tuned(
        pretrain, evaluate, factors, lambda auctions, share: legal_bid(auctions, share * auctions.value, step)
    )
