"""A trainer's knowledge as a model: the tables that `graph` reads."""

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.shading.inference import GRAPH
from bidshade.shading.stored import Arrays
from bidshade.training import fields, graph, keys
from bidshade.training.compiled import Records, compiled
from bidshade.training.curves import RUNGS, USUAL
from bidshade.training.grid import PRICES
from bidshade.training.support import believed_share
from bidshade.training.trainer import Trainer
from bidshade.training.win_rate import WIDTH_PER_VARIANCE

_ROUNDS_TO_GAIN = 0.7
_GAIN_PER_PAST_LABEL = 0.04
"""What a label teaches is taken to help this many rounds' requests, and this share of as many as the curve has had."""
_UNSUPPORTED_VARIANCE = 4.0
"""The least that a cautious model gives at a price that it doubts."""
_UNSEEN_PLACE_VARIANCE = 0.16
"""Every request gets this variance, and a place that has a weight takes it back."""
_USUAL_SHARES = np.concatenate([np.geomspace(0.001, 0.1, 12, endpoint=False), np.geomspace(0.1, 1.7, RUNGS - 12)])
"""The rungs of a request without a curve of its own, as shares of the lowest value in its bin."""


def export(trainer: Trainer, *, cautious: bool = False) -> Arrays:
    """A cautious model doubts the prices under any that has won, so that exploring goes there before shading does."""
    table = trainer.weights.table
    weights = np.empty((len(table), graph.WEIGHT_COLUMNS), np.float32)
    _fill_weights(table, trainer.curves.table, weights)
    return {
        GRAPH: np.frombuffer(graph.build(trainer.family), np.uint8),
        "keys": table["key"].astype(np.int32),
        "weights": weights,
        "floor_bands": _floor_bands(trainer),
        **_curve_tables(trainer.curves.table, trainer.step, cautious),
    }


@compiled
def _fill_weights(table: Records, curves: Records, weights: Floats) -> None:
    for cell in range(len(table)):
        weight = table[cell]
        weights[cell, 0] = weight.mean
        is_place = weight.field == fields.PLACE
        weights[cell, 1] = WIDTH_PER_VARIANCE * (weight.variance - is_place * _UNSEEN_PLACE_VARIANCE)
        if weight.key == keys.NO_PLACE:
            weights[cell, 1] = -WIDTH_PER_VARIANCE * _UNSEEN_PLACE_VARIANCE
        weights[cell, 2] = 0
        if weight.curve != USUAL and curves[weight.curve].is_fitted:
            rank = graph.PLACE_RANK if is_place else graph.SEGMENT_RANK
            weights[cell, 2] = rank + keys.VALUE_BINS + weight.curve


def _floor_bands(trainer: Trainer) -> Floats:
    """For each floor band, all that does not depend on the request's features."""
    table, market = trainer.weights.table, trainer.market
    bands = np.arange(keys.FLOOR_BANDS, dtype=np.uint32)
    band = table[trainer.weights.find(keys.FIRST_FLOOR_BAND + bands)]
    band_variance = np.where(band["key"] > 0, band["variance"], fields.PRIOR_VARIANCES[fields.FLOOR_BAND])
    uncontested = table["mean"][trainer.weights.find(keys.FIRST_UNCONTESTED_BAND + bands)]
    base, by_value = trainer.weight(keys.MARKET), trainer.weight(keys.VALUE)
    variance = band_variance + base["variance"] + _UNSEEN_PLACE_VARIANCE
    columns = graph.FloorBand(
        level=band["mean"] + base["mean"] - by_value["mean"] * market.usual_log_value,
        by_log_value=by_value["mean"],
        by_floor_share=trainer.weight(keys.FLOOR_SHARE)["mean"],
        squared_width=market.width**2 + WIDTH_PER_VARIANCE * variance,
        uncontested=uncontested + trainer.weight(keys.UNCONTESTED)["mean"],
    )
    return np.column_stack(np.broadcast_arrays(*columns)).astype(np.float32)


def _usual_rungs() -> Micros:
    lowest_values = np.exp(np.arange(keys.VALUE_BINS) / keys.VALUE_BINS_PER_LOG)
    grid_bins = np.searchsorted(PRICES, np.outer(lowest_values, _USUAL_SHARES))
    return PRICES[np.minimum(grid_bins, len(PRICES) - 1)]


_USUAL_RUNGS = _usual_rungs()


def _curve_tables(curves: Records, step: int, cautious: bool) -> Arrays:
    """A row for each value bin, and then one for each curve."""
    # The value bins' rows have the shape of the USUAL curve.
    source = np.concatenate([np.full(keys.VALUE_BINS, USUAL), np.arange(len(curves))])
    rungs = np.concatenate([_USUAL_RUNGS // step * step, curves["rungs"]])
    steepness = curves["steepness"][source, None]
    offset = (curves["pivot"] * (1 - curves["steepness"]) + curves["shift"])[source, None]
    passed = np.where(curves["is_fitted"][source, None], curves["rung_passed"][source], 1)
    boost = curves["rung_boost"][source]
    variance = curves["rung_variance"][source]
    if cautious:
        believed = believed_share(curves, source, rungs + step)
        passed = passed * believed
        variance = np.where(believed < 1, np.maximum(variance, _UNSUPPORTED_VARIANCE), variance)
    shape = graph.Shape(
        log_price=np.log(rungs + step / 2),
        numerator=passed * (1 + boost),
        boost=boost,
        variance=variance,
        steepness=steepness,
        offset=offset,
        uncontested=curves["uncontested"][source, None],
        number=np.arange(len(source))[:, None],
    )
    requests_a_round = curves["requests_a_round"][source]
    requests_to_gain = _ROUNDS_TO_GAIN * requests_a_round + _GAIN_PER_PAST_LABEL * curves["labels"][source]
    return {
        "rungs": rungs,
        "shapes": np.hstack(shape, dtype=np.float32),
        "traffic_by_curve": np.column_stack([requests_a_round, requests_to_gain]),
    }
