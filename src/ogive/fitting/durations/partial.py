"""The partial likelihood at one set of parameters: totals over each risk set, and all that follows from them.

A row b has the relative risk r. In slot k, S totals w r b over those at risk and E over those who fail, and
W is the weight of the failures. Column 0 of b is the constant, so S[0] and E[0] total w r. As the tied events
happen, the risk set is S - f E for shares f that `Ties` gives.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ogive.fitting.durations.risk_sets import Places, RiskSets, while_at_risk
from ogive.fitting.durations.ties import Ties
from ogive.inference.sample import Sample
from ogive.inference.sums import Influence, unit_totals
from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block


class Failures:
    """What does not depend on the parameters. `counts` is each slot's number of events for Efron's rule."""

    def __init__(self, sample: Sample, sets: RiskSets, counts: Vector | None = None) -> None:
        self.sample, self.sets, self.weight = sample, sets, sets.tally(sample)[1]
        self.ties = Ties.of(np.ones(sets.size) if counts is None else counts)
        self.tied = np.zeros(0, np.intp) if counts is None else np.flatnonzero(counts > 1.5)
        # The failures in a slot with ties are totalled apart, after the slots and the place for "no slot".
        self._apart = np.arange(sets.size + 1)
        self._apart[self.tied] = sets.size + 1 + np.arange(len(self.tied))

    def cell(self, block: Block) -> Codes:
        places = self.sets.places(block)
        return (
            np.where(places.event, self._apart.take(places.last), places.last)
            if len(self.tied)
            else places.last
        )


class Partial:
    def __init__(
        self, failures: Failures, matrix: Callable[[Block], CodedMatrix], eta: Callable[[Block], Vector]
    ) -> None:
        self.failures, self.sets, self.matrix, self.eta = failures, failures.sets, matrix, eta
        sets, blocks, tied, ties = self.sets, failures.sample.blocks, failures.tied, failures.ties

        def risks(block: Block) -> RowVectors:
            return RowVectors((b := matrix(block)).width, [Piece(b, np.exp(eta(block)))])

        table = unit_totals(blocks, risks, failures.cell, sets.size + 1 + len(tied))
        S, self.E = table[: sets.size + 1], table[sets.size + 1 :]  # E is only for the slots with ties
        with np.errstate(all="ignore"):
            S[tied] += self.E
            if sets.late_entry:
                S -= unit_totals(blocks, risks, sets.entry, sets.size + 1)
            self.S = sets.accumulate(S, backwards=True)[:-1]
            failing, W = np.zeros(sets.size), failures.weight
            failing[tied] = self.E[:, 0]
            # A replicate may give no weight to a slot's failures, or to its whole risk set.
            total = np.where(W > 0, self.S[:, 0], 1.0)[ties.slot] - ties.gone * failing[ties.slot]
            self.log_totals = float(W @ ties.mean(np.log(total)))
            inverse = 1 / total
            # Means of f^j / total, and W times those of f^j / total^2.
            self.first = [ties.mean(inverse), ties.mean(inverse * ties.gone)]
            self.second = [W * ties.mean(inverse**2 * ties.gone**j) for j in range(3)]

    @property
    def hazard(self) -> Vector:
        """The baseline's step in each slot."""
        return self.failures.weight * self.first[0]

    def _exposure(
        self, every: Matrix, spared: Matrix, by: Vector | float = 1.0
    ) -> Callable[[Places], Matrix]:
        """Each row's total of `every` while at risk, less `spared` in the slot where it fails."""
        cumulative, lost = self.sets.cumulative(every * by), np.r_[spared * by, 0.0]
        return lambda places: while_at_risk(cumulative, places) - places.event * lost.take(places.last)

    def expected(self, by: Vector | float = 1.0) -> Callable[[Block], Vector]:
        """Each row's cumulative hazard, with each slot's part multiplied by `by`."""
        exposure = self._exposure(self.hazard, self.failures.weight * self.first[1], by)
        sets, eta = self.sets, self.eta
        return lambda block: np.exp(eta(block)) * exposure(sets.places(block))

    def _mixed(self, of_all: Vector, of_failing: Vector) -> Matrix:
        table, tied = self.S * of_all[:, None], self.failures.tied
        table[tied] -= self.E * of_failing[tied, None]
        return table

    @cached_property
    def means(self) -> Matrix:
        """Of b in each risk set."""
        return self._mixed(*self.first)

    @property
    def hazard_slopes(self) -> Matrix:
        """Minus the derivatives of `hazard` in the parameters."""
        return self._mixed(*self.second[:2])

    def derivatives(self, by: Vector | float = 1.0) -> tuple[float, Vector, Matrix]:
        """The log partial likelihood; and its gradient and information, with each slot's part times `by`."""
        expected, sets, matrix, eta = self.expected(by), self.sets, self.matrix, self.eta
        factors = np.r_[np.broadcast_to(by, sets.size), 0.0]

        def one(block: Block) -> tuple[float, Vector, Matrix]:
            places, b = sets.places(block), matrix(block)
            failed = block.weight * places.event
            observed = b.transposed_dot(failed * factors.take(places.last))
            return float(failed @ eta(block)), observed, b.gram(block.weight * expected(block))

        value, observed, squares = self.failures.sample.blocks.sum(one)
        with np.errstate(all="ignore"):
            (a, b, c), tied, S, E = (v * by for v in self.second), self.failures.tied, self.S, self.E
            cross = (S[tied].T * b[tied]) @ E
            information = squares + cross + cross.T - (E.T * c[tied]) @ E
            for start in range(0, len(S), 4096):
                information -= (S[start : start + 4096].T * a[start : start + 4096]) @ S[start : start + 4096]
            gradient = observed - squares[0]
        # The constant cancels, but for rounding.
        gradient[0] = information[0] = information[:, 0] = 0
        return value - self.log_totals, gradient, information

    def scores(self, by: Vector | float = 1.0) -> Influence:
        """How the gradient moves with each row's weight (Lin and Wei 1989; Binder 1992)."""
        sets, matrix, eta, expected = self.sets, self.matrix, self.eta, self.expected(by)
        factors = np.r_[np.broadcast_to(by, sets.size), 0.0]
        cumulative = sets.cumulative(self.hazard_slopes * factors[:-1, None])
        means = self.means * factors[:-1, None]
        spared = self._mixed(*self.second[1:]) * factors[:-1, None] if len(self.failures.tied) else None

        def vectors(block: Block) -> RowVectors:
            places, b, risk = sets.places(block), matrix(block), np.exp(eta(block))[:, None]
            rest, failed = while_at_risk(cumulative, places) * risk, places.last[places.event]
            rest[places.event] -= means[failed] + (
                0.0 if spared is None else spared[failed] * risk[places.event]
            )
            martingale = places.event * factors.take(places.last) - expected(block)
            return RowVectors(b.width, [Piece(b, martingale), Piece(CodedMatrix.of(rest.T), 1.0)])

        return vectors

    def hazard_influence(self, slots: Codes) -> Influence:
        """How each row's weight moves the cumulative baseline hazard at some slots, the parameters fixed."""
        sets, eta, size = self.sets, self.eta, self.sets.size
        cumulative, step, spared = sets.cumulative(self.second[0]), self.first[0], self.second[1]
        strata, slots = np.r_[sets.stratum, -1][slots, None], slots[:, None]

        def vectors(block: Block) -> RowVectors:
            places, risk = sets.places(block), np.exp(eta(block))
            own, last = strata == sets.strata.find(block), np.minimum(places.last, size - 1)
            moves = places.event * (step[last] + risk * spared[last]) * (places.last <= slots)
            for at, sign in ((places.last, -1), (places.before, 1)):
                if at is not None:
                    moves += sign * risk * np.minimum(cumulative[at], cumulative[slots])
            return RowVectors.of(moves * own)

        return vectors
