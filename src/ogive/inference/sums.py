"""Totals of row vectors by sampling unit, added across blocks before anything is squared."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ogive.numerics.arrays import Codes, Matrix
from ogive.numerics.row_vectors import RowVectors
from ogive.sources.source import Source
from ogive.variables.block import Block

# Each row's contribution to some totals, before its weight.
Influence: TypeAlias = Callable[[Block], RowVectors]


def renumbered(codes: Codes, size: int) -> tuple[Codes, Codes]:
    """The codes that occur, in order, and each row's position among them."""
    if size > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[codes] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1).take(codes)


def unit_totals(
    blocks: Source[Block], influence: Influence, units: Callable[[Block], Codes], size: int
) -> Matrix:
    """The weighted total for each unit: (size, width)."""

    def one(block: Block) -> tuple[Codes | slice, Matrix]:
        vectors, codes = influence(block), units(block)
        if size * vectors.width <= 4 * block.n:
            return slice(None), vectors.totals(codes, size, block.weight)
        present, local = renumbered(codes, size)
        return present if len(present) < size else slice(None), vectors.totals(
            local, len(present), block.weight
        )

    total = np.zeros((0, 0))
    for present, part in blocks.each(one):
        if not len(total):
            total = np.zeros((size, part.shape[1]))
        total[present] += part
    return total
