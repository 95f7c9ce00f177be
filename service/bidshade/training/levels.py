"""Learning the weights: a Kalman step for each label (assumed-density filtering, as in Graepel et al., 2010)."""

import math
from typing import NamedTuple

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.training.compiled import Record, Records, compiled
from bidshade.training.grid import WINDOW
from bidshade.training.questions import Questions
from bidshade.training.weights import NOTHING, Cells
from bidshade.training.win_rate import WIDTH_PER_VARIANCE, Family, by_crowd, crowd, not_certain, warp, with_steps

_LEAST_VARIANCE = 1e-5
"""No weight gets more certain than this, so that even the commonest follow a slow drift."""
_MOST_GAIN = 0.9
_LEAST_NOISE = 0.01
_LEAST_SENSITIVITY = 0.15
"""A rival who leaves or arrives changes the win rate even where the crowd's curve is flat."""


class Terms(NamedTuple):
    """What each request adds up."""

    cells: Cells
    factors: Floats
    """Of the first columns of `cells`. The other weights count once."""
    uncontested_cells: Cells
    """The market's and the floor band's."""
    curve: Indices


class Levels(NamedTuple):
    mean: Floats
    variance: Floats


class Surprise(NamedTuple):
    """For each label, before it was learned."""

    extra_wins: Floats
    expected_wins: Floats
    expected_losses: Floats
    noise: Floats
    """The variance of `extra_wins`."""
    sensitivity: Floats
    """The wins that a fall of one in the level would add."""


class _Evidence(NamedTuple):
    """The slope and the Fisher information of a label's log-likelihood, and what it adds to `Surprise`."""

    level_slope: float
    level_information: float
    uncontested_slope: float
    uncontested_information: float
    extra_wins: float
    expected_wins: float
    expected_losses: float
    noise: float
    sensitivity: float


def levels_of(table: Records, terms: Terms) -> Levels:
    count = len(terms.cells)
    levels = Levels(mean=np.empty(count), variance=np.empty(count))
    _fill_levels(table, terms, levels)
    return levels


def surprise_at(
    table: Records, curves: Records, family: Family, width: float, terms: Terms, levels: Levels, questions: Questions
) -> Surprise:
    surprise = Surprise(*np.empty((len(Surprise._fields), len(terms.cells))))
    _fill_surprise(table, curves, family, width, terms, levels, questions, surprise)
    return surprise


@compiled
def _level(table: Records, cells: Cells, factors: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for column in range(len(cells)):
        factor = factors[column] if column < len(factors) else 1.0
        weight = table[cells[column]]
        mean += factor * weight.mean
        variance += factor * factor * weight.variance
    return mean, variance


@compiled
def _fill_levels(table: Records, terms: Terms, levels: Levels) -> None:
    for row in range(len(terms.cells)):
        levels.mean[row], levels.variance[row] = _level(table, terms.cells[row], terms.factors[row])


@compiled
def _evidence(
    curve: Record, family: Family, level: float, width: float, uncontested: float, questions: Questions, row: int
) -> _Evidence:
    level_slope = level_information = uncontested_slope = uncontested_information = 0.0
    extra_wins = expected_wins = expected_losses = noise = sensitivity = 0.0
    for column in range(questions.weight.shape[1]):
        weight = questions.weight[row, column]
        if weight == 0:
            continue
        distance = warp(curve, questions.log_price[row, column]) - level
        rivals = crowd(family, distance, width, curve.steepness, uncontested + curve.uncontested)
        own_bin = min(max(questions.bin[row, column] - curve.first_bin, 0), WINDOW - 1)
        passed, boost = curve.passed[own_bin], curve.boost[own_bin]
        win = not_certain(with_steps(rivals.win, passed, boost))
        by_level = -by_crowd(rivals.win, passed, boost) * rivals.by_log_price
        by_uncontested = by_crowd(rivals.win, passed, boost) * rivals.by_uncontested

        error = weight * (questions.won[row, column] - win)
        variance = win * (1 - win)
        level_slope += error * by_level / variance
        uncontested_slope += error * by_uncontested / variance
        if weight > 0:
            level_information += weight * by_level**2 / variance
            uncontested_information += weight * by_uncontested**2 / variance
            extra_wins += error
            expected_wins += weight * win
            expected_losses += weight * (1 - win)
            noise += weight * (variance + _LEAST_NOISE)
            sensitivity += weight * max(-by_level, _LEAST_SENSITIVITY)
    return _Evidence(
        level_slope=level_slope,
        level_information=level_information,
        uncontested_slope=uncontested_slope,
        uncontested_information=uncontested_information,
        extra_wins=extra_wins,
        expected_wins=expected_wins,
        expected_losses=expected_losses,
        noise=noise,
        sensitivity=sensitivity,
    )


@compiled
def _fill_surprise(
    table: Records,
    curves: Records,
    family: Family,
    width: float,
    terms: Terms,
    levels: Levels,
    questions: Questions,
    surprise: Surprise,
) -> None:
    no_factors = terms.factors[0, :0]
    for row in range(len(terms.cells)):
        own_width = math.sqrt(width**2 + WIDTH_PER_VARIANCE * levels.variance[row])
        uncontested, _ = _level(table, terms.uncontested_cells[row], no_factors)
        evidence = _evidence(curves[terms.curve[row]], family, levels.mean[row], own_width, uncontested, questions, row)
        surprise.extra_wins[row] = evidence.extra_wins
        surprise.expected_wins[row] = evidence.expected_wins
        surprise.expected_losses[row] = evidence.expected_losses
        surprise.noise[row] = evidence.noise
        surprise.sensitivity[row] = evidence.sensitivity


@compiled
def _step(table: Records, cells: Cells, factors: Floats, slope: float, information: float) -> None:
    """Each weight takes a part of the step in proportion to its variance."""
    for column in range(len(cells)):
        if cells[column] == NOTHING:
            continue
        factor = factors[column] if column < len(factors) else 1.0
        weight = table[cells[column]]
        gain = weight.variance * factor
        weight.mean += gain * slope
        weight.variance = max(
            weight.variance * (1 - gain * factor * information), min(weight.variance, _LEAST_VARIANCE)
        )


@compiled
def learn_levels(
    table: Records, curves: Records, family: Family, width: float, terms: Terms, questions: Questions, order: Indices
) -> None:
    no_factors = terms.factors[0, :0]
    for row in order:
        level, variance = _level(table, terms.cells[row], terms.factors[row])
        own_width = math.sqrt(width**2 + WIDTH_PER_VARIANCE * variance)
        uncontested, uncontested_variance = _level(table, terms.uncontested_cells[row], no_factors)
        evidence = _evidence(curves[terms.curve[row]], family, level, own_width, uncontested, questions, row)

        # The width allows for the level's variance in one question. Several at once would overshoot.
        damping = min(1.0, _MOST_GAIN / (variance * evidence.level_information + 1e-12))
        slope = damping * evidence.level_slope
        _step(table, terms.cells[row], terms.factors[row], slope, damping * evidence.level_information)

        damping = 1 / (1 + uncontested_variance * evidence.uncontested_information)
        slope = damping * evidence.uncontested_slope
        _step(table, terms.uncontested_cells[row], no_factors, slope, damping * evidence.uncontested_information)
