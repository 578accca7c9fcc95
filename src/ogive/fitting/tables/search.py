"""The maximum of a table's Poisson likelihood, which may lie where some expected counts are zero."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ogive.errors import ConvergenceError
from ogive.fitting.tables.structure import Structure, independent
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.numerics.linalg import solve_lower
from ogive.sources.progress import track

UNSETTLED = (
    "The model of the table did not converge: empty or small cells can draw scores and multipliers to "
    "infinity. Merge sparse categories with data.recode(), or fit fewer dimensions or layers."
)
MAX_ITERATIONS = 150
_STARTS = 10  # beyond the first, for a model with local maxima
_SMALL = 120  # parameters: below this the further starts cost too little to think of sparing them


@dataclass(frozen=True, eq=False)
class Point:
    params: Vector
    live: Mask  # the cells whose expected count is positive
    fitted: Vector
    deviance: float
    converged: bool = False
    beaten: bool = False  # some path that never settled led higher


@dataclass(frozen=True, eq=False)
class Search:
    structure: Structure
    counts: Vector
    constraints: Matrix | None = (
        None  # orthonormal rows whose products with the parameters stay as they start
    )
    _kept: dict[bytes, Mask] = field(default_factory=dict)

    def at(self, params: Vector, live: Mask) -> Point:
        y, eta = self.counts, np.where(live, self.structure.eta(params), 0.0)
        with np.errstate(all="ignore"):
            fitted = np.exp(eta) * live
            deviance = 2 * float(np.sum(y * (np.log(y + (y == 0)) - eta) + (fitted - y)))
        return Point(params, live, fitted, deviance)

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

    def _step(self, expected: Matrix, observed: Matrix, gradient: Vector, free: Mask) -> Vector:
        L, size = self.constraints, self.structure.X.width
        if L is None:
            return _solve(expected, observed, gradient[:, None], free, size)[:, 0]
        solved = _solve(self._tied(expected), self._tied(observed), np.c_[gradient, L.T], free, size)
        step, across = solved[:, 0], solved[:, 1:]
        return step - across @ np.linalg.lstsq(L @ across, L @ step, rcond=1e-14)[0]

    def projected(self, params: Vector, live: Mask, target: Vector, weights: Vector, moving: Mask) -> Point:
        """Change some of the linear parameters, to bring the log counts nearest to a target."""
        J, w = self.structure.jacobian(params), weights * live
        gram, pull = J.gram(w), J.transposed_dot(w * (target - self.structure.eta(params)))
        return self.at(params + self._step(gram, gram, pull, self._free(live) & moving), live)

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
        moving: Mask | bool = True,
        enough: float = -np.inf,
    ) -> Point:
        """Newton's method. An empty cell whose expected count sinks without end is set to zero on the way."""
        structure, y = self.structure, self.counts
        noise = 1e-13 * y.sum()
        for _ in range(iterations if np.isfinite(point.deviance) else 0):
            if point.deviance <= enough:
                break
            params, live, residuals = point.params, point.live, y - point.fitted
            J = structure.jacobian(params)
            expected, gradient = J.gram(point.fitted), J.transposed_dot(residuals)
            observed = structure.information(params, expected, residuals)
            try:
                step = self._step(expected, observed, gradient, self._free(live) & moving)
            except np.linalg.LinAlgError:
                break
            gain, move = float(gradient @ step), J.dot(step) * live
            reach = np.abs(move).max()
            if gain < 1e-6 + 10 * noise and (sinking := (y == 0) & (move < -0.3)).any():
                point = self.at(params, live & ~sinking)
                continue
            step = step * min(1.0, 8 / max(move.max(), 1e-300))
            for _ in range(30):
                if (trial := self.at(params + step, live)).deviance <= point.deviance + noise:
                    break
                step = step / 2
            else:
                return replace(point, converged=gain < 1e-8 + noise and reach < 1e-3)
            point = trial
            if reach < 1e-6 or (gain < 1e-18 * y.sum() and reach < 1e-3):
                return replace(point, converged=True)
        return point

    def best(self, live: Mask | None = None, start: Vector | None = None) -> Point:
        """The highest maximum from a fixed series of starts. Under constraints, from `start` alone."""
        structure = self.structure
        live = structure.outside_empty_margins(self.counts) if live is None else live
        if start is not None or not structure.multiplied:
            return settled(
                self.climb(self._first(np.zeros(structure.width) if start is None else start, live))
            )
        base = self._base(live)
        points = [self._from(base, None)]
        explained = base.deviance - points[0].deviance
        # Another maximum would have to be made of what this one leaves unexplained.
        clear = points[0].converged and sum(p.dims for p in structure.multiplied) == 1
        if structure.width < _SMALL or not (clear and explained > 2 * points[0].deviance):
            for k in track(range(_STARTS), "Starting values"):
                points.append(self._from(base, np.random.default_rng(k)))
                lowest = min(point.deviance for point in points)
                agreed = sum(point.converged and point.deviance < lowest + 1e-5 for point in points)
                if agreed == len(points) >= (5 if structure.width < _SMALL else 3):
                    break
        lowest = min((point.deviance for point in points if point.converged), default=np.inf)
        best = next((point for point in points if point.converged and point.deviance < lowest + 1e-5), base)
        beaten = any(point.deviance < lowest - 0.01 for point in points)
        return replace(settled(replace(best, converged=best is not base)), beaten=beaten)

    def reaches(self, deviance: float, near: Vector, live: Mask) -> bool:
        """Whether the deviance can be brought this low, if only in the limit."""
        if self.climb(self._first(near, live), 40, enough=deviance).deviance <= deviance:
            return True
        if not self.structure.multiplied:
            return False
        base = self._base(live)
        randoms = (None, *map(np.random.default_rng, range(3)))
        return any(self._from(base, random, deviance).deviance <= deviance for random in randoms)

    def _base(self, live: Mask) -> Point:
        """Near the fit without the multiplicative terms."""
        plain = np.arange(self.structure.width) < self.structure.X.width
        return self.climb(self._first(np.zeros(len(plain)), live, plain), 2, plain)

    def _from(self, base: Point, random: np.random.Generator | None, enough: float = -np.inf) -> Point:
        structure, params = self.structure, base.params.copy()
        for part, at in structure.parts:
            params[at] = part.start(self.counts, base.fitted, random)
        near = self.climb(self._first(params, base.live), 1, structure.linear)
        return self.climb(replace(near, converged=False), enough=enough)


def settled(point: Point) -> Point:
    if not point.converged:
        raise ConvergenceError(UNSETTLED)
    return point


def _solve(expected: Matrix, observed: Matrix, B: Matrix, free: Mask, size: int) -> Matrix:
    """The information's inverse times B, in the free parameters. The first `size` are log-linear.

    Those are eliminated. Among the rest, directions that change no count are left alone, and the step is
    turned uphill wherever the likelihood is not concave.
    """
    at = np.flatnonzero(free)
    first, rest = at[at < size], at[at >= size]
    A = expected[:size, :size] if len(first) == size else expected[np.ix_(first, first)]
    try:
        root = np.linalg.cholesky(A)
    except np.linalg.LinAlgError:
        root = np.linalg.cholesky(A + np.diag(1e-11 * np.diag(A) + 1e-300))
    half = solve_lower(root, np.c_[B[first], expected[np.ix_(first, rest)]])
    own, link, found = half[:, : B.shape[1]], half[:, B.shape[1] :], np.zeros(B.shape)
    if len(rest):
        block, explained = np.ix_(rest, rest), link.T @ link
        diagonal = np.diag(expected)[rest]
        scale = 1 / np.sqrt(np.where(diagonal > 1e-20 * diagonal.max(), diagonal, np.inf))
        spread, axes = np.linalg.eigh((expected[block] - explained) * np.outer(scale, scale))
        axes = scale[:, None] * axes[:, spread > 1e-12] / np.sqrt(spread[spread > 1e-12])
        curvature, turn = np.linalg.eigh(axes.T @ (observed[block] - explained) @ axes)
        axes = axes @ turn / np.sqrt(np.maximum(np.abs(curvature), 1e-4))
        found[rest] = axes @ (axes.T @ (B[rest] - link.T @ own))
        own = own - link @ found[rest]
    found[first] = solve_lower(root.T[::-1, ::-1], own[::-1])[::-1]
    return found
