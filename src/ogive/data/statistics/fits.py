"""Descriptive statistics as Fits: smooth functions of weighted totals."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from ogive.data.statistics.groups import Groups
from ogive.inference.fit import Fit, Quantity
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.inference.sums import product, sandwich
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block

_NARROW = 48  # up to this many totals, one matrix product serves all the replicates


class Statistic(Fit):
    """`params` is a function of the weighted total of `vectors`, and `bread` its derivative.

    A value that the rows do not define, such as the mean of an empty group, lies in the null space.
    """

    least_squares = True

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._settle(sample.blocks.sum(lambda block: self.vectors(block).total(block.weight)))

    @abstractmethod
    def vectors(self, block: Block) -> RowVectors: ...

    @abstractmethod
    def values(self, totals: Vector) -> Vector: ...

    @abstractmethod
    def derivative(self) -> Matrix:
        """Of the values, in the totals of `scores`."""

    def _settle(self, totals: Vector) -> Self:
        with np.errstate(all="ignore"):
            values = self.values(totals)
        unknown = np.flatnonzero(~np.isfinite(values))
        self.totals, self.params = totals, np.where(np.isfinite(values), values, 0.0)
        self.null_space = (np.arange(len(values))[:, None] == unknown).astype(float)
        return self

    @cached_property
    def bread(self) -> Matrix:  # type: ignore[override]
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.derivative(), copy=False, posinf=0, neginf=0)

    def scores(self, block: Block) -> RowVectors:
        return self.vectors(block)

    def refit(self, sample: Sample) -> Self:
        totals = sample.blocks.sum(lambda block: self.vectors(block).total(block.weight))
        return self.changed(sample=sample)._settle(totals)

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        def totals(block: Block) -> Matrix:
            vectors = self.vectors(block)
            if vectors.width <= _NARROW:
                found: Matrix = weights(block) @ vectors.dense().T
                return found
            return np.array([vectors.total(weight) for weight in weights(block)])

        # Only their params are used, so they need no samples of their own.
        return [self.changed()._settle(row) for row in self.sample.blocks.sum(totals)]

    def score_moments(self) -> tuple[Vector, Matrix]:
        """The weighted totals of the scores and of their outer products."""

        def one(block: Block) -> tuple[Vector, Matrix]:
            scores = self.scores(block)
            return scores.total(block.weight), scores.gram(block.weight)

        return self.sample.blocks.sum(one)

    def model_covariance(self) -> Matrix:
        """Of a simple random sample, with divisor n: for shares, the multinomial's."""
        total, squares = self.score_moments()
        return sandwich(self.bread, squares - np.outer(total, total) / self.sample.n)

    def model_df(self, jacobian: Matrix) -> Vector | float:
        return max(self.sample.n - 1, 1)

    def quantity(self, keys: Any, **more: Any) -> Quantity:
        return Quantity(keys, self.params, np.eye(len(self.params)), **more)


def indicators(codes: Codes, size: int) -> CodedMatrix:
    return CodedMatrix.ones(len(codes)) if size == 1 else CodedMatrix.indicators(codes, size)


def by_group(groups: Groups, block: Block, columns: Sequence[Vector | float]) -> RowVectors:
    """Each column's value, in the place of the row's group."""
    size, matrix = len(groups), indicators(groups.find(block), len(groups))
    return RowVectors(size * len(columns), [Piece(matrix, by, k * size) for k, by in enumerate(columns)])


class Grouped(Statistic):
    """A statistic of each of several groups, which have no rows in common."""

    def __init__(self, sample: Sample, groups: Groups) -> None:
        self.groups = groups
        super().__init__(sample)

    @cached_property
    def sizes(self) -> Vector:
        """The respondents in each group."""
        groups = self.groups
        return self.sample.blocks.sum(lambda block: sum_by(groups.find(block), block.freq, len(groups)))

    @property
    def group(self) -> Codes:
        """Of each value."""
        return np.arange(len(self.params)) % len(self.groups)

    @property
    def counts(self) -> Vector:
        """The respondents behind each value."""
        return self.sizes[self.group]

    def within_one_unit(self, suspects: Mask) -> Mask:
        """The values whose variance comes out as zero only because one unit holds their whole group."""
        design, groups, alone = self.sample.design, self.groups, self.sizes <= 1
        if design and design.units.fpc and (design.units.stages[0].fraction == 1).any():
            return np.zeros(len(self.params), bool)  # in a census stratum zero is the truth
        if design and suspects.any():
            if not design.units.psu:  # supplied replicates do not name their PSUs
                return alone[self.group] | (suspects & bool(design.replicates and not design.calibration))
            units = design.units

            def pairs(block: Block) -> Codes:
                psu = np.searchsorted(units.stages[0].starts, units.find(block), side="right")
                return np.unique(psu * len(groups) + groups.find(block))

            found = reduce(np.union1d, self.sample.blocks.each(pairs))
            alone = sum_by(found % len(groups), None, len(groups)) <= 1
        return alone[self.group]


class Totals(Grouped):
    def __init__(self, sample: Sample, groups: Groups, names: Sequence[str]) -> None:
        self.names = names
        super().__init__(sample, groups)

    def vectors(self, block: Block) -> RowVectors:
        return by_group(self.groups, block, [block.columns.numbers[name] for name in self.names])

    def values(self, totals: Vector) -> Vector:
        return totals

    def derivative(self) -> Matrix:
        return np.eye(len(self.params))

    def within_one_unit(self, suspects: Mask) -> Mask:
        """A total varies also with whether its group is drawn at all."""
        return np.full(len(self.params), self.sample.n < 2 and not self.sample.design)

    def model_covariance(self) -> Matrix:
        return super().model_covariance() * self.sample.n / max(self.sample.n - 1, 1)


class Ratios(Grouped):
    """Totals over the total of one more column, or of the weights: then they are means."""

    def __init__(self, sample: Sample, groups: Groups, names: Sequence[str], over: str | None = None) -> None:
        self.names, self.over = names, over
        super().__init__(sample, groups)

    def numerators(self, block: Block) -> list[Vector]:
        return [block.columns.numbers[name] for name in self.names]

    def _denominator(self, block: Block) -> Vector | float:
        return 1.0 if self.over is None else block.columns.numbers[self.over]

    def vectors(self, block: Block) -> RowVectors:
        return by_group(self.groups, block, [self._denominator(block), *self.numerators(block)])

    def values(self, totals: Vector) -> Vector:
        table = totals.reshape(-1, len(self.groups))
        return np.ravel(table[1:] / table[0])

    def scores(self, block: Block) -> RowVectors:
        group, ratios = self.groups.find(block), self.params.reshape(-1, len(self.groups))
        fitted = (
            r.take(group) if self.over is None else r.take(group) * self._denominator(block) for r in ratios
        )
        return by_group(self.groups, block, [y - f for y, f in zip(self.numerators(block), fitted)])

    def derivative(self) -> Matrix:
        return np.diag(1 / np.resize(self.totals[: len(self.groups)], len(self.params)))

    def model_covariance(self) -> Matrix:
        scale = np.diag(self.bread) * np.sqrt(self.counts / np.maximum(self.counts - 1, 1))
        found: Matrix = self.score_moments()[1] * np.outer(scale, scale)
        return found

    @cached_property
    def _plain_covariance(self) -> Matrix:
        return self.model_covariance()

    def model_df(self, jacobian: Matrix) -> Vector:
        """Each group's n - 1, and Satterthwaite's (1946) across groups: a difference is Welch's test."""
        parts = product(jacobian, self._plain_covariance) * jacobian
        parts = parts.reshape(len(jacobian), -1, len(self.groups)).sum(axis=1)
        spread = parts**2 @ (1 / np.maximum(self.sizes - 1, 1))
        whole = np.full(len(parts), max(self.sample.n - 1, 1))
        df: Vector = np.divide(parts.sum(axis=1) ** 2, spread, out=whole.astype(float), where=spread > 0)
        return df


class Shares(Grouped):
    """The share of each combination of some factors' categories, within each group or of all the rows."""

    def __init__(self, sample: Sample, groups: Groups, names: Sequence[str], within: bool = True) -> None:
        self.names, self.within = names, within
        self.shape = (len(groups), *(len(sample.levels[name]) for name in names))
        super().__init__(sample, groups)

    def cells(self, block: Block) -> Codes:
        return self.groups.cells(block, self.names, self.shape[1:])

    def vectors(self, block: Block) -> RowVectors:
        size = int(np.prod(self.shape))
        return RowVectors(size, [Piece(indicators(self.cells(block), size), 1.0)])

    def _by_base(self, values: Vector) -> Matrix:
        return values.reshape(len(self.groups) if self.within else 1, -1)

    def values(self, totals: Vector) -> Vector:
        table = self._by_base(totals)
        return np.ravel(table / table.sum(axis=1, keepdims=True))

    def derivative(self) -> Matrix:
        shares, bases = self._by_base(self.params), self._by_base(self.totals).sum(axis=1)
        (count, size), at = shares.shape, np.arange(len(shares))
        blocks = np.zeros((count, size, count, size))
        blocks[at, :, at, :] = (np.eye(size) - shares[:, :, None]) / bases[:, None, None]
        return blocks.reshape(count * size, -1)

    @property
    def group(self) -> Codes:
        return np.arange(len(self.params)) // (len(self.params) // len(self.groups))

    @cached_property
    def counts(self) -> Vector:
        size = len(self.params)
        return self.sample.blocks.sum(lambda block: sum_by(self.cells(block), block.freq, size))
