"""A short version of one of the markets of `tests.learning_over_http`."""

from tests.learning_over_http import MARKETS, play

MODELS = 3
MOST_ROUNDS = 100


def test_the_first_models_step_down_to_a_rival_without_falling_under_it(deployment):
    market = MARKETS["rival"]
    rounds = []
    # It counts models, since a busy machine needs more rounds to make them.
    for played in play(deployment, market, round_seconds=0.5):
        rounds.append(played)
        assert played.median_bid_cpm > market.median_cpm
        assert played.number < MOST_ROUNDS
        if played.model_version >= MODELS:
            break
    assert rounds[0].share_of_best < 0.8 < rounds[-1].share_of_best
