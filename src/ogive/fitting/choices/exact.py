"""The chance that each row of a set has an event, given how many do (Gail, Lubin and Rubinstein 1981).

Let rows have events independently, with log odds eta + c. Given their number, c cancels; so it is chosen to
make that number likely, and every term of the recursion is then a probability that cannot overflow.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import expit

from ogive.errors import UnsupportedError
from ogive.fitting.choices.sets import Sets
from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.row_vectors import Piece, RowVectors

MAX_RECURSION = 10_000_000  # a set's rows times its rarer outcomes
_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class Conditional:
    """For the sets of one block, where S is the total of the rows b that have events."""

    sets: Sets
    events: Vector  # in each set
    eta: Vector
    matrix: CodedMatrix

    def _single(self) -> tuple[Vector, Vector]:
        """The log of each set's denominator and each row's chance; zero in the sets that have not one event."""
        sets, one = self.sets, self.events == 1
        top = np.maximum.reduceat(self.eta, sets.starts) if len(sets) else self.eta
        risk = np.exp(self.eta - top[sets.of_row])
        total = sets.total(risk)
        return (top + np.log(total)) * one, risk * (one / total)[sets.of_row]

    def _several(self) -> Iterator[tuple[Codes, _Stack]]:
        """The other sets, stacked with those of about their size."""
        sizes, rarer = self.sets.sizes, np.minimum(self.events, self.sets.sizes - self.events).astype(np.intp)
        kinds = np.where(self.events > 1, np.ceil(3 * np.log2(sizes)) * 64 + np.ceil(np.log2(rarer + 1)), -1)
        for kind in np.unique(kinds[kinds >= 0]):
            alike = np.flatnonzero(kinds == kind)
            if (cost := sizes[alike] * rarer[alike]).max() > MAX_RECURSION:
                worst = alike[np.argmax(cost)]
                raise UnsupportedError(
                    f"A set has {sizes[worst]:,} rows and {self.events[worst]:,.0f} events, too many for the exact "
                    "likelihood. In sets so large, og.logit with C(group) among its terms gives the same estimates."
                )
            step = max(
                _CELLS // (int(sizes[alike].max()) * max(int(rarer[alike].max()), self.matrix.width)), 1
            )
            for start in range(0, len(alike), step):
                which = alike[start : start + step]
                yield which, _Stack(self, which)

    def chances(self) -> Vector:
        p = self._single()[1]
        for _, stack in self._several():
            p[stack.rows[stack.real]] = stack.chances[stack.real]
        return p

    def totals(self, w: Vector) -> tuple[float, Vector, Matrix]:
        """Over the sets, by their weights: the log denominator, and the mean and covariance of S."""
        (logs, p), sets, matrix = self._single(), self.sets, self.matrix
        information = np.zeros((matrix.width, matrix.width))
        if np.any(self.events == 1):
            means = matrix.totals(p, sets.of_row, len(sets))
            information += matrix.gram(p * w[sets.of_row]) - (means.T * w) @ means
        for which, stack in self._several():
            logs[which], p[stack.rows[stack.real]] = stack.log_denominators, stack.chances[stack.real]
            x = stack.centred(matrix)
            half = np.tensordot(x * w[which], stack.half_covariances(x), axes=([1, 2], [1, 2]))
            information += half + half.T
        return float(w @ logs), matrix.transposed_dot(p * w[sets.of_row]), information

    def slopes(self) -> RowVectors:
        """Of each row's chance in the parameters: the covariance of its event with S."""
        p, sets, matrix = self._single()[1], self.sets, self.matrix
        rest = -matrix.totals(p, sets.of_row, len(sets)).T[:, sets.of_row] * p
        for which, stack in self._several():
            x = stack.centred(matrix)
            both = stack.half_covariances(x) + _Stack(self, which, -1).half_covariances(x[:, ::-1])[:, ::-1]
            rest[:, stack.rows[stack.real]] = both[:, stack.real]
        return RowVectors(matrix.width, [Piece(matrix, p), Piece(CodedMatrix.of(rest), 1.0)])


class _Stack:
    """G sets side by side, as (T, G), padded with rows that cannot have an event.

    Where most of a set's rows have events, the others are counted in their place.
    """

    def __init__(self, block: Conditional, which: Codes, direction: int = 1) -> None:
        sizes, events = block.sets.sizes[which], block.events[which]
        steps = np.arange(sizes.max())[::direction, None]
        self.real, self.rows = steps < sizes, block.sets.starts[which] + np.minimum(steps, sizes - 1)
        flipped = 2 * events > sizes
        m = np.where(flipped, sizes - events, events).astype(np.intp)
        eta = block.eta[self.rows] * np.where(flipped, -1.0, 1.0)
        shift = self._shift(eta, np.maximum(m, 0.5), sizes)
        self.q = q = expit(eta + shift) * self.real
        self.r = r = np.where(self.real, expit(-eta - shift), 1.0)  # 1 - q, which may be tiny
        # after[j, k]: the chance that the rows from j on bring k events up to m.
        self.after = after = np.zeros((len(q) + 1, m.max() + 2, len(which)))
        after[-1, m, np.arange(len(which))] = 1
        for j in reversed(range(len(q))):
            after[j, :-1] = r[j] * after[j + 1, :-1] + q[j] * after[j + 1, 1:]
        self.counted, before = np.zeros(q.shape), np.zeros(after.shape[1:])
        before[0] = 1 / after[0, 0]
        for j in range(len(q)):
            self.counted[j] = q[j] * np.einsum("kg,kg->g", before[:-1], after[j + 1, 1:])
            before[1:], before[0] = r[j] * before[1:] + q[j] * before[:-1], r[j] * before[0]
        self.chances = np.where(flipped, 1 - self.counted, self.counted)
        terms = (np.logaddexp(0, eta + shift) - eta * flipped) * self.real
        self.log_denominators = np.log(after[0, 0]) - m * shift + terms.sum(axis=0)

    def _shift(self, eta: Matrix, m: Vector, sizes: Codes) -> Vector:
        """Roughly the c at which m events are expected, by bisection."""
        middle = np.log(m / (sizes - m))
        low, high = middle - eta.max(axis=0), middle - eta.min(axis=0)
        for _ in range(40):
            if not np.max((high - low) * np.sqrt(sizes)) > 8:
                break
            many = (expit(eta + (low + high) / 2) * self.real).sum(axis=0) > m
            low, high = np.where(many, low, (low + high) / 2), np.where(many, (low + high) / 2, high)
        return np.asarray((low + high) / 2)

    def centred(self, matrix: CodedMatrix) -> Matrix:
        """The rows b, as (width, T, G), less a constant for each set, which no covariance notices."""
        x = matrix.dense(self.rows.ravel()).reshape(matrix.width, *self.rows.shape)
        mean = np.einsum("ptg,tg->pg", x, self.counted) / np.maximum(self.counted.sum(axis=0), 1e-300)
        return np.asarray(x - mean[:, None])

    def half_covariances(self, x: Matrix) -> Matrix:
        """Of each row's event with the part of S from earlier rows and half its own. S has mean zero."""
        q, r, after = self.q, self.r, self.after
        half, before = x * self.counted / 2, np.zeros(after.shape[1:])[:-1]
        before[0] = 1 / after[0, 0]
        sums = np.zeros((len(x), *before.shape))  # of S so far, over the ways to have had k events
        for j in range(len(q)):
            half[:, j] += q[j] * np.einsum("pkg,kg->pg", sums, after[j + 1, 1:])
            gained = q[j] * (sums[:, :-1] + x[:, j, None] * before[:-1])
            sums *= r[j]
            sums[:, 1:] += gained
            before[1:], before[0] = r[j] * before[1:] + q[j] * before[:-1], r[j] * before[0]
        found: Matrix = half
        return found
