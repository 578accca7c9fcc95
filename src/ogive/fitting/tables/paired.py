"""Predictors in which two variables share one set of effects: contestants' abilities, or classes' norms."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ogive.fitting.tables.cells import matched
from ogive.fitting.tables.linear import check_width
from ogive.formula.atoms import Factor
from ogive.formula.coding import CodedTerm, Coding, Dummies
from ogive.formula.needs import Needs
from ogive.numerics.arrays import sum_by
from ogive.numerics.coded import CodedMatrix, Expansion, Pack
from ogive.numerics.linalg import block_diagonal
from ogive.variables.block import Columns
from ogive.variables.levels import Levels
from ogive.variables.variable import Variable


def shared_factor(name: str, label: str, first: Levels, second: Levels, reference: object = None) -> Factor:
    """The categories of either variable, matched by name: in their common order if they have one."""
    names = list(dict.fromkeys(first.names + second.names))
    if first.values.dtype == second.values.dtype:
        pooled = Levels.of(first.variable, pl.concat([first.values, second.values]).unique())
        names = pooled.names if set(pooled.names) == set(names) else names
    levels = Levels(Variable(name, "category", label), pl.Series(name, names))
    if reference is not None and reference not in names:
        reference = first.names[first.find(reference)]
    return Factor(name, levels, 0 if reference is None else levels.find(reference))


@dataclass(frozen=True, eq=False)
class _SharedTerm(CodedTerm):
    sides: tuple[str, ...] = ()

    @property
    def needs(self) -> Needs:
        return Needs(factors=self.sides)


class Paired(Coding):
    """A formula's columns, and then a factor's dummies: so much of the one variable's plus so much of the other's."""

    def __init__(
        self, base: Coding, factor: Factor, sides: Sequence[Levels], shares: Sequence[float]
    ) -> None:
        self.__dict__.update(base.__dict__)
        self.__dict__.pop("names", None)
        dummies, names = Dummies(factor, full=False), tuple(side.variable.name for side in sides)
        self.base, self.shares, self.alone = base, shares, False
        self.places = {name: matched(side, factor.levels) for name, side in zip(names, sides)}
        self.width = base.width + len(dummies.kept)
        check_width(self.width)
        self.terms = [*base.terms, _SharedTerm(factor.name, (dummies,), base.E.shape[1], names)]
        self.needs = base.needs | Needs(factors=names)
        self.E = block_diagonal([base.E, np.eye(len(dummies.kept))])
        kept = np.array(dummies.kept, np.intp)
        self._expansion = Expansion(len(factor.levels), kept, np.arange(len(kept)), len(kept))

    def difference(self) -> Self:
        """The first variable's dummies less the second's, with the formula's columns at zero."""
        other = copy.copy(self)
        other.shares, other.alone, other.terms = (1.0, -1.0), True, []
        return other

    def matrix(self, columns: Columns) -> CodedMatrix:
        empty = CodedMatrix(columns.n, self.width, np.empty((0, columns.n)), np.arange(0))
        matrix = empty if self.alone else replace(self.base.matrix(columns), width=self.width)
        expansion, own = self._expansion, np.arange(self.base.width, self.width)
        sides = list(zip(self.places.items(), self.shares))
        if columns.shares:
            mix = sum(
                by * sum_by(place, columns.shares[name], expansion.cells) for (name, place), by in sides
            )
            row = matrix.dense()
            row[own, 0] = np.asarray(mix)[expansion.cell]
            return CodedMatrix.of(row)
        packs = [
            Pack(place[columns.codes[name]], expansion, own, np.full(columns.n, by))
            for (name, place), by in sides
        ]
        return replace(matrix, packs=[*matrix.packs, *packs])

    def slopes(self, columns: Columns, wrt: str) -> CodedMatrix | None:
        found = None if self.alone else self.base.slopes(columns, wrt)
        if found is not None and columns.shares:
            return CodedMatrix.of(np.pad(found.dense(), ((0, self.width - found.width), (0, 0))))
        return None if found is None else replace(found, width=self.width)
