"""The most probable table given censored labels and Gaussian priors, found by SciPy's L-BFGS."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from bidshade.auction.curves import Floats
from bidshade.shading.inference import chunks
from bidshade.shading.rows import Rows
from bidshade.training.curves import Family
from bidshade.training.design import FIRST_ERA, FIRST_FEATURE, MARKET, VALUE, Design
from bidshade.training.ladder import Labels

_BLOCKS = (slice(MARKET, VALUE), slice(VALUE, VALUE + 1), slice(VALUE + 1, None))
_ROWS_AT_ONCE = 2048
_TOLERANCE = 2e-5


class Posterior:
    """The negative log posterior, as a function of the table's departure from its prior mean."""

    def __init__(self, family: Family, design: Design, rows: Rows, era: NDArray[np.uint8], step: int) -> None:
        matrix, labels = design.matrix(rows, era), Labels.of(rows, family.ladder, step)
        size = max(_ROWS_AT_ONCE, matrix.shape[1])
        self.parts = [
            (matrix[part], matrix[part].T, family.loss(labels.take(part)), rows.weight[part])
            for part in chunks(len(rows), size)
        ]
        self.mean = np.zeros((matrix.shape[1], len(family.market_kernel)), np.float32)
        self.mean[[MARKET, VALUE]] = family.prior_mean(design.log_value)
        # Features are centred, or each common one would compete with the market's row and slow the search.
        self.centre = (matrix.T @ rows.weight / rows.weight.sum()).astype(np.float32)
        self.centre[[MARKET, VALUE]] = self.centre[FIRST_ERA:FIRST_FEATURE] = 0

    def table(self, departure: Floats) -> Floats:
        table = self.mean + departure
        table[MARKET] -= self.centre @ departure
        return table

    def data_loss(self, departure: Floats) -> tuple[float, Floats]:
        table = self.table(departure)
        total, by_table = 0.0, np.zeros_like(table)
        for matrix, transposed, loss, weight in self.parts:
            losses, gradient = loss(matrix @ table)
            total += float(losses @ weight.astype(np.float64))
            gradient *= weight[:, None]
            by_table += transposed @ gradient
        return total, by_table - np.outer(self.centre, by_table[MARKET])

    def scores(self, departure: Floats) -> list[Floats]:
        """Each label's gradient. Their squares estimate the Fisher information."""
        table = self.table(departure)
        return [loss(matrix @ table)[1] * np.sqrt(weight)[:, None] for matrix, _, loss, weight in self.parts]

    def basis(self, kernel: Floats, scores: list[Floats], block: slice) -> tuple[Floats, Floats]:
        """A root of the kernel in which the labels' information is nearly diagonal, and that diagonal by table row."""
        variance, directions = np.linalg.eigh(kernel)
        kept = variance > 1e-6
        root = (directions[:, kept] * np.sqrt(variance[kept])).T
        turn = np.linalg.eigh(root @ sum(score.T @ score for score in scores) @ root.T)[1]
        basis = (turn.T @ root).astype(np.float32)
        information = sum(
            part[0][:, block].power(2).T @ np.square(score @ basis.T)
            for part, score in zip(self.parts, scores, strict=True)
        )
        return basis, information * np.maximum(1 - self.centre[block], 0.02)[:, None]

    def maximize(
        self, kernels: list[Floats], scale: Floats, start: Floats, iterations: int
    ) -> tuple[Floats, Floats, Floats]:
        """The best departure under these priors, one for each of _BLOCKS.

        Then for each feature's row its squared size, and how many of its weights the labels determine.
        """
        scores = self.scores(start)
        scales = [scale[block, None] for block in _BLOCKS]
        bases, information = zip(*map(self.basis, kernels, [scores] * 3, _BLOCKS), strict=True)
        del scores
        # The search runs in units of each weight's posterior deviation.
        deviations = [
            (1 + held * size**2).astype(np.float32) ** -0.5 for held, size in zip(information, scales, strict=True)
        ]
        deviation = np.concatenate(deviations, axis=None)
        unit = np.concatenate([part * size for part, size in zip(deviations, scales, strict=True)], axis=None)
        cuts = np.cumsum([part.size for part in deviations[:-1]])

        def gather(table: Floats, matrices: list[Floats]) -> Floats:
            return np.concatenate([table[b] @ matrix for b, matrix in zip(_BLOCKS, matrices, strict=True)], axis=None)

        def spread(point: Floats) -> Floats:
            parts = np.split((point * unit).astype(np.float32), cuts)
            return np.vstack([part.reshape(-1, len(basis)) @ basis for part, basis in zip(parts, bases, strict=True)])

        def objective(point: Floats) -> tuple[float, Floats]:
            loss, gradient = self.data_loss(spread(point))
            weights = point * deviation
            by_point = gather(gradient, [basis.T for basis in bases]) * unit
            return loss + weights @ weights / 2, by_point + weights * deviation

        first = gather(start, [np.linalg.pinv(basis) for basis in bases]) / unit
        options = {"maxiter": iterations, "maxfun": 2 * iterations, "maxcor": 6, "ftol": _TOLERANCE}
        found = optimize.minimize(objective, first.astype(np.float64), jac=True, method="L-BFGS-B", options=options)
        size = np.square(found.x * unit)[cuts[-1] :].reshape(deviations[-1].shape).sum(1)
        determined = (1 - deviations[-1] ** 2).sum(1)
        return spread(found.x), size[FIRST_FEATURE - VALUE - 1 :], determined[FIRST_FEATURE - VALUE - 1 :]
