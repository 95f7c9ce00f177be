import numpy as np
import pytest

from bidshade.shading.exploration.knowledge import error_kernel, label_worth, posterior
from tests.learning import example_candidates

KERNEL = error_kernel(np.array([0, 200, 400, 800]))


def test_labels_shrink_the_error_as_in_a_gaussian_update():
    covariance = posterior(np.array([[1, 0.5], [0.5, 1]]), np.array([3, 0]))
    assert covariance == pytest.approx(np.array([[0.25, 0.125], [0.125, 0.8125]]))


def test_a_label_is_worth_something_only_where_the_model_is_ignorant():
    def worth(information):
        return label_worth(posterior(KERNEL, np.array(information)), example_candidates(), np.array([0]), 1000)

    one_gap = worth([1e4, 0, 1e4, 1e4])
    assert one_gap.argmax() == 1
    assert one_gap[1] > 0
    assert worth([1e4] * 4) == pytest.approx(0, abs=one_gap[1] / 1000)
