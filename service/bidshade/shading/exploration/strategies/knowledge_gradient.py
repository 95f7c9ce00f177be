"""The default strategy: explore where a label is expected to earn more than it costs. `knowledge` has the method.

Its tables hold what a unit of Fisher information is worth at each rung:

- `market` is its worth to all requests.
- `worth` is its further worth to the requests that share a feature, with a row for each common feature.
  Row 0 is zeros, for every other feature.
- `slots` gives a feature's row in `worth`, by the low 16 bits of its id.
"""

from functools import lru_cache

import numpy as np

from bidshade.auction.curves import Floats, Rungs, position
from bidshade.auction.labels import is_labelled
from bidshade.shading.exploration import knowledge
from bidshade.shading.exploration.strategy import ExplorationStrategy, PlanningInputs, Proposal, most_effective
from bidshade.shading.exploration.utility import gain_over_shading
from bidshade.shading.features import FIELD_SHIFT, Features
from bidshade.shading.inference import chunks, win_in_chunks
from bidshade.shading.rows import Rows, evenly_spaced
from bidshade.shading.scoring import Scored
from bidshade.shading.stored import Arrays
from bidshade.shading.vocabulary import ABSENT, commonest, find

SLOTS = 1 << 16
_MAX_FEATURES = 200
"""How many features get a row. A slot is one byte, so this must stay under 256."""
_MAX_ROWS_READ = 25_000
"""A larger memory is sampled. Only common features get a row, so a sample shows how much is known of them."""
_MIN_FIELD_SCALE = 0.1
"""A field whose features differ by less than this says too little about price to explore for."""
_MIN_HORIZON_REQUESTS = 10_000
_KNOWN_PRICE_SHARE = 0.2
"""A known price answers for every rung at once, but the answers are far from independent. Each counts this much."""
_ROWS_AT_ONCE = 8192

_REACH_BELOW = 0.25
_REACH_ABOVE = 0.5
"""How far from the shaded bid, in log price, a bid's expected cost is believed."""
_MAX_REACHES = 6
_VARIANTS = np.array(11, np.uint64)


class KnowledgeGradient(ExplorationStrategy):
    # The priority is money earned for money spent, so below 1 exploring is a loss.
    least_priority = 1.0

    def make_tables(self, inputs: PlanningInputs) -> Arrays:
        candidates = inputs.traffic.candidates
        features = inputs.traffic.requests.features
        field_scales = inputs.training_set.field_scales
        vocabulary = _features_to_explore(features, field_scales)
        market_information, feature_information = _remembered_information(inputs, vocabulary)
        kernel = knowledge.error_kernel(candidates.rungs.ladder)

        # A label is of use until ordinary bids have doubled the training set, so that many requests gain from it.
        horizon = max(len(inputs.training_set.rows), _MIN_HORIZON_REQUESTS)
        requests_to_come = inputs.traffic_weight * (horizon / inputs.traffic_weight.sum())

        covariance = knowledge.posterior(kernel, market_information)
        market = knowledge.label_worth(covariance, candidates, np.arange(len(features)), requests_to_come.sum())

        worth = np.zeros((1 + len(vocabulary), len(kernel)), np.float32)
        slots = np.zeros(SLOTS, np.uint8)
        for row, (feature, information) in enumerate(zip(vocabulary.tolist(), feature_information, strict=True), 1):
            members = np.flatnonzero((features == feature).any(1))
            scale = field_scales[feature >> FIELD_SHIFT]
            covariance = knowledge.posterior(scale**2 * kernel, information)
            worth[row] = knowledge.label_worth(covariance, candidates, members, requests_to_come[members].sum())
            slots[feature % SLOTS] = row
        return {"market": market.astype(np.float32), "worth": worth, "slots": slots}

    def propose(self, scored: Scored, cost: Floats, tables: Arrays) -> Proposal:
        candidates = scored.candidates
        requests = scored.requests
        if tables:
            low_bits = requests.features.T.astype(np.uint16)
            feature_rows = tables["slots"].take(low_bits)
            worth = np.add.reduce(tables["worth"].take(feature_rows, 0))
            worth += tables["market"]
            worth *= candidates.win - np.square(candidates.win)  # the Fisher information of one label
            utility = gain_over_shading(worth, candidates)
        else:
            # Before any plan, look to both sides of the shaded bid, so that the prior's error costs little either way.
            utility = np.abs(gain_over_shading(candidates.margin, candidates))
        variant = requests.ids % _VARIANTS
        utility *= _preference(candidates.rungs)[candidates.shaded_rung, variant]
        return most_effective(utility, cost, candidates)


def _features_to_explore(features: Features, field_scales: Floats) -> Features:
    """The commonest features among those of the fields that bear on price."""
    bears_on_price = field_scales[features >> FIELD_SHIFT] > _MIN_FIELD_SCALE
    relevant = np.where(bears_on_price, features, 0)
    return commonest(relevant, np.ones(len(features)), limit=_MAX_FEATURES, min_weight=2)


def _remembered_information(inputs: PlanningInputs, vocabulary: Features) -> tuple[Floats, Floats]:
    """The Fisher information at each rung in all remembered labels, and in those of each feature."""
    rungs = inputs.traffic.candidates.rungs
    all_rows = inputs.training_set.rows
    remembered = all_rows.take(evenly_spaced(max(len(all_rows), 1), _MAX_ROWS_READ))
    market = np.zeros(len(rungs.ladder))
    by_feature = np.zeros((len(vocabulary), len(rungs.ladder)))
    for part in chunks(len(remembered), _ROWS_AT_ONCE):
        rows = remembered.take(part)
        information = _label_information(rows, win_in_chunks(inputs.model, rows), rungs)
        market += information.sum(0)
        found = find(vocabulary, rows.features)
        members, columns = np.nonzero(found != ABSENT)
        has_feature = np.zeros((len(vocabulary), len(rows)), np.float32)
        has_feature[found[members, columns], members] = 1
        by_feature += has_feature @ information
    rows_per_read = len(all_rows) / max(len(remembered), 1)
    return market * rows_per_read, by_feature * rows_per_read


def _label_information(rows: Rows, win: Floats, rungs: Rungs) -> Floats:
    """The Fisher information that each label holds on the log odds at each rung."""
    bid = np.where(rows.won(), rows.high, rows.low)
    place = position(rungs.ladder, bid, rows.floor, rungs.step)
    nearness = np.maximum(1 - np.abs(place[:, None] - np.arange(win.shape[1])), 0)
    share = np.where(rows.has_known_price()[:, None], _KNOWN_PRICE_SHARE, nearness)
    weight = np.where(is_labelled(rows.low, rows.high), rows.weight, 0)
    return np.asarray(share * win * (1 - win) * weight[:, None], np.float32)


@lru_cache(maxsize=2)
def _preference(rungs: Rungs) -> Floats:
    """A factor on the utility. Its axes are the shaded rung, a variant drawn for the request, and the exploring rung.

    It favours rungs near the shaded one, because a distant bid that looks cheap is mostly the model's mistake. That
    holds above all for lower bids: the model gives a request that wins easily some chance at prices that never win.

    Labels at one price repeat each other, so the variants spread similar requests over prices that are nearly as good.
    """
    log_price = np.log(rungs.float_bids)
    distance = log_price - log_price[:, None]
    distance /= np.where(distance < 0, _REACH_BELOW, _REACH_ABOVE)
    trust = np.exp(-0.5 * np.square(distance))
    trust[np.abs(distance) >= _MAX_REACHES] = 0  # Tiny factors would make subnormal products, which are slow.
    jitter = np.random.default_rng(0).lognormal(0, 0.5, (int(_VARIANTS), len(log_price))).astype(np.float32)
    return np.asarray(trust[:, None] * jitter)
