"""What a fitted model predicts for any rows, with the derivatives that margins need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.fitting.predictors import Predictors
from ogive.formula.needs import Needs
from ogive.inference.fit import Own
from ogive.inference.sums import Influence
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.jet import Jet, Value
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Columns


@dataclass(frozen=True, eq=False)
class Nuisance:
    """Estimates beyond the parameters that a prediction uses: a smearing factor, a baseline hazard."""

    values: Vector
    jacobian: Matrix  # in the parameters
    influence: Influence | None = None  # they also move by the weighted total of these
    classical: Matrix | None = None  # that total's covariance if the model is true

    def own(self, gradients: Matrix) -> Own | None:
        """Their share in the error of values that have these gradients in them, beyond the parameters'."""
        return Own(self.influence, gradients, classical=self.classical) if self.influence else None


@dataclass(frozen=True, eq=False)
class Response:
    """`function` takes the linear predictors, followed by any nuisance values, and the rows."""

    heading: str
    predictors: Predictors
    params: Vector
    function: Callable[[Sequence[Jet], Columns], Sequence[Jet]]
    # Columns that name its values, if it has several: {"outcome": [...]}.
    keys: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # The values of which it is the expectation, in the estimation sample.
    observed: Callable[[Columns], Sequence[Vector]] | None = None
    nuisance: Nuisance | None = None
    # Where a row's value depends on the rest of its set: what more that reads. The first group names the sets.
    within: Needs | None = None

    @property
    def count(self) -> int:
        return max(map(len, self.keys.values()), default=1)

    @property
    def width(self) -> int:
        """Of its gradients: the parameters, then the nuisance values."""
        return len(self.params) + (len(self.nuisance.values) if self.nuisance else 0)

    def row_by_row(self, model_based: bool) -> tuple[Response, Callable[[Columns], Value]]:
        """The same with gradients short enough to write out, and each row's variance that those leave out."""
        return self, lambda _: 0.0

    def _jets(self, columns: Columns, order: int) -> Sequence[Jet]:
        inputs = [
            *self.predictors.values(columns, self.params),
            *(self.nuisance.values if self.nuisance else ()),
        ]
        return self.function(Jet.variables(inputs, order), columns)

    def values(self, columns: Columns) -> list[Vector]:
        return [np.broadcast_to(jet.value, (columns.n,)) for jet in self._jets(columns, 0)]

    def residuals(self, columns: Columns) -> list[Vector]:
        assert self.observed is not None
        return [y - mean for y, mean in zip(self.observed(columns), self.values(columns))]

    def rows(self, columns: Columns, wrt: str | None = None) -> list[tuple[Vector, RowVectors]]:
        """Each of its values, or their slopes in the variable `wrt`, with each row's gradient."""
        if wrt is None:
            return [self._with_gradient(columns, j.value, j.gradient) for j in self._jets(columns, 1)]
        matrices, moves = {}, {}
        for j, predictor in enumerate(self.predictors):
            if (matrix := predictor.coding.slopes(columns, wrt)) is not None:
                matrices[j], moves[j] = matrix, matrix.dot(self.params[predictor.span])
            if predictor.offset and wrt in predictor.offset.needs.numbers:
                moves[j] = moves.get(j, 0.0) + predictor.offset.jet(columns, wrt).gradient.get(0, 0.0)
        results = []
        for jet in self._jets(columns, 2):
            slope = sum(jet.gradient[j] * move for j, move in moves.items() if j in jet.gradient)
            through: dict[int, Value] = {}
            for pair, curvature in jet.hessian.items():
                for j, k in {pair, pair[::-1]}:
                    if j in moves:
                        through[k] = through.get(k, 0.0) + curvature * moves[j]
            direct = [
                Piece(matrix, jet.gradient[j], self.predictors[j].start)
                for j, matrix in matrices.items()
                if j in jet.gradient
            ]
            results.append(self._with_gradient(columns, slope, through, direct))
        return results

    def _with_gradient(
        self, columns: Columns, value: Value, gradient: Mapping[int, Value], more: Sequence[Piece] = ()
    ) -> tuple[Vector, RowVectors]:
        count, ones = len(self.predictors), CodedMatrix.ones(columns.n)
        linear = self.predictors.vectors(columns, {j: by for j, by in gradient.items() if j < count})
        rest = [Piece(ones, by, len(self.params) + j - count) for j, by in gradient.items() if j >= count]
        pieces = [*linear.pieces, *rest, *more] or [Piece(ones, 0.0)]
        return np.broadcast_to(np.asarray(value, float), (columns.n,)), RowVectors(self.width, pieces)


def linear_response(predictors: Predictors, params: Vector) -> Response:
    """x'b for each main equation, as the printed coefficients give it."""
    main = [j for j, p in enumerate(predictors) if p.equation.main]
    # A floating predictor is kept centred, which adds a constant that the printed coefficients lack.
    constants = np.zeros((len(main), len(params)))
    for row, predictor in zip(constants, (predictors[j] for j in main)):
        if predictor.equation.constant == "floating":
            row[predictor.span] = predictor.identified.coefficients[0]
    return Response(
        "Linear predictor",
        predictors,
        params,
        lambda eta, _: [eta[j] - eta[len(predictors) + i] for i, j in enumerate(main)],
        {"outcome": [predictors[j].equation.name for j in main]} if len(main) > 1 else {},
        nuisance=Nuisance(constants @ params, constants),
    )
