"""A sparse matrix of cells by parameters, in which every cell has the same few places for an entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
lazy from scipy import sparse

from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix, Expansion, Pack

_CHUNK = 2_000_000  # entries in a temporary array
_BLAS_GAIN = 150  # about so many multiplications in BLAS cost as much as one scattered addition


@dataclass(frozen=True, eq=False)
class Slots:
    """Row c of X has value[k, c] in column index[k, c], for each slot k. A term usually takes one slot."""

    index: Codes  # (slots, cells)
    value: Matrix
    width: int

    @staticmethod
    def of(index: Codes, width: int, value: Vector | float = 1.0) -> Slots:
        """One slot, which is empty where the index is negative."""
        if not width:
            return Slots(np.zeros((0, len(index)), np.intp), np.zeros((0, len(index))), 0)
        return Slots(np.maximum(index, 0)[None], np.where(index >= 0, value, 0.0)[None], width)

    @staticmethod
    def beside(parts: Sequence[Slots]) -> Slots:
        """The matrices side by side."""
        starts = [0, *accumulate(part.width for part in parts)]
        return Slots.added([part.placed(start, starts[-1]) for part, start in zip(parts, starts)])

    @staticmethod
    def added(parts: Sequence[Slots]) -> Slots:
        index, value = np.concatenate([p.index for p in parts]), np.concatenate([p.value for p in parts])
        return Slots(index, value, parts[0].width)

    def placed(self, start: int, width: int) -> Slots:
        """The same columns within a wider matrix."""
        return Slots(self.index + start, self.value, int(width))

    def times(self, by: Vector | float) -> Slots:
        return Slots(self.index, self.value * by, self.width)

    def crossed(self, other: Slots) -> Slots:
        """The product of each column with each of the other's, which run fastest."""
        cells = self.index.shape[1]
        index = (self.index[:, None] * other.width + other.index).reshape(-1, cells)
        return Slots(index, (self.value[:, None] * other.value).reshape(-1, cells), self.width * other.width)

    def take(self, cells: Codes | slice) -> Slots:
        return Slots(self.index[:, cells], self.value[:, cells], self.width)

    def dot(self, b: Vector) -> Vector:
        """X b."""
        found: Vector = np.einsum("kc,kc->c", self.value, b[self.index])
        return found

    def transposed_dot(self, v: Vector) -> Vector:
        """X'v."""
        return sum_by(self.index.ravel(), (self.value * v).ravel(), self.width)

    def dense(self) -> Matrix:
        """X written out, for a few cells or few parameters."""
        cells = self.index.shape[1]
        places = self.index + self.width * np.arange(cells)
        return sum_by(places.ravel(), self.value.ravel(), cells * self.width).reshape(cells, self.width)

    def _chunks(self, each: int) -> list[slice]:
        step = max(_CHUNK // max(each, 1), 1)
        return [slice(start, start + step) for start in range(0, self.index.shape[1], step)]

    def cross(self, other: Slots, w: Vector) -> Matrix:
        """X' diag(w) Z."""
        pairs, size = len(self.index) * len(other.index), self.width * other.width
        written_out = size <= _BLAS_GAIN * pairs
        total = np.zeros((self.width, other.width))
        for run in self._chunks(self.width + other.width if written_out else pairs):
            a, b = self.take(run), other.take(run)
            if written_out:
                X = a.dense()
                total += (X.T * w[run]) @ (X if other is self else b.dense())
            else:
                both = a.times(w[run]).crossed(b)
                total += sum_by(both.index.ravel(), both.value.ravel(), size).reshape(total.shape)
        return total

    def gram(self, w: Vector) -> Matrix:
        """X' diag(w) X."""
        if self.width**2 <= _BLAS_GAIN * len(self.index) ** 2:
            return self.cross(self, w)
        half, pairs = np.zeros(self.width**2), len(self.index) ** 2 // 2
        for run in self._chunks(pairs):
            index, value = self.index[:, run], self.value[:, run]
            for k in range(len(index)):
                entries = value[k:] * (value[k] * w[run])
                entries[0] /= 2
                np.add.at(half, (index[k] * self.width + index[k:]).ravel(), entries.ravel())
        square = half.reshape(self.width, self.width)
        return square + square.T

    def quadratic(self, V: Matrix) -> Vector:
        """x'Vx for each cell."""
        runs = (self.take(run) for run in self._chunks(len(self.index) ** 2))
        return np.concatenate([run.crossed(run).dot(V.ravel()) for run in runs])

    def for_rows(self, cell: Codes) -> CodedMatrix:
        """The row of X for each respondent's cell."""
        packs = []
        for index, value in zip(self.index, self.value):
            columns = np.arange(index.min(), index.max() + 1)
            packs.append(
                Pack((index - columns[0])[cell], Expansion.identity(len(columns)), columns, value[cell])
            )
        return CodedMatrix(len(cell), self.width, np.empty((0, len(cell))), np.arange(0), packs)


@dataclass(frozen=True, eq=False)
class _Numbers(Expansion):
    """An expansion whose entries are any numbers."""

    numbers: Matrix

    @property
    def matrix(self) -> Matrix:
        return self.numbers

    @property
    def own_cells(self) -> None:
        return None

    def to_cells(self, coefficients: Vector) -> Vector:
        found: Vector = self.numbers @ coefficients
        return found


class _NumbersPack(Pack):
    def totals(self, v: Vector, groups: Codes, size: int) -> Matrix:
        if self.expansion.cells == 1:
            return sum_by(groups, v, size)[:, None] * self.expansion.matrix
        table = sparse.csr_array((v, (groups, self.codes)), shape=(size, self.expansion.cells))
        return np.asarray(table @ self.expansion.matrix)


def looked_up(table: Matrix, cell: Codes) -> CodedMatrix:
    """The row of a dense table for each respondent's cell, without writing them out."""
    (cells, width), none = table.shape, np.arange(0)
    pack = _NumbersPack(cell, _Numbers(cells, none, none, width, table), np.arange(width))
    return CodedMatrix(len(cell), width, np.empty((0, len(cell))), none, [pack])
