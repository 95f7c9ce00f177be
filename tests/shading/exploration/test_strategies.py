import numpy as np

from bidshade.auction.curves import Offers, Rungs
from bidshade.shading.exploration.strategies import SLOTS, Scored, propose
from tests.learning import STEP, requests

LADDER = np.array([1000, 4000, 4500, 5000, 5500, 6000])


def explored_rungs(worth):
    """The default's choices for like requests whose rungs all earn about the same, and rung 3 a little more."""
    like = requests(np.full(200, 10_000))
    rungs = Rungs(LADDER, STEP)
    surplus = np.array([2900, 2900, 2900, 3000, 2900, 2900], np.float32)
    win = np.tile(surplus / (10_000 - rungs.rough_bids), (len(like), 1))
    tables = {
        "market": np.array(worth, np.float32),
        "worth": np.zeros((1, len(LADDER)), np.float32),
        "slots": np.zeros(SLOTS, np.uint8),
    }
    return propose(Scored(like, Offers(rungs, win, like.value, like.floor), win), "default", tables)[0]


def test_default_prefers_a_near_bid_to_a_distant_one_that_looks_as_cheap():
    assert set(explored_rungs([1000, 0, 100, 0, 0, 0])) == {2}


def test_default_spreads_like_requests_over_prices_that_are_nearly_as_good():
    assert set(explored_rungs([0, 0, 100, 0, 100, 0])) == {2, 4}
