"""Newton's method with step control, which tells a maximum from one that lies at infinity."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.errors import ConvergenceError
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.linalg import solve_lower

# The value, its gradient, and the information (minus the Hessian).
type Evaluation = tuple[float, Vector, Matrix]
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class Maximum:
    at: Vector
    value: float
    inverse_information: Matrix  # zero along `runaway`
    runaway: Matrix  # (p, r): flat directions, along which no finite point is best
    drift: Vector  # the last step, which under separation points to infinity
    iterations: int


def _ascent(gradient: Vector, information: Matrix) -> tuple[Vector, bool]:
    """The Newton step, turned uphill where the function is not concave; and whether it is concave."""
    try:
        root = np.linalg.cholesky(information)
        if len(root) < 100:
            return np.linalg.solve(information, gradient), True
        # Reversed in both directions, the transposed root is lower triangular too.
        return solve_lower(root.T[::-1, ::-1], solve_lower(root, gradient)[::-1])[::-1], True
    except np.linalg.LinAlgError:
        curvature, axes = np.linalg.eigh(information)
        largest = max(np.abs(curvature).max(), 1e-300)
        concave = bool(curvature.min() > -1e-10 * largest)
        floor = (1e-14 if concave else 1e-6) * largest
        return axes @ (axes.T @ gradient / np.maximum(np.abs(curvature), floor)), concave


def _finite(evaluation: Evaluation) -> bool:
    return all(np.isfinite(part).all() for part in evaluation)


def maximise(
    objective: Callable[[Vector], Evaluation],
    start: Vector,
    *,
    size: float,
    what: str = "The model",
    tolerance: float = 1e-9,
) -> Maximum:
    """Maximise a log likelihood whose parameters are scaled so that a unit step moves a predictor by about 1.

    `size` is the number (or total weight) of the rows.
    """
    at, current = start, objective(start)
    if not _finite(current):
        raise ConvergenceError(f"{what} has no finite likelihood at its starting values. Try another link.")
    if not len(start):
        return Maximum(at, current[0], np.zeros((0, 0)), np.zeros((0, 0)), at, 0)
    typical = np.abs(np.diag(current[2])).mean()
    unit = min(1.0, np.sqrt(size / max(typical, 1e-300)))  # an inverse link's predictor can be tiny
    stalled, last_length = 0, np.inf
    for iteration in range(MAX_ITERATIONS):
        value, gradient, information = current
        step, concave = _ascent(gradient, information)
        gain, length = float(gradient @ step), float(np.linalg.norm(step))
        # Near a maximum, steps shrink fast. Under separation the gain vanishes but they stay as long.
        flat = gain < 1e-11 * min(size, typical * max(1.0, float(at @ at)))
        stalled = stalled + 1 if flat and length > 0.5 * last_length else 0
        reach = unit + np.linalg.norm(at)
        if (concave and length < tolerance * reach) or stalled == 3:
            if not concave:
                break
            arrived = bool(stalled < 3 or length < 1e-6 * reach)
            inverse, runaway = _invert(information, 1e-13 * typical if arrived else 1e3 * gain / length**2)
            return Maximum(at + step * arrived, value + gain / 2, inverse, runaway, step, iteration + 1)
        last_length = length
        for _ in range(50):
            trial = objective(at + step)
            if _finite(trial) and trial[0] >= value - 1e-12 * (abs(value) + size):
                break
            step = step / 2
        else:
            break
        at, current = at + step, trial
    raise ConvergenceError(
        f"{what} did not converge. Look for sparse categories and extreme values, or fit a simpler model."
    )


def approach(gradient: Callable[[Vector], Vector], start: Vector, inverse: Matrix) -> Vector:
    """A start for `maximise`, by BFGS steps from a rough inverse information, for as long as they shrink fast."""
    at, slope, longest = start, gradient(start), 3.0
    for turn in range(30):
        step = inverse @ slope
        if not (length := math.sqrt(step @ step)) < min(longest, 3.0 * 0.6**turn):
            break
        if length < 3e-9:  # what is left after it is within the tolerance of `maximise`
            found: Vector = at + step
            return found
        change = slope - (after := gradient(at + step))
        if not 0 < (curvature := step @ change) < 2 * (step @ slope):  # it curves up, or the step lost ground
            break
        moved = inverse @ change / curvature
        sides = np.array([step, (1 / curvature + change @ moved / curvature) / 2 * step - moved])
        inverse = inverse + sides.T @ sides[::-1]
        at, slope, longest = at + step, after, 1.5 * length
    return at


def _invert(information: Matrix, floor: float) -> tuple[Matrix, Matrix]:
    """The inverse on the directions that curve more than `floor`, and the other directions."""
    try:
        np.linalg.cholesky(information - floor * np.eye(len(information)))
        return np.linalg.inv(information), np.zeros((len(information), 0))
    except np.linalg.LinAlgError:
        curvature, axes = np.linalg.eigh(information)
        firm = curvature > floor
        return (axes[:, firm] / curvature[firm]) @ axes[:, firm].T, axes[:, ~firm]
