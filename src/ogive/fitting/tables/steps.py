"""Newton's step for a table, where some directions change no count and the likelihood may not be concave."""

from collections.abc import Callable

import numpy as np

from ogive.numerics.arrays import Codes, Mask, Matrix

type Solver = Callable[[Matrix], Matrix]  # the inverse information times a vector, or several
_INVERTED = 48  # parameters: up to here a triangle is inverted whole


def solver(expected: Matrix, observed: Matrix, free: Mask, layers: Codes) -> Solver:
    """In the free parameters, of which the first are log-linear, with these layers, and are eliminated.

    Among the rest, directions that change no count are left alone, and the step is turned uphill wherever
    the likelihood is not concave.
    """
    at, size = np.flatnonzero(free), len(layers)
    first, rest = at[at < size], at[at >= size]
    top = expected[:size] if len(first) == size else expected[first]
    down, up = _halves(top[:, :size] if len(first) == size else top[:, first], layers[first])
    link, axes = down(top[:, rest]), np.zeros((0, 0))
    if len(rest):
        explained, own = link.T @ link, expected[rest][:, rest]
        diagonal = np.diag(own)
        scale = 1 / np.sqrt(np.where(diagonal > 1e-20 * diagonal.max(), diagonal, np.inf))
        spread, axes = np.linalg.eigh((own - explained) * scale * scale[:, None])
        axes = scale[:, None] * axes[:, spread > 1e-12] / np.sqrt(spread[spread > 1e-12])
        if observed is not expected:
            curvature, turn = np.linalg.eigh(axes.T @ (observed[rest][:, rest] - explained) @ axes)
            axes = axes @ turn / np.sqrt(np.maximum(np.abs(curvature), 1e-4))

    def solve(B: Matrix) -> Matrix:
        half, found = down(B[first]), np.zeros(B.shape)
        found[rest] = axes @ (axes.T @ (B[rest] - link.T @ half))
        found[first] = up(half - link @ found[rest])
        return found

    return solve


def _halves(A: Matrix, layers: Codes) -> tuple[Solver, Solver]:
    try:
        return halves(A, layers)
    except np.linalg.LinAlgError:  # counts on their way to zero have fallen below the rounding of the rest
        return halves(A + np.diag(1e-11 * np.diag(A) + 1e-300), layers)


def halves(A: Matrix, layers: Codes) -> tuple[Solver, Solver]:
    """Products with an R^-1 for which R R' = A, and with its transpose. A is zero between different layers."""
    if layers.max(initial=-1) < 0:
        return _triangles(A)
    blocks = [np.flatnonzero(layers == layer) for layer in np.unique(layers[layers >= 0])]
    border, apart = np.flatnonzero(layers < 0), [_triangles(A[np.ix_(at, at)]) for at in blocks]

    def each(B: Matrix, which: int) -> Matrix:
        found = np.zeros(B.shape)
        for at, own in zip(blocks, apart):
            found[at] = own[which](B[at])
        return found

    link = each(A[:, border], 0)
    last = _triangles(A[np.ix_(border, border)] - link.T @ link)

    def down(B: Matrix) -> Matrix:
        found = each(B, 0)
        found[border] = last[0](B[border] - link.T @ found)
        return found

    def up(B: Matrix) -> Matrix:
        shared = last[1](B[border])
        found = each(B - link @ shared, 1)
        found[border] = shared
        return found

    return down, up


def _triangles(A: Matrix) -> tuple[Solver, Solver]:
    """By halves, so that nearly all the work is in products of matrices."""
    if len(A) <= _INVERTED:
        inverse = np.linalg.inv(np.linalg.cholesky(A))
        return lambda B: inverse @ B, lambda B: inverse.T @ B
    half = len(A) // 2
    first = _triangles(A[:half, :half])
    link = first[0](A[:half, half:])
    second = _triangles(A[half:, half:] - link.T @ link)

    def down(B: Matrix) -> Matrix:
        top = first[0](B[:half])
        return np.concatenate([top, second[0](B[half:] - link.T @ top)])

    def up(B: Matrix) -> Matrix:
        bottom = second[1](B[half:])
        return np.concatenate([first[1](B[:half] - link @ bottom), bottom])

    return down, up


def constrained(solve: Solver, L: Matrix) -> Solver:
    """The same among the steps that leave L times the parameters as it is."""
    across = solve(L.T)
    back = across @ np.linalg.pinv(L @ across, rcond=1e-14, hermitian=True)

    def within(B: Matrix) -> Matrix:
        step = solve(B)
        found: Matrix = step - back @ (L @ step)
        return found

    return within
