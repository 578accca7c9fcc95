"""Kaplan and Meier's (1958) estimate, and the log-rank test, as Fits that have no parameters."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.data.statistics.groups import Groups
from ogive.fitting.durations.partial import Failures, Partial
from ogive.fitting.durations.risk_sets import RiskSets
from ogive.fitting.outcome import Outcome
from ogive.inference.fit import Fit, Own, Quantity
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Vector
from ogive.numerics.coded import CodedMatrix, Expansion, Pack
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.variables.block import Block


class _Direct(Fit):
    """All the error of its quantities is their own."""

    params, bread = np.zeros(0), np.zeros((0, 0))

    def scores(self, block: Block) -> RowVectors:
        return RowVectors(0, [])

    def refit(self, sample: Sample) -> Self:
        return self.changed(sample=sample)


class ProductLimit(_Direct):
    """A curve for each group, with a slot for each time at which anyone leaves."""

    def __init__(self, sample: Sample, spells: Outcome, groups: Groups) -> None:
        self.sample, self.spells, self.groups = sample, spells, groups
        self.sets = RiskSets(sample, spells, groups, every_exit=True)

    @cached_property
    def _steps(self) -> tuple[Vector, Vector]:
        """For each slot, the share of those at risk who fail, and 1 over the weight of the others."""
        at_risk, events, _ = self.sets.tally(self.sample)
        with np.errstate(all="ignore"):
            hazard = np.where(events > 0, events / at_risk, 0.0)
            hazard[hazard > 1 - 1e-10] = 1
            return hazard, np.where((events > 0) & (hazard < 1), 1 / (at_risk - events), 0.0)

    @cached_property
    def survival(self) -> Vector:
        """After each slot; and last of all, before any."""
        with np.errstate(divide="ignore"):
            return np.exp(self.sets.cumulative(np.log1p(-self._steps[0])))

    @cached_property
    def _greenwood(self) -> Vector:
        """The variance of the log of survival."""
        return self.sets.cumulative(np.multiply(*self._steps))

    def plain_errors(self, slots: Codes) -> Vector:
        """Greenwood's, without the covariances."""
        return np.asarray(self.survival[slots] * np.sqrt(self._greenwood[slots] / self.sample.scale))

    def at(self, keys: Mapping[str, Sequence[Any]], times: Vector, groups: Codes, plain: bool) -> Quantity:
        """Survival at some points, which are in order of group and time.

        The log of survival at t moves with a row's weight by G(t) while the row is at risk, G being Greenwood's
        sum, and by a constant once it has left. So two totals for each gap between the points carry all the error.
        """
        sets, slots, count = self.sets, self.sets.slot(times, groups), len(times)
        G, spare, S = self._greenwood, np.r_[self._steps[1], 0.0], self.survival[slots]
        # Beyond a group's longest spell nothing is known, unless none is left.
        longest = sets.time[np.searchsorted(sets.stratum, groups, side="right") - 1]
        S = np.where((times > longest) & (S > 0), np.nan, S)
        if plain:
            classical = np.minimum.outer(G[slots], G[slots]) * (groups[:, None] == groups) / self.sample.scale
            return Quantity(
                keys,
                S,
                np.zeros((count, 0)),
                Own(self.scores, np.diag(np.nan_to_num(S)), classical=classical),
            )
        size, ends = count + len(own := np.unique(groups)) + 1, np.where(slots < sets.size, slots, -1)
        # Each slot's gap: those of a group end at its points, and one more follows. The last takes the rest.
        gap, place = np.full(sets.size + 1, size - 1), np.arange(count) + np.searchsorted(own, groups)
        for k, group in enumerate(own):
            first, stop = np.searchsorted(sets.stratum, [group, group + 1])
            points = np.flatnonzero(groups == group)
            gap[first:stop] = points[0] + k + np.searchsorted(ends[points], np.arange(first, stop))
        of_gap = np.r_[np.repeat(own, np.unique(groups, return_counts=True)[1] + 1), -1] == groups[:, None]
        left = np.arange(size) <= place[:, None]
        jacobian = S[:, None] * np.c_[of_gap & left, (of_gap & ~left) * G[slots, None]]

        def influence(block: Block) -> RowVectors:
            places, pieces = sets.places(block), []
            for slot, sign, event in ((places.last, 1.0, places.event), (places.before, -1.0, 0.0)):
                if slot is not None:
                    member = CodedMatrix.indicators(gap[slot], size)
                    pieces += [Piece(member, sign * G[slot] - event * spare[slot]), Piece(member, sign, size)]
            return RowVectors(2 * size, pieces)

        return Quantity(keys, S, np.zeros((count, 0)), Own(influence, jacobian))


class LogRank(_Direct):
    """Each group's events less those expected: the score of a Cox model of the groups, at zero."""

    def __init__(self, sample: Sample, spells: Outcome, groups: Groups, strata: Groups, test: str) -> None:
        self.sample, self.groups, self.test = sample, groups, test
        self.sets = RiskSets(sample, spells, strata)

    def differences(self, plain: bool) -> Quantity:
        """With `plain`, also their hypergeometric covariance."""
        groups, size, sample = self.groups, len(self.groups), self.sample

        def matrix(block: Block) -> CodedMatrix:
            pack = Pack(groups.find(block), Expansion.identity(size), 1 + np.arange(size))
            return CodedMatrix(block.n, size + 1, np.empty((0, block.n)), np.arange(0), [pack], 0)

        partial = Partial(Failures(sample, self.sets), matrix, lambda block: np.zeros(block.n))
        at_risk, events = partial.S[:, 0] * sample.scale, partial.failures.weight * sample.scale
        by = at_risk / sample.n if self.test == "wilcoxon" else np.ones(len(at_risk))
        ties = (at_risk - events) / np.maximum(at_risk - 1, 1e-9)
        classical = partial.derivatives(by**2 * ties)[2] / sample.scale if plain else None
        scores = self.scores if plain else partial.scores(by)
        # The differences sum to zero, so the first is left out.
        through = np.eye(size + 1)[2:] / sample.total_weight
        own = Own(scores, through, classical=classical)
        keys = {"group": groups.labels[1:]}
        return Quantity(keys, through @ partial.derivatives(by)[1], np.zeros((size - 1, 0)), own)
