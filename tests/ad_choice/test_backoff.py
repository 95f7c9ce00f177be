import random

import pytest

from bidshade.ad_choice.backoff import AdHistory, JoinedBids

ROUND = 60


def kept_shares(win_rates, *, expected=0.5, stand_in_rate=0.5, has_stand_in=True, turns=100):
    """The ad's share of its turns after each join, given its true win rate in each."""
    chance, history, shares = random.Random(0), None, []
    for number, win_rate in enumerate(win_rates):
        backoff = history and history.backoff("x", 1)
        share = backoff.kept_share if backoff and (has_stand_in or backoff.is_dropped) else 1
        bids = sum(chance.random() < share for _ in range(turns))
        stand_ins = (turns - bids) * has_stand_in
        stand_in_answers = sum(chance.random() < stand_in_rate for _ in range(stand_ins))
        joined = JoinedBids(
            first_time=number * ROUND,
            bids=bids,
            answers=sum(chance.random() < win_rate for _ in range(bids)),
            expected_wins=bids * expected,
            others_answers=stand_in_answers + 50,
            others_expected_wins=stand_ins * expected + 50,
            stand_in_answers=stand_in_answers,
        )
        history = (history or AdHistory()).after(joined, (number + 0.5) * ROUND, ROUND)
        shares.append(share)
    return shares


def test_dropped_ad_is_rarely_retried_and_comes_back_when_accepted():
    shares = kept_shares([0] * 20 + [0.5] * 20)
    assert set(shares[4:20]) == {0.02}
    assert set(shares[30:]) == {1}


@pytest.mark.parametrize("win_rate", [0.5, 0.05, 0.005])
def test_ad_that_wins_as_its_stand_ins_do_is_never_dropped_however_wrong_the_model(win_rate):
    assert min(kept_shares([win_rate] * 300, stand_in_rate=win_rate)) >= 0.8


def test_ad_without_a_stand_in_is_dropped_only_after_long():
    shares = kept_shares([0] * 30, has_stand_in=False)
    assert (shares[15], shares[-1]) == (1, 0.02)
