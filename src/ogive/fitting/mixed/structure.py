"""The random terms of a model, and the parameters of their covariances.

A term's effects are L u, for a triangular L and standard normal u. A row then gains d'u, where d = L'z. Each
entry of d, a loading, is linear in a column of L, and so is one more linear predictor. L is unconstrained:
the likelihood is even in each of its columns, which makes a variance of zero an ordinary maximum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.errors import FormulaError, listed
from ogive.fitting.mixed.grouping import Index
from ogive.fitting.predictors import Equation, Predictor, mean_gram
from ogive.formula.coding import Coding
from ogive.formula.identify import Identified, identify
from ogive.formula.terms import RandomTerm
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.variables.block import Columns

MOST_EFFECTS = 20  # in one row


@dataclass(frozen=True)
class Level:
    """A grouping, by one column or by the combinations of several."""

    columns: tuple[str, ...]

    @property
    def name(self) -> str:
        return ":".join(self.columns)


@dataclass(frozen=True)
class Placed:
    """A random term, and the family's predictor to which it adds."""

    term: RandomTerm
    predictor: int
    equation: str = "main"


@dataclass(frozen=True, eq=False)
class Effects:
    """The correlated effects of one term. L is in coordinates that make its columns z orthonormal."""

    level: int
    predictor: int
    equation: str
    coding: Coding
    identified: Identified
    span: slice  # among the Q
    start: int  # of its parameters

    @property
    def size(self) -> int:
        return len(self.coding.names)

    @property
    def names(self) -> list[str]:
        return [name if self.equation == "main" else f"{self.equation}:{name}" for name in self.coding.names]

    @property
    def parameters(self) -> slice:
        return slice(self.start, self.start + self.size * self.coding.width)

    @property
    def loadings(self) -> list[Predictor]:
        equation, whole = Equation("random", self.coding.formula, main=False), self.identified
        return [
            Predictor(equation, self.coding, replace(whole, axes=whole.axes[:, b:]), None, start)
            for b, start in enumerate(range(self.start, self.parameters.stop, self.coding.width))
        ]

    @property
    def to_user(self) -> Matrix:
        """What turns effects of z into effects of the formula's own columns."""
        result: Matrix = self.identified.coefficients @ self.identified.axes
        return result

    def z(self, columns: Columns) -> Matrix:
        found: Matrix = self.identified.axes.T @ self.coding.matrix(columns).dense()
        return found

    def root(self, params: Vector) -> Matrix:
        """L."""
        columns = params[self.parameters].reshape(self.size, -1)
        return np.tril((columns @ self.identified.gram @ self.identified.axes).T)

    def with_root(self, params: Vector, root: Matrix) -> Vector:
        changed = params.copy()
        changed[self.parameters] = (self.identified.axes @ root).T.ravel()
        return changed


@dataclass(frozen=True, eq=False)
class Structure:
    levels: Sequence[Level]  # in the order of a Grouping
    terms: Sequence[Effects]  # in that order too
    crossed: bool
    ranges: dict[str, int]  # the number of values of each grouping column

    @staticmethod
    def learn(
        placed: Sequence[Placed], levels: Sequence[Level], crossed: bool, sample: Sample, start: int
    ) -> Structure:
        terms: list[Effects] = []
        for position, level in enumerate(levels):
            for each in (p for p in placed if set(p.term.group) == set(level.columns)):
                coding, identified = _coded(each.term, sample)
                first = terms[-1].span.stop if terms else 0
                span = slice(first, first + len(coding.names))
                terms.append(
                    Effects(position, each.predictor, each.equation, coding, identified, span, start)
                )
                start = terms[-1].parameters.stop
            names = [name for term in terms if term.level == position for name in term.names]
            if twice := sorted({name for name in names if names.count(name) > 1}):
                raise FormulaError(
                    f"{listed(twice)} has two random effects for {level.name}. For effects that are uncorrelated "
                    f"write (1 | {level.name}) + (0 + x | {level.name})."
                )
        if terms[-1].span.stop > MOST_EFFECTS:
            raise FormulaError(
                f"The formula gives each row {terms[-1].span.stop} random effects, and the limit is {MOST_EFFECTS}. "
                "For a factor with many categories write (1 | group:factor) in place of (factor | group)."
            )
        ranges = {name: len(sample.levels[name]) for level in levels for name in level.columns}
        return Structure(levels, terms, crossed, ranges)

    @cached_property
    def spans(self) -> list[slice]:
        """Of each level's effects among the Q."""
        own = [[term.span for term in self.terms if term.level == k] for k in range(len(self.levels))]
        return [slice(spans[0].start, spans[-1].stop) for spans in own]

    @cached_property
    def predictors(self) -> list[int]:
        """To which each of the Q effects adds."""
        return [term.predictor for term in self.terms for _ in range(term.size)]

    @cached_property
    def loadings(self) -> list[Predictor]:
        return [loading for term in self.terms for loading in term.loadings]

    def within_level(self, term: Effects) -> slice:
        first = self.spans[term.level].start
        return slice(term.span.start - first, term.span.stop - first)

    def indices(self, columns: Columns) -> tuple[Index, list[Index], list[Index]]:
        """The rows' cells; and at each level the cells' groups, and the rows'."""

        def make() -> tuple[Index, list[Index], list[Index]]:
            rows: list[Index] = []
            for level in self.levels:
                above = [(rows[-1].codes, rows[-1].size)] if rows and not self.crossed else []
                rows.append(Index.of([*above, *((columns.codes[c], self.ranges[c]) for c in level.columns)]))
            cell = Index.of([(i.codes, i.size) for i in rows[::-1]]) if self.crossed else rows[-1]
            return cell, [Index(index.codes[cell.first], index.size) for index in rows], rows

        return columns.remember(("groups", self.crossed, *self.levels), self.ranges, make)


def _coded(term: RandomTerm, sample: Sample) -> tuple[Coding, Identified]:
    group = ":".join(term.group)
    if not term.effects.terms and not term.effects.intercept:
        raise FormulaError(f"(0 | {group}) has no effect in it. Write (1 | {group}).")
    coding = Coding(term.effects, sample)
    if own := [name for name in term.group if name in coding.needs.factors + coding.needs.numbers]:
        raise FormulaError(f"{own[0]} is on both sides of a (... | {group}) term. Remove it from the left.")
    identified = identify(coding, mean_gram(coding, sample))
    if not identified.kept.all():
        raise FormulaError(
            f"{listed(np.array(coding.names)[~identified.kept])} is constant or collinear with the other random "
            f"effects of {group}, so it can have no variance of its own. Remove it from that term."
        )
    return coding, identified
