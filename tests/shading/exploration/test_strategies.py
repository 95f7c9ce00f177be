from typing import get_args

from bidshade.config import PriceStrategy
from bidshade.shading.exploration.strategies import STRATEGIES


def test_every_strategy_in_the_settings_is_defined():
    assert set(STRATEGIES) == set(get_args(PriceStrategy))
