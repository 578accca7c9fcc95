"""A model's linear predictors, and the chain rule from them to its parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.formula.atoms import Number, learn_number
from ogive.formula.coding import Coding
from ogive.formula.identify import Constant, Identified, identify
from ogive.formula.needs import Needs, union
from ogive.formula.syntax import Node
from ogive.formula.terms import Formula
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.jet import Value
from ogive.numerics.linalg import block_diagonal
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block, Columns

ANCILLARY = "ancillary"


@dataclass(frozen=True)
class Equation:
    """One linear predictor, as a model states it."""

    name: str  # "main", an outcome's category, "inflate"
    formula: Formula
    constant: Constant = "free"
    offset: Node | None = None
    main: bool = True  # its slopes are what the null model lacks, and what KHB decomposes
    # 1 in the rows on which it bears, if it is not all of them.
    bears_on: Callable[[Columns], Vector] | None = None
    penalised: bool = False  # its estimator penalises smooths, which are otherwise refused
    unit: float = 1.0  # a sizeable change in it: the outcome's spread, where it is in the outcome's units
    if_endless: str = ""  # what it means when its constant has no finite estimate, and the way out
    # The rest describe a lone parameter.
    term: str | None = None  # "alpha", "cut[Low|Medium]"
    label: str | None = None
    scale: str = "identity"  # the predictor is this function of the parameter: see inference.scales
    edge: bool = False  # the best value may lie at the end of its range, and that is a result
    absorbs: tuple[int, ...] = ()  # the floating predictors that are subtracted from it


def ancillary(
    term: str, label: str, scale: str = "identity", *, edge: bool = False, absorbs: tuple[int, ...] = ()
) -> Equation:
    """A parameter that is the same in every row."""
    return Equation(
        ANCILLARY, Formula(), main=False, term=term, label=label, scale=scale, edge=edge, absorbs=absorbs
    )


@dataclass(frozen=True, eq=False)
class Predictor:
    """eta = B theta + offset, where theta is params[span]."""

    equation: Equation
    coding: Coding
    identified: Identified
    offset: Number | None
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.coding.width)

    @property
    def slopes(self) -> int:
        """How many directions it can move in, the constant aside."""
        reach = self.identified.axes.T @ self.identified.gram[0]
        return len(reach) - int(abs(reach @ reach - self.identified.gram[0, 0]) < 1e-9)

    def offsets(self, columns: Columns) -> Vector | float:
        if (offset := self.offset) is None:
            return 0.0
        return columns.remember(("offset", offset.node), offset.needs.names, lambda: offset.values(columns))

    def value(self, columns: Columns, params: Vector) -> Value:
        theta = params[self.span]
        eta = theta[0] if len(theta) == 1 else self.coding.matrix(columns).dot(theta)
        return eta if self.offset is None else eta + self.offsets(columns)


@dataclass(frozen=True, eq=False)
class Predictors:
    members: Sequence[Predictor]

    @staticmethod
    def learn(equations: Sequence[Equation], sample: Sample) -> Predictors:
        """Equations with one formula share one model matrix."""
        formulas = [
            replace(e.formula, intercept=e.formula.intercept or e.constant != "free") for e in equations
        ]
        penalised = all(e.penalised for e in equations)
        codings = {formula: Coding(formula, sample, penalised) for formula in dict.fromkeys(formulas)}
        return Predictors._identified(
            [
                (e, codings[f], learn_number(e.offset, sample) if e.offset else None)
                for e, f in zip(equations, formulas)
            ],
            sample,
        )

    def on(self, sample: Sample) -> Predictors:
        """The same parameters, identified under other weights."""
        return Predictors._identified([(p.equation, p.coding, p.offset) for p in self], sample)

    @staticmethod
    def _identified(parts: Sequence[tuple[Equation, Coding, Number | None]], sample: Sample) -> Predictors:
        found: dict[object, Identified] = {}
        members, start = [], 0
        for equation, coding, offset in parts:
            if (key := (coding, equation.bears_on, equation.constant)) not in found:
                found[key] = identify(coding, mean_gram(coding, sample, equation.bears_on), equation.constant)
            members.append(Predictor(equation, coding, found[key], offset, start))
            start += coding.width
        return Predictors(members)

    def __iter__(self) -> Iterator[Predictor]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, j: int) -> Predictor:
        return self.members[j]

    @property
    def width(self) -> int:
        return self.members[-1].span.stop if self.members else 0

    @cached_property
    def needs(self) -> Needs:
        """What the terms read, offsets aside."""
        return union(p.coding.needs for p in self)

    @cached_property
    def axes(self) -> Matrix:
        """The estimable directions of the parameters. A unit step on one moves a predictor by its unit."""
        return block_diagonal([p.identified.axes * p.equation.unit for p in self])

    @cached_property
    def null_space(self) -> Matrix:
        return block_diagonal([p.identified.null_space for p in self])

    @cached_property
    def metric(self) -> Matrix:
        """In which the axes are orthonormal."""
        return block_diagonal([p.identified.gram / p.equation.unit**2 for p in self])

    def constants(self, values: Sequence[float]) -> Vector:
        """The parameters that come nearest to making each predictor a constant."""
        return np.concatenate([p.identified.project(value) for p, value in zip(self, values, strict=True)])

    def values(self, columns: Columns, params: Vector) -> list[Value]:
        """Each predictor: a vector, or a scalar if it is the same in every row."""
        eta = [p.value(columns, params) for p in self]
        return [value + columns.offsets[j] if j in columns.offsets else value for j, value in enumerate(eta)]

    def matrix(self, columns: Columns, j: int) -> CodedMatrix:
        return self[j].coding.matrix(columns)

    def vectors(self, columns: Columns, gradient: Mapping[int, Value]) -> RowVectors:
        """Each row's derivatives in the parameters, from those in the predictors."""
        pieces = [Piece(self.matrix(columns, j), by, self[j].start) for j, by in gradient.items()]
        return RowVectors(self.width, pieces)

    def information(self, columns: Columns, hessian: Mapping[tuple[int, int], Value], w: Vector) -> Matrix:
        """Minus the weighted total of the rows' Hessians in the parameters, from those in the predictors."""
        total = np.zeros((self.width, self.width))
        for (j, k), curvature in hessian.items():
            a, b, v = self[j], self[k], curvature * w
            if a.coding.width == b.coding.width == 1:
                total[a.start, b.start] = total[b.start, a.start] = -v.sum()
            else:
                block = self.matrix(columns, j).cross(self.matrix(columns, k), v)
                total[a.span, b.span] -= block  # added up, since two predictors may share parameters
                if j != k:
                    total[b.span, a.span] -= block.T
        return total


def mean_gram(coding: Coding, sample: Sample, rows: Callable[[Columns], Vector] | None = None) -> Matrix:
    """The weighted mean of b b' over the sample, or over some of its rows."""
    if coding.width == 1:
        return np.ones((1, 1))

    def one(block: Block) -> Matrix:
        weight = block.weight if rows is None else block.weight * rows(block.columns)
        return coding.matrix(block.columns).gram(weight)

    total = sample.blocks.sum(one)
    gram: Matrix = total / max(total[0, 0], 1e-300)
    return gram
