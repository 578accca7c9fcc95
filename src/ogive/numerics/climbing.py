"""Maximising a likelihood whose Hessian costs many gradients, and which may be flat or convex in places."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.numerics.arrays import Matrix, Vector

_ITERATIONS = 100
_PATIENCE = 12  # iterations, after which an approximate information is no longer trusted
_GAIN = 1e-9  # twice the likelihood that is left: the estimates are within 0.00003 standard errors
_NEAR = 1e-5  # within 0.003: enough, where rounding allows no more
_FLAT = 1e-7  # curvature, where each axis has a curvature of 1


@dataclass(frozen=True)
class Summit:
    at: Vector
    value: float
    information: Matrix


@dataclass(frozen=True)
class Slope:
    """A function to climb."""

    gradient: Callable[[Vector], tuple[float, Vector]]  # with the value
    # From a point and its gradient. Unless the last argument is true, an approximation will do.
    information: Callable[[Vector, Vector, bool], Matrix]
    reach: Callable[[Vector], Vector]  # the longest step on each axis that is worth trying


def spectrum(information: Matrix) -> tuple[Vector, Matrix]:
    """Curvatures and directions, with every axis rescaled to a curvature of 1, so that units do not matter."""
    unit = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-30))
    curvature, directions = np.linalg.eigh(information * np.outer(unit, unit))
    return curvature, directions * unit[:, None]


def _step(gradient: Vector, information: Matrix, reach: Vector) -> Vector:
    """Newton's, turned uphill, and damped in Levenberg's way until it is within reach."""
    curvature, directions = spectrum(information)
    curvature = np.maximum(np.abs(curvature), _FLAT)
    step: Vector = directions @ (gradient @ directions / curvature)
    if np.all(np.abs(step) <= reach):
        return step
    shares = directions / reach[:, None]
    penalty, damping = shares.T @ shares, 1e-3 * abs(gradient @ step) / np.sum((step / reach) ** 2)
    while np.any(np.abs(step) > reach):
        step = directions @ np.linalg.solve(np.diag(curvature) + damping * penalty, gradient @ directions)
        damping *= 4
    return step


def _updated(information: Matrix, step: Vector, change: Vector) -> Matrix | None:
    """BFGS, if both the old matrix and the last step show a downward curve."""
    seen = information @ step
    if min(step @ seen, step @ change) <= 0:
        return None
    found: Matrix = (
        information - np.outer(seen, seen) / (step @ seen) + np.outer(change, change) / (step @ change)
    )
    return found


def _search(
    slope: Slope, at: Vector, step: Vector, least: float, tries: int
) -> tuple[Vector, float, Vector] | None:
    """The first of ever shorter steps to reach a value, with that value and its gradient."""
    for _ in range(tries):
        value, gradient = slope.gradient(at + step)
        if value >= least and np.isfinite(gradient).all():
            return step, value, gradient
        step = step / 2
    return None


def _escape(slope: Slope, at: Vector, information: Matrix) -> Vector | None:
    """A step off a saddle, which a standard deviation of zero is whenever it is not the maximum."""
    curvature, directions = spectrum(information)
    if curvature[0] > -1e-4:
        return None
    step: Vector = directions[:, 0] / max(4 * np.abs(directions[:, 0] / slope.reach(at)).max(), 1.0)
    return step


def climb(slope: Slope, at: Vector, guess: Matrix | None = None) -> Summit | None:
    """The maximum, or None if it is not reached.

    The information is taken afresh after a long step and at the end, and is updated in between. A `guess` at
    it, from a like problem, stands in for all of these for as long as the steps stay short.
    """
    value, gradient = slope.gradient(at)
    information, exact, age, near = guess, False, 0, 0
    for iteration in range(_ITERATIONS):
        if not np.isfinite(value):
            return None
        reach = slope.reach(at)
        if information is None:
            # The ridge keeps rounding from passing for curvature on an axis that has none.
            information, guess, age = (
                slope.information(at, gradient, exact) + np.diag(1e-7 / reach**2),
                None,
                0,
            )
        if not np.isfinite(information).all():
            return None
        step = _step(gradient, information, reach)
        gain, short = float(gradient @ step), np.abs(step / reach).max() < 0.01
        near += bool(gain < _NEAR and short)
        if gain > _GAIN * (100 if exact else 1) and not (gain < _NEAR and near > 5):
            # So small a gain can be lost in the value's rounding, and the gradient is the better guide.
            found = _search(
                slope, at, step, value - (_NEAR if gain < _NEAR and short else 1e-12 * abs(value)), 20
            )
        elif not exact and guess is None:
            information, exact = None, True
            continue
        elif (away := _escape(slope, at, information)) is None or not (
            found := _search(slope, at, away, value + 1e-10 * abs(value) + 1e-7, 8)
        ):
            return Summit(at + step * short, value + gain / 2, information)
        if found is None:
            if exact:
                return None
            information, exact = None, True
            continue
        taken, age = found[0], age + 1
        trusted = np.abs(taken / reach).max() < 0.1 and np.array_equal(taken, step) and age < 12
        information = _updated(information, taken, gradient - found[2]) if trusted else None
        at, value, gradient = at + taken, found[1], found[2]
        exact = information is None and iteration >= _PATIENCE
    return None
