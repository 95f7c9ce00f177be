"""A curve's steps: hidden floors, and rivals who bid one price.

They are a hidden Markov chain that runs down the prices. Its state says how the win rate at a bin departs from the
crowd's. It mostly stays, and at a step it falls. The forward-backward algorithm gives each bin's mean and variance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.training.compiled import Record, compiled
from bidshade.training.crowd_fit import LEAST_BIDS, trust
from bidshade.training.grid import PRICES, ROUNDNESS, WINDOW
from bidshade.training.win_rate import sigmoid, with_steps

# Each state's arguments of `with_steps`, from the lowest win rate to the highest.
_LOWERED = [0.002, 0.08, 0.16, 0.25, 0.35, 0.45, 0.55, 0.64, 0.72, 0.79, 0.85, 0.9, 0.95]
_LOG_BOOSTS = [0, 0.12, 0.27, 0.45, 0.7, 1, 1.4, 2, 2.8, 4, 6]
_PASSED = np.array(_LOWERED + [1] * len(_LOG_BOOSTS), np.float32)
_BOOST = np.expm1([0] * len(_LOWERED) + _LOG_BOOSTS).astype(np.float32)
_STATES = len(_PASSED)
_UNCHANGED = len(_LOWERED)

_HAZARD = 0.008
"""The chance of a step in a bin."""
_ROUND_PRICE_HAZARD = 1.5
_USUAL_VALUE_SHARE = 0.2
"""Steps are taken to be rarer at prices that are less of the value than this."""
_INHERITED_HAZARD = 1.0
_HIDDEN_FLOOR_SHARE = 0.25
"""The share of steps under which nothing wins."""
_PREFERENCE_FOR_SMALL_STEPS = 4.0
_BOOSTED_AT_TOP = 0.15
_SINK = 0.005
_RISE = 0.015
"""The chances of moving to the next lower and the next higher state, which bend the curve without a step."""
_BINS_ABOVE_BIDS = 40
_NEARBY_BINS = 8
_ZERO: Any = np.float32(0)
"""Sums that start from this stay in float32, which is twice as fast."""


def _falls() -> Floats:
    """From each state, the chance that a step leads to each other state."""
    height = _PASSED * (1 + _BOOST) / (2 + _BOOST)
    falls = np.zeros((_STATES, _STATES))
    for state in range(2, _STATES):
        lower = np.arange(1, state)
        chance = np.diff(height)[lower] * np.exp(-_PREFERENCE_FOR_SMALL_STEPS * (height[state] - height[lower]))
        chance = np.where(lower > _UNCHANGED, 0.3 * chance, chance) + 0.1 * (lower == _UNCHANGED)
        falls[state, lower] = (1 - _HIDDEN_FLOOR_SHARE) * chance / chance.sum()
    falls[:, 0] = 1 - falls.sum(1)
    return falls.astype(np.float32)


def _at_top() -> Floats:
    chances = np.full(_STATES, 1e-4, np.float32)
    chances[_UNCHANGED] = 1 - _BOOSTED_AT_TOP
    chances[_UNCHANGED + 1 :] = _BOOSTED_AT_TOP / (len(_LOG_BOOSTS) - 1)
    return chances


_FALLS = _falls()
_FALLS_INTO = _FALLS.T.copy()
_AT_TOP = _at_top()


class Chain(NamedTuple):
    """Working space for one curve, by bin."""

    crowd_win: Floats
    hazard: Floats
    likelihood: Floats
    from_above: Floats
    """Each state's chance, given the labels at this bin and above."""
    win: Floats
    win_variance: Floats
    """These two are the result, for the bin's typical request."""

    @classmethod
    def empty(cls) -> "Chain":
        crowd_win, hazard, win, win_variance = np.zeros((4, WINDOW))
        likelihood, from_above = np.zeros((2, WINDOW, _STATES), np.float32)
        return cls(crowd_win, hazard, likelihood, from_above, win, win_variance)


@compiled
def _tie_evidence(known_prices: Floats, own_bin: int) -> float:
    """The log-likelihood ratio that more known prices fall into this bin than into those around it."""
    count = known_prices[own_bin]
    around = 0.0
    for other in range(max(own_bin - _NEARBY_BINS, 0), min(own_bin + _NEARBY_BINS + 1, WINDOW)):
        around += known_prices[other]
    expected = (around - count + 2) / (2 * _NEARBY_BINS)
    return count * math.log(count / expected) - count + expected if count > expected else 0.0


@compiled
def _fill_hazard(curve: Record, segment: Record, hazard: Floats) -> None:
    """A place is likely to have a step where its segment has one."""
    for own_bin in range(WINDOW):
        grid_bin = curve.first_bin + own_bin
        rarity = min(1.0, PRICES[grid_bin] / (_USUAL_VALUE_SHARE * curve.value))
        hazard[own_bin] = _HAZARD * (1 + _ROUND_PRICE_HAZARD * ROUNDNESS[grid_bin]) * rarity
        segment_bin = grid_bin - segment.first_bin
        if 0 <= segment_bin < WINDOW:
            hazard[own_bin] = min(0.9, max(hazard[own_bin], _INHERITED_HAZARD * segment.jump[segment_bin]))
        if curve.known_prices[own_bin] > 1:
            log_odds = math.log(hazard[own_bin] / (1 - hazard[own_bin])) + _tie_evidence(curve.known_prices, own_bin)
            hazard[own_bin] = min(0.9, sigmoid(log_odds))


@compiled
def _fill_likelihood(curve: Record, own_bin: int, crowd_win: float, likelihood: Floats) -> None:
    bids = curve.bids[own_bin]
    if bids <= LEAST_BIDS:
        for state in range(_STATES):
            likelihood[state] = 1
        return
    wins = trust(bids) * curve.wins[own_bin]
    losses = trust(bids) * bids - wins
    best = -np.inf
    for state in range(_STATES):
        win = np.float32(min(with_steps(crowd_win, _PASSED[state], _BOOST[state]), 0.9995))
        likelihood[state] = (wins * math.log(win) if wins > 0 else 0) + (losses * math.log1p(-win) if losses > 0 else 0)
        best = max(best, likelihood[state])
    for state in range(_STATES):
        likelihood[state] = math.exp(np.float32(max(likelihood[state] - best, -20)))


@compiled
def _observe(chances: Floats, likelihood: Floats, into: Floats) -> None:
    total = np.float32(0)
    for state in range(_STATES):
        into[state] = chances[state] * likelihood[state] + np.float32(1e-14)
        total += into[state]
    for state in range(_STATES):
        into[state] /= total


@compiled
def _cross_step(chances: Floats, hazard: float, falls: Floats, into: Floats) -> None:
    for state in range(_STATES):
        fallen = np.float32(0)
        for other in range(_STATES):
            fallen += falls[state, other] * chances[other]
        into[state] = (1 - hazard) * chances[state] + hazard * fallen


@compiled
def _run_down(curve: Record, chain: Chain, top: int) -> None:
    chances = _AT_TOP.copy()
    for own_bin in range(top, -1, -1):
        _fill_likelihood(curve, own_bin, chain.crowd_win[own_bin], chain.likelihood[own_bin])
        here = chain.from_above[own_bin]
        _observe(chances, chain.likelihood[own_bin], here)
        _cross_step(here, chain.hazard[own_bin], _FALLS_INTO, chances)
        for state in range(1, _STATES - 1):
            flow = _RISE * here[state] - _SINK * here[state + 1]
            chances[state] -= flow
            chances[state + 1] += flow


@compiled
def _summarize(curve: Record, chain: Chain, own_bin: int, from_below: Floats) -> None:
    """Reduce the bin's chances of each state to one `passed` and one `boost` with the same mean win rate."""
    crowd_win: Any = np.float32(chain.crowd_win[own_bin])
    total = passed = win = square = _ZERO
    for state in range(_STATES):
        chance = chain.from_above[own_bin, state] * from_below[state]
        state_win = with_steps(crowd_win, _PASSED[state], _BOOST[state])
        total += chance
        passed += chance * _PASSED[state]
        win += chance * state_win
        square += chance * state_win * state_win
    passed, win = passed / total, win / total
    boosted = min(win / passed, 0.99999)
    curve.passed[own_bin] = passed
    curve.boost[own_bin] = max(0.0, boosted / (1 - boosted) * (1 - crowd_win) / crowd_win - 1)
    chain.win[own_bin] = win
    chain.win_variance[own_bin] = max(0.0, square / total - win**2)
    below = max(own_bin - 1, 0)
    gained = win - with_steps(crowd_win, curve.passed[below], curve.boost[below])
    curve.jump[own_bin] = max(0.0, gained) / (win + 0.05)


@compiled
def _run_up(curve: Record, chain: Chain, top: int) -> None:
    from_below = np.ones(_STATES, np.float32)
    here = np.empty(_STATES, np.float32)
    for own_bin in range(top):
        _summarize(curve, chain, own_bin, from_below)
        _observe(from_below, chain.likelihood[own_bin], here)
        _cross_step(here, chain.hazard[own_bin + 1], _FALLS, from_below)
        for state in range(1, _STATES - 1):
            rise = here[state + 1] - here[state]
            from_below[state] += _RISE * rise
            from_below[state + 1] -= _SINK * rise
    for own_bin in range(top, WINDOW):
        if own_bin > top:
            for state in range(_STATES):
                chain.from_above[own_bin, state] = chain.from_above[top, state]
        _summarize(curve, chain, own_bin, from_below)


@compiled
def fit_steps(curve: Record, segment: Record, chain: Chain) -> None:
    """`chain.crowd_win` must be filled."""
    highest_bid = 0
    for own_bin in range(WINDOW):
        if curve.bids[own_bin] > LEAST_BIDS:
            highest_bid = own_bin
    top = min(highest_bid + _BINS_ABOVE_BIDS, WINDOW - 1)
    _fill_hazard(curve, segment, chain.hazard)
    _run_down(curve, chain, top)
    _run_up(curve, chain, top)
