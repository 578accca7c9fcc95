"""Once its splits are settled a tree is a table of means, and every tool works on those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import UnsupportedError, check_choice
from ogive.families.family import Wording
from ogive.fitting.model_fit import Measures, ModelFit, Term
from ogive.fitting.predictors import Predictors
from ogive.fitting.response import Response
from ogive.fitting.trees.pruning import Path
from ogive.fitting.trees.shape import Node
from ogive.formula.atoms import Factor, Number
from ogive.formula.needs import Needs, union
from ogive.inference.fit import Quantity
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.tables.labels import TermLabel
from ogive.variables.block import Block, Columns


@dataclass(frozen=True, eq=False)
class Target:
    """The outcome: a number, an event, or the indicators of several categories."""

    title: str
    values: Callable[[Columns], Matrix]  # (outcomes, n)
    categories: Sequence[str] | None = None
    binary: bool = False

    @property
    def classifies(self) -> bool:
        return self.binary or self.categories is not None


@dataclass(frozen=True, eq=False)
class Grown:
    """What was learnt from the rows, and stays the same in replicates and imputations."""

    root: Node
    atoms: Sequence[Factor | Number]
    path: Path
    note: str


@dataclass(frozen=True, eq=False, kw_only=True)
class _Steps(Response):
    root: Node

    def values(self, columns: Columns) -> list[Vector]:
        return [values for values, _ in self.rows(columns)]

    def rows(self, columns: Columns, wrt: str | None = None) -> list[tuple[Vector, RowVectors]]:
        if wrt is not None:
            raise UnsupportedError(
                f"A tree's predictions move in steps, so they have no slope in {wrt}. Give change=."
            )
        matrix, means = self.root.matrix(columns), self.params.reshape(self.count, -1)
        return [
            (matrix.dot(own), RowVectors(self.width, [Piece(matrix, 1.0, k * matrix.width)]))
            for k, own in enumerate(means)
        ]


class TreeFit(ModelFit):
    """The parameters are each outcome's mean in each leaf."""

    method = "recursive partitioning (Breiman et al. 1984)"
    usual_change = "sd"
    selected = True
    headline = ("r2_cross_validated",)
    weights: Vector  # of the leaves

    def __init__(self, sample: Sample, target: Target, grown: Grown) -> None:
        """Not yet fitted: see `refit`."""
        self.sample, self.target, self.grown, self.predictors = sample, target, grown, Predictors([])
        self.outcome_title, self.binary = target.title, target.binary
        kind, mean = ("Classification", "Probability") if target.classifies else ("Regression", "Mean")
        self.wording = Wording(f"{kind} tree", mean)
        self.notes = [
            grown.note,
            "Errors take the splits as given, so they are too small for the contrasts that chose them.",
        ]

    def leaf(self, block: Block) -> Codes:
        root = self.grown.root
        return block.columns.remember(("leaf", root), self.inputs.names, lambda: root.find(block.columns))

    def by_leaf(self, values: Callable[[Block], Any]) -> Matrix:
        """The total in each leaf of each of some vectors."""
        size = len(self.grown.root.leaves)
        return self.sample.blocks.sum(lambda b: np.array([sum_by(self.leaf(b), v, size) for v in values(b)]))

    def refit(self, sample: Sample) -> Self:
        moved = self.changed(sample=sample)
        weights, *sums = moved.by_leaf(lambda b: [b.weight, *(self.target.values(b.columns) * b.weight)])
        inverse = np.tile(np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0), len(sums))
        return moved.changed(
            params=np.concatenate(sums) * inverse,
            weights=weights,
            bread=np.diag(inverse),
            null_space=np.eye(len(inverse))[:, inverse == 0],
        )

    @property
    def means(self) -> Matrix:
        return self.params.reshape(-1, len(self.weights))

    def _residuals(self, block: Block) -> Matrix:
        return np.asarray(self.target.values(block.columns) - self.means[:, self.leaf(block)])

    def scores(self, block: Block) -> RowVectors:
        matrix = self.grown.root.matrix(block.columns)
        pieces = [Piece(matrix, own, k * matrix.width) for k, own in enumerate(self._residuals(block))]
        return RowVectors(len(self.params), pieces)

    def model_covariance(self) -> Matrix:
        """Each leaf has a variance of its own."""
        squares = self.sample.blocks.sum(lambda block: self.scores(block).gram(block.weight))
        sizes = np.tile(self.by_leaf(lambda block: [block.copies])[0], len(self.means))
        root: Vector = np.diag(self.bread)
        if not self.target.classifies:
            root = root * (sizes / (sizes - 1).clip(1)) ** 0.5
        return np.asarray(squares * np.outer(root, root) / self.sample.scale)

    def leverage(self, block: Block) -> Vector:
        return block.weight / block.copies / self.weights[self.leaf(block)]

    def outcome_variance(self, block: Block) -> Vector | float | None:
        if self.target.binary:
            return np.asarray((p := self.means[0, self.leaf(block)]) * (1 - p))
        return None if self.target.classifies else 1.0

    @cached_property
    def squares(self) -> tuple[float, float]:
        """The residual and the total mean square."""
        residual = float(self.sample.mean(lambda block: (self._residuals(block) ** 2).sum(axis=0)))
        shares = self.weights / self.weights.sum()
        return residual, residual + float(np.sum((self.means - (self.means @ shares)[:, None]) ** 2 @ shares))

    @property
    def dispersion(self) -> float:
        return 1.0 if self.target.classifies else self.squares[0] * self.sample.n / max(self.df_resid, 1)

    @property
    def rank(self) -> int:
        return len(self.weights) * max(len(self.means) - 1, 1)

    @property
    def df_model(self) -> int:
        return self.rank - max(len(self.means) - 1, 1)

    @cached_property
    def terms(self) -> Sequence[Term]:
        labels = {leaf.rule(): TermLabel(leaf.rule(labelled=True)) for leaf in self.grown.root.leaves}
        return [
            Term(name, "leaf", "Leaf", labels, "ancillary") for name in self.target.categories or ["main"]
        ]

    def coefficients(self) -> Quantity:
        names = [(term.equation, name) for term in self.terms for name in term.coefficients]
        keys = {"equation": [equation for equation, _ in names], "term": [name for _, name in names]}
        scales = ["logit" if self.target.classifies and 0 < p < 1 else "identity" for p in self.params]
        return Quantity(keys, self.params, np.eye(len(self.params)), scales=scales)

    @property
    def covariates(self) -> Needs:
        return union(Needs(factors=(a.name,)) if isinstance(a, Factor) else a.needs for a in self.grown.atoms)

    @property
    def variables(self) -> list[str]:
        each = (
            [a.name] if isinstance(a, Factor) else a.needs.factors + a.needs.numbers for a in self.grown.atoms
        )
        return list(dict.fromkeys(name for names in each for name in names))

    def factor(self, name: str) -> Factor:
        own = (atom for atom in self.grown.atoms if isinstance(atom, Factor) and atom.name == name)
        return next(own, Factor(name, self.sample.levels[name]))

    def predicted(self, predict: str | None, **options: Any) -> Response:
        check_choice("predict", predict, (None, "mean"))
        target = self.target
        return _Steps(
            self.wording.coefficient,
            self.predictors,
            self.params,
            lambda eta, _: eta,
            {"outcome": target.categories} if target.categories else {},
            lambda columns: list(target.values(columns)),
            root=self.grown.root,
        )

    def linear(self) -> Response:
        return self.predicted(None)

    def nesting(self, smaller: ModelFit) -> None:
        """The rows chose the splits, so a difference in fit has no known distribution."""

    def unit_deviances(self, block: Block) -> Vector:
        if not self.target.classifies:
            return np.asarray(self._residuals(block)[0] ** 2)
        missed = np.abs(self._residuals(block)).max(axis=0)  # one less the chance of the category observed
        return np.asarray(-2 * np.log1p(-missed))

    @property
    def tree(self) -> Self:
        return self

    @property
    def counts(self) -> dict[str, float]:
        return {**super().counts, "n_leaves": len(self.weights)}

    def measures(self) -> Measures:
        path = self.grown.path
        found: dict[tuple[str, ...], Any] = {
            ("r2",): lambda: [1 - np.divide(*self.squares)],
            ("r2_cross_validated",): lambda: [1 - path.error[path.chosen]],
        }
        if not self.target.classifies:
            found["rmse",] = lambda: [np.sqrt(self.dispersion)]
        elif not self.target.binary:
            found["r2_count",] = lambda: [self.means.max(axis=0) @ self.weights / self.weights.sum()]
        return found
