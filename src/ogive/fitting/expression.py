"""A mean that is any arithmetic on parameters and columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ogive.fitting.response import Response
from ogive.formula.arithmetic import evaluate
from ogive.formula.atoms import Number
from ogive.formula.syntax import Node
from ogive.numerics.arrays import Vector
from ogive.numerics.jet import Jet
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Columns


def data_parts(node: Node, parameters: Collection[str]) -> Iterator[Node]:
    """The largest pieces that hold no parameter, plain numbers aside."""
    if any(part.kind == "name" and part.value in parameters for part in node.walk()):
        for arg in node.args:
            yield from data_parts(arg, parameters)
    elif node.kind != "number":
        yield node


@dataclass(frozen=True, eq=False)
class Expression:
    node: Node
    parameters: Sequence[str]
    parts: Mapping[Node, Number]

    def jet(self, parameters: Sequence[Jet], columns: Columns, wrt: str | None = None) -> Jet:
        """The variable `wrt` is numbered after the parameters. Its own second derivative is not kept."""

        def known(node: Node) -> Jet | None:
            if node.kind == "name" and node.value in self.parameters:
                return parameters[self.parameters.index(node.value)]
            if (part := self.parts.get(node)) is None:
                return None
            slope = part.jet(columns, wrt).gradient.get(0) if wrt in part.needs.numbers else None
            return Jet(
                part.values(columns), {} if slope is None else {len(parameters): slope}, {}, 2 * bool(wrt)
            )

        with np.errstate(all="ignore"):
            return evaluate(self.node, known)


@dataclass(frozen=True, eq=False, kw_only=True)
class ExpressionResponse(Response):
    """Variables enter by the expression, and not by linear predictors."""

    expression: Expression

    def rows(self, columns: Columns, wrt: str | None = None) -> list[tuple[Vector, RowVectors]]:
        if wrt is None:
            return super().rows(columns)
        count = len(self.params)
        jet = self.expression.jet(Jet.variables(list(self.params)), columns, wrt)
        gradient = {j: jet.hessian[j, count] for j in range(count) if (j, count) in jet.hessian}
        return [self._with_gradient(columns, jet.gradient.get(count, 0.0), gradient)]
