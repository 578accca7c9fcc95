"""Many small matrices at once, as (rows, columns, count). LAPACK's overhead on each would exceed its work."""

import numpy as np

from ogive.numerics.arrays import Matrix


def times(A: Matrix, B: Matrix) -> Matrix:
    """Each A B."""
    product: Matrix = A * B if A.shape[1] == 1 else np.einsum("abg,bcg->acg", A, B)
    return product


def transposed(A: Matrix) -> Matrix:
    return A.swapaxes(0, 1)


def identity(size: int) -> Matrix:
    return np.eye(size)[:, :, None]


def cholesky(A: Matrix) -> Matrix:
    """Each lower triangular L with L L' = A; NaN where there is none."""
    L = np.zeros(A.shape)
    for j in range(len(A)):
        column = A[j:, j] - np.einsum("akg,kg->ag", L[j:, :j], L[j, :j]) if j else A[:, 0]
        L[j:, j] = column / np.sqrt(column[0])
    return L


def invert_lower(L: Matrix) -> Matrix:
    inverse = np.zeros(L.shape)
    for j in range(len(L)):
        inverse[j, j] = 1 / L[j, j]
        if j:
            inverse[j, :j] = -np.einsum("kg,kbg->bg", L[j, :j], inverse[:j, :j]) * inverse[j, j]
    return inverse


def log_diagonal(L: Matrix) -> Matrix:
    """The log determinant of each triangular matrix."""
    total: Matrix = np.log(np.einsum("aag->ag", L)).sum(axis=0)
    return total
