"""How a block's rows fall into groups.

A cell is the rows that share every group, and so share all Q of their random effects. Values for the effects
are held either by level, as a list of (q, ..., groups), or by cell, as one (Q, ..., cells).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations

import numpy as np

from ogive.inference.sums import renumbered
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by


@dataclass(frozen=True, eq=False)
class Index:
    """The group of each item. Every group from 0 to size - 1 has one."""

    codes: Codes
    size: int

    @staticmethod
    def of(keys: Sequence[tuple[Codes, int]]) -> Index:
        """The combinations of several codes (each with its range) that occur, in order."""

        def refined(index: Index, key: tuple[Codes, int]) -> Index:
            present, codes = renumbered(index.codes * key[1] + key[0], index.size * key[1])
            return Index(codes, len(present))

        return reduce(refined, keys, Index(np.zeros(len(keys[0][0]), np.intp), 1))

    @cached_property
    def first(self) -> Codes:
        """The first item of each group."""
        first = np.zeros(self.size, np.intp)
        first[self.codes[::-1]] = np.arange(len(self.codes))[::-1]
        return first

    @cached_property
    def _in_order(self) -> bool:
        return bool(np.all(self.codes[1:] >= self.codes[:-1]))

    @property
    def _trivial(self) -> bool:
        return self.size == len(self.codes) and self._in_order

    def total(self, values: Matrix) -> Matrix:
        """From (..., items) to (..., groups)."""
        if self._trivial:
            return values
        if self._in_order and len(self.codes) > 4 * self.size:
            return np.add.reduceat(values, self.first, axis=-1)
        flat = values.reshape(-1, len(self.codes))
        return np.array([sum_by(self.codes, v, self.size) for v in flat]).reshape(*values.shape[:-1], -1)

    def spread(self, values: Matrix) -> Matrix:
        """From (..., groups) to (..., items)."""
        return values if self._trivial else values.take(self.codes, axis=-1)

    def pick(self, values: Matrix) -> Matrix:
        """The same way as `total`, for values that are constant within groups."""
        return values if self._trivial else values.take(self.first, axis=-1)

    def leaders(self) -> Codes:
        """For each item, the first of its group."""
        return self.first.take(self.codes)


def weighted(values: Matrix, weight: Vector | float) -> Matrix:
    """The product, without a pass over the values where the weight is the scalar 1."""
    return values if isinstance(weight, float) and weight == 1.0 else values * weight


@dataclass(frozen=True, eq=False)
class Grouping:
    """The cells' groups at each level: the outermost first, or if they are crossed the most numerous last.

    A group of weight w stands for w independent copies of itself, within each copy of the group above it.
    Crossed groups have none above them, and those that are linked have the same weight.
    """

    groups: Sequence[Index]
    spans: Sequence[slice]  # of each level's effects among the Q
    weights: Sequence[Vector]
    crossed: bool

    @staticmethod
    def joined(parts: Sequence[Grouping]) -> Grouping:
        """Of several blocks, which share no group."""
        groups = []
        for level in zip(*(part.groups for part in parts)):
            starts = np.cumsum([0, *(index.size for index in level)])
            groups.append(Index(np.concatenate([i.codes + s for i, s in zip(level, starts)]), starts[-1]))
        weights = [np.concatenate(level) for level in zip(*(part.weights for part in parts))]
        return Grouping(groups, parts[0].spans, weights, parts[0].crossed)

    @cached_property
    def parents(self) -> dict[int, Index]:
        """For each nested level but the first, the group above each of its groups."""
        pairs = enumerate(zip(self.groups, self.groups[1:]), 1)
        return {level: Index(above.codes[own.first], above.size) for level, (above, own) in pairs}

    @cached_property
    def copies(self) -> list[Vector]:
        """Of each group, in all."""
        copies = list(self.weights)
        for level, parent in () if self.crossed else self.parents.items():
            copies[level] = copies[level] * parent.spread(copies[level - 1])
        return copies

    @cached_property
    def cell_copies(self) -> Vector:
        return self.groups[-1].spread(self.copies[-1])

    @cached_property
    def reach(self) -> list[Vector | float]:
        """For each level, the copies of each cell in one copy of its group."""
        reach: list[Vector | float] = [1.0]
        for index, weight in zip(self.groups[:0:-1], self.weights[:0:-1]):
            reach.insert(0, 1.0 if self.crossed else index.spread(weight) * reach[0])
        return reach

    @cached_property
    def shares(self) -> Matrix:
        """What divides each effect's prior among its cells, so that `collect` counts it once: (Q, cells)."""
        ones = self.gather(self.collect(np.ones((self.spans[-1].stop, len(self.cell_copies)))))
        return 1 / ones

    def collect(self, cells: Matrix) -> list[Matrix]:
        """Totals over one copy of each group."""
        return [i.total(weighted(cells[s], r)) for i, s, r in zip(self.groups, self.spans, self.reach)]

    def gather(self, levels: Sequence[Matrix]) -> Matrix:
        """Each cell's groups' values."""
        parts = [index.spread(values) for index, values in zip(self.groups, levels)]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def squares(self, levels: Sequence[Matrix]) -> Matrix:
        """Each cell's products of its groups' values (q, m, groups), totalled over the m columns: (Q, Q, cells)."""
        size, cells = self.spans[-1].stop, len(self.cell_copies)
        found, step = np.empty((size, size, cells)), max(50_000 // (size * levels[0].shape[1]), 16)
        for index, span, values in zip(self.groups, self.spans, levels):
            found[span, span] = index.spread(np.einsum("amg,bmg->abg", values, values))
        for j, k in combinations(range(len(levels)), 2):
            a, b = (np.ascontiguousarray(levels[level].transpose(2, 0, 1)) for level in (j, k))
            for run in (slice(start, start + step) for start in range(0, cells, step)):
                own = a.take(self.groups[j].codes[run], axis=0), b.take(self.groups[k].codes[run], axis=0)
                found[self.spans[j], self.spans[k], run] = np.einsum("cam,cbm->abc", *own)
            found[self.spans[k], self.spans[j]] = found[self.spans[j], self.spans[k]].swapaxes(0, 1)
        return found

    def inner(self, left: Sequence[Matrix], right: Sequence[Matrix]) -> Matrix:
        """The weighted total over all effects of the products of two sets of columns, each (q, m, groups)."""
        products = [(a * w) @ b.T for x, y, w in zip(left, right, self.copies) for a, b in zip(x, y)]
        total: Matrix = np.sum(products, axis=0)
        return total
