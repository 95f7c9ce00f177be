import numpy as np

from bidshade.auction.curves import candidate_bids
from bidshade.shading.exploration.strategies import STRATEGIES
from bidshade.shading.inference import Curves
from bidshade.shading.scoring import Scored
from tests.learning import STEP, requests

LADDER = np.array([1000, 4000, 4500, 5000, 5500, 6000])
VALUE = 10_000
REQUESTS = 500
NEARLY_LEVEL = (2900, 2900, 2900, 3000, 2900, 2900)
"""Each rung's expected surplus. Rung 3 is the shaded bid."""


def explored_rungs(variance, surplus=NEARLY_LEVEL, requests_to_gain=10_000):
    """The bids that pay for themselves, among a round of like requests."""

    def for_each(row):
        return np.tile(np.float32(row), (REQUESTS, 1))

    like = requests(np.full(REQUESTS, VALUE))
    win = for_each(np.array(surplus) / (VALUE - LADDER - STEP))
    curves = Curves(LADDER, win, variance=for_each(variance), traffic=for_each([REQUESTS, requests_to_gain]))
    scored = Scored(like, curves, candidate_bids(LADDER, win, like.value, like.floor, STEP))
    strategy = STRATEGIES["default"]
    proposal, _ = strategy.propose_with_cost(scored, tables={})
    return proposal.rung[proposal.priority > strategy.least_priority].tolist()


def test_a_label_is_worth_something_only_where_the_model_is_unsure():
    assert set(explored_rungs(variance=[0, 0, 0.5, 0, 0, 0])) == {2}
    assert not explored_rungs(variance=[0] * 6)


def test_doubt_about_the_shaded_bid_is_no_reason_to_explore():
    assert not explored_rungs(variance=[0, 0, 0, 0.5, 0, 0])


def test_a_bid_that_cannot_turn_out_better_is_not_tried():
    assert not explored_rungs(variance=[0.5, 0, 0, 0, 0, 0], surplus=(100, *NEARLY_LEVEL[1:]))


def test_more_is_explored_where_more_requests_stand_to_gain():
    none, few, many = (len(explored_rungs([0, 0, 0.5, 0, 0, 0], requests_to_gain=count)) for count in (0, 100, 10_000))
    assert 0 == none < few < many


def test_like_requests_are_spread_over_prices_that_are_nearly_as_good():
    assert set(explored_rungs(variance=[0, 0, 0.5, 0, 0.5, 0])) == {2, 4}
