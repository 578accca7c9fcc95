"""A vector for each row, kept as model matrices times row multipliers: scores, gradients, influence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.coded import CodedMatrix


@dataclass(frozen=True, eq=False)
class Piece:
    """Row i of `matrix`, times by[i], placed from position `start`."""

    matrix: CodedMatrix
    by: Vector | float
    start: int = 0

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.matrix.width)

    def weighted(self, w: Vector | float) -> Vector:
        product = np.multiply(self.by, w)
        return product if product.shape == (self.matrix.n,) else np.broadcast_to(product, (self.matrix.n,))


@dataclass(frozen=True, eq=False)
class RowVectors:
    """Row i's vector u_i, of length `width`, is the sum of the pieces."""

    width: int
    pieces: Sequence[Piece]

    @staticmethod
    def of(values: Matrix, by: Vector | float = 1.0) -> RowVectors:
        """Vectors written out as (width, n)."""
        return RowVectors(len(values), [Piece(CodedMatrix.of(values), by)])

    def times(self, w: Vector | float) -> RowVectors:
        return RowVectors(self.width, [replace(piece, by=piece.by * w) for piece in self.pieces])

    def beside(self, other: RowVectors) -> RowVectors:
        """Each row's two vectors, end to end."""
        moved = [replace(piece, start=piece.start + self.width) for piece in other.pieces]
        return RowVectors(self.width + other.width, [*self.pieces, *moved])

    def total(self, w: Vector | float = 1.0) -> Vector:
        """The sum of w_i u_i."""
        total = np.zeros(self.width)
        for piece in self.pieces:
            total[piece.span] += piece.matrix.transposed_dot(piece.weighted(w))
        return total

    def totals(self, groups: Codes, size: int, w: Vector | float = 1.0) -> Matrix:
        """The sum of w_i u_i within each group: (size, width)."""
        total, groups = np.zeros((size, self.width)), groups.astype(np.intp, copy=False)
        for piece in self.pieces:
            total[:, piece.span] += piece.matrix.totals(piece.weighted(w), groups, size)
        return total

    def gram(self, w: Vector | float = 1.0) -> Matrix:
        """The sum of w_i u_i u_i'."""
        total = np.zeros((self.width, self.width))
        for i, a in enumerate(self.pieces):
            total[a.span, a.span] += a.matrix.gram(a.weighted(a.by * w))
            for b in self.pieces[:i]:
                block = a.matrix.cross(b.matrix, a.weighted(b.by * w))
                total[a.span, b.span] += block
                total[b.span, a.span] += block.T
        return total

    def dot(self, b: Vector) -> Vector:
        """u_i'b for each row."""
        return reduce(np.add, (piece.by * piece.matrix.dot(b[piece.span]) for piece in self.pieces))

    def dense(self, rows: slice | Codes = slice(None)) -> Matrix:
        """Some rows' vectors written out, as (width, rows)."""
        blocks = [
            piece.matrix.dense(rows) * np.broadcast_to(piece.by, (piece.matrix.n,))[rows]
            for piece in self.pieces
        ]
        total = np.zeros((self.width, blocks[0].shape[1]))
        for piece, block in zip(self.pieces, blocks):
            total[piece.span] += block
        return total

    def quadratic(self, V: Matrix) -> Vector:
        """u_i' V u_i for each row."""
        first, *others = self.pieces
        if not others:
            return first.by**2 * first.matrix.forms(first.matrix, V[first.span, first.span])
        # Several pieces would each meet every other, which costs more than writing the vectors out.
        n, step = first.matrix.n, max(500_000 // max(self.width, 1), 16)
        chunks = (self.dense(slice(start, start + step)) for start in range(0, max(n, 1), step))
        return np.concatenate([np.einsum("jn,jn->n", V @ u, u) for u in chunks])
