"""Predictions that depend on the other rows of a set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ogive.errors import UnsupportedError
from ogive.fitting.response import Response
from ogive.numerics.arrays import Vector
from ogive.numerics.jet import Jet, Value
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Columns


@dataclass(frozen=True, eq=False, kw_only=True)
class SetResponse(Response):
    """A variable is set for one row at a time, while the rest of its set stays as observed.

    Set for all of them at once it would change no comparison. So `function` takes, after the predictors,
    some figures of the set as observed, which `context` gives and `gradients` differentiates.
    """

    context: Callable[[Columns], Sequence[Vector]]
    gradients: Callable[[Columns], Sequence[RowVectors]]

    def _jets(self, columns: Columns, order: int) -> Sequence[Jet]:
        assert self.within is not None
        if self.within.groups[0] not in columns.codes:
            raise UnsupportedError(
                "A probability within a set depends on the set's other rows, and a lone row at the means has none. "
                'Leave out means=True, or use scale="link".'
            )
        if columns.offsets:
            raise UnsupportedError(
                "A probability within a set depends on the other rows' mediators too, so its effects have no one "
                "split. Decompose the coefficients: leave out ape=True."
            )
        inputs = [*self.predictors.values(columns, self.params), *self.context(columns.original or columns)]
        return self.function(Jet.variables(inputs, order), columns)

    def _with_gradient(
        self, columns: Columns, value: Value, gradient: Mapping[int, Value], more: Sequence[Piece] = ()
    ) -> tuple[Vector, RowVectors]:
        count, pieces = len(self.predictors), list(more)
        for j, vectors in enumerate(self.gradients(columns.original or columns), count):
            pieces += vectors.times(gradient[j]).pieces if j in gradient else ()
        return super()._with_gradient(
            columns, value, {j: by for j, by in gradient.items() if j < count}, pieces
        )


def moved(chance: Jet, change: Jet) -> tuple[Jet, Jet]:
    """A chance once its log odds have changed, and the factor by which the total odds grow."""
    odds = chance * change.exp()
    total = odds + (1 - chance)
    return odds / total, total
