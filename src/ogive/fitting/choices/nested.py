"""McFadden's (1978) nested logit, in the form that is consistent with random utility.

An alternative's utility is divided by its nest's dissimilarity, u = eta / lambda. Within a nest, the chances p
are the softmax of u, and I is their log total. Between nests, the chances P are the softmax of z = lambda I.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ogive.errors import DataError, listed
from ogive.families.family import Wording
from ogive.fitting.choices.matched import MatchedFit
from ogive.fitting.choices.response import moved
from ogive.fitting.choices.sets import Sets
from ogive.fitting.predictors import Equation, Predictors, ancillary
from ogive.formula.needs import Needs
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.jet import Jet
from ogive.numerics.newton import Evaluation
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block, Columns
from ogive.variables.levels import Levels


def nest_of_each(levels: Levels, nests: Mapping[str, Sequence[object]]) -> Codes:
    """The number of each alternative's nest."""
    found, name = np.full(len(levels), -1), levels.variable.name
    for k, members in enumerate(nests.values()):
        for position in map(levels.find, [members] if isinstance(members, str | int) else members):
            if found[position] >= 0:
                raise DataError(f"{name} {levels.names[position]!r} is twice in nests=. Put it in one nest.")
            found[position] = k
    if len(left := np.flatnonzero(found < 0)):
        raise DataError(
            f"nests= lacks {listed(repr(levels.names[i]) for i in left)} of {name}. Put every alternative in a "
            "nest, if need be alone."
        )
    if len(np.unique(found)) < max(len(nests), 2):
        raise DataError(
            f"nests= must part the categories of {name} into two or more nests, none of them empty."
        )
    return found


class _Tree:
    """One block's chances. A cell is a nest within a set, and cells are kept as (sets, nests)."""

    def __init__(self, sets: Sets, nest: Codes, eta: Vector, matrix: CodedMatrix, logs: Vector) -> None:
        self.sets, self.nest, self.matrix, self.lam = sets, nest, matrix, np.exp(logs)
        self.cell, self.shape = sets.of_row * len(logs) + nest, (len(sets), len(logs))
        self.u, top = eta / self.lam[nest], np.full(len(sets) * len(logs), -np.inf)
        np.maximum.at(top, self.cell, self.u)
        risk = np.exp(self.u - top[self.cell])
        total = self.by_cell(risk)
        self.p = risk / total.ravel()[self.cell]
        self.I = np.where(total > 0, top.reshape(self.shape) + np.log(np.maximum(total, 1)), 0.0)
        z = np.where(total > 0, self.lam * self.I, -np.inf)
        z -= z.max(axis=1, keepdims=True)
        self.log_P = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
        self.P = np.exp(self.log_P)
        # The parameters are the coefficients, then the log dissimilarities.
        self.members, self.width = CodedMatrix.indicators(nest, len(logs)), matrix.width + len(logs)
        self.du = RowVectors(self.width, [Piece(matrix, 1 / self.lam[nest]), self.in_nest(-self.u)])
        self.own = np.eye(self.width)[matrix.width :]

    def in_nest(self, by: Vector) -> Piece:
        return Piece(self.members, by, self.matrix.width)

    def by_cell(self, values: Vector) -> Matrix:
        return sum_by(self.cell, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def at_rows(self, table: Matrix) -> Matrix:
        return np.take(table.reshape(-1, *table.shape[2:]), self.cell, axis=0)

    @cached_property
    def slopes(self) -> tuple[Matrix, Matrix]:
        """Of each cell's I, and of its log P."""
        dI = self.du.totals(self.cell, self.P.size, self.p).reshape(*self.shape, self.width)
        dz = self.lam[:, None] * (dI + self.I[:, :, None] * self.own)
        return dI, dz - np.einsum("gk,gkj->gj", self.P, dz)[:, None]

    def pulls(self, y: Vector) -> tuple[Matrix, Matrix, Vector]:
        """The derivatives of the log likelihood in z times lambda, in I, and in u."""
        chosen = self.by_cell(y)
        on_z = (chosen - self.P) * self.lam
        return on_z, on_z - chosen, y + self.at_rows(on_z - chosen) * self.p

    def scores(self, y: Vector) -> RowVectors:
        on_z, _, on_u = self.pulls(y)
        direct = self.in_nest(self.at_rows(on_z * self.I) * self.p)
        return RowVectors(self.width, [*self.du.times(on_u).pieces, direct])

    def totals(self, y: Vector, weight: Vector) -> Evaluation:
        """`weight` is each set's."""
        (on_z, on_I, on_u), (dI, dP), w = self.pulls(y), self.slopes, weight[self.sets.of_row]
        value = (w * y) @ (self.u - self.at_rows(self.I - self.log_P))
        half = self.own.T @ np.einsum(
            "gk,gkj->kj", on_z * weight[:, None], dI + self.I[:, :, None] * self.own / 2
        )
        curved = RowVectors(self.width, [self.du.pieces[0], self.in_nest(-self.u / 2)])
        half -= self.own.T @ curved.totals(self.nest, len(self.lam), w * on_u)
        information = -half - half.T - self.du.gram(w * self.at_rows(on_I) * self.p)
        for by, slope in ((on_I, dI), (self.P, dP)):
            information += np.tensordot(
                slope * (by * weight[:, None])[:, :, None], slope, axes=([0, 1], [0, 1])
            )
        return float(value), self.scores(y).total(w), information


class NestedFit(MatchedFit):
    wording = Wording("Nested logit", "Utility")
    log_odds = False

    def __init__(self, plain: MatchedFit, alternative: str, nests: Mapping[str, Sequence[object]]) -> None:
        """Not yet fitted: `plain` is the model without nests, from which `solved` starts."""
        sample, group = plain.sample, plain.group
        if not plain.one_event:
            raise DataError(
                f"{plain.outcome.name} marks several rows in some sets of {group}, and a nested logit needs one "
                "choice in each. Give each choice its own value of group=, or leave out nests=."
            )
        equations: list[Equation] = [plain.predictors[0].equation]
        equations += [ancillary(f"dissimilarity[{name}]", f"Dissimilarity: {name}", "log") for name in nests]
        super().__init__(sample, plain.outcome, equations, group, Needs())
        self.alternative, self.nest_of = alternative, nest_of_each(sample.levels[alternative], nests)
        self._within |= Needs(groups=(alternative,))
        self.notes = [
            *plain.notes,
            "Random utility implies dissimilarities of at most 1. At 1 a nest has no effect.",
        ]

    def _tree(self, columns: Columns, params: Vector) -> _Tree:
        matrix, nest = self.predictors.matrix(columns, 0), self.nest_of[columns.codes[self.alternative]]
        return _Tree(
            Sets.of(columns, self.group), nest, self._eta(columns, params), matrix, params[matrix.width :]
        )

    def block_totals(self, block: Block, params: Vector) -> Evaluation:
        tree = self._tree(block.columns, params)
        return tree.totals(self.outcome.values(block.columns)[0], block.weight[tree.sets.starts])

    def row_scores(self, columns: Columns) -> RowVectors:
        return self._tree(columns, self.params).scores(self.outcome.values(columns)[0])

    def solved(self, start: Vector | None = None, *, lenient: bool = False) -> Self:
        """A nest that never offers two alternatives has no dissimilarity to estimate."""

        def offers(block: Block) -> Vector:
            tree = self._tree(block.columns, self.start())
            return np.asarray(block.weight[tree.sets.starts] @ (tree.by_cell(np.ones(block.n)) > 1))

        first, *nests = self.predictors
        for k in np.flatnonzero(self.sample.blocks.sum(offers) == 0):
            none = replace(
                nests[k].identified, axes=np.zeros((1, 0)), kept=np.zeros(1, bool), null_space=np.ones((1, 1))
            )
            nests[k] = replace(nests[k], identified=none)
        start = None if start is None else np.pad(start, (0, self.predictors.width - len(start)))
        return MatchedFit.solved(self.changed(predictors=Predictors([first, *nests])), start, lenient=lenient)

    def null_model(self) -> Self:
        """Every alternative is as likely as any other."""
        return self.restricted(np.eye(len(self.params)))

    @property
    def df_model(self) -> int:
        return self.rank

    @property
    def lineage(self) -> Hashable:
        return self.wording.model, tuple(self.nest_of)

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {MatchedFit.wording.model: False}

    def context(self, columns: Columns) -> Sequence[Vector]:
        tree = self._tree(columns, self.params)
        return self._eta(columns, self.params), tree.lam[tree.nest], tree.p, tree.at_rows(tree.P)

    def context_gradients(self, columns: Columns) -> Sequence[RowVectors]:
        tree = self._tree(columns, self.params)
        dI, dP = (RowVectors.of(tree.at_rows(slope).T) for slope in tree.slopes)
        return (
            self.predictors.vectors(columns, {0: 1.0}),
            RowVectors(tree.width, [tree.in_nest(tree.lam[tree.nest])]),
            RowVectors(tree.width, [*tree.du.pieces, *dI.times(-1.0).pieces]).times(tree.p),
            dP.times(tree.at_rows(tree.P)),
        )

    @staticmethod
    def chance(inputs: Sequence[Jet]) -> Jet:
        eta, *_, as_observed, lam, p, P = inputs
        within, growth = moved(p, (eta - as_observed) / lam)
        return within * moved(P, lam * growth.log())[0]
