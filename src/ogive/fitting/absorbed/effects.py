"""Predictors and predictions that include absorbed effects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive.errors import DataError
from ogive.fitting.absorbed.groups import Factors
from ogive.fitting.predictors import Predictor
from ogive.fitting.response import Nuisance, Response
from ogive.formula.coding import Coding
from ogive.inference.fit import Own
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.dummies import MOST_DENSE, Dummies
from ogive.numerics.jet import Jet, Value
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block, Columns

MOST_GRADIENTS = 200_000_000  # estimates times groups


@dataclass(frozen=True, eq=False)
class Absorbing(Predictor):
    """eta = B theta + offset + D alpha."""

    factors: Factors
    effects: Vector  # alpha

    def value(self, columns: Columns, params: Vector) -> Value:
        return super().value(columns, params) + self.factors.look_up(columns, self.effects)


class Demeaned(Coding):
    """A coding whose columns have lost their regression on the dummies, and kept their means."""

    def __init__(self, coding: Coding, factors: Factors, projection: Matrix) -> None:
        vars(self).update(vars(coding))
        self._plain, self._factors, self._projection = coding, factors, projection

    def matrix(self, columns: Columns) -> CodedMatrix:
        dense = self._plain.matrix(columns).dense()
        dense -= self._factors.look_up(columns, self._projection).T
        return CodedMatrix.of(dense)


@dataclass(frozen=True, eq=False, kw_only=True)
class Effects(Nuisance):
    """Beyond following the slopes, the effects move by (D'WD)^- D' times the rows' weighted scores."""

    factors: Factors
    dummies: Dummies
    score: Callable[[Block], Vector] | None  # in the predictor; None in a replicate, which needs no errors
    variance: float  # of the scores' totals, over their information, if the model is true

    def own(self, gradients: Matrix) -> Own:
        factors, score, count = self.factors, self.score, len(gradients)
        if score is None or not gradients.any():
            nothing = np.zeros((1, 1))
            return Own(lambda b: RowVectors.of(np.zeros((1, b.n))), np.zeros((count, 1)), classical=nothing)
        if gradients.size > MOST_GRADIENTS:
            raise DataError(
                f"{count:,} estimates times {len(self.values):,} absorbed effects is past the limit of "
                f"{MOST_GRADIENTS:,}. Ask for fewer at a time."
            )
        solved = self.dummies.solve(np.ascontiguousarray(gradients.T))
        return Own(
            lambda block: RowVectors.of(factors.look_up(block.columns, solved).T, score(block)),
            np.eye(count),
            classical=gradients @ solved * self.variance,
            residual=True,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedResponse(Response):
    """Its gradients are in the parameters and the effects; or with no `nuisance` in the parameters alone."""

    effects: Effects

    def _jets(self, columns: Columns, order: int) -> Sequence[Jet]:
        eta, effects = self.predictors.values(columns, self.params)[0], self.effects
        if len(effects.factors.names) > 1:  # two groups that no rows connect have no known sum
            linked = np.abs(effects.factors.look_up(columns, effects.dummies.redundancy)) < 1e-4
            eta = np.where(linked, eta, np.nan)
        return self.function(Jet.variables([eta], order), columns)

    def _with_gradient(
        self, columns: Columns, value: Value, gradient: Mapping[int, Value], more: Sequence[Piece] = ()
    ) -> tuple[Vector, RowVectors]:
        values, vectors = super()._with_gradient(columns, value, gradient, more)
        if 0 not in gradient:
            return values, vectors
        factors = self.effects.factors
        if self.nuisance:
            piece = Piece(factors.matrix(columns), gradient[0], len(self.params))
        else:
            piece = Piece(CodedMatrix.of(factors.look_up(columns, self.effects.jacobian).T), gradient[0])
        return values, replace(vectors, pieces=[*vectors.pieces, piece])

    def row_by_row(self, model_based: bool) -> tuple[Response, Callable[[Columns], Value]]:
        """An effect rests on its own group's few rows, from which a sandwich learns next to nothing."""
        effects = self.effects

        def variance(columns: Columns) -> Value:
            if not model_based or effects.dummies.others > MOST_DENSE:
                return np.nan
            slope = self._jets(columns, 1)[0].gradient[0]
            return slope**2 * effects.dummies.forms(effects.factors.codes(columns)) * effects.variance

        return replace(self, nuisance=None), variance
