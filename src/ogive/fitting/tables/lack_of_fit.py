"""A table model against the saturated one, with Rao and Scott's (1984) correction for the sampling."""

from typing import Any, Self

import numpy as np

from ogive.fitting.tables.cells import Cells
from ogive.fitting.tables.slots import looked_up
from ogive.fitting.tables.solution import Solution
from ogive.inference.analysis import Single
from ogive.inference.fit import Fit
from ogive.inference.sample import Sample
from ogive.inference.standard_errors import StandardErrors
from ogive.numerics.arrays import Matrix
from ogive.numerics.distributions import f_test
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block

_EXACT_ENTRIES = (
    4_000_000  # cells by residual df; beyond it the design effects are those of a random subspace
)
_LEAST_CONTRASTS = 40


class _Contrasts(Fit):
    """Some combinations of the cells' counts, whose covariance the one routine then gives."""

    def __init__(self, sample: Sample, cells: Cells, Z: Matrix) -> None:
        self.sample, self.cells, self.Z = sample, cells, Z
        self.params = cells.counts(sample) @ Z
        self.bread = np.eye(Z.shape[1]) * sample.scale

    def scores(self, block: Block) -> RowVectors:
        rows = looked_up(self.Z - self.params / self.sample.n, self.cells.find(block.columns))
        return RowVectors(len(self.params), [Piece(rows, 1.0)])

    def refit(self, sample: Sample) -> Self:
        return self.changed(sample=sample, params=self.cells.counts(sample) @ self.Z)

    def leverage(self, block: Block) -> Any:
        return np.zeros(block.n)


def design_effects(solution: Solution, sample: Sample, errors: StandardErrors) -> tuple[float, float]:
    """The sum of the residual contrasts' design effects, and the sum of their squares.

    They are measured at the observed table, as a comparison with the saturated model measures them, or at
    the fitted table where some cell is empty.
    """
    df, live = solution.df_resid, solution.point.live
    if errors.kind == "model" or not df:
        return df, df
    w = solution.counts if solution.counts[live].all() else solution.point.fitted
    J, V = solution.jacobian, solution.inverse(solution.jacobian.gram(w))
    k = min(df, max(_EXACT_ENTRIES // len(w), _LEAST_CONTRASTS))
    root = np.sqrt(w)
    draws = np.random.default_rng(0).normal(size=(k + 5 * (k == df), len(w))) * live / np.where(root, root, 1)
    pulls = np.array([J.transposed_dot(w * z) for z in draws]) @ V
    residuals = draws - np.array([J.dot(pull) for pull in pulls])
    spread, axes = np.linalg.eigh((residuals * w) @ residuals.T)
    Z = residuals.T @ (axes[:, -k:] / np.sqrt(spread[-k:]))
    S = Single(_Contrasts(sample, solution.structure.cells, Z), errors).covariance
    trace, squares = float(np.trace(S)), float(np.sum(S * S))
    if k == df:
        return trace, squares
    # Unbiased for the whole, from the moments of a random projection.
    spread_of_part = squares - trace**2 / k
    spread_of_whole = spread_of_part * (df - 1) * (df + 2) / ((k - 1) * (k + 2))
    return trace * df / k, spread_of_whole + (trace * df / k) ** 2 / df


def lack_of_fit(solution: Solution, sample: Sample, errors: StandardErrors) -> dict[str, Any]:
    total, squares = design_effects(solution, sample, errors)
    if not total > 0:
        return {"statistic": None, "df": 0, "p_value": None}
    denominator = np.inf if errors.kind == "model" else errors.df
    return f_test(solution.point.deviance / total, total**2 / squares, denominator)
