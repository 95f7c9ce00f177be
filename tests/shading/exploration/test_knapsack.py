from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidshade.shading.exploration.knapsack import budget_basis, expected_cost, fill
from bidshade.shading.exploration.strategy import most_effective
from tests.learning import example_candidates


def test_expected_cost_of_equation_12_is_alpha_at_the_shaded_bid():
    assert expected_cost(example_candidates())[0] == pytest.approx([311, 51, 1, 301], abs=1e-3)


def test_equation_13_takes_the_best_ratio_and_not_the_best_utility():
    candidates = example_candidates()
    proposal = most_effective(np.array([[311, 102, 0, -5]], np.float32), expected_cost(candidates), candidates)
    assert proposal.rung == [1]
    assert proposal.priority == pytest.approx([2], abs=1e-4)


def test_the_budget_exists_when_no_surplus_is_expected():
    assert budget_basis(example_candidates()) == pytest.approx([400])
    assert budget_basis(example_candidates(value=120)) == pytest.approx([6])


def test_the_loop_stops_before_the_item_that_would_pass_the_budget():
    chosen, threshold = fill(np.array([1.0, 4, -2, 3]), np.array([1.0, 5, 1, 4]), 9.5)
    assert (chosen.tolist(), threshold) == ([False, True, False, True], 1)


@given(st.lists(st.tuples(st.integers(-5, 50), st.integers(1, 20)), min_size=1, max_size=9), st.integers(0, 80))
def test_the_greedy_set_fits_and_is_within_one_item_of_the_best(items, budget):
    """With Eq. 14's small items, that one item is a small part of the whole."""
    utility, cost = np.array(items, float).T
    chosen, _ = fill(utility / cost, cost, budget)
    subsets = np.array(list(product([0, 1], repeat=len(items))))
    best = (subsets @ utility)[subsets @ cost <= budget].max()
    assert cost @ chosen <= budget
    assert (utility[chosen] > 0).all()
    assert utility @ chosen >= best - max(utility.max(), 0)
