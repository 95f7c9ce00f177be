import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidshade.training.win_rate import Family, crowd, with_steps
from tests.learning import FAMILIES

families = st.sampled_from([Family.of(learning) for learning in FAMILIES.values()])
distances = st.floats(-50, 50)


@given(families, distances, distances, st.floats(0.01, 5), st.floats(0.1, 10), st.floats(-20, 20))
def test_a_higher_bid_never_wins_less(family, one, other, width, steepness, uncontested):
    lower, higher = (crowd(family, distance, width, steepness, uncontested).win for distance in sorted([one, other]))
    assert 0 <= lower <= higher + 1e-12
    assert higher <= 1 + 1e-12


def test_a_step_scales_the_win_rate_and_a_boost_scales_its_odds():
    assert with_steps(0.5, 1.0, 0.0) == pytest.approx(0.5)
    assert with_steps(0.5, 0.4, 0.0) == pytest.approx(0.2)
    assert with_steps(0.5, 1.0, 2.0) == pytest.approx(0.75)
