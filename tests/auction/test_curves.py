import numpy as np
import pytest

from bidshade.auction.curves import candidate_bids, position, win_at
from tests.learning import example_candidates


def test_expected_surplus_is_margin_times_win_rate_and_the_bid_maximizes_it():
    candidates = example_candidates()
    assert candidates.surplus[0] == pytest.approx([90, 350, 400, 100])
    assert candidates.price(candidates.shaded_rung) == [500]


def test_the_highest_of_several_peaks_is_found():
    win = np.array([[0.3, 0.3, 0.3, 0.9, 0.9]], np.float32)
    candidates = candidate_bids(np.array([0, 10, 20, 50, 70]), win, np.array([100]), np.array([0]), step=1)
    assert candidates.price(candidates.shaded_rung) == [51]


def test_a_floor_between_rungs_is_a_candidate_and_hides_those_below():
    candidates = example_candidates(floor=530)
    assert candidates.price(candidates.shaded_rung) == [600]
    assert candidates.shaded_surplus == pytest.approx([400 * 0.8])
    assert candidates.allowed()[0].tolist() == [False, False, True, True]


def test_rungs_at_or_above_the_value_are_not_allowed():
    assert example_candidates(value=500).allowed()[0].tolist() == [True, True, False, False]


def test_each_request_may_have_a_ladder_of_its_own():
    ladders = np.array([[0, 200, 400], [0, 2000, 4000]])
    win = np.tile(np.float32([0.1, 0.9, 1]), (2, 1))
    no_floor = np.zeros(2, np.int64)
    candidates = candidate_bids(ladders, win, np.array([1000, 10_000]), no_floor, step=100)
    assert candidates.price(candidates.shaded_rung).tolist() == [300, 2100]
    assert position(ladders, np.array([400, 1100]), no_floor, 100).tolist() == [1.5, 0.5]


def test_a_repeated_rung_is_one_bid():
    win = np.float32([[0.1, 0.5, 0.5, 0.9]])
    candidates = candidate_bids(np.array([[0, 200, 200, 400]]), win, np.array([1000]), np.array([0]), step=100)
    assert candidates.allowed()[0].tolist() == [True, False, True, True]


def test_a_bid_at_a_rung_does_not_beat_it():
    place = position(np.array([0, 200, 400]), np.array([200, 300, 400, 500, 9000]), np.zeros(5, np.int64), 100)
    assert place.tolist() == [0.5, 1, 1.5, 2, 2]
    assert win_at(np.tile([0.1, 0.5, 0.9], (5, 1)), place) == pytest.approx([0.3, 0.5, 0.7, 0.9, 0.9])
