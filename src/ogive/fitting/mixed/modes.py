"""A block's likelihood given its random effects, and the effects at which their posterior is greatest."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.families.family import Family
from ogive.fitting.mixed.grouping import weighted
from ogive.fitting.mixed.precision import Precision, factorise
from ogive.fitting.mixed.weighting import Grouped
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value
from ogive.numerics.stacks import identity

_SETTLED = 2e-11  # differences of the gradient divide the modes' error by their step
_ITERATIONS = 80


def second(hessian: Mapping[tuple[int, int], Value], j: int, k: int) -> Value:
    return hessian.get((min(j, k), max(j, k)), 0.0)


@dataclass(frozen=True, eq=False)
class Mode:
    effects: list[Matrix]  # by level
    cells: Matrix  # the same by cell
    eta: list[Value]
    jet: Jet  # the rows' log likelihood there, with derivatives in the predictors that have effects
    residual: list[Matrix]  # the log posterior's gradient, which is all but zero
    precision: Precision


@dataclass(frozen=True, eq=False)
class Conditional:
    """The rows of a block at given parameters. Effect a adds loadings[a] u[a] to the predictor targets[a]."""

    rows: Grouped
    family: Family
    y: Matrix
    fixed: Sequence[Value]
    loadings: Sequence[Value]
    targets: Sequence[int]

    @cached_property
    def random(self) -> list[int]:
        return sorted(set(self.targets))

    @cached_property
    def within(self) -> Vector | float:
        return 1.0 if np.all(self.rows.within == 1) else self.rows.within

    def moves(self, cells: Matrix) -> dict[int, Value]:
        """What effects given by cell, (Q, ..., cells), add to the rows' predictors."""
        moves: dict[int, Value] = {}
        for j, d, u in zip(self.targets, self.loadings, cells):
            move = d * self.rows.cell.spread(u) if np.ndim(d) else self.rows.cell.spread(d * u)
            moves[j] = moves[j] + move if j in moves else move
        return moves

    def eta(self, cells: Matrix) -> list[Value]:
        moves = self.moves(cells)
        return [value + moves[j] if j in moves else value for j, value in enumerate(self.fixed)]

    def loglik(self, eta: Sequence[Value], order: int, wrt: Iterable[int] | None = None) -> Jet:
        wanted = set(range(len(eta)) if wrt is None else wrt)
        jets = [Jet(x, {j: 1.0} if order and j in wanted else {}, {}, order) for j, x in enumerate(eta)]
        return self.family.loglik(self.y, jets)

    def total(self, values: Value, *loadings: Value) -> Matrix:
        """The weighted total in each cell of the rows' values times some loadings."""
        values, factor = weighted(values, self.within), 1.0
        for d in loadings:
            values, factor = (values * d, factor) if np.ndim(d) else (values, factor * float(d))
        if not np.ndim(values):
            values = np.full(self.rows.block.n, values)
        return weighted(self.rows.cell.total(values), factor)

    def first(self, by_predictor: Mapping[int, Value]) -> Matrix:
        """Each cell's derivatives in its effects, from the rows' in their predictors: (Q, ..., cells)."""
        return np.array([self.total(by_predictor[j], d) for j, d in zip(self.targets, self.loadings)])

    def second(self, hessian: Mapping[tuple[int, int], Value]) -> Matrix:
        """And the second derivatives: (Q, Q, cells)."""
        effects = list(zip(self.targets, self.loadings))
        cells = np.empty((len(effects), len(effects), self.rows.cell.size))
        for a, (j, d) in enumerate(effects):
            for b, (k, e) in enumerate(effects[: a + 1]):
                cells[a, b] = cells[b, a] = self.total(second(hessian, j, k), d, e)
        return cells

    def _height(self, effects: Sequence[Matrix]) -> tuple[Matrix, list[Value], Jet, Vector]:
        """With what goes into it, the log posterior of each set of effects that is independent of the rest."""
        grouping = self.rows.grouping
        eta = self.eta(cells := grouping.gather(effects))
        jet = self.loglik(eta, 2, self.random)
        height = self.total(jet.value) - 0.5 * np.sum(grouping.shares * cells * cells, axis=0)
        if grouping.crossed:
            return cells, eta, jet, height.sum(keepdims=True)
        return cells, eta, jet, grouping.groups[0].total(weighted(height, grouping.reach[0]))

    def _uphill(self, cells: Matrix) -> Precision:
        """A positive definite stand-in for the precision, away from the mode of a likelihood that is not concave."""
        least = np.linalg.eigvalsh(np.nan_to_num(cells).transpose(2, 0, 1))[:, 0]
        for bearable in (-0.9, 0.0):
            ridge = np.where(least < bearable, -least, 0.0) * identity(len(cells))
            if np.isfinite((precision := factorise(self.rows.grouping, cells + ridge)).log_determinant):
                break
        return precision

    def mode(self, key: Hashable) -> Mode | None:
        """By Newton's method, from where the last search under this key ended. None if there is none."""
        grouping = self.rows.grouping
        last: list[list[Matrix]] = self.rows.block.columns.remember(key, (), list)
        zero = [np.zeros((s.stop - s.start, i.size)) for s, i in zip(grouping.spans, grouping.groups)]
        found = self._search(last[0]) if last else None
        if found := found or self._search(zero):
            last[:] = [found.effects]
        return found

    def _search(self, effects: list[Matrix]) -> Mode | None:
        grouping, previous = self.rows.grouping, np.inf
        cells, eta, jet, height = self._height(effects)
        for _ in range(_ITERATIONS):
            if not np.isfinite(height).all():
                return None
            residual: list[Matrix] = [
                g - u for g, u in zip(grouping.collect(self.first(jet.gradient)), effects)
            ]
            precision = factorise(grouping, curvature := -self.second(jet.hessian))
            concave = np.isfinite(precision.log_determinant)
            step = (precision if concave else self._uphill(curvature)).solve_one(residual)
            length = max(np.abs(part).max() for part in step)
            # Steps that are tiny and no longer shrink are rounding error.
            if length < _SETTLED or previous / 2 < length < 1e-7:
                return Mode(effects, cells, eta, jet, residual, precision) if concave else None
            previous, least = length, height - 1e-10 * (1 + np.abs(height))
            for _ in range(40):
                trial: list[Matrix] = [u + part for u, part in zip(effects, step)]
                cells, eta, jet, height = self._height(trial)
                if length < 1e-6 or (better := height >= least).all():
                    break
                shrink = np.where(better, 1.0, 0.4)
                for level in range(len(step)):
                    shrink = (
                        grouping.parents[level].spread(shrink) if level and not grouping.crossed else shrink
                    )
                    step[level] = step[level] * shrink
            else:
                return None
            effects = trial
        return None
