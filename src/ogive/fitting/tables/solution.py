"""From a maximum of the likelihood to identified parameters, with their information and null space."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.errors import ConvergenceError
from ogive.fitting.tables.search import UNSETTLED, Point, Search, settled
from ogive.fitting.tables.slots import Slots
from ogive.fitting.tables.steps import halves
from ogive.fitting.tables.structure import Structure, independent
from ogive.numerics.arrays import Mask, Matrix, Vector


@dataclass(frozen=True, eq=False)
class Solution:
    """Each matrix is computed when it is first needed: replicates and lists of models need few of them."""

    structure: Structure
    counts: Vector
    point: Point

    @staticmethod
    def of(search: Search, point: Point, like: Vector | None = None) -> Solution:
        """Scores and multipliers by their conventions, and with the signs of the parameters `like`."""
        structure, params = search.structure, settled(point).params.copy()
        for part, at in structure.parts:
            params[at] = part.normalised(params[at], None if like is None else like[at])
        target = point.eta
        if np.abs((structure.eta(params) - target)[point.live]).max() > 1e-11:  # the margins take up a shift
            plain = np.arange(structure.width) < structure.X.width
            params = search.projected(params, point.live, target, np.ones(len(target)), plain).params
        moved = replace(point, params=params, deviance=max(point.deviance, 0.0))
        return Solution(structure, search.counts, moved)

    @cached_property
    def jacobian(self) -> Slots:
        return self.structure.jacobian(self.point.params)

    @cached_property
    def conventions(self) -> Matrix:
        G = self.structure.conventions(self.point.params)
        return G / np.linalg.norm(G, axis=1, keepdims=True)

    def _pinned(self, matrix: Matrix) -> Matrix:
        """Definite also in the directions that the conventions rule out."""
        G = self.conventions
        return matrix + (G.T * (G**2 @ np.diag(matrix) + 1)) @ G if len(G) else matrix

    def identified(self, cells: Mask) -> tuple[Mask, Matrix]:
        """The parameters that some cells tell apart, and the directions that they cannot see."""
        structure = self.structure
        candidates = ~structure.aliased
        if not structure.multiplied and np.array_equal(cells, structure.cells.possible):
            return candidates, np.zeros((structure.width, 0))
        gram = self._pinned(self.jacobian.gram(cells * 1.0))
        kept = independent(gram, candidates)
        lost = np.flatnonzero(candidates & ~kept)
        null_space = np.zeros((structure.width, len(lost)))
        if len(lost):
            null_space[lost, np.arange(len(lost))] = 1
            null_space[kept] = -np.linalg.solve(gram[np.ix_(kept, kept)], gram[np.ix_(kept, lost)])
        return kept, null_space / np.linalg.norm(null_space, axis=0)

    @cached_property
    def identification(self) -> tuple[Mask, Matrix]:
        return self.identified(self.point.live)

    @property
    def rank(self) -> int:
        return int(self.identification[0].sum()) - len(self.conventions)

    def inverse(self, information: Matrix, kept: Mask | None = None) -> Matrix:
        """Among the parameters that keep to the conventions."""
        kept, inverse = self.identification[0] if kept is None else kept, np.zeros(information.shape)
        layers = np.pad(self.structure.layers, (0, len(kept) - self.structure.X.width), constant_values=-1)
        try:
            down, up = halves(self._pinned(information)[np.ix_(kept, kept)], layers[kept])
        except np.linalg.LinAlgError:
            raise ConvergenceError(UNSETTLED) from None
        inverse[np.ix_(kept, kept)] = up(down(np.eye(kept.sum())))
        if len(G := self.conventions):
            across = inverse @ G.T
            inverse -= across @ np.linalg.solve(G @ across, across.T)
        return inverse

    @cached_property
    def covariance(self) -> Matrix:
        """The inverse of the observed information."""
        point = self.point
        expected = self.jacobian.gram(point.fitted)
        return self.inverse(self.structure.information(point.params, expected, self.counts - point.fitted))

    @cached_property
    def expected_covariance(self) -> Matrix:
        if not self.structure.multiplied:
            return self.covariance
        return self.inverse(self.jacobian.gram(self.point.fitted))

    @property
    def df_resid(self) -> int:
        return int(self.point.live.sum()) - self.rank

    @property
    def pearson(self) -> float:
        live = self.point.fitted > 0
        return float(np.sum((self.counts - self.point.fitted)[live] ** 2 / self.point.fitted[live]))

    @property
    def dissimilarity(self) -> float:
        """The share of respondents who would have to change cells for the model to fit."""
        return float(np.abs(self.counts - self.point.fitted).sum() / (2 * self.counts.sum()))

    @cached_property
    def residual_variances(self) -> Vector:
        """Of observed less fitted, if the model is true (Haberman 1973); NaN where a cell is fitted exactly."""
        fitted = self.point.fitted
        left = 1 - fitted * self.jacobian.quadratic(self.expected_covariance)
        return np.where(self.point.live & (left > 1e-8), fitted * left, np.nan)
