"""Each strategy proposes one exploring bid for a request, and a priority for the knapsack."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import CappedOffers, Floats, Indices, Offers, Rungs
from bidshade.auction.labels import Micros
from bidshade.config import PriceStrategy
from bidshade.shading.exploration import density
from bidshade.shading.exploration.knapsack import best_allowed, expected_cost, most_effective
from bidshade.shading.exploration.utility import entropy, gain_over_shading
from bidshade.shading.inference import WinModel
from bidshade.shading.rows import Requests
from bidshade.shading.stored import Arrays

SLOTS = 1 << 16
"""The plan finds a feature's row by the low 16 bits of its id."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_VARIANTS = np.array(11, np.uint64)
_REACH_BELOW, _REACH_ABOVE = 0.25, 0.5
"""How far from the shaded bid, in log price, the default strategy believes a bid's cost."""


@lru_cache(maxsize=2)
def _preference(rungs: Rungs) -> Floats:
    """A factor on the default's utility, by the shaded rung, a variant drawn for the request, and the exploring rung.

    A distant bid looks cheap mostly where the model is wrong, above all below the shaded bid: a request that wins
    easily is given a chance at prices that nobody pays. So exploring moves in steps from what has been tried.
    Labels at one price repeat each other, so the variants spread like requests over prices that are nearly as good.
    """
    log_price = np.log(rungs.rough_bids)
    distance = log_price - log_price[:, None]
    distance /= np.where(distance < 0, _REACH_BELOW, _REACH_ABOVE)
    # The cut keeps products clear of subnormal numbers, which are slow.
    trust = np.exp(-0.5 * np.square(distance)) * (np.abs(distance) < 6)
    jitter = np.random.default_rng(0).lognormal(0, 0.5, (int(_VARIANTS), len(log_price))).astype(np.float32)
    return np.asarray(trust[:, None] * jitter)


@dataclass(slots=True)
class Scored:
    """Requests as the model sees them."""

    requests: Requests
    offers: Offers
    embedding: Floats


def score(
    model: WinModel, rungs: Rungs, requests: Requests, strategy: PriceStrategy, caps: Micros | None = None
) -> Scored:
    if strategy in ("cebe", "ll"):
        win, embedding = model.embed(requests)
    else:
        win = embedding = model.win(requests)
    if caps is None:
        offers = Offers(rungs, win, requests.value, requests.floor)
    else:
        offers = CappedOffers(rungs, win, requests.value, requests.floor, caps)
    return Scored(requests, offers, embedding)


def uniform(ids: NDArray[np.uint64], stream: int) -> Floats:
    """A number in [0, 1) for each id, the same whenever it is asked for."""
    mixed = (ids + np.uint64(stream)) * _GOLDEN
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31)) ^ np.uint64(stream)) * _GOLDEN
    return (mixed >> np.uint64(11)) / 2.0**53


def loss_terms(scored: Scored) -> tuple[Floats, list[Floats]]:
    """The loss predictor is linear in products of a term of the request and a term of the win probability."""
    win = scored.offers.win
    request = np.column_stack([np.ones(len(win), np.float32), density.normalize(scored.embedding)])
    return request, [np.ones_like(win), win, entropy(win)]


Choice = tuple[Indices, Floats]


def _other_than_shaded(score: Floats, offers: Offers) -> Choice:
    """The allowed rung with the highest score. Where that is the shaded bid, there is nothing to pay for."""
    rung, priority = best_allowed(score, offers)
    return rung, priority * (offers.price(rung) != offers.price(offers.best))


def _bs(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    return scored.offers.best, np.zeros(len(cost), np.float32)


def _random(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    offers, ids = scored.offers, scored.requests.ids
    ceiling = offers.ceiling()
    margin = (offers.value - ceiling) + uniform(ids, 1) * (ceiling - offers.lowest)
    rung, nearness = _other_than_shaded(1 / (1 + np.abs(offers.margin - margin[:, None])), offers)
    return rung, uniform(ids, 2) * (nearness > 0)


def _entropy(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    return _other_than_shaded(entropy(scored.offers.win), scored.offers)


def _ec(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    return most_effective(gain_over_shading(entropy(scored.offers.win), scored.offers), cost, scored.offers)


def _ll(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    """Yoo and Kweon (2019): explore where a second model predicts the highest loss."""
    if not tables:
        return _entropy(scored, cost, tables)  # the loss that a calibrated model expects
    request, terms = loss_terms(scored)
    weights = request @ tables["loss"]
    predicted = np.sum([weights[:, [index]] * term for index, term in enumerate(terms)], axis=0)
    return _other_than_shaded(predicted, scored.offers)


def _cebe(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    utility = gain_over_shading(entropy(scored.offers.win), scored.offers)
    if tables:
        same = scored.requests.ids[:, None] == tables["anchor_ids"]
        utility += density.neighbours(scored.embedding, tables["anchors"], same) @ tables["carried"]
        utility.put(scored.offers.shaded, 0)  # whatever its neighbours would gain there, the shaded bid is no exploring
    return most_effective(utility, cost, scored.offers)


def _default(scored: Scored, cost: Floats, tables: Arrays) -> Choice:
    """What a label at each price would earn later, through the features that it teaches; see `knowledge`."""
    offers, requests = scored.offers, scored.requests
    if tables:
        taught = tables["slots"].take(requests.features.T.astype(np.uint16))
        worth = np.add.reduce(tables["worth"].take(taught, 0))
        worth += tables["market"]
        worth *= offers.win - np.square(offers.win)
        utility = gain_over_shading(worth, offers)
    else:
        # Before any plan, look to both sides of the shaded bid, so that the prior's error costs little either way.
        utility = np.abs(gain_over_shading(offers.margin, offers))
    utility *= _preference(offers.rungs)[offers.best, requests.ids % _VARIANTS]
    return most_effective(utility, cost, offers)


_STRATEGIES: dict[PriceStrategy, Callable[[Scored, Floats, Arrays], Choice]] = {
    "bs": _bs, "random": _random, "entropy": _entropy, "ec": _ec, "ll": _ll, "cebe": _cebe, "default": _default,
}  # fmt: skip


def propose(scored: Scored, strategy: PriceStrategy, tables: Arrays) -> tuple[Indices, Floats, Floats]:
    """Each request's exploring rung, its priority (not positive: never explore), and its cost in whole nanos."""
    cost = expected_cost(scored.offers)
    rung, priority = _STRATEGIES[strategy](scored, cost, tables)
    return rung, priority, np.ceil(scored.offers.at(cost, rung))
