"""The one trainer. It sees each label once, and keeps weights and counts. docs/price-learning.md has the method."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.shading.inference import PRIOR_MEDIAN
from bidshade.shading.rows import Rows
from bidshade.shading.stored import Arrays
from bidshade.training import crowd_fit, fields, keys, moves
from bidshade.training.curves import USUAL, OwnCurves, clear_shape, count_labels
from bidshade.training.grid import PRICES
from bidshade.training.levels import Levels, learn_levels, levels_of, surprise_at
from bidshade.training.questions import Questions, questions_of
from bidshade.training.refit import refit_due
from bidshade.training.terms import Batch, prepare
from bidshade.training.weights import NOTHING, Weights
from bidshade.training.win_rate import Family

_SMALLEST_BATCH = 2048
_LARGEST_BATCH = 131_072
_REFITS_A_BATCH = 600
_CELLS_PER_LABEL = 16

_ABOVE_LEVEL = 30
_ABOVE_BID = 2
_ABOVE_VALUE = 4

# Before any label.
_USUAL_WIDTH = 0.32
_FOLLOWS_VALUE = 0.6
_FOLLOWS_FLOOR = 0.2
_UNCONTESTED_LOG_ODDS = -2.7

# The variance that a round adds.
_PLACE_DRIFT = 1e-4
_UNCONTESTED_DRIFT = 0.3
_UNSEEN_MOVE_SHARE = 0.3
"""Of the variance that moves add on average, for a place with too few labels to show one."""
_WIDTH_GAIN = 1.0
_WIDTH_RATE = 0.3
_WIDTH_PSEUDO_CURVES = 10
_UNCONTESTED_PSEUDO_CURVES = 2
_LASTING_ROUNDS = 20


@dataclass(slots=True)
class MarketState:
    """The order of its fields is part of the learner's stored state."""

    labels: float = 0
    usual_log_value: float = 0
    width: float = _USUAL_WIDTH
    move_rate: float = moves.Restlessness().move_rate
    wobble: float = moves.Restlessness().wobble


class Trainer:
    def __init__(self, family: Family, step: int) -> None:
        self.family = family
        self.step = step
        self.weights = Weights()
        self.curves = OwnCurves()
        self.market = MarketState()
        self.moved_curves = 0
        """Since the round began."""
        self._field_variances = fields.field_variances(self.weights.table)
        self._log_prices = np.log(np.maximum(PRICES // step * step, 0) + step / 2)

    def learn(self, rows: Rows) -> None:
        """Each row needs a label, and is the evidence of one. A negative weight takes its label back."""
        if not self.market.labels and len(rows):
            self._start(rows)
        # Late wins are no fair sample of the traffic: they would look like a fall in prices.
        may_show_moves = bool((rows.weight > 0).all())
        while len(rows):
            # Counts by price need levels that are roughly right, so the first batches are small.
            size = int(np.clip(self.market.labels, _SMALLEST_BATCH, _LARGEST_BATCH))
            self._learn_batch(rows.take(slice(size)), may_show_moves)
            rows = rows.take(slice(size, None))

    def _start(self, rows: Rows) -> None:
        self.market.usual_log_value = float(np.log(np.maximum(rows.value, 1)).mean())
        for key, field, mean in (
            (keys.MARKET, fields.MARKET, self.market.usual_log_value + np.log(PRIOR_MEDIAN)),
            (keys.VALUE, fields.VALUE, _FOLLOWS_VALUE),
            (keys.FLOOR_SHARE, fields.FLOOR_SHARE, _FOLLOWS_FLOOR),
            (keys.UNCONTESTED, fields.UNCONTESTED, _UNCONTESTED_LOG_ODDS),
        ):
            self.weights.admit(np.array([key], np.uint32), np.array([field], np.uint16), self._field_variances)
            self.weight(key)["mean"] = mean
            self.weight(key)["labels"] = np.inf  # It never gives way to another.

    def weight(self, key: int) -> np.void:
        """It can be changed in place."""
        weight: np.void = self.weights.table[self.weights.find(np.array([key], np.uint32))[0]]
        return weight

    def _learn_batch(self, rows: Rows, may_show_moves: bool) -> None:
        market = self.market
        batch = prepare(rows, self.weights, self.curves, self._field_variances, market.usual_log_value, market.labels)
        table, curves, terms = self.weights.table, self.curves.table, batch.terms
        before = levels_of(table, terms)
        questions = questions_of(rows, before.mean, self.step)
        if may_show_moves:
            self._follow_moves(batch, before, questions)

        # In time order, the last burst of traffic would count the most.
        order = np.random.default_rng(int(market.labels)).permutation(len(rows))
        learn_levels(table, curves, self.family, market.width, terms, questions, order)
        market.labels += len(rows)

        after = levels_of(table, terms)
        for curve_of_row, share in (
            (batch.place_curve, np.ones(len(rows))),
            (batch.segment_curve, batch.share_in_segment),
        ):
            self._count(rows, batch, curve_of_row, share, questions, before, after)
        refit_due(curves, self._fit_market(), most_curves=_REFITS_A_BATCH)
        self._pool_crowds()
        # This reads the whole table, so a large one is read only once in so many labels.
        period = len(table) // _CELLS_PER_LABEL
        if market.labels // period > (market.labels - len(rows)) // period:
            self._field_variances = fields.field_variances(table)

    def _follow_moves(self, batch: Batch, before: Levels, questions: Questions) -> None:
        """Where prices may have moved, make the levels uncertain again, so that the new labels count for more."""
        table, curves, market = self.weights.table, self.curves.table, self.market
        surprise = surprise_at(table, curves, self.family, market.width, batch.terms, before, questions)
        found = moves.find_moves(
            curves, batch.terms.curve, surprise, moves.Restlessness(market.move_rate, market.wobble)
        )
        market.move_rate, market.wobble = found.restlessness
        moves.forget_moved(curves, found)
        self.moved_curves += int(np.count_nonzero(found.chance > 0.5))

        variance = table["variance"]
        owner_cells = self.weights.find(curves["owner"][found.curves])
        variance[owner_cells] += (
            moves.MOVE_VARIANCE * found.chance * np.where(found.chance > 0.5, 1, _UNSEEN_MOVE_SHARE)
        )
        variance[batch.place_cell[batch.place_curve == USUAL]] += (
            moves.MOVE_VARIANCE * market.move_rate * _UNSEEN_MOVE_SHARE
        )
        variance[batch.place_cell] += _PLACE_DRIFT
        variance[NOTHING] = 0
        self.weight(keys.MARKET)["variance"] += moves.MOVE_VARIANCE * found.moved_share**2
        # Early labels were judged without their curves' steps, so they must not fix the uncontested share for good.
        uncontested = self.weight(keys.UNCONTESTED)
        loosened = uncontested["variance"] + _UNCONTESTED_DRIFT * len(before.mean) / (market.labels + 1)
        uncontested["variance"] = min(loosened, uncontested["prior_variance"])

    def _count(
        self,
        rows: Rows,
        batch: Batch,
        curve_of_row: Indices,
        share: Floats,
        questions: Questions,
        before: Levels,
        after: Levels,
    ) -> None:
        """Add the labels to the counts of their places' curves, or of their segments'."""
        curves = self.curves.table
        labels = np.bincount(curve_of_row, share, len(curves))
        which = np.setdiff1d(np.flatnonzero(labels), [USUAL])

        def mean(amounts: Floats) -> Floats:
            return np.bincount(curve_of_row, share * amounts, len(curves)) / np.maximum(labels, 1e-9)

        mean_value = np.maximum(mean(rows.value), 1)
        highest = np.maximum(_ABOVE_LEVEL * np.exp(mean(after.mean)), _ABOVE_BID * mean(rows.price))
        self.curves.place_windows(which, np.minimum(highest, _ABOVE_VALUE * mean_value)[which], labels[which])
        uncontested = self.weights.table["mean"][batch.terms.uncontested_cells[:, 1]]
        curves["usual_uncontested"][which] = mean(uncontested)[which]
        curves["level_variance"][which] = mean(after.variance)[which]
        squared_value = np.square(rows.value, dtype=np.float64)
        curves["value"][which] = np.maximum(mean(squared_value * rows.value) / (mean(squared_value) + 1), 1)[which]
        lowest_floor = np.full(len(curves), np.inf)
        np.minimum.at(lowest_floor, curve_of_row, rows.floor.astype(np.float64))
        curves["lowest_floor"][which] = lowest_floor[which]
        curves["requests_this_round"][which] += (mean(np.maximum(rows.weight, 0)) * labels)[which]
        curves["labels"][which] += labels[which]
        curves["unfitted_labels"][which] += labels[which]

        # A request's level is taken from before its own label moved it, plus what all of the curve's labels did.
        drift = mean(after.mean - before.mean)
        curves["drift"][which] += drift[which]
        level = before.mean + drift[curve_of_row]
        count_labels(curves, curve_of_row, share, questions, level, self._log_prices)

    def _fit_market(self) -> crowd_fit.Market:
        return crowd_fit.Market(
            family=self.family,
            width=self.market.width,
            uncontested=float(self.weight(keys.UNCONTESTED)["mean"]),
            step=self.step,
            log_prices=self._log_prices,
        )

    def _pool_crowds(self) -> None:
        """What the curves' crowds have in common becomes the market's, and so the prior of those to come."""
        curves, market = self.curves.table, self.market
        fitted = np.flatnonzero(curves["is_fitted"])
        # A segment mixes places that are not yet told apart, which flattens its curve.
        places = fitted[curves["is_place"][fitted]]
        determined = 1 - curves["uncontested_variance"][places] / crowd_fit.UNCONTESTED_VARIANCE
        to_usual = _UNCONTESTED_PSEUDO_CURVES * (_UNCONTESTED_LOG_ODDS - self.weight(keys.UNCONTESTED)["mean"])
        common = (determined @ curves["uncontested"][places] + to_usual) / (
            determined.sum() + _UNCONTESTED_PSEUDO_CURVES
        )
        self.weight(keys.UNCONTESTED)["mean"] += common
        curves["uncontested"][fitted] -= common

        determined = 1 - curves["steepness_variance"][places] / crowd_fit.STEEPNESS_VARIANCE
        steeper = determined @ np.log(curves["steepness"][places]) / (determined.sum() + _WIDTH_PSEUDO_CURVES)
        wanted = _USUAL_WIDTH * np.exp(-_WIDTH_GAIN * steeper)
        width = float(market.width * (wanted / market.width) ** _WIDTH_RATE)
        curves["steepness"][places] *= width / market.width
        market.width = width

    def end_round(self) -> None:
        """Update each curve's traffic, which exploring goes by."""
        curves = self.curves.table
        requests = curves["requests_this_round"]
        is_new = curves["lasting_requests"] == 0
        for name, rate in (("requests_a_round", 0.5), ("lasting_requests", 1 / _LASTING_ROUNDS)):
            curves[name] += np.where(is_new, 1, rate) * (requests - curves[name])
        requests[:] = 0
        self.curves.release_idlest(self.weights)
        self.moved_curves = 0

    def state(self) -> Arrays:
        """The trainer's own arrays, not copies."""
        return {
            "weights": self.weights.table,
            "curves": self.curves.table,
            "field_variances": self._field_variances,
            "market": np.array(astuple(self.market), np.float64),
            "fitted_for": np.array([*self.family, self.step], np.int64),
        }

    @classmethod
    def restore(cls, state: Arrays, family: Family, step: int) -> Self:
        """With another family or price step, the levels stay and the curves are fitted anew."""
        trainer = cls(family, step)
        trainer.weights = Weights(state["weights"])
        trainer.curves = OwnCurves(state["curves"])
        trainer.market = MarketState(*state["market"].tolist())
        trainer._field_variances = state["field_variances"]
        if state["fitted_for"].tolist() != [*family, step]:
            curves, in_use = trainer.curves.table, trainer.curves.in_use()
            clear_shape(curves, in_use)
            curves["unfitted_labels"][in_use] = np.inf
            refit_due(curves, trainer._fit_market(), most_curves=len(in_use))
        return trainer
