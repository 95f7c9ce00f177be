"""Noticing that a curve's prices have moved, so that its old labels can be forgotten.

A curve's recent surplus of wins implies a shift of its level. Real traffic wobbles from round to round, so a shift is
either chance and wobble, or a move. How large the wobble is, and how often curves move, is learned from all curves.
"""

from typing import NamedTuple

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.auction.labels import Mask
from bidshade.training import keys
from bidshade.training.compiled import Records
from bidshade.training.curves import COUNTS, USUAL
from bidshade.training.levels import Surprise
from bidshade.training.terms import Batch
from bidshade.training.weights import NOTHING, Weights

MOVE_VARIANCE = 0.2
"""Of a move, in log price."""

# Seeing a move.
_REMEMBERED_LABELS = 60
_LEAST_KEPT = 0.5
"""Surprise fades over that many labels, but by no more than this in one batch."""
_PSEUDO_OUTCOMES = 4
_LEAST_CURVES_OF_MARKET = 3
_OWN_MOVE_VARIANCE = 0.03
_LEAST_MARKET_WOBBLE = 0.04**2

# Learning how restless the curves are.
_USUAL_MOVE_RATE = 0.003
_MOVE_RATE_RANGE = (0.001, 0.2)
_MOVE_RATE_KEPT = 0.7
_MOVE_RATE_PSEUDO_CURVES = 5
_WOBBLE_RANGE = (0.02**2, 0.15**2)
_WOBBLE_PSEUDO_CURVES = 3
_LARGEST_WOBBLE_SIGMAS = 2.5

# Forgetting.
_DISCOUNT_POWER = 3
"""A move that stays under suspicion for rounds is absorbed by the fit, so each suspicion counts several times."""
_NEGLIGIBLE_DISCOUNT = 0.98
_KEPT_AFTER_LIKELY_MOVE = 0.1
_LABELS_AFTER_SURE_MOVE = 20
_UNLIKELY_MOVE_SHARE = 0.3
"""Of the variance that a move adds on average, where none is likely."""
_PLACE_DRIFT = 1e-4


class Restlessness(NamedTuple):
    move_rate: float = _USUAL_MOVE_RATE
    """The chance that a curve moves between two looks."""
    wobble: float = 0.1**2
    """The variance of a level from round to round, where it has not moved."""


class Moves(NamedTuple):
    curves: Indices
    chance: Floats
    """That each has moved."""
    market_chance: float
    """That all have moved together. If that is likely, `chance` is of a further move of their own."""
    restlessness: Restlessness

    def is_likely(self) -> Mask:
        return self.chance > 0.5


def allow_for_new_places(surprise: Surprise, batch: Batch, level_variance: Floats) -> None:
    """A segment is surprised by each place that it does not know yet, and by all of that place's labels alike."""
    rows = np.flatnonzero((batch.terms.curve != batch.place_curve) & (batch.place_cell != NOTHING))
    _, place, labels = np.unique(batch.place_cell[rows], return_inverse=True, return_counts=True)
    surprise.noise[rows] += surprise.sensitivity[rows] ** 2 * level_variance[rows] * (labels[place] - 1)


def find_moves(curves: Records, curve_of_row: Indices, surprise: Surprise, before: Restlessness) -> Moves:
    new_labels = np.bincount(curve_of_row, surprise.noise > 0, len(curves))
    which = np.flatnonzero((new_labels > 0) & curves["is_fitted"])
    kept = np.maximum(_LEAST_KEPT, np.exp(-new_labels[which] / _REMEMBERED_LABELS))
    for name in Surprise._fields:
        kept_share = kept**2 if name == "noise" else kept
        added = np.bincount(curve_of_row, getattr(surprise, name), len(curves))[which]
        curves[name][which] = curves[name][which] * kept_share + added

    labels = curves["labels"][which]
    sensitivity = curves["sensitivity"][which].astype(np.float64)
    shift = curves["extra_wins"][which] / sensitivity * _for_saturation(curves, which)
    # The second term is for a level that is still being learned.
    error = curves["noise"][which] / sensitivity**2 + 1.5 / (labels + 5)
    market_chance, common_shift = _market_move(shift, error, before.wobble)
    if market_chance > 0.5:
        for name in Surprise._fields:
            curves[name] = 0
        own_chance = _chance_of_move(shift - common_shift, error + before.wobble, before.move_rate)
        return Moves(curves=which, chance=own_chance, market_chance=market_chance, restlessness=before)

    chance = _chance_of_move(shift, error + before.wobble, before.move_rate)
    for name in Surprise._fields:
        curves[name][which] *= 1 - chance

    visibility = (MOVE_VARIANCE / (MOVE_VARIANCE + error + before.wobble)) ** 2
    after = Restlessness(
        move_rate=_move_rate(before.move_rate, chance, visibility * (labels > 2 * new_labels[which])),
        wobble=_wobble(before.wobble, shift, error),
    )
    return Moves(curves=which, chance=chance, market_chance=market_chance, restlessness=after)


def _for_saturation(curves: Records, which: Indices) -> Floats:
    """A factor on the shift. When nearly all the expected losses turn into wins, or the reverse, it may be any size."""
    extra_wins = curves["extra_wins"][which].astype(np.float64)
    room = np.where(extra_wins > 0, curves["expected_losses"][which], curves["expected_wins"][which])
    used = np.clip(np.abs(extra_wins) / (room + _PSEUDO_OUTCOMES), 1e-6, 0.99)
    return np.asarray(-np.log1p(-used) / used)


def _chance_of_move(shift: Floats, if_stayed: Floats, rate: float) -> Floats:
    """`if_stayed` is the shift's variance without a move."""
    if_moved = if_stayed + MOVE_VARIANCE
    log_odds = np.log(rate * np.sqrt(if_stayed / if_moved)) + shift**2 * (1 / if_stayed - 1 / if_moved) / 2
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _market_move(shift: Floats, error: Floats, wobble: float) -> tuple[float, float]:
    """The chance that all prices have moved together, and the shift that they have in common."""
    if len(shift) < _LEAST_CURVES_OF_MARKET:
        return 0, 0
    # Each curve is allowed a little move of its own, so that one busy curve cannot speak for all.
    precision = 1 / (error + _OWN_MOVE_VARIANCE)
    common = precision @ shift / precision.sum()
    variance = 1 / precision.sum() + max(wobble, _LEAST_MARKET_WOBBLE)
    return float(_chance_of_move(common, variance, _USUAL_MOVE_RATE)), float(common)


def _move_rate(before: float, chance: Floats, visibility: Floats) -> float:
    moved = chance @ visibility + _MOVE_RATE_PSEUDO_CURVES * _USUAL_MOVE_RATE
    latest = moved / (visibility.sum() + _MOVE_RATE_PSEUDO_CURVES)
    return float(np.clip(_MOVE_RATE_KEPT * before + (1 - _MOVE_RATE_KEPT) * latest, *_MOVE_RATE_RANGE))


def _wobble(before: float, shift: Floats, error: Floats) -> float:
    expected = before + error
    excess = np.minimum(shift**2, _LARGEST_WOBBLE_SIGMAS**2 * expected) - expected
    visibility = (before / expected) ** 2
    latest = before + excess @ visibility / (visibility.sum() + _WOBBLE_PSEUDO_CURVES)
    return float(np.clip(latest, *_WOBBLE_RANGE))


def forget_moved(curves: Records, moves: Moves) -> None:
    """Discount the labels of the curves that have probably moved, and clear their steps."""
    which, chance = moves.curves, moves.chance
    if moves.market_chance > 0.5:
        which = np.flatnonzero(curves["is_fitted"])
        chance = np.full(len(which), moves.market_chance)
    is_likely = chance > 0.5
    labels = curves["labels"][which]
    kept = np.where(is_likely, _KEPT_AFTER_LIKELY_MOVE, (1 - chance) ** _DISCOUNT_POWER)
    kept = np.where(chance > 0.9, np.minimum(kept, _LABELS_AFTER_SURE_MOVE / (labels + 1)), kept)
    is_discounted = kept < _NEGLIGIBLE_DISCOUNT
    for name in COUNTS:
        curves[name][which[is_discounted]] *= kept[is_discounted, None]
    curves["labels"][which[is_discounted]] *= kept[is_discounted]

    moved = which[is_likely]
    curves["unfitted_labels"][moved] += labels[is_likely]
    curves["settled_drift"][moved] = curves["drift"][moved] - curves["shift"][moved]
    curves["passed"][moved] = 1
    curves["boost"][moved] = 0


def loosen_levels(weights: Weights, curves: Records, batch: Batch, moves: Moves) -> None:
    """Make the levels that may have moved uncertain again, so that new labels count for more."""
    variance = weights.table["variance"]
    owners = weights.find(curves["owner"][moves.curves])
    variance[owners] += MOVE_VARIANCE * moves.chance * np.where(moves.is_likely(), 1, _UNLIKELY_MOVE_SHARE)
    # A rare place has too few labels to show a move, and is taken to move as often as the others.
    rare_places = batch.place_cell[batch.place_curve == USUAL]
    variance[rare_places] += MOVE_VARIANCE * moves.restlessness.move_rate * _UNLIKELY_MOVE_SHARE
    variance[batch.place_cell] += _PLACE_DRIFT
    variance[weights.find(np.array([keys.MARKET], np.uint32))] += MOVE_VARIANCE * moves.market_chance**2
    variance[NOTHING] = 0
