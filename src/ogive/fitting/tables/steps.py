"""Newton's step for a table, where some directions change no count and the likelihood may not be concave."""

from collections.abc import Callable

import numpy as np

from ogive.numerics.arrays import Codes, Mask, Matrix

type Solver = Callable[[Matrix], Matrix]  # the inverse information times a vector, or several
_FLATTEST = 1e-4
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
            axes = axes @ _uphill_root(axes.T @ (observed[rest][:, rest] - explained) @ axes)

    def solve(B: Matrix) -> Matrix:
        half, found = down(B[first]), np.zeros(B.shape)
        found[rest] = axes @ (axes.T @ (B[rest] - link.T @ half))
        found[first] = up(half - link @ found[rest])
        return found

    return solve


def _uphill_root(A: Matrix) -> Matrix:
    """R with R R' the inverse of A, once its curvatures are made positive and not too small."""
    try:
        np.linalg.cholesky(A - _FLATTEST * np.eye(len(A)))
    except np.linalg.LinAlgError:
        curvature, turn = np.linalg.eigh(A)
        return np.asarray(turn / np.abs(curvature).clip(_FLATTEST) ** 0.5)
    return np.linalg.inv(np.linalg.cholesky(A)).T


def _halves(A: Matrix, layers: Codes) -> tuple[Solver, Solver]:
    try:
        return halves(A, layers)
    except np.linalg.LinAlgError:  # counts on their way to zero have fallen below the rounding of the rest
        return halves(A + np.diag(1e-11 * np.diag(A) + 1e-300), layers)


def halves(A: Matrix, layers: Codes) -> tuple[Solver, Solver]:
    """Products with an R^-1 for which R R' = A, and with its transpose. A is zero between different layers."""
    if layers.max(initial=-1) < 0:
        return _triangles(A)
    border, inside = np.flatnonzero(layers < 0), np.argsort(layers, kind="stable")[np.sum(layers < 0) :]
    sizes = np.unique_counts(layers[inside]).counts
    # The layers' blocks are stacked, and the smaller ones are filled out with an identity.
    real = np.arange(sizes.max()) < sizes[:, None]
    at = np.zeros(real.shape, np.intp)
    at[real] = inside
    stack = np.where(real[:, :, None] & real[:, None], A[at[:, :, None], at[:, None]], np.eye(sizes.max()))
    inverses = np.linalg.inv(np.linalg.cholesky(stack)) * real[:, None]

    def each(B: Matrix, transposed: bool) -> Matrix:
        found, parts = np.zeros(B.shape), B[at].reshape(*at.shape, B[0].size)
        found[inside] = ((inverses.mT if transposed else inverses) @ parts)[real].reshape(
            len(inside), *B.shape[1:]
        )
        return found

    link = each(A[:, border], False)
    last = _triangles(A[np.ix_(border, border)] - link.T @ link)

    def down(B: Matrix) -> Matrix:
        found = each(B, False)
        found[border] = last[0](B[border] - link.T @ found)
        return found

    def up(B: Matrix) -> Matrix:
        shared = last[1](B[border])
        found = each(B - link @ shared, True)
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
