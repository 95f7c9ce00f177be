import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidshade.auction.labels import UNBOUNDED
from bidshade.config import Learning
from bidshade.shading.rows import Rows
from bidshade.training.curves import family_of
from bidshade.training.ladder import Labels

LADDER = np.array([0, 200, 400, 800])
FAMILIES = [
    Learning(),
    *(Learning(model="pdm", distribution=name) for name in ("loglogistic", "lognormal", "logistic")),
]


def labels():
    """Won at 300, outbid at 500, known to be 700, and known to be the floor of 200."""
    rows = Rows.empty()
    rows.low, rows.high, rows.floor = np.array([[0, 300, 0], [500, UNBOUNDED, 0], [700, 701, 0], [200, 201, 200]]).T
    return Labels.of(rows, LADDER, 100)


def near_prior(family, seed, spread):
    mean = family.prior_mean(np.log(1500))[0]
    return mean + np.random.default_rng(seed).normal(0, spread, (4, len(mean)))


@pytest.mark.parametrize("learning", FAMILIES)
def test_the_likelihood_is_the_curves_mass_in_each_interval(learning):
    family = family_of(learning, LADDER, 100)
    summed = near_prior(family, 0, 0.2)
    win = family.win(summed)
    expected = [win[0, 1], 1 - win[1, 2], win[2, 3] - win[2, 2], win[3, 1]]
    assert np.exp(-family.loss(labels())(summed)[0]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("learning", FAMILIES)
def test_the_gradient_matches_finite_differences(learning):
    family = family_of(learning, LADDER, 100)
    loss, summed = family.loss(labels()), near_prior(family, 1, 0.2)
    slopes = [(loss(summed + nudge)[0] - loss(summed - nudge)[0]) / 2e-5 for nudge in np.eye(summed.shape[1]) * 1e-5]
    assert loss(summed)[1] == pytest.approx(np.transpose(slopes), abs=1e-4)


@given(st.sampled_from(FAMILIES), st.integers(0, 1000), st.floats(0, 50))
def test_curves_are_monotone_whatever_the_weights(learning, seed, spread):
    family = family_of(learning, LADDER, 100)
    win = family.win(near_prior(family, seed, spread))
    assert (np.diff(win, prepend=0, append=1) >= 0).all()
