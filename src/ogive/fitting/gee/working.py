"""Working correlations R: how each is estimated from Pearson residuals, and how its inverse is applied.

A block holds whole groups. A pair of rows weighs the geometric mean of their weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.variables.block import Block


@dataclass(frozen=True, eq=False)
class Panel:
    """Where a block's rows stand."""

    group: Codes  # numbered from 0 within the block
    wave: Codes  # the rank of the row's time among all the times
    waves: int

    @property
    def groups(self) -> int:
        return int(self.group.max(initial=-1)) + 1

    @cached_property
    def neighbours(self) -> tuple[Codes, Codes, Codes]:
        """The rows that have a later one in their group, the next such rows, and the waves between."""
        order = np.lexsort((self.wave, self.group))
        within = np.flatnonzero(np.diff(self.group[order]) == 0)
        earlier, later = order[within], order[within + 1]
        return earlier, later, self.wave[later] - self.wave[earlier]

    def wide(self, values: Matrix) -> Matrix:
        """Rows' values (..., n) as (..., groups, waves), with zeros in the gaps."""
        table = np.zeros((*values.shape[:-1], self.groups, self.waves))
        table[..., self.group, self.wave] = values
        return table

    @cached_property
    def patterns(self) -> tuple[Matrix, Codes]:
        """The distinct sets of waves that groups were seen in, and each group's."""
        seen = self.wide(np.ones(len(self.group)))
        _, first, which = np.unique(
            seen @ 2.0 ** np.arange(self.waves), return_index=True, return_inverse=True
        )
        return seen[first], which


class Working(ABC):
    timed: ClassVar[bool] = False  # it needs each row's time

    @abstractmethod
    def moments(self, panel: Panel, block: Block, r: Vector) -> Any:
        """What `estimated` needs, summed over the blocks."""

    @abstractmethod
    def estimated(self, moments: Any, variance: float) -> Working | None:
        """Given the residuals' mean square. None if the estimate is no correlation matrix."""

    @abstractmethod
    def solve(self, panel: Panel, block: Block, totals: Matrix) -> Matrix:
        """R^-1 times each of some vectors (k, n)."""

    @abstractmethod
    def matrix(self, waves: int) -> Matrix: ...

    def information(self, panel: Panel, block: Block, B: CodedMatrix, a: Vector) -> Matrix:
        """Z' R^-1 W Z for Z = diag(a) B."""
        Z = B.dense() * a
        return np.asarray((self.solve(panel, block, Z) * block.weight) @ Z.T)

    @property
    def correlation(self) -> float | None:
        """Its one parameter, if it has one."""
        return None


@dataclass(frozen=True)
class Exchangeable(Working):
    """R^-1 is (I - c 11') / (1 - rho), where c = rho / (1 + (m - 1) rho) in a group of m."""

    rho: float = 0.0

    def moments(self, panel: Panel, block: Block, r: Vector) -> tuple[float, float, list[float]]:
        root, copies = np.sqrt(block.weight / block.copies), block.copies

        def over_pairs(x: Vector) -> float:
            totals = sum_by(panel.group, copies * x, panel.groups)
            return float(totals @ totals - copies @ x**2)

        return over_pairs(root * r), over_pairs(root), [sum_by(panel.group, copies, 0).max(initial=1)]

    def estimated(self, moments: Any, variance: float) -> Working | None:
        products, pairs, sizes = moments
        rho = products / pairs / variance if pairs > 0 else 0.0
        if max(sizes) > 2:  # where groups are large, chance alone can pass the limit of -1 / (m - 1)
            rho = max(rho, -0.9 / (max(sizes) - 1))
        return Exchangeable(rho) if abs(rho) < 1 - 1e-9 else None

    def _shares(self, panel: Panel, block: Block) -> Vector:
        return self.rho / (1 + (sum_by(panel.group, block.freq, panel.groups) - 1) * self.rho)

    def solve(self, panel: Panel, block: Block, totals: Matrix) -> Matrix:
        shared = np.array([sum_by(panel.group, row, panel.groups) for row in totals]) * self._shares(
            panel, block
        )
        return np.asarray(totals - shared[:, panel.group] * block.copies) / (1 - self.rho)

    def information(self, panel: Panel, block: Block, B: CodedMatrix, a: Vector) -> Matrix:
        whole = B.gram(block.weight * a * a)
        if not self.rho:
            return whole
        plain = weighted = B.totals(block.copies * a, panel.group, panel.groups)
        if not np.array_equal(block.weight, block.copies):
            weighted = B.totals(block.weight * a, panel.group, panel.groups)
        return np.asarray(whole - (plain.T * self._shares(panel, block)) @ weighted) / (1 - self.rho)

    def matrix(self, waves: int) -> Matrix:
        return np.where(np.eye(waves, dtype=bool), 1.0, self.rho)

    @property
    def correlation(self) -> float | None:
        return self.rho


class Independence(Exchangeable):
    def estimated(self, moments: Any, variance: float) -> Working:
        return self

    @property
    def correlation(self) -> None:
        return None


@dataclass(frozen=True)
class Autoregressive(Working):
    """Rows t waves apart correlate rho^t. That is a Markov chain, so R^-1 links only neighbours."""

    timed = True
    rho: float = 0.0

    def moments(self, panel: Panel, block: Block, r: Vector) -> tuple[float, float]:
        earlier, later, lag = panel.neighbours
        weight = np.sqrt(block.weight[earlier] * block.weight[later]) * (lag == 1)
        return float(weight @ (r[earlier] * r[later])), float(weight.sum())

    def estimated(self, moments: Any, variance: float) -> Working | None:
        rho = moments[0] / moments[1] / variance if moments[1] > 0 else 0.0
        return Autoregressive(rho) if abs(rho) < 1 - 1e-9 else None

    def solve(self, panel: Panel, block: Block, totals: Matrix) -> Matrix:
        earlier, later, lag = panel.neighbours
        link, a, b = self.rho**lag, totals[:, earlier], totals[:, later]
        solved, by = totals.copy(), link / (1 - link * link)
        solved[:, earlier] += by * (link * a - b)
        solved[:, later] += by * (link * b - a)
        return solved

    def matrix(self, waves: int) -> Matrix:
        return np.asarray(self.rho ** np.abs(np.arange(waves)[:, None] - np.arange(waves)))

    @property
    def correlation(self) -> float:
        return self.rho


@dataclass(frozen=True, eq=False)
class Unstructured(Working):
    timed = True
    MOST_WAVES: ClassVar[int] = 30
    R: Matrix = field(default_factory=lambda: np.eye(0))

    def moments(self, panel: Panel, block: Block, r: Vector) -> tuple[Matrix, Matrix]:
        root = np.sqrt(block.weight)
        residuals, weights = panel.wide(np.array([root * r, root]))
        return residuals.T @ residuals, weights.T @ weights

    def estimated(self, moments: Any, variance: float) -> Working | None:
        products, pairs = moments
        means = np.divide(products, pairs, out=np.zeros(pairs.shape), where=pairs > 0)
        # Where the variance changes over time a common one can give no correlation matrix, but the waves' own can.
        for sd in (np.full(len(means), np.sqrt(variance)), np.sqrt(np.maximum(np.diag(means), 1e-300))):
            R = means / np.outer(sd, sd)
            np.fill_diagonal(R, 1)
            if np.linalg.eigvalsh(R)[0] > 1e-6:
                return Unstructured(R)
        return None

    def solve(self, panel: Panel, block: Block, totals: Matrix) -> Matrix:
        seen, which = panel.patterns
        inverses = np.linalg.inv(np.where(seen[:, :, None] * seen[:, None, :], self.R, np.eye(panel.waves)))
        solved = inverses[which] @ panel.wide(totals).transpose(1, 2, 0)
        return np.asarray(solved[panel.group, panel.wave].T)

    def matrix(self, waves: int) -> Matrix:
        return self.R


WORKING: Mapping[str, type[Working]] = {
    "independence": Independence,
    "exchangeable": Exchangeable,
    "ar1": Autoregressive,
    "unstructured": Unstructured,
}
