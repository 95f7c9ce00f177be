"""The ONNX graph and the trainer compute a win rate in two ways, which must agree."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from bidshade.shading.trial import load_model
from bidshade.training import fields
from bidshade.training.curves import USUAL
from bidshade.training.export import export
from bidshade.training.grid import WINDOW, bin_of
from bidshade.training.levels import levels_of
from bidshade.training.terms import prepare
from bidshade.training.trainer import Trainer
from bidshade.training.win_rate import WIDTH_PER_VARIANCE, Family, crowd, warp, with_steps
from tests.learning import FAMILIES, STEP, auctions_at, labelled


@cache
def market():
    """Busy and rare slots on two exchanges, with floors, a fixed rival, and a country that matters in some slots."""
    random, count = np.random.default_rng(0), 4000
    slot = np.minimum(random.zipf(1.4, count), 300)
    country = random.integers(3, size=count)
    exchange = random.integers(2, size=count)
    level = 0.3 * np.sin(slot) + 0.2 * exchange + 0.5 * (country == slot % 3)
    fixed_rival = 1.5 * (slot % 2 == 1) * (random.random(count) < 0.6)
    log = auctions_at(
        np.maximum(random.lognormal(level, 0.3), fixed_rival),
        value_cpm=random.choice([2.0, 4.0, 10.0], count),
        floor_cpm=random.choice([0, 0.25, 0.73], count),
        exchange=exchange,
        domain=slot // 3,
        slot=slot,
        country=country,
        audience=random.integers(5, size=count),
    )
    log.features[::7, 0] = 0
    log.features[::5, 3] = 0
    return log


def trainer_of(learning, log):
    trainer = Trainer(Family.of(learning), STEP)
    trainer.learn(labelled(log))
    return trainer


class _KnownWeights:
    """Lets `prepare` look requests up without counting them as labels."""

    def __init__(self, weights):
        self.table = weights.table
        self.find = weights.find

    def admit(self, keys, *_):
        return np.zeros(keys.shape, np.float32)


def trainers_win_rate(trainer, log, ladder):
    """For requests that it has learned from, at each rung."""
    table, market = trainer.weights.table, trainer.market
    known = _KnownWeights(trainer.weights)
    terms = prepare(log, known, trainer.curves, fields.PRIOR_VARIANCES, market.usual_log_value, market.labels).terms
    levels = levels_of(table, terms)
    widths = np.sqrt(market.width**2 + WIDTH_PER_VARIANCE * levels.variance)
    uncontested = table["mean"][terms.uncontested_cells].sum(1)
    log_prices = np.log(np.maximum(ladder + STEP / 2, log.floor[:, None]))
    grid_bins = bin_of(ladder + STEP, STEP)

    win = np.empty(ladder.shape)
    for row, rung in np.ndindex(ladder.shape):
        curve = trainer.curves.table[terms.curve[row]]
        distance = warp(curve, log_prices[row, rung]) - levels.mean[row]
        rivals = crowd(
            trainer.family, distance, widths[row], curve["steepness"], uncontested[row] + curve["uncontested"]
        )
        own_bin = min(max(grid_bins[row, rung] - curve["first_bin"], 0), WINDOW - 1)
        win[row, rung] = with_steps(rivals.win, curve["passed"][own_bin], curve["boost"][own_bin])
    return np.maximum.accumulate(win, axis=1)


def assert_graph_agrees(trainer, log):
    # The graph leaves out the small variance of the weights of the value and the floor.
    served = load_model(export(trainer)).curves(log)
    np.testing.assert_allclose(served.win, trainers_win_rate(trainer, log, served.ladder), atol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_graph_agrees_with_the_trainer(family):
    trainer = trainer_of(FAMILIES[family], market())
    weights = trainer.weights.table
    is_cross = (weights["field"] >= fields.FIRST_CROSS) & (weights["field"] < fields.PLACE)
    assert np.abs(weights["mean"][is_cross]).max() > 0.02
    assert set(weights["curve"][weights["field"] == fields.PLACE] == USUAL) == {True, False}
    assert_graph_agrees(trainer, market().take(slice(100)))


def test_the_graph_agrees_with_a_trainer_that_has_seen_no_features():
    log = replace(market(), features=np.zeros_like(market().features))
    assert_graph_agrees(trainer_of(FAMILIES["npdm"], log), log.take(slice(20)))


def test_padding_and_the_order_of_features_change_nothing():
    model = load_model(export(trainer_of(FAMILIES["npdm"], market())))
    log = market().take(slice(300))
    padded = np.pad(log.features, ((0, 0), (0, 9)))
    shuffled = replace(log, features=np.random.default_rng(0).permuted(padded, axis=1))
    assert (model.curves(shuffled).ladder == model.curves(log).ladder).all()
    np.testing.assert_allclose(model.curves(shuffled).win, model.curves(log).win, atol=1e-5)
