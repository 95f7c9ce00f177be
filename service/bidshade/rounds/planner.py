"""Algorithm 1 on a sample of a round, reduced to the plan that bidders carry into the next."""

from dataclasses import dataclass, replace

import numpy as np

from bidshade.auction.curves import Floats, Rungs, position, win_at
from bidshade.auction.labels import is_labelled
from bidshade.auction.money import to_nanos
from bidshade.config import Learning
from bidshade.shading.exploration import density, knowledge
from bidshade.shading.exploration.knapsack import budget_basis, fill
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.exploration.strategies import SLOTS, Scored, loss_terms, propose, score
from bidshade.shading.exploration.utility import entropy, gain_over_shading
from bidshade.shading.features import FIELD_SHIFT
from bidshade.shading.inference import WinModel, chunks
from bidshade.shading.rows import Rows
from bidshade.shading.stored import Arrays
from bidshade.training.design import commonest, membership

SAMPLE = 8192
ANCHORS = 512
TAUGHT_FEATURES = 200
SLACK_REQUESTS = 100
MIN_HORIZON = 10_000


@dataclass(slots=True)
class Evidence:
    """What the model was trained on."""

    rows: Rows
    field_scales: Floats


def density_tables(scored: Scored, anchors: int) -> Arrays:
    chosen = slice(None, None, -(-len(scored.requests) // anchors))
    vectors = density.normalize(scored.embedding[chosen])
    utility = gain_over_shading(entropy(scored.offers.win), scored.offers)[chosen]
    carried = density.carried_utility(vectors, utility)
    return {"anchors": vectors, "anchor_ids": scored.requests.ids[chosen], "carried": carried}


def _loss_tables(model: WinModel, rows: Rows, rungs: Rungs) -> Arrays:
    """Ridge regression of the log loss at the bids that were made."""
    rows = rows.take((rows.high <= rows.price) | (rows.low >= rows.price)).take(slice(-SAMPLE, None))
    if not len(rows):
        return {}
    scored = score(model, rungs, rows, "ll")
    place = position(model.ladder, rows.price, rows.floor, rungs.step)
    win = win_at(scored.offers.win, place)
    loss = -np.log(np.maximum(np.where(rows.high <= rows.price, win, 1 - win), 1e-4))
    request, terms = loss_terms(scored)
    inputs = np.einsum("ni,jn->nij", request, [win_at(term, place) for term in terms]).reshape(len(rows), -1)
    weights = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ loss)
    return {"loss": weights.reshape(request.shape[1], -1).astype(np.float32)}


def _information(model: WinModel, rows: Rows, step: int) -> Floats:
    """The Fisher information that each label holds on the log odds at each rung."""
    win = model.win(rows)
    rungs = np.arange(win.shape[1])
    bid = np.where(rows.high <= rows.price, rows.high, rows.low)
    at_bid = np.maximum(1 - np.abs(position(model.ladder, bid, rows.floor, step)[:, None] - rungs), 0)
    # A known price answers for every rung at once, but its answers are far from independent.
    share = np.where((rows.high == rows.low + 1)[:, None], 0.2, at_bid)
    return np.asarray(share * win * (1 - win) * (rows.weight * is_labelled(rows.low, rows.high))[:, None], np.float32)


def _knowledge_tables(model: WinModel, scored: Scored, weight: Floats, evidence: Evidence) -> Arrays:
    """One row of worth for the whole market, then one for each common feature; see `exploration.knowledge`."""
    features = scored.requests.features
    telling = evidence.field_scales[features >> FIELD_SHIFT] > 0.1
    ids = commonest(features * telling, np.ones(len(features)), TAUGHT_FEATURES, 2)
    information = np.zeros((1 + len(ids), len(model.ladder)))
    for part in chunks(len(evidence.rows), SAMPLE):
        rows = evidence.rows.take(part)
        held = _information(model, rows, scored.offers.rungs.step)
        information += np.vstack([held.sum(0), membership(ids, rows.features).T @ held])
    members = [np.arange(len(features)), *(np.flatnonzero((features == one).any(1)) for one in ids)]
    # What a label teaches is of use until as many labels again have come without trying.
    weight = weight * (max(len(evidence.rows), MIN_HORIZON) / weight.sum())
    kernel = knowledge.error_kernel(model.ladder)
    scales = np.append(1, evidence.field_scales[ids >> FIELD_SHIFT])
    worth = [
        knowledge.label_worth(knowledge.posterior(scale**2 * kernel, held), scored.offers, group, weight[group].sum())
        for scale, held, group in zip(scales, information, members, strict=True)
    ]
    slots = np.zeros(SLOTS, np.uint8)
    slots[ids % SLOTS] = np.arange(1, len(ids) + 1)
    table = np.array([np.zeros(len(kernel)), *worth[1:]], np.float32)
    return {"market": worth[0].astype(np.float32), "worth": table, "slots": slots}


def make_plan(
    learning: Learning, model: WinModel, traffic: Rows, evidence: Evidence, step: int, anchors: int = ANCHORS
) -> Plan:
    """`traffic` is a weighted sample of a round, of at most SAMPLE rows. Its labels are not read."""
    plan = replace(Plan.initial(learning), step_micros=step)
    if not len(traffic):
        return plan
    rungs = Rungs(model.ladder, step)
    scored = score(model, rungs, traffic, learning.strategy)
    tables: Arrays = {}
    if learning.strategy == "cebe":
        tables = density_tables(scored, anchors)
    elif learning.strategy == "ll":
        tables = _loss_tables(model, evidence.rows, rungs)
    elif learning.strategy == "default":
        tables = _knowledge_tables(model, scored, traffic.weight, evidence)
    _, priority, cost = propose(scored, learning.strategy, tables)

    weight = traffic.weight.astype(np.float64)
    basis = float(budget_basis(scored.offers) * (scored.offers.lowest < traffic.value) @ weight)
    fixed = learning.exploration_budget
    budget = plan.share * basis if fixed is None else float(to_nanos(fixed))
    # The default's priority is money earned for money spent, so below 1 exploring is a loss.
    least = 1.0 if learning.strategy == "default" else 0.0
    chosen, threshold = fill(priority, cost * weight, budget, least)
    return replace(
        plan,
        share=budget / basis if basis else plan.share,
        threshold=threshold,
        least=least,
        slack_nanos=1 + SLACK_REQUESTS * budget / weight.sum(),
        budget_nanos=budget,
        cost_nanos=float(cost @ (weight * chosen)),
        explored_share=float(weight @ chosen / weight.sum()),
        tables=tables,
    )
