import numpy as np
import pytest

from bidshade.config import Learning
from bidshade.shading.trial import load_model
from bidshade.training.curves import USUAL, OwnCurves
from bidshade.training.export import export
from bidshade.training.keys import keys_of
from bidshade.training.trainer import Trainer
from bidshade.training.weights import Weights
from bidshade.training.win_rate import Family
from tests.learning import STEP, auctions_at, labelled

MAX_CURVES = 16


def small_trainer(**limit):
    trainer = Trainer(Family.of(Learning()), STEP)
    trainer.weights = Weights(**limit)
    trainer.curves = OwnCurves(max_curves=MAX_CURVES)
    return trainer


def play_round(trainer, slots, to_beat_cpm, feedback="binary"):
    trainer.learn(labelled(auctions_at(to_beat_cpm, slot=slots), feedback))
    trainer.end_round()


@pytest.mark.parametrize("limit", [{}, {"max_cells": 2048}], ids=["room for all weights", "full table"])
def test_no_place_ever_has_anothers_curve(limit):
    trainer, random = small_trainer(**limit), np.random.default_rng(0)
    owners = set()
    for number in range(20):
        busy = random.integers(2 * number, 2 * number + 20, 600)
        passing = random.integers(1000, 10**6, 400)
        play_round(trainer, np.append(busy, passing), random.lognormal(0, 0.3, 1000))

        with_curve = trainer.weights.table[trainer.weights.table["curve"] != USUAL]
        curves = trainer.curves.table
        assert (curves["owner"][with_curve["curve"]] == with_curve["key"]).all()
        assert not curves["is_place"][curves["segment"]].any()
        owners.update(with_curve["key"].tolist())
    assert len(trainer.curves.table) == MAX_CURVES
    assert len(owners) > MAX_CURVES


def test_a_place_that_becomes_busy_gets_a_released_curve_without_its_steps():
    trainer = small_trainer()
    old_slots = np.repeat(np.arange(20), 30)
    for _ in range(2):
        play_round(trainer, old_slots, np.full(len(old_slots), 2.0), "price")
    for _ in range(3):
        play_round(trainer, "new", np.full(300, 1.0), "price")

    request = auctions_at([0.0], slot="new")
    assert trainer.weight(keys_of(request).place[0])["curve"] != USUAL
    served = load_model(export(trainer)).curves(request)
    assert np.interp(1_200_000, served.ladder[0], served.win[0]) > 0.9
