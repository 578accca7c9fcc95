"""Factorisations that go through the columns in order, and drop each that the earlier ones explain."""

import numpy as np

from ogive.numerics.arrays import Mask, Matrix, Vector


def solve_lower(L: Matrix, B: Matrix) -> Matrix:
    """L^-1 B for a lower triangular L, by halves: importing scipy.linalg costs more than a small fit."""
    if len(L) <= 32:
        # Reversed it is upper triangular, so the solver never pivots and keeps small entries exact.
        return np.linalg.solve(L[::-1, ::-1], B[::-1])[::-1]
    half = len(L) // 2
    top = solve_lower(L[:half, :half], B[:half])
    return np.concatenate([top, solve_lower(L[half:, half:], B[half:] - L[half:, :half] @ top)])


def invert_upper(R: Matrix) -> Matrix:
    return solve_lower(R.T, np.eye(len(R))).T


def cholesky_in_order(G: Matrix, floor: Vector) -> tuple[Matrix, Mask]:
    """R (rank, p) with R'R = G, and the columns kept: those whose squared pivot exceeds their floor."""
    p = len(G)
    try:
        R = np.linalg.cholesky(G).T
        if np.all(np.diag(R) ** 2 > floor):
            return R, np.ones(p, bool)
    except np.linalg.LinAlgError:
        pass
    if p == 1:
        return np.zeros((0, 1)), np.zeros(1, bool)
    half = p // 2
    top, first = cholesky_in_order(G[:half, :half], floor[:half])
    right = solve_lower(top[:, first].T, G[:half, half:][first])
    bottom, second = cholesky_in_order(G[half:, half:] - right.T @ right, floor[half:])
    return np.block([[top, right], [np.zeros((len(bottom), half)), bottom]]), np.concatenate([first, second])


def gram_schmidt_in_order(A: Matrix, floor: Vector) -> tuple[Matrix, Matrix, Mask]:
    """Q (rows, rank), R (rank, p) and the columns kept: those whose remainder is longer than their floor."""
    rows, p = A.shape
    Q, R, kept, rank = np.zeros((min(rows, p), rows)), np.zeros((min(rows, p), p)), np.zeros(p, bool), 0
    for j in range(p):
        rest = A[:, j].copy()
        for _ in range(2):  # the second sweep removes the rounding that the first leaves
            share = Q[:rank] @ rest
            rest -= share @ Q[:rank]
            R[:rank, j] += share
        length = np.linalg.norm(rest)
        if rank < rows and length > floor[j]:
            Q[rank], R[rank, j], kept[j] = rest / length, length, True
            rank += 1
    return Q[:rank].T, R[:rank], kept


def independent(V: Matrix) -> Mask:
    """Which variables of a covariance matrix are not combinations of earlier ones."""
    return cholesky_in_order(V, 1e-10 * np.diag(V))[1]


def block_diagonal(blocks: list[Matrix]) -> Matrix:
    total = np.zeros((sum(b.shape[0] for b in blocks), sum(b.shape[1] for b in blocks)))
    row = column = 0
    for block in blocks:
        total[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return total
