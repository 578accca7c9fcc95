"""Efron's (1977) rule: when the j-th of d tied events happens, a share j/d of each has left the risk set."""

from dataclasses import dataclass

import numpy as np

from ogive.numerics.arrays import Codes, Vector, sum_by

_EXACT = 16
_POINTS = 8


@dataclass(frozen=True, eq=False)
class Ties:
    """A mean over each slot's events, as weighted points. Breslow's rule has one point, at 0."""

    slot: Codes
    gone: Vector  # j/d
    weight: Vector  # they sum to 1 in each slot

    @staticmethod
    def of(counts: Vector) -> Ties:
        """Frequencies can put millions of events in a slot, so long runs of them are summed by Gauss's rule.

        Counted back from the last event, each run is as long as its distance from the nearest pole of the
        summand, which leaves a relative error below 1e-12.
        """
        d = np.maximum(np.round(counts), 1)
        few = np.minimum(d, _EXACT).astype(np.intp)
        slots = [np.repeat(np.arange(len(d)), few)]
        left = [np.arange(1.0, few.sum() + 1) - (np.cumsum(few) - few)[slots[0]]]
        weights, done = [np.ones(few.sum())], _EXACT
        while len(more := np.flatnonzero(d > done)):
            lengths, which = np.unique(np.minimum(d[more] - done, done)[:, None], return_inverse=True)
            points, shares = _gauss(lengths)
            slots.append(np.repeat(more, _POINTS))
            left.append((done + points)[which].ravel())
            weights.append((shares * lengths[:, None])[which].ravel())
            done *= 2
        slot = np.concatenate(slots)
        return Ties(slot, 1 - np.concatenate(left) / d[slot], np.concatenate(weights) / d[slot])

    def mean(self, values: Vector) -> Vector:
        return sum_by(self.slot, values * self.weight, 0)


def _gauss(lengths: Vector) -> tuple[Vector, Vector]:
    """Points and weights for a mean over 1, 2, ..., m, from the recurrence of Gram's polynomials."""
    k, m = np.arange(1, _POINTS), lengths[:, None]
    jacobi = np.zeros((len(m), _POINTS, _POINTS))
    jacobi[:, k, k - 1] = np.sqrt(k**2 * np.maximum(m**2 - k**2, 0) / (4 * (4 * k**2 - 1)))
    points, vectors = np.linalg.eigh(jacobi)
    return points + (m + 1) / 2, vectors[:, 0] ** 2
