"""Cubic B-splines and natural splines (de Boor 1978; Hastie, Tibshirani and Friedman 2009, section 5.2)."""

import numpy as np

from ogive.numerics.arrays import Matrix, Vector


def b_spline(x: Vector, knots: Vector, derivative: int = 0, degree: int = 3) -> Matrix:
    """The basis, or a derivative of it, as (functions, n). `knots` holds each boundary once.

    Beyond the boundaries the end polynomials go on.
    """
    t = np.concatenate([np.repeat(knots[0], degree), knots, np.repeat(knots[-1], degree)])
    span = np.clip(np.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 2) + degree
    live = [np.ones(len(x))]  # of degree d, the d + 1 functions that are not zero at x
    for d in range(1, degree + 1):
        raised = [np.zeros(len(x)) for _ in range(d + 1)]
        for i, function in enumerate(live):
            low, high = t[span - d + 1 + i], t[span + 1 + i]
            share = function / (high - low)
            differentiate = d > degree - derivative
            raised[i] += share * (-d if differentiate else high - x)
            raised[i + 1] += share * (d if differentiate else x - low)
        live = raised
    basis = np.zeros((len(knots) + degree - 1, len(x)))
    for i, function in enumerate(live):
        basis[span - degree + i, np.arange(len(x))] = function
    return basis


def natural_spline(x: Vector, knots: Vector, derivative: int = 0) -> Matrix:
    """A basis without the constant, or its first derivative: cubic within the knots, linear beyond."""
    ends = b_spline(knots[[0, -1]], knots, 2)[1:]
    unbent = np.linalg.qr(ends, mode="complete")[0][:, 2:].T
    inside = np.clip(x, knots[0], knots[-1])
    basis = b_spline(inside, knots, derivative)
    if not derivative and np.any(inside != x):
        basis = basis + b_spline(inside, knots, 1) * (x - inside)
    return np.asarray(unbent @ basis[1:])
