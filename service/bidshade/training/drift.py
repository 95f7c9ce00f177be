"""A curve's levels also move while it has no labels, since it shares weights with other curves.

Its counts need to know by how much. So each curve keeps one of its requests as a witness, and that request's level.
"""

import numpy as np

from bidshade.auction.curves import Floats, Indices
from bidshade.training.compiled import Records
from bidshade.training.curves import USUAL, WITNESS_KEYS
from bidshade.training.levels import Terms, levels_of
from bidshade.training.terms import Batch
from bidshade.training.weights import Weights


def _curves_and_a_row(batch: Batch) -> tuple[Indices, Indices]:
    row_of_curve = np.full(max(batch.place_curve.max(), batch.segment_curve.max()) + 1, -1)
    row_of_curve[batch.place_curve] = row_of_curve[batch.segment_curve] = np.arange(len(batch.place_curve))
    row_of_curve[USUAL] = -1
    curves = np.flatnonzero(row_of_curve >= 0)
    return curves, row_of_curve[curves]


def _witness_levels(weights: Weights, curves: Records, which: Indices) -> Floats:
    cells = weights.find(curves["witness_keys"][which])
    witnesses = Terms(cells=cells, factors=curves["witness_factors"][which], uncontested_cells=cells, curve=which)
    return levels_of(weights.table, witnesses).mean


class Drift:
    """Made before a batch is learned."""

    def __init__(self, weights: Weights, curves: Records, batch: Batch) -> None:
        self._weights = weights
        self._curves = curves
        self._terms = batch.terms
        self._which, self._rows = _curves_and_a_row(batch)

    def catch_up(self) -> None:
        curves, which = self._curves, self._which
        curves["drift"][which] += _witness_levels(self._weights, curves, which) - curves["witness_level"][which]

    def choose_witnesses(self) -> None:
        """After the batch is learned."""
        curves, which = self._curves, self._which
        cells = self._terms.cells[self._rows, :WITNESS_KEYS]
        curves["witness_keys"][which] = 0
        curves["witness_keys"][which, : cells.shape[1]] = self._weights.table["key"][cells]
        curves["witness_factors"][which] = self._terms.factors[self._rows]
        curves["witness_level"][which] = _witness_levels(self._weights, curves, which)
