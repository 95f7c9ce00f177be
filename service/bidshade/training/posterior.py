"""The most probable table given censored labels and Gaussian priors, found by SciPy's L-BFGS."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from bidshade.auction.curves import Floats
from bidshade.shading.inference import chunks
from bidshade.shading.rows import Rows
from bidshade.training.curves import Family, Loss
from bidshade.training.design import FIRST_ERA, FIRST_FEATURE, FIRST_FLOOR, MARKET, VALUE, Design
from bidshade.training.ladder import Labels

_BLOCK_ROWS = (slice(MARKET, VALUE), slice(VALUE, FIRST_FLOOR), slice(FIRST_FLOOR, None))
"""The table's rows that each of the `Kernels` applies to."""
_ROWS_AT_ONCE = 2048
_TOLERANCE = 2e-5


class Kernels(NamedTuple):
    """The prior covariance of a table row. The floor's and the eras' rows take that of a feature."""

    market: Floats
    value: Floats
    feature: Floats


@dataclass(slots=True)
class Optimum:
    departure: Floats
    squared_size: Floats
    """Of each feature's row."""
    determined: Floats
    """How many of the weights in each feature's row the labels determine."""


@dataclass(slots=True)
class _Batch:
    """Few enough labels that their curves stay in the processor's cache."""

    matrix: sparse.csr_array
    transposed: sparse.csc_array
    loss: Loss
    weight: Floats


@dataclass(slots=True)
class _Block:
    """Table rows that share a kernel, as weights on a basis in which the search is well conditioned."""

    rows: slice
    basis: Floats
    deviation: Floats
    """Each weight's posterior deviation, as a share of its prior one."""
    unit: Floats
    """Each weight's posterior deviation. The search runs in these units."""


class Posterior:
    """The negative log posterior, as a function of the table's departure from its prior mean."""

    def __init__(self, family: Family, design: Design, rows: Rows, era: NDArray[np.uint8], step: int) -> None:
        matrix = design.matrix(rows, era)
        labels = Labels.of(rows, family.ladder, step)
        self._batches = []
        for part in chunks(len(rows), max(_ROWS_AT_ONCE, matrix.shape[1])):
            loss = family.loss(labels.take(part))
            batch = _Batch(matrix=matrix[part], transposed=matrix[part].T, loss=loss, weight=rows.weight[part])
            self._batches.append(batch)
        self.mean = np.zeros((matrix.shape[1], len(family.market_kernel)), np.float32)
        self.mean[[MARKET, VALUE]] = family.prior_mean(design.log_value)
        # Features are centred, or each common one would compete with the market's row and slow the search.
        self._centre = (matrix.T @ rows.weight / rows.weight.sum()).astype(np.float32)
        self._centre[[MARKET, VALUE]] = 0
        self._centre[FIRST_ERA:FIRST_FEATURE] = 0

    def table(self, departure: Floats) -> Floats:
        table = self.mean + departure
        table[MARKET] -= self._centre @ departure
        return table

    def maximize(self, kernels: Kernels, row_scales: Floats, departure: Floats, iterations: int) -> Optimum:
        """Search from `departure`. A row's prior is its kernel times the square of its scale."""
        blocks = self._blocks(kernels, row_scales, departure)
        # A point of the search is the weights of all blocks in one flat array.
        deviation = np.concatenate([block.deviation for block in blocks], axis=None)
        unit = np.concatenate([block.unit for block in blocks], axis=None)
        block_starts = np.cumsum([block.unit.size for block in blocks[:-1]])

        def departure_at(point: Floats) -> Floats:
            weights = np.split((point * unit).astype(np.float32), block_starts)
            pairs = zip(blocks, weights, strict=True)
            return np.vstack([flat.reshape(block.unit.shape) @ block.basis for block, flat in pairs])

        def objective(point: Floats) -> tuple[float, Floats]:
            loss, by_departure = self._data_loss(departure_at(point))
            by_weight = np.concatenate([by_departure[block.rows] @ block.basis.T for block in blocks], axis=None)
            prior_sigmas = point * deviation
            return loss + prior_sigmas @ prior_sigmas / 2, by_weight * unit + prior_sigmas * deviation

        first_weights = [departure[block.rows] @ np.linalg.pinv(block.basis) for block in blocks]
        first_point = (np.concatenate(first_weights, axis=None) / unit).astype(np.float64)
        options = {"maxiter": iterations, "maxfun": 2 * iterations, "maxcor": 6, "ftol": _TOLERANCE}
        best_point = optimize.minimize(objective, first_point, jac=True, method="L-BFGS-B", options=options).x

        last_block = blocks[-1]
        last_weights = (best_point * unit)[block_starts[-1] :].reshape(last_block.unit.shape)
        features = slice(FIRST_FEATURE - FIRST_FLOOR, None)
        return Optimum(
            departure=departure_at(best_point),
            squared_size=np.square(last_weights).sum(1)[features],
            determined=(1 - last_block.deviation**2).sum(1)[features],
        )

    def _data_loss(self, departure: Floats) -> tuple[float, Floats]:
        """The labels' weighted negative log-likelihood, and its gradient by the departure."""
        table = self.table(departure)
        total = 0.0
        by_table = np.zeros_like(table)
        for batch in self._batches:
            losses, gradient = batch.loss(batch.matrix @ table)
            total += float(losses @ batch.weight.astype(np.float64))
            gradient *= batch.weight[:, None]
            by_table += batch.transposed @ gradient
        return total, by_table - np.outer(self._centre, by_table[MARKET])

    def _label_gradients(self, departure: Floats) -> list[Floats]:
        """Each label's gradient, by batch. Their squares estimate the Fisher information."""
        table = self.table(departure)
        gradients = []
        for batch in self._batches:
            _, gradient = batch.loss(batch.matrix @ table)
            gradients.append(gradient * np.sqrt(batch.weight)[:, None])
        return gradients

    def _blocks(self, kernels: Kernels, row_scales: Floats, departure: Floats) -> list[_Block]:
        gradients = self._label_gradients(departure)
        total_information = np.sum([gradient.T @ gradient for gradient in gradients], axis=0)
        blocks = []
        for kernel, rows in zip(kernels, _BLOCK_ROWS, strict=True):
            basis = _diagonal_basis(kernel, total_information)
            information = sum(
                batch.matrix[:, rows].power(2).T @ np.square(gradient @ basis.T)
                for batch, gradient in zip(self._batches, gradients, strict=True)
            )
            # Centring takes from a common feature the information that it shares with the market.
            information = information * np.maximum(1 - self._centre[rows], 0.02)[:, None]
            scale = row_scales[rows, None]
            deviation = (1 + information * scale**2).astype(np.float32) ** -0.5
            blocks.append(_Block(rows=rows, basis=basis, deviation=deviation, unit=deviation * scale))
        return blocks


def _diagonal_basis(kernel: Floats, information: Floats) -> Floats:
    """A square root of the kernel, rotated so that the labels' information is diagonal in it."""
    variance, directions = np.linalg.eigh(kernel)
    kept = variance > 1e-6
    root = (directions[:, kept] * np.sqrt(variance[kept])).T
    _, rotation = np.linalg.eigh(root @ information @ root.T)
    return np.asarray(rotation.T @ root, np.float32)
