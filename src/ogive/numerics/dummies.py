"""Least squares on the dummies D of several large factors, without writing them out.

The first factor's block of D'WD is diagonal, so it is eliminated. What is left for the others is solved by
conjugate gradients, or where those crawl (groups linked only by long chains) by a dense factorisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from ogive.errors import ConvergenceError
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.linalg import cholesky_in_order, invert_upper

MOST_DENSE = 3_000  # categories beyond the first factor's
_PATIENCE = 100
_MOST_STEPS = 50_000
_RIDGE = 1e-13  # keeps rounding error along the redundant dummies from growing without end

# For each pair of factors, parts of the table of their weights: (rows, columns, values).
type Tables = dict[tuple[int, int], list[tuple[Codes, Codes, Vector]]]


def cross_tables(codes: Sequence[Codes], sizes: Sequence[int], w: Vector) -> Tables:
    """Of one block of rows. Those of several blocks add."""
    tables: Tables = {}
    for j, k in combinations(range(len(sizes)), 2):
        if sizes[j] * sizes[k] > len(w):
            tables[j, k] = [(codes[j], codes[k], w)]
            continue
        cells = sum_by(codes[j].astype(np.intp) * sizes[k] + codes[k], w, sizes[j] * sizes[k])
        held = np.flatnonzero(cells)
        tables[j, k] = [(held // sizes[k], held % sizes[k], cells[held])]
    return tables


@dataclass(frozen=True, eq=False)
class Dummies:
    """D'WD. Vectors have the factors' categories end to end, the largest factor first."""

    sizes: Sequence[int]
    diagonal: Vector
    pairs: dict[tuple[int, int], Any]  # sparse blocks above the diagonal

    @staticmethod
    def of(sizes: Sequence[int], diagonal: Vector, tables: Tables) -> Dummies:
        pairs = {}
        for (j, k), parts in tables.items():
            rows, columns, values = map(np.concatenate, zip(*parts))
            places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
            pairs[j, k] = sparse.csr_array((values, places), (sizes[j], sizes[k]))
        return Dummies(sizes, diagonal, pairs)

    @property
    def others(self) -> int:
        return sum(self.sizes[1:])

    @cached_property
    def _inverse(self) -> Matrix:
        return np.divide(1, self.diagonal, out=np.zeros(len(self.diagonal)), where=self.diagonal > 0)[:, None]

    @cached_property
    def _blocks(self) -> tuple[Any, Any]:
        """The first factor against the others, and those against themselves."""
        rest, own = range(1, len(self.sizes)), np.split(self.diagonal, np.cumsum(self.sizes)[:-1])

        def block(j: int, k: int) -> Any:
            return sparse.diags_array(own[j]) if j == k else self.pairs[j, k] if j < k else self.pairs[k, j].T

        across = self.pairs[0, 1] if len(rest) == 1 else sparse.hstack([block(0, k) for k in rest], "csr")
        return across, sparse.block_array([[block(j, k) for k in rest] for j in rest], format="csr")

    @cached_property
    def _root(self) -> Matrix:
        """Q (others, rank), where QQ' is a generalised inverse of what the elimination leaves."""
        (C, R), first = self._blocks, self.sizes[0]
        left = (R - C.T @ (C * self._inverse[:first])).toarray()
        root, kept = cholesky_in_order(left, 1e-10 * self.diagonal[first:])
        Q = np.zeros((self.others, len(root)))
        Q[kept] = invert_upper(root[:, kept])
        return Q

    def solve(self, totals: Matrix, squares: Vector | float = 0.0, start: Matrix | None = None) -> Matrix:
        """Effects whose weighted totals are these: (categories, k).

        For totals D'Wx, `squares` is x'Wx, by which a total that is only rounding error is known.
        """
        first, inverse = self.sizes[0], self._inverse
        means = totals * inverse
        if not self.others:
            return means
        C = self._blocks[0]
        enough = 1e-21 * np.maximum(np.einsum("jk,jk->k", totals, means), squares)
        rest = self._iterate(totals[first:] - C.T @ means[:first], enough, start)
        means[:first] -= (C @ rest) * inverse[:first]
        means[first:] = rest
        return means

    def _iterate(self, wanted: Matrix, enough: Vector, start: Matrix | None) -> Matrix:
        (C, R), first = self._blocks, self.sizes[0]
        inverse, ridge = self._inverse, _RIDGE * self.diagonal[first:, None]

        def times(x: Matrix) -> Matrix:
            return np.asarray(R @ x + ridge * x - C.T @ ((C @ x) * inverse[:first]))

        x = np.zeros(wanted.shape) if start is None else start[first:].copy()
        left = wanted.copy() if start is None else wanted - times(x)
        direction, before = np.zeros(wanted.shape), np.ones(len(enough))
        for step in range(_MOST_STEPS):
            scaled = left * inverse[first:]
            size = np.einsum("jk,jk->k", left, scaled)
            if not len(live := np.flatnonzero(size > enough)):
                return x
            if self.others <= MOST_DENSE and (step == _PATIENCE or "_root" in vars(self)):
                found: Matrix = self._root @ (self._root.T @ wanted)
                return found
            direction[:, live] = towards = scaled[:, live] + direction[:, live] * (size[live] / before[live])
            moved = times(towards)
            length = size[live] / np.einsum("jk,jk->k", towards, moved)
            x[:, live] += towards * length
            left[:, live] -= moved * length
            before = size
        raise ConvergenceError(
            "The absorbed effects did not converge: few rows link their groups. Absorb one factor fewer."
        )

    @cached_property
    def rank(self) -> int:
        """Exact for one or two factors, and for more up to MOST_DENSE; beyond that it may be too high."""
        used = self.diagonal > 0
        if len(self.sizes) > 2 and self.others <= MOST_DENSE:
            return int(used[: self.sizes[0]].sum()) + len(self._root.T)
        # Each set of groups that two factors connect has one redundant dummy (Abowd, Creecy and Kramarz 2002).
        redundant = (max(self._components(j, k) for j in range(k)) for k in range(1, len(self.sizes)))
        return int(used.sum()) - sum(redundant)

    def _components(self, j: int, k: int) -> int:
        table, count = self.pairs[j, k], self.sizes[k]
        # Each group of the one factor links its first group of the other to the rest.
        first = np.repeat(table.indices.take(table.indptr[:-1], mode="clip"), np.diff(table.indptr))
        labels = np.arange(count, dtype=np.int32)
        for step in (16, 1):  # some of the links usually leave little for the others to join
            a, b = labels.take(first[::step]), labels.take(table.indices[::step])
            links = np.ones(np.count_nonzero(apart := a != b)), (a[apart], b[apart])
            count, joined = connected_components(sparse.csr_array(links, (count, count)), directed=False)
            labels = joined[labels]
        return int(count)

    @cached_property
    def redundancy(self) -> Vector:
        """Effects that cancel in every row. In a combination that cannot be estimated they do not."""
        z = np.random.default_rng(0).normal(size=(len(self.diagonal), 1))
        totals, starts = z * self.diagonal[:, None], np.cumsum([0, *self.sizes])
        for (j, k), table in self.pairs.items():
            a, b = slice(*starts[j : j + 2]), slice(*starts[k : k + 2])
            totals[a] += table @ z[b]
            totals[b] += table.T @ z[a]
        return np.asarray(z - self.solve(totals))[:, 0]

    def forms(self, codes: Sequence[Codes]) -> Vector:
        """d'(D'WD)^- d for each row's dummies d, up to MOST_DENSE."""
        inverse: Vector = self._inverse[codes[0], 0]
        if not self.others:
            return inverse
        Q, starts, forms = self._root, np.cumsum([0, *self.sizes[1:]]), inverse.copy()
        step = max(1_000_000 // self.others, 1)
        for first in range(0, len(forms), step):
            rows = slice(first, first + step)
            groups, at = np.unique(codes[0][rows], return_inverse=True)
            apart = ((self._blocks[0][groups] @ Q) * self._inverse[groups])[at]
            for start, each in zip(starts, codes[1:]):
                apart -= Q[start + each[rows]]
            forms[rows] += np.einsum("nk,nk->n", apart, apart)
        return forms
