import numpy as np
import pytest

from bidshade.evaluation.market import Market, simulate
from bidshade.shading.features import encode


def test_named_features_encode_to_the_auctions_ids():
    simulated = simulate(Market(), 50)
    assert (encode([simulated.named(row) for row in range(50)]) == simulated.auctions.features).all()


def test_a_jump_moves_later_prices_alone():
    still, jumped = (simulate(Market(0.02, jump_at=0.5, jump=jump), 1000).auctions for jump in (1, 1.5))
    assert (still.to_beat[:500] == jumped.to_beat[:500]).all()
    assert np.median(jumped.to_beat[500:] / still.to_beat[500:]) == pytest.approx(1.5, rel=1e-3)
    assert (still.to_beat >= still.floor).all()
