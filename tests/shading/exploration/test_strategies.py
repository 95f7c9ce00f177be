import subprocess
import sys
from typing import get_args

import numpy as np

from bidshade.auction.curves import CandidateBids, Rungs
from bidshade.config import PriceStrategy
from bidshade.shading.exploration.strategies import STRATEGIES
from bidshade.shading.exploration.strategies.knowledge_gradient import SLOTS
from bidshade.shading.scoring import Scored
from tests.learning import STEP, requests

LADDER = np.array([1000, 4000, 4500, 5000, 5500, 6000])


def explored_rungs(worth):
    """The default's choices for like requests whose rungs all earn about the same, and rung 3 a little more."""
    like = requests(np.full(200, 10_000))
    rungs = Rungs(LADDER, STEP)
    surplus = np.array([2900, 2900, 2900, 3000, 2900, 2900], np.float32)
    win = np.tile(surplus / (10_000 - rungs.float_bids), (len(like), 1))
    tables = {
        "market": np.array(worth, np.float32),
        "worth": np.zeros((1, len(LADDER)), np.float32),
        "slots": np.zeros(SLOTS, np.uint8),
    }
    scored = Scored(requests=like, candidates=CandidateBids(rungs, win, like.value, like.floor), embedding=win)
    proposal, _ = STRATEGIES["default"].propose_with_cost(scored, tables)
    return proposal.rung


def test_every_strategy_in_the_settings_is_defined():
    assert set(STRATEGIES) == set(get_args(PriceStrategy))


def test_deciding_does_not_import_scipy():
    check = "import sys, bidshade.shading.decision; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_default_prefers_a_near_bid_to_a_distant_one_that_looks_as_cheap():
    assert set(explored_rungs([1000, 0, 100, 0, 0, 0])) == {2}


def test_default_spreads_like_requests_over_prices_that_are_nearly_as_good():
    assert set(explored_rungs([0, 0, 100, 0, 100, 0])) == {2, 4}
