"""Totals of row vectors by sampling unit, added across blocks before anything is squared."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy from scipy import sparse

from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.row_vectors import RowVectors
from ogive.sources.source import Source
from ogive.variables.block import Block

# Each row's contribution to some totals, before its weight.
type Influence = Callable[[Block], RowVectors]
_NARROW = 8


def renumbered(codes: Codes, size: int) -> tuple[Codes, Codes]:
    """The codes that occur, in order, and each row's position among them."""
    if size > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[codes] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1).take(codes)


def _entries(vectors: RowVectors, weight: Vector) -> list[tuple[Codes, Vector]] | None:
    """The place and weighted value of each row's few entries, if the vectors are indicators of groups."""
    entries = []
    for piece in vectors.pieces:
        matrix = piece.matrix
        if len(matrix.packs) != 1 or len(matrix.numbers) or matrix.constant is not None:
            return None
        (pack,) = matrix.packs
        if (cells := pack.expansion.own_cells) is None or len(cells) != pack.expansion.cells:
            return None
        places = (piece.start + pack.columns)[np.argsort(cells)]
        entries.append((places.take(pack.codes), pack.scaled(piece.weighted(weight))))
    return entries


def unit_totals(
    blocks: Source[Block], influence: Influence, units: Callable[[Block], Codes], size: int
) -> Matrix:
    """The weighted total for each unit: (size, width). Each block returns the smallest form of its part."""

    def one(block: Block) -> tuple[int, Codes | slice, Matrix | Sequence[tuple[Any, Vector]]]:
        vectors, codes = influence(block), units(block)
        if size * vectors.width <= 4 * block.n:
            return vectors.width, slice(None), vectors.totals(codes, size, block.weight)
        if entries := _entries(vectors, block.weight):
            return vectors.width, codes, entries
        if vectors.width <= _NARROW and 4 * np.count_nonzero(np.diff(codes)) > block.n:  # scattered units
            return vectors.width, codes, list(enumerate(vectors.dense() * block.weight))
        present, local = renumbered(codes, size)
        part = vectors.totals(local, len(present), block.weight)
        return vectors.width, present if len(present) < size else slice(None), part

    total = np.zeros((0, 0))
    for width, where, part in blocks.each(one):
        if not len(total):
            total = np.zeros((size, width))
        if isinstance(part, list):
            starts = np.asarray(where, np.intp) * width
            for places, values in part:
                np.add.at(total.reshape(-1), starts + places, values)
        else:
            total[where] += part
    return total


def product(A: Matrix, B: Matrix) -> Matrix:
    """A B, quickly where A is large and nearly all zeros, as it is for the means of many groups."""
    if min(A.shape) < 300 or np.count_nonzero(A) > A.size / 50:
        found: Matrix = A @ B
        return found
    return np.asarray(sparse.csr_array(A) @ B)


def sandwich(J: Matrix, V: Matrix) -> Matrix:
    """J V J' for a symmetric V."""
    return product(J, product(J, V).T)
