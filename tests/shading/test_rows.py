import numpy as np
import pytest

from bidshade.shading.rows import sample
from tests.learning import auctions, labelled


def test_a_sample_weighs_as_much_as_the_round():
    sampled = sample(labelled(auctions(1000)), 50, np.random.default_rng(0))
    assert len(sampled) == 50
    assert sampled.weight.sum() == pytest.approx(1000)
