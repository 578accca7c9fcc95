"""The maximum of a table's Poisson likelihood, which may lie where some expected counts are zero."""

from dataclasses import dataclass, field, replace

import numpy as np

from ogive.errors import ConvergenceError
from ogive.fitting.tables.steps import Solver, constrained, solver
from ogive.fitting.tables.structure import Structure, independent
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.sources.progress import track

UNSETTLED = (
    "The model of the table did not converge: empty or small cells can draw scores and multipliers to "
    "infinity. Merge sparse categories with data.recode(), or fit fewer dimensions or layers."
)
MAX_ITERATIONS = 150
_STARTS = 16  # for a small model with local maxima
_PATIENCE = 8  # how many times its last three steps' gain a path may yet hope for
_SMALL = 120  # parameters: below this the further starts cost too little to think of sparing them


@dataclass(frozen=True, eq=False)
class Point:
    params: Vector
    live: Mask  # the cells whose expected count is positive
    eta: Vector
    fitted: Vector
    deviance: float
    converged: bool = False
    beaten: bool = False  # some path that never settled led higher


@dataclass(frozen=True, eq=False)
class Search:
    structure: Structure
    counts: Vector
    constraints: Matrix | None = None  # orthonormal rows whose products with the parameters are zero
    _kept: dict[bytes, Mask] = field(default_factory=dict)

    def at(self, params: Vector, live: Mask) -> Point:
        y, eta = self.counts, np.where(live, self.structure.eta(params), 0.0)
        with np.errstate(all="ignore"):
            fitted = np.exp(eta) * live
            deviance = 2 * float(np.sum(y * (np.log(y + (y == 0)) - eta) + (fitted - y)))
        return Point(params, live, eta, fitted, deviance)

    def _tied(self, matrix: Matrix) -> Matrix:
        """The same quadratic form on the steps that the constraints allow, and definite on the others."""
        L = self.constraints
        return matrix if L is None else matrix + L.T @ L * (np.diag(matrix).mean() + 1)

    def _free(self, live: Mask) -> Mask:
        """The parameters that move. Of the log-linear ones, those that the live cells tell apart."""
        structure, size = self.structure, self.structure.X.width
        if (key := live.tobytes()) not in self._kept:
            free = ~structure.aliased & ~structure.fixed
            if not np.array_equal(live, structure.cells.possible):
                gram = self._tied(structure.X.placed(0, structure.width).gram(live * 1.0))
                free[:size] = independent(gram[:size, :size], free[:size])
            self._kept[key] = free
        return self._kept[key]

    def _solver(self, expected: Matrix, observed: Matrix, free: Mask) -> Solver:
        L, layers = self.constraints, self.structure.layers
        if L is None:
            return solver(expected, observed, free, layers)
        if np.count_nonzero(L) > len(L):  # a constraint on several parameters may tie layers together
            layers = np.full(len(layers), -1)
        return constrained(solver(self._tied(expected), self._tied(observed), free, layers), L)

    def projected(self, params: Vector, live: Mask, target: Vector, weights: Vector, moving: Mask) -> Point:
        """Change some of the linear parameters, to bring the log counts nearest to a target."""
        J, w = self.structure.jacobian(params), weights * live
        gram, pull = J.gram(w), J.transposed_dot(w * (target - self.structure.eta(params)))
        return self.at(params + self._solver(gram, gram, self._free(live) & moving)(pull), live)

    def _first(self, params: Vector, live: Mask, moving: Mask | bool = True) -> Point:
        """The linear parameters by weighted least squares on the log counts."""
        y, moving = self.counts, self.structure.linear & moving
        smoothed = y + min(0.5, y.sum() / live.sum() / 2)
        point = self.projected(params, live, np.log(smoothed), smoothed, moving)
        if point.deviance < 50 * y.sum():
            return point
        # Cells of little weight can be fitted wildly, and an even table is then the nearer start.
        return self.projected(params, live, np.full(len(y), np.log(smoothed.mean())), np.ones(len(y)), moving)

    def climb(
        self,
        point: Point,
        iterations: int = MAX_ITERATIONS,
        moving: Mask | None = None,
        goal: float | None = None,
    ) -> Point:
        """Newton's method. An empty cell whose expected count sinks without end is set to zero on the way.

        With a `goal` it gives up once it shows no prospect of bringing the deviance below that.
        """
        structure, y = self.structure, self.counts
        noise, curved, path = 1e-13 * y.sum(), bool(structure.multiplied) and moving is None, []
        for _ in range(iterations if np.isfinite(point.deviance) else 0):
            params, live, residuals = point.params, point.live, y - point.fitted
            path.append(point.deviance)
            if goal is not None and len(path) > 4 and path[-1] - _PATIENCE * (path[-4] - path[-1]) > goal:
                break
            J = structure.jacobian(params)
            expected, gradient = J.gram(point.fitted), J.transposed_dot(residuals)
            observed = structure.information(params, expected, residuals) if curved else expected
            try:
                solve = self._solver(
                    expected, observed, self._free(live) & (True if moving is None else moving)
                )
            except np.linalg.LinAlgError:
                break
            step = solve(gradient)
            gain, move = float(gradient @ step), J.dot(step) * live
            reach = np.abs(move).max()
            if goal is not None and gain < 1e-3 and point.deviance - 2 * gain > goal:
                break
            if gain < 1e-6 + 10 * noise and (sinking := (y == 0) & (move < -0.3)).any():
                point = self.at(params, live & ~sinking)
                continue
            length, bend = min(1.0, 8 / max(move.max(), 1e-300)), np.zeros_like(step)
            if curved and reach > 1e-3:
                # Products of parameters make curved valleys. This cancels the bend to second order.
                excess = (structure.eta(params + length * step) - point.eta - length * move) / length**2
                bend = -solve(J.transposed_dot(point.fitted * excess))
            for _ in range(30):
                trial = self.at(params + length * step + length**2 * bend, live)
                if trial.deviance <= point.deviance + noise:
                    break
                length /= 2
            else:
                return replace(point, converged=bool(gain < 1e-8 + noise and reach < 1e-3))
            point = trial
            if reach < 1e-6 or (gain < 1e-18 * y.sum() and reach < 1e-3):
                return replace(point, converged=moving is None)
        return point

    def best(self) -> Point:
        """The highest maximum from a fixed series of starts."""
        structure = self.structure
        # A constraint can keep a margin from being fitted, and so its empty cells from being zero.
        live = (
            structure.cells.possible
            if self.constraints is not None
            else structure.outside_empty_margins(self.counts)
        )
        if not structure.multiplied:
            return settled(self.climb(self._first(np.zeros(structure.width), live)))
        base = self._base(live)
        best = self._from(base, 0)
        lowest, small = best.deviance, structure.width < _SMALL
        # Another maximum would have to be made of what this one leaves unexplained.
        clear = best.converged and base.deviance > 3 * best.deviance
        if small or not clear or sum(part.dims for part in structure.multiplied) > 1:
            for k in track(range(1, _STARTS if small else _STARTS // 4), "Starting values"):
                point = self._from(base, k, best.deviance - 1e-5 if best.converged else None)
                lowest = min(lowest, point.deviance)
                if point.converged and (not best.converged or point.deviance < best.deviance - 1e-5):
                    best = point
        return replace(settled(best), beaten=lowest < best.deviance - 0.01)

    def reaches(self, deviance: float, near: Vector, live: Mask) -> bool:
        """Whether the deviance can be brought this low, if only in the limit."""
        if self.climb(self._first(near, live), 40).deviance <= deviance:
            return True
        if not self.structure.multiplied:
            return False
        base = self._base(live)
        return any(self._from(base, k, 0.0).deviance <= deviance for k in range(4))

    def _base(self, live: Mask) -> Point:
        """Near the fit without the multiplicative terms."""
        plain = np.arange(self.structure.width) < self.structure.X.width
        return self.climb(self._first(np.zeros(len(plain)), live, plain), 2, plain)

    def _from(self, base: Point, k: int, goal: float | None = None) -> Point:
        """From the k-th start."""
        structure, params, random = self.structure, base.params.copy(), np.random.default_rng(k)
        for part, at in structure.parts:
            params[at] = part.start(self.counts, base.fitted, random if k else None)
        if (L := self.constraints) is not None:
            params -= params @ L.T @ L
        return self.climb(self.climb(self._first(params, base.live), 1, structure.linear), goal=goal)


def settled(point: Point) -> Point:
    if not point.converged:
        raise ConvergenceError(UNSETTLED)
    return point
