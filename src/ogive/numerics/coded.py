"""Model matrices that keep factors as integer codes, and the few products that estimators need.

Products over the rows use np.dot, which lets other threads run. The @ operator does not when its result is small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by

MAX_PAIR_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Expansion:
    """Which columns are 1 in each cell of a packed factor: the pairs (cell, column)."""

    cells: int
    cell: Codes
    column: Codes  # numbered from 0 to width - 1
    width: int

    @staticmethod
    def identity(size: int) -> Expansion:
        return Expansion(size, np.arange(size), np.arange(size), size)

    @cached_property
    def matrix(self) -> Matrix:
        matrix = np.zeros((self.cells, self.width))
        matrix[self.cell, self.column] = 1
        return matrix

    @cached_property
    def own_cells(self) -> Codes | None:
        """Each column's cell, if columns and cells pair off, as they do in any single factor."""
        paired = len(self.cell) == self.width and len(np.unique(self.cell)) == self.width
        return self.cell[np.argsort(self.column)] if paired else None

    def to_columns(self, table: Matrix) -> Matrix:
        """Turn totals by cell, on the last axis, into totals by column."""
        return table @ self.matrix if self.own_cells is None else table[..., self.own_cells]

    def by_cell(self, table: Matrix) -> Matrix:
        """From a row for each column to a row for each cell: the total over the columns that are 1 there."""
        if self.own_cells is None:
            return np.asarray(np.dot(self.matrix, table))
        found = np.zeros((self.cells, table.shape[1]))
        found[self.own_cells] = table
        return found

    def to_cells(self, coefficients: Vector) -> Vector:
        return sum_by(self.cell, coefficients[self.column], self.cells)


@dataclass(frozen=True, eq=False)
class Pack:
    """Dummy columns of one or several factors, each optionally multiplied by the same number."""

    codes: Codes  # (n,) the cell of each row
    expansion: Expansion
    columns: Codes  # where they stand in the matrix
    times: Vector | None = None

    def scaled(self, v: Vector) -> Vector:
        return v if self.times is None else v * self.times

    def transposed_dot(self, v: Vector) -> Vector:
        return self.expansion.to_columns(sum_by(self.codes, self.scaled(v), self.expansion.cells))

    def totals(self, v: Vector, groups: Codes, size: int) -> Matrix:
        """Column totals of v for each group: (size, width)."""
        expansion, cells = self.expansion, self.expansion.cells
        if size * cells <= MAX_PAIR_CELLS and size * cells <= 4 * len(v) + size * expansion.width:
            table = sum_by(groups * cells + self.codes, self.scaled(v), size * cells)
            return expansion.to_columns(table.reshape(size, cells))
        # With many small groups the table of groups by cells is nearly empty: go straight to columns.
        order = np.argsort(expansion.cell, kind="stable")
        cell, column = expansion.cell[order], expansion.column[order]
        slot = np.arange(len(cell)) - np.searchsorted(cell, cell)
        slots = np.full((slot.max(initial=0) + 1, cells), expansion.width)
        slots[slot, cell] = column
        width = expansion.width + 1
        table, starts, scaled = np.zeros(size * width), groups * width, np.asarray(self.scaled(v), float)
        for own in slots:
            np.add.at(table, starts + own.take(self.codes), scaled)
        return table.reshape(size, width)[:, :-1]


@dataclass(frozen=True, eq=False)
class CodedMatrix:
    """An n by `width` matrix X: numeric columns, packs of dummies, and perhaps a constant."""

    n: int
    width: int
    numbers: Matrix  # (q, n)
    number_columns: Codes
    packs: Sequence[Pack] = ()
    constant: int | None = None  # the column of ones

    @staticmethod
    def of(numbers: Matrix) -> CodedMatrix:
        """Plain columns, given as (q, n)."""
        return CodedMatrix(numbers.shape[1], len(numbers), numbers, np.arange(len(numbers)))

    @staticmethod
    def ones(n: int) -> CodedMatrix:
        return CodedMatrix(n, 1, np.empty((0, n)), np.arange(0), constant=0)

    @staticmethod
    def indicators(codes: Codes, size: int) -> CodedMatrix:
        """A dummy for each code from 0 to size - 1."""
        pack = Pack(codes.astype(np.intp, copy=False), Expansion.identity(size), np.arange(size))
        return CodedMatrix(len(codes), size, np.empty((0, len(codes))), np.arange(0), [pack])

    def dot(self, b: Vector) -> Vector:
        """X b."""
        shift = 0.0 if self.constant is None else b[self.constant]
        total = np.dot(b[self.number_columns], self.numbers) if len(self.numbers) else np.zeros(self.n)
        for pack in self.packs:
            table = pack.expansion.to_cells(b[pack.columns])
            if pack.times is None:
                table, shift = table + shift, 0.0
            total += pack.scaled(table.take(pack.codes, mode="wrap"))
        return total + shift if shift else total

    def transposed_dot(self, v: Vector) -> Vector:
        """X'v."""
        total = np.zeros(self.width)
        total[self.number_columns] = np.dot(self.numbers, v)
        for pack in self.packs:
            total[pack.columns] += pack.transposed_dot(v)
        if self.constant is not None:
            total[self.constant] = v.sum()
        return total

    def totals(self, v: Vector, groups: Codes, size: int) -> Matrix:
        """X'v within each group: (size, width)."""
        total = np.zeros((size, self.width))
        for column, number in zip(self.number_columns, self.numbers):
            total[:, column] = sum_by(groups, number * v, size)
        for pack in self.packs:
            total[:, pack.columns] += pack.totals(v, groups, size)
        if self.constant is not None:
            total[:, self.constant] = sum_by(groups, v, size)
        return total

    def gram(self, w: Vector) -> Matrix:
        """X' diag(w) X."""
        half = np.zeros((self.width, self.width))  # each pair of parts once, and half of each diagonal block
        weighted, numeric = self.numbers * w, self.number_columns
        half[numeric[:, None], numeric] = 0.5 * np.dot(weighted, self.numbers.T)
        margins = np.zeros(self.width)
        margins[numeric] = weighted.sum(axis=1)
        for i, pack in enumerate(self.packs):
            expansion, scaled = pack.expansion, pack.scaled(w)
            cells = sum_by(pack.codes, scaled, expansion.cells)
            margins[pack.columns] += expansion.to_columns(cells)
            squares = cells if pack.times is None else sum_by(pack.codes, pack.scaled(scaled), len(cells))
            if expansion.own_cells is not None:
                half[pack.columns, pack.columns] += 0.5 * expansion.to_columns(squares)
            else:
                block = (expansion.matrix.T * squares) @ expansion.matrix
                half[pack.columns[:, None], pack.columns] += 0.5 * block
            for column, number in zip(numeric, weighted):
                half[column, pack.columns] += pack.transposed_dot(number)
            for other in self.packs[:i]:
                half[other.columns[:, None], pack.columns] += _cross(other, pack, w)
        if self.constant is not None:
            margins[self.constant] = 0.5 * w.sum()
            half[self.constant] += margins
        return half + half.T

    def cross(self, other: CodedMatrix, w: Vector) -> Matrix:
        """X' diag(w) Z."""
        if other is self:
            return self.gram(w)
        if other.packs and not self.packs:
            return other.cross(self, w).T
        total = np.zeros((self.width, other.width))
        if other.constant is not None:
            total[:, other.constant] = self.transposed_dot(w)
        weighted = other.numbers * w
        total[self.number_columns[:, None], other.number_columns] = np.dot(self.numbers, weighted.T)
        for column, number in zip(other.number_columns, weighted):
            for pack in self.packs:
                total[pack.columns, column] += pack.transposed_dot(number)
            if self.constant is not None:
                total[self.constant, column] = number.sum()
        for theirs in other.packs:
            for column, number in zip(self.number_columns, self.numbers):
                total[column, theirs.columns] += theirs.transposed_dot(number * w)
            for pack in self.packs:
                total[pack.columns[:, None], theirs.columns] += _cross(pack, theirs, w)
            if self.constant is not None:
                total[self.constant, theirs.columns] += theirs.transposed_dot(w)
        return total

    def forms(self, other: CodedMatrix, V: Matrix) -> Vector:
        """x'Vz for each row's x and z."""
        cells = [max((pack.expansion.cells for pack in matrix.packs), default=0) for matrix in (self, other)]
        if cells[0] * cells[1] >= min(self.n * self.width, MAX_PAIR_CELLS):  # tables would outweigh the rows
            parts = (np.einsum("jn,jn->n", V.T @ self.dense(at), other.dense(at)) for at in self.chunks())
            return np.concatenate([np.zeros(0), *parts])
        total = np.zeros(self.n)
        for (ours, left), (theirs, right) in product(self._factored(), other._factored()):
            table = V[ours][:, theirs]
            if isinstance(left, Pack):
                table = left.expansion.by_cell(table)
            if isinstance(right, Pack):
                table = right.expansion.by_cell(table.T).T
            total += _joined(left, table, right)
        return total

    def _factored(self) -> Iterator[tuple[Codes, Pack | Matrix]]:
        """Its numbers with any constant, and then each pack, with their columns."""
        if self.constant is not None:
            yield np.r_[self.number_columns, self.constant], np.r_[self.numbers, np.ones((1, self.n))]
        elif len(self.numbers):
            yield self.number_columns, self.numbers
        yield from ((pack.columns, pack) for pack in self.packs)

    def dense(self, rows: slice | Codes = slice(None)) -> Matrix:
        """Some rows of X written out, as (width, rows)."""
        numbers = self.numbers[:, rows]
        matrix = np.zeros((self.width, numbers.shape[1]))
        matrix[self.number_columns] = numbers
        for pack in self.packs:
            expansion, codes = pack.expansion, pack.codes[rows]
            own = expansion.own_cells
            dummies = expansion.matrix.T[:, codes] if own is None else own[:, None] == codes
            matrix[pack.columns] += dummies if pack.times is None else dummies * pack.times[rows]
        if self.constant is not None:
            matrix[self.constant] = 1
        return matrix

    def chunks(self, cells: int = 500_000) -> list[slice]:
        """Runs of rows that are small enough to write out densely."""
        step = max(cells // max(self.width, 1), 16)
        return [slice(start, start + step) for start in range(0, self.n, step)]


def _cross(a: Pack, b: Pack, w: Vector) -> Matrix:
    return a.expansion.to_columns(b.totals(a.scaled(w), a.codes, a.expansion.cells).T).T


def _joined(left: Pack | Matrix, table: Matrix, right: Pack | Matrix) -> Vector:
    """For each row, left' table right, where a pack picks its cell's row or column."""
    if not isinstance(left, Pack):
        if isinstance(right, Pack):
            return _joined(right, table.T, left)
        return np.asarray(np.einsum("jn,jn->n", np.dot(table.T, left), right))
    if isinstance(right, Pack):
        return left.scaled(right.scaled(table.take(left.codes * table.shape[1] + right.codes)))
    return left.scaled(np.einsum("nj,jn->n", table.take(left.codes, axis=0), right))
