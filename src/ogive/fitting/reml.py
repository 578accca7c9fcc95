"""Choosing penalties by restricted maximum likelihood in a quadratic approximation (Wood, Goude and Shaw 2015).

A penalty is a normal prior on some coefficients. With the other coefficients integrated out, the
marginal likelihood of one penalty's multiplier is a sum over a few eigenvalues, and is searched globally.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.numerics.arrays import Matrix, Vector

_STIFFEST = 1e6  # a penalty this many times the information holds a coefficient at zero
_MOST_SWEEPS = 30


@dataclass(frozen=True, eq=False)
class Penalties:
    """Half the sum of strength_i (rows_i @ params)^2, where strengths in one span share a multiplier."""

    rows: Matrix
    shape: Vector  # the strengths when each multiplier is 1
    spans: Sequence[slice]
    information: Vector  # roughly that of each penalised coefficient

    def strengths(self, span: slice, multiplier: float) -> Vector:
        return np.asarray(np.minimum(multiplier * self.shape[span], _STIFFEST * self.information[span]))

    def best(self, strengths: Vector, K: Matrix, beta: Vector, dispersion: float) -> tuple[Vector, float]:
        """Better strengths, and how far they move the effective degrees of freedom.

        Under the present ones the penalised coefficients are `beta`, with inverse information `K`.
        """
        strengths, K, beta, before = strengths.copy(), K.copy(), beta.copy(), strengths * np.diag(K)
        for _ in range(_MOST_SWEEPS):
            last = strengths * np.diag(K)
            for span in self.spans:
                precision = np.linalg.inv(K[span, span])
                A, b = precision - np.diag(strengths[span]), precision @ beta[span]
                root = np.sqrt(self.shape[span])
                values, vectors = np.linalg.eigh(A / np.outer(root, root))
                multiplier = _best_multiplier(values, ((b / root) @ vectors) ** 2 / dispersion)
                strengths[span] = self.strengths(span, multiplier)
                own, reach = np.linalg.inv(A + np.diag(strengths[span])), K[:, span] @ precision
                beta += reach @ (own @ b - beta[span])
                K += reach @ (own - K[span, span]) @ reach.T
            if np.abs(strengths * np.diag(K) - last).max() < 1e-4:
                break
        return strengths, float(np.abs(strengths * np.diag(K) - before).sum())


def _best_multiplier(information: Vector, scores: Vector) -> float:
    """`scores` are squared. Each coordinate's variance is information (1 + information / multiplier)."""
    largest = max(float(information.max()), 1e-300)
    information = np.maximum(information, 1e-15 * largest)[:, None]
    low, high = np.log(1e-4 * information.min()), np.log(_STIFFEST * largest)
    for _ in range(4):
        grid = np.linspace(low, high, 120)
        multiplier = np.exp(grid)
        likelihood = (scores[:, None] / (information + multiplier) - np.log1p(information / multiplier)).sum(
            axis=0
        )
        at = int(np.argmax(likelihood))
        low, high = grid[max(at - 1, 0)], grid[min(at + 1, len(grid) - 1)]
    return float(multiplier[at])
