import numpy as np
import pytest

from bidshade.shading.exploration.utility import entropy, gain_over_shading
from tests.learning import example_candidates


def test_entropy_of_equation_5():
    assert entropy(np.array([0, 0.1, 0.5, 0.8, 1], np.float32)) == pytest.approx(
        [0, 0.3251, 0.6931, 0.5004, 0], abs=1e-4
    )


def test_entropy_utility_of_equation_6_is_zero_at_the_shaded_bid_and_may_be_negative():
    candidates = example_candidates()
    assert gain_over_shading(entropy(candidates.win), candidates)[0] == pytest.approx(
        [-0.1753, 0.1927, 0, -0.5004], abs=1e-4
    )
