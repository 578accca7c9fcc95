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


def unit_totals(
    blocks: Source[Block], influence: Influence, units: Callable[[Block], Codes], size: int
) -> Matrix:
    """The weighted total for each unit: (size, width)."""

    def one(block: Block) -> tuple[Codes | slice, Matrix]:
        vectors, codes = influence(block), units(block)
        if size <= block.n // 8:
            return slice(None), vectors.totals(codes, size, block.weight)
        present, local = np.unique(codes, return_inverse=True)
        return present, vectors.totals(local, len(present), block.weight)

    total = np.zeros((0, 0))
    for present, part in blocks.each(one):
        if not len(total):
            total = np.zeros((size, part.shape[1]))
        total[present] += part
    return total
