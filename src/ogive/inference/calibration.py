"""Weights scaled to known population totals: post-stratification (one margin) and raking (several)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
lazy from scipy import sparse

from ogive.errors import ConvergenceError, DesignError, listed
from ogive.inference.replicates import Replicates, Weights
from ogive.inference.units import Units
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.numerics.row_vectors import RowVectors
from ogive.sources.progress import track
from ogive.sources.source import Rows, Source
from ogive.variables.block import Block
from ogive.variables.lookup import Lookup

_MOST_SWEEPS = 2000
_BATCH = 64  # replicates whose weights are held at once


@dataclass(frozen=True, eq=False)
class Margin:
    title: str
    names: Sequence[str]  # of its categories
    targets: Vector
    category: Codes  # of each cell


@dataclass(frozen=True, eq=False)
class Cells:
    """The combinations of the margins' categories that the sample holds."""

    table: pl.DataFrame
    margins: Sequence[Margin]

    def renamed(self, names: Mapping[str, str]) -> Cells:
        return replace(self, table=self.table.rename(dict(names), strict=False))

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.table)

    def find(self, block: Block) -> Codes:
        return block.columns.remember("calibration cell", (), lambda: self.lookup.find(block.frame))

    def rake(self, totals: Vector, whose: str = "The sample") -> list[Vector]:
        """A multiplier for each category, by iterative proportional fitting (Deming and Stephan 1940)."""
        multipliers: list[Vector] = [np.ones(len(margin.targets)) for margin in self.margins]
        fitted = totals.copy()
        for _ in range(_MOST_SWEEPS):
            gap = 0.0
            for margin, multiplier in zip(self.margins, multipliers):
                reached = sum_by(margin.category, fitted, len(multiplier))
                if not (reached > 0).all():
                    raise DesignError(
                        f"{whose} has no weight in the category {margin.names[int(reached.argmin())]} of "
                        f"{margin.title}, so it cannot reach that total. Merge small categories with "
                        "data.recode(), and their totals too."
                    )
                step = margin.targets / reached
                multiplier *= step
                fitted *= step[margin.category]
                gap = max(gap, np.abs(step - 1).max())
            if gap < 1e-11:
                return multipliers
            if max(multiplier.max() for multiplier in multipliers) > 1e100:
                break
        raise ConvergenceError(
            f"{whose} cannot be raked to all of {listed(margin.title for margin in self.margins)}: the "
            "totals ask for combinations of categories that it lacks. Merge small categories, or leave a "
            "margin out."
        )

    def factors(self, multipliers: Sequence[Matrix], cells: Codes | slice = slice(None)) -> Matrix:
        """The product of the margins' multipliers for these cells, on the last axis."""
        product, *rest = (m.take(margin.category[cells], -1) for m, margin in zip(multipliers, self.margins))
        for other in rest:
            product *= other
        return product


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibrated total varies as the total of the residuals from a regression on the margins' categories.

    A row outside a subpopulation has a residual too, so what the variance needs of all rows is kept here.
    """

    cells: Cells
    rows: Rows | None  # those calibrated, with the design's columns
    factors: Vector  # of each cell
    # With x a row's dummies, w its new weight and d its old one; these are sparse matrices.
    dummies: Any  # x for each cell
    inverse: Any  # of the total of d x x'
    by_unit: Any  # the total of w x in each row of the units' table
    squares: Any  # (strata, cells): the total of w squared, where rows are the units

    @staticmethod
    def of(cells: Cells, rows: Rows, blocks: Source[Block], units: Units) -> Calibration:
        shape = units.table.height, cells.table.height

        def tables(block: Block) -> tuple[Any, ...]:
            places = units.find(block), cells.find(block)
            squares = sparse.csr_array(shape if units.psu else (block.weight**2, places), shape)
            return sparse.csr_array((block.weight, places), shape), squares

        weights, squares = blocks.sum(tables)
        before = weights.sum(axis=0)
        factors = cells.factors(cells.rake(before))
        dummies = sparse.hstack(
            [sparse.eye_array(len(m.targets), format="csr")[m.category] for m in cells.margins], format="csr"
        )
        gram = dummies.T @ sparse.diags_array(before) @ dummies
        inverse: Any = sparse.diags_array(1 / gram.diagonal())
        if len(cells.margins) > 1:
            scale = np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
            inverse = np.linalg.pinv(gram.toarray() / scale, 1e-11, hermitian=True) / scale
        after = sparse.diags_array(factors)
        return Calibration(
            cells, rows, factors, dummies, inverse, weights @ after @ dummies, squares @ after @ after
        )

    def __getstate__(self) -> dict[str, Any]:
        """What travels to other machines with a function: never the rows."""
        return self.__dict__ | {"rows": None}

    def renamed(self, names: Mapping[str, str]) -> Calibration:
        rows = self.rows and self.rows.select({name: names.get(name, name) for name in self.rows.schema})
        return replace(self, cells=self.cells.renamed(names), rows=rows)

    @property
    def calibrated_rows(self) -> Rows:
        if self.rows is None:
            raise DesignError(
                "This design was pickled without its rows. Call .replicate() before pickling it."
            )
        return self.rows

    @property
    def members(self) -> Mask:
        return np.asarray(self.by_unit.sum(axis=1) > 0)

    def cross(self, block: Block, vectors: RowVectors, weight: Vector) -> Matrix:
        """The weighted total of x u' over the block's rows."""
        cell = self.cells.find(block)
        return np.vstack(
            [vectors.totals(m.category[cell], len(m.targets), weight) for m in self.cells.margins]
        )

    def gram(self, multiplier: Vector) -> Any:
        """The total of w^2 x x', each row's times its stratum's multiplier."""
        return self.dummies.T @ self.dummies.multiply((multiplier @ self.squares)[:, None])

    def recalibrated(self, replicates: Replicates, blocks: Source[Block]) -> Recalibrated:
        """`blocks` are the calibrated rows under their old weights."""
        cells, every, found = self.cells, range(len(replicates.scales)), []
        for start in track(every[::_BATCH], "Calibrating replicates"):
            batch = every[start : start + _BATCH]
            totals = _cell_totals(cells, replicates.weights(batch), blocks)
            found += [cells.rake(row, f"Replicate {r + 1}") for r, row in zip(batch, totals)]
        return Recalibrated(
            name=replicates.name,
            scales=replicates.scales,
            mse=replicates.mse,
            df=replicates.df,
            columns=replicates.columns,
            base=replicates,
            cells=cells,
            factors=self.factors,
            multipliers=[np.array(margin) for margin in zip(*found)],
        )


def _cell_totals(cells: Cells, weights: Weights, blocks: Source[Block]) -> Matrix:
    return blocks.sum(lambda b: np.array([sum_by(cells.find(b), w, cells.table.height) for w in weights(b)]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Recalibrated(Replicates):
    """Replicates that each meet the population's totals."""

    base: Replicates
    cells: Cells
    factors: Vector  # the full sample's
    multipliers: Sequence[Matrix]  # for each margin, (replicates, categories)

    def weights(self, which: range) -> Weights:
        base, multipliers = self.base.weights(which), [m[which] for m in self.multipliers]

        def rows(block: Block, run: slice) -> Matrix:
            cell = self.cells.find(block)
            weights = self.cells.factors([m[run] for m in multipliers], cell)
            weights *= base.rows(replace(block, weight=block.weight / self.factors[cell]), run)
            return weights

        return Weights(rows)

    def renamed(self, names: Mapping[str, str]) -> Recalibrated:
        base = self.base.renamed(names)
        return replace(self, base=base, columns=base.columns, cells=self.cells.renamed(names))
