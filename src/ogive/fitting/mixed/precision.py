"""H = I + the total of the cells' matrices: the precision of standardised random effects, given the rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import lapack

from ogive.fitting.mixed.grouping import Grouping
from ogive.numerics.arrays import Codes, Matrix, sum_by
from ogive.numerics.stacks import cholesky, identity, invert_lower, log_diagonal, times, transposed
from ogive.sources.threads import in_order

MOST_CROSSED = 8_000  # effects in the dense part: half a gigabyte for each copy of its matrix
_CHUNK = 250_000
_MOST_PAIRS = 10_000_000


class Precision(ABC):
    log_determinant: float  # weighted by the groups' copies; NaN if H is not positive definite

    @abstractmethod
    def solve(self, right: Sequence[Matrix]) -> list[Matrix]:
        """H^-1 times columns given by level, as (q, m, groups)."""

    @property
    @abstractmethod
    def covariance(self) -> Matrix:
        """The part of H^-1 that belongs to each cell: (Q, Q, cells)."""

    def solve_one(self, right: Sequence[Matrix]) -> list[Matrix]:
        """For one column, as (q, groups)."""
        return [x[:, 0] for x in self.solve([r[:, None] for r in right])]


def factorise(grouping: Grouping, cells: Matrix) -> Precision:
    return (Crossed if grouping.crossed else Nested)(grouping, cells)


class Nested(Precision):
    """Each level is eliminated into the one above it, which fills nothing in."""

    def __init__(self, grouping: Grouping, cells: Matrix) -> None:
        self.grouping, self.log_determinant = grouping, 0.0
        self.inverses: list[Matrix] = []  # each group's covariance, given the effects above it
        self.gains: list[Matrix] = []  # and minus the regression of its effects on those
        for level, own in reversed(list(enumerate(grouping.spans))):
            above = slice(own.start)
            root = cholesky(cells[own, own] + identity(own.stop - own.start))
            self.log_determinant += 2 * float(log_diagonal(root) @ grouping.copies[level])
            half = invert_lower(root)
            self.inverses.insert(0, times(transposed(half), half))
            self.gains.insert(0, times(self.inverses[0], cells[own, above]))
            if level:
                cells = self._raised(level, cells[above, above] - times(cells[above, own], self.gains[0]))

    def _raised(self, level: int, values: Matrix) -> Matrix:
        return self.grouping.parents[level].total(values * self.grouping.weights[level])

    def solve(self, right: Sequence[Matrix]) -> list[Matrix]:
        spans, right = self.grouping.spans, list(right)
        passed: Matrix | float = 0.0
        for level in range(len(spans) - 1, 0, -1):
            passed = self._raised(level, passed + times(transposed(self.gains[level]), right[level]))
            right[level - 1] = right[level - 1] - passed[spans[level - 1]]
            passed = passed[: spans[level - 1].start]
        solved = [times(self.inverses[0], right[0])]
        above = solved[0][:0]
        for level, parent in self.grouping.parents.items():
            above = parent.spread(np.concatenate([above, solved[-1]]))
            solved.append(times(self.inverses[level], right[level]) - times(self.gains[level], above))
        return solved

    @cached_property
    def covariance(self) -> Matrix:
        covariance = self.inverses[0]
        for level, parent in self.grouping.parents.items():
            above = parent.spread(covariance)
            cross = -times(self.gains[level], above)
            covariance = _blocks(
                above, cross, self.inverses[level] - times(cross, transposed(self.gains[level]))
            )
        return covariance


def _blocks(first: Matrix, cross: Matrix, last: Matrix) -> Matrix:
    return np.concatenate([np.hstack([first, transposed(cross)]), np.hstack([cross, last])])


class _Pattern:
    """Where the effects of each cell stand in a crossed precision, which its values never change."""

    def __init__(self, grouping: Grouping) -> None:
        self.index = grouping.groups[-1]
        others = [
            (group, copies)
            for group, copies, span in zip(grouping.groups[:-1], grouping.copies, grouping.spans)
            for _ in range(span.start, span.stop)
        ]
        starts = np.cumsum([0, *(group.size for group, _ in others)])
        self.size, self.copies = int(starts[-1]), np.concatenate([copies for _, copies in others])
        self.places = np.array([group.codes + start for (group, _), start in zip(others, starts)])
        self.counts = np.bincount(self.index.codes)  # of the cells in each group of the last level
        pairs = (self.counts * len(others)) ** 2
        self.by_pairs = pairs.max() < _MOST_PAIRS and pairs.sum() < self.places.size * self.size / 20

    @cached_property
    def stacks(self) -> list[Codes]:
        """The cells (groups, count) of a few groups that have equally many."""
        stacks = []
        for count in np.unique(self.counts).tolist():
            cells = self.index.first[self.counts == count, None] + np.arange(count)
            step = max(_CHUNK // (count * len(self.places)) ** 2, 1)
            stacks += [cells[start : start + step] for start in range(0, len(cells), step)]
        return stacks

    def paired(self, cells: Codes, links: Matrix) -> tuple[Codes, Matrix]:
        """For each group of a stack: the entries of the dense part that its cells join, and their links."""
        places = self.places[:, cells].transpose(1, 2, 0).reshape(len(cells), -1)
        own = links[..., cells].transpose(2, 3, 1, 0).reshape(*places.shape, -1)
        return places[:, :, None] * self.size + places[:, None], own


_PATTERNS: WeakKeyDictionary[Grouping, _Pattern] = WeakKeyDictionary()


class Crossed(Precision):
    """The last level is eliminated by its block diagonal, and what is left is factorised densely."""

    def __init__(self, grouping: Grouping, cells: Matrix) -> None:
        self.grouping, index, own = grouping, grouping.groups[-1], grouping.spans[-1]
        q, rest = own.stop - own.start, slice(own.start)
        root = cholesky(index.total(cells[own, own]) + identity(q))
        self.half = invert_lower(root)
        self.pattern = _PATTERNS.get(grouping) or _PATTERNS.setdefault(grouping, _Pattern(grouping))
        # Where each cell's other effects stand in the dense part, and where its own stand in the border.
        self.places, size = self.pattern.places, self.pattern.size
        self.rows = index.codes * q + np.arange(q)[:, None, None]
        self.links = times(index.spread(self.half), cells[own, rest])
        where = tuple(np.broadcast_to(at, self.links.shape).ravel() for at in (self.rows, self.places))
        entries: Any = self.links.ravel(), where
        self.border: Any = sparse.csr_array(entries, shape=(index.size * q, size))
        if 8 * self.border.nnz > index.size * q * size:
            self.border = self.border.toarray()
        pairs = (self.places[:, None] * size + self.places).ravel()
        dense = sum_by(pairs, cells[rest, rest].ravel(), size * size).reshape(size, size)
        square = self.border.T @ self.border
        dense -= square if isinstance(square, np.ndarray) else square.toarray()
        dense[np.diag_indices(size)] += 1
        self.root, failed = lapack.dpotrf(dense.T, lower=True, overwrite_a=True)
        pivots = np.log(np.diag(self.root)) @ self.pattern.copies
        self.log_determinant = np.nan if failed else 2 * (pivots + log_diagonal(root) @ grouping.copies[-1])

    def solve(self, right: Sequence[Matrix]) -> list[Matrix]:
        q, m, count = right[-1].shape
        last = times(self.half, right[-1]).transpose(2, 0, 1).reshape(-1, m)
        rest = np.concatenate([r.transpose(0, 2, 1).reshape(-1, m) for r in right[:-1]])
        rest = lapack.dpotrs(self.root, rest - self.border.T @ last, lower=True)[0]
        last = (last - self.border @ rest).reshape(count, q, m).transpose(1, 2, 0)
        parts = np.split(rest, np.cumsum([len(r) * r.shape[2] for r in right[:-2]], dtype=int))
        solved = [part.reshape(len(r), -1, m).transpose(0, 2, 1) for part, r in zip(parts, right)]
        return [*solved, times(transposed(self.half), last)]

    def _linked(self, inverse: Matrix) -> Matrix:
        """The border times the inverse is large, and only the entries that cells link are wanted."""
        index, q, linked = self.grouping.groups[-1], len(self.half), np.empty(self.links.shape)
        if self.pattern.by_pairs:

            def one(cells: Codes) -> Matrix:
                entries, own = self.pattern.paired(cells, self.links)
                return np.reshape(inverse.take(entries, mode="wrap") @ own, (*cells.shape, -1, q)).transpose(
                    3, 2, 0, 1
                )

            for cells, part in zip(self.pattern.stacks, in_order(one, self.pattern.stacks)):
                linked[..., cells] = part
            return linked
        step = max(_CHUNK // (q * len(inverse)), 1)
        edges = np.r_[index.first[::step], len(index.codes)]
        for group, start, stop in zip(range(0, index.size, step), edges, edges[1:]):
            part = self.border[group * q : min(group + step, index.size) * q] @ inverse
            linked[..., start:stop] = part[self.rows[..., start:stop] - group * q, self.places[:, start:stop]]
        return linked

    @cached_property
    def covariance(self) -> Matrix:
        inverse = lapack.dpotri(self.root, lower=True)[0]
        inverse = np.ascontiguousarray(inverse + np.tril(inverse, -1).T)
        index, q, linked = self.grouping.groups[-1], len(self.half), self._linked(inverse)
        back = transposed(self.half)
        own = times(back, times(identity(q) + index.total(times(linked, transposed(self.links))), self.half))
        first = inverse[self.places[:, None], self.places]
        return _blocks(first, -times(index.spread(back), linked), index.spread(own))
