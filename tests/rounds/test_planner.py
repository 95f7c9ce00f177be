from dataclasses import replace

import numpy as np
import pytest

from bidshade.config import Learning
from bidshade.rounds.learner import Learner
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.density import BETA, LAMBDA
from bidshade.shading.exploration.knapsack import ALPHA
from bidshade.shading.inference import Extra
from bidshade.shading.policy import Policy
from bidshade.shading.trial import load_model
from tests.learning import STEP, auctions, labelled, trained


def algorithm_1(prices, win, embedding, value, allowed, budget):
    """The paper's listing, with Eq. 12's α, and stopping before the budget is passed."""
    count = len(win)
    surplus = (value[:, None] - prices) * win
    best = np.where(allowed, surplus, -np.inf).argmax(1)
    cost = surplus[range(count), best][:, None] - surplus + ALPHA * value[:, None]
    p = np.clip(win, 1e-7, 1 - 1e-7)
    entropy = -(p * np.log(p) + (1 - p) * np.log(1 - p))
    x = embedding / np.linalg.norm(embedding, axis=1, keepdims=True)
    cosine = x @ x.T - np.eye(count)
    cosine[cosine <= LAMBDA] = 0
    s = np.diag(1 / np.maximum((cosine > 0).sum(1), 1)) @ cosine + np.eye(count)
    utility = np.linalg.matrix_power(s, BETA) @ (entropy - entropy[range(count), best][:, None])
    ratio = np.where(allowed, utility / np.where(allowed, cost, 1), 0)
    ratio[range(count), best] = 0
    chosen = {}
    while ratio.max() > 0:
        row, rung = np.unravel_index(ratio.argmax(), ratio.shape)
        budget -= cost[row, rung]
        if budget < 0:
            break
        chosen[row], ratio[row] = prices[row, rung], 0
    return chosen


@pytest.mark.parametrize(("count", "seed", "budget"), [(40, 1, 0.001), (120, 2, 0.002), (300, 3, 0.01), (60, 4, 5.0)])
def test_the_plan_explores_what_a_literal_algorithm_1_does(count, seed, budget):
    model, rows = load_model(trained().model), labelled(auctions(count, seed))
    rows = rows.take(rows.price > 0)
    plan = Learner(Learning(strategy="cebe", exploration_budget=budget), STEP).plan(model, rows)
    made = decide(Policy(model, replace(plan, slack_nanos=1e30)), Allowance(int(budget * 1e9)), rows, STEP)

    curves = model.curves(rows, Extra.EMBEDDING)
    win, embedding = curves.win.astype(float), curves.embedding.astype(float)
    prices = np.maximum(curves.ladder, rows.floor[:, None] // STEP * STEP) + STEP
    allowed = (np.diff(prices, append=1 << 62) > 0) & (prices < rows.value[:, None])
    expected = algorithm_1(prices, win, embedding, rows.value, allowed, budget * 1e9)
    assert len(expected) > 3
    assert {row: made.price[row] for row in np.flatnonzero(made.explored)} == expected


def test_a_money_budget_is_earned_over_a_round_like_the_last():
    rows = labelled(auctions(1000))
    sampled = rows.take(slice(None, None, 4))
    sampled.weight = sampled.weight * 4
    model, allowance = load_model(trained().model), Allowance()
    plan = Learner(Learning(exploration_budget=0.5), STEP).plan(model, sampled)
    decide(Policy(model, plan), allowance, rows, STEP)
    assert allowance.earned == pytest.approx(0.5e9, rel=0.1)
