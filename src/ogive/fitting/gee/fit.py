"""Solving D' V^-1 W (y - mu) = 0, where V is the working covariance and W the rows' weights."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import ConvergenceError, DataError, UnsupportedError
from ogive.families.glm import GeneralisedLinear
from ogive.fitting.gee.working import WORKING, Panel, Unstructured, Working
from ogive.fitting.model_fit import Measures
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.inference.fit import Fit
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Block

_MOST_STEPS = 200


class GeeFit(RowwiseFit):
    method = "generalised estimating equations (Liang and Zeger 1986)"
    family: GeneralisedLinear
    usual_errors = "robust"
    headline = ("correlation",)
    working: Working

    def __init__(
        self, sample: Sample, likelihood: Likelihood, group: str, time: str | None, corr: str
    ) -> None:
        super().__init__(sample, likelihood)
        self.grouped_by = self.group = group
        self.time, self.corr, self.working = time, corr, WORKING[corr]()
        self.has_likelihood = self.has_criterion = self.sums_squares = False
        self.wording = replace(
            self.wording, model=f"GEE ({self.family.name}, {self.family.link.name} link)", sources=()
        )
        self.against_separation = ""
        if self.working.timed:
            self._check_times()

    def _panel(self, block: Block) -> Panel:
        def make() -> Panel:
            codes = block.columns.codes[self.group]
            group = np.cumsum(np.diff(codes, prepend=codes[:1]) != 0)
            if self.time is None:
                return Panel(group, group[:0], 0)
            return Panel(
                group, block.columns.codes[self.time].astype(np.intp), len(self.sample.levels[self.time])
            )

        return block.columns.remember(("panel", self.group, self.time), (), make)

    def _check_times(self) -> None:
        assert self.time is not None
        group, time, levels = self.group, self.time, self.sample.levels

        def look(block: Block) -> tuple[list[tuple[int, int]], int]:
            earlier, _, lag = self._panel(block).neighbours
            twice, codes = np.r_[earlier[lag == 0], np.flatnonzero(block.copies > 1)], block.columns.codes
            return [(codes[group][i], codes[time][i]) for i in twice[:1]], int(np.sum(lag == 1))

        repeated, adjacent = self.sample.blocks.sum(look)
        for who, when in repeated:
            raise DataError(
                f"{group} {levels[group].names[who]} has several rows at {time} {levels[time].names[when]}"
                f"{' (counting freq=)' * bool(self.sample.freq)}, and corr={self.corr!r} takes one at each time. "
                'Remove the duplicates, or use corr="exchangeable".'
            )
        if self.corr == "unstructured" and len(levels[time]) > Unstructured.MOST_WAVES:
            raise DataError(
                f"{time} has {len(levels[time]):,} values, and the limit for an unstructured correlation is "
                f'{Unstructured.MOST_WAVES}. Number the waves, or use corr="ar1".'
            )
        if self.corr == "ar1" and not adjacent:
            raise DataError(
                f"No {group} is seen at two successive values of {time}, so their correlation cannot be "
                'estimated. Number the waves 1, 2, ..., or use corr="exchangeable".'
            )

    def solved(self) -> Self:
        fit = self.maximised(self.start())
        within = (
            f"The working correlation within {self.sample.data.variable(self.group).title} is {self.corr}."
        )
        return fit.changed(notes=[*self.notes, "Coefficients are population-averaged.", within])

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        """The fit under independence is the start, and shows any separation."""
        fit = super().maximised(start, lenient=lenient)
        if fit.null_space is not None and fit.null_space.size > fit.predictors.null_space.size:
            raise ConvergenceError(f"Some terms predict {self.outcome.name} perfectly.")
        axes, params, last, share = fit.axes, fit.params, np.inf, 1.0
        reach = np.sqrt(params @ fit.predictors.metric @ params)
        for _ in range(_MOST_STEPS):
            fit = fit.changed(params=params)
            fit.working = fit._estimated()
            gradient, information = fit.sample.blocks.sum(fit._equations)
            if not np.isfinite(information).all():
                break
            inverse = np.linalg.inv(axes.T @ information @ axes)
            move = inverse @ (gradient @ axes)
            length = float(np.linalg.norm(move))
            if (
                length
                <= 1e-8 * np.sqrt(abs(np.trace(inverse)) * fit.dispersion / fit.sample.scale) + 1e-13 * reach
            ):
                return fit.changed(params=params + axes @ move, bread=axes @ inverse @ axes.T)
            share = (
                max(share / 2, 0.1) if length > last else share
            )  # slopes and correlation may swing together
            params, last = params + share * axes @ move, length
        raise ConvergenceError(
            f'The GEE of {self.outcome.name} did not converge with corr={self.corr!r}. With corr="independence" '
            "the estimates and robust errors are valid too."
        )

    def _pearson(self, block: Block) -> tuple[Vector, Vector]:
        """Each row's residual and the slope of its mean in its predictor, both over its standard deviation."""
        y, eta = self.y(block), self.eta(block)
        mean = self.family.link.mean(Jet.variables(eta, 1)[0])
        sd = np.sqrt(np.maximum(self.family.variance_function(mean.value), 1e-300) / self.trials(block))
        return (self.family.observed(y) - mean.value) / sd, np.broadcast_to(mean.gradient[0] / sd, (block.n,))

    def _estimated(self) -> Working:
        def one(block: Block) -> tuple[float, Any]:
            r = self._pearson(block)[0]
            return float(block.weight @ r**2), self.working.moments(self._panel(block), block, r)

        squares, moments = self.sample.blocks.sum(one)
        variance = squares / self.sample.total_weight
        if self.family.estimates_dispersion:
            self.dispersion = variance
        if (
            not np.isfinite(variance)
            or (found := self.working.estimated(moments, max(variance, 1e-300))) is None
        ):
            raise ConvergenceError(
                f"The residuals of {self.outcome.name} give no valid {self.corr} correlation matrix within "
                f'{self.group}. With corr="independence" the estimates and robust errors are valid too.'
            )
        return found

    def _multipliers(self, block: Block, r: Vector, a: Vector) -> Vector:
        """What multiplies each row of B in its group's weighted score."""
        return np.asarray(a * self.working.solve(self._panel(block), block, (block.weight * r)[None])[0])

    def _equations(self, block: Block) -> tuple[Vector, Matrix]:
        (r, a), B = self._pearson(block), self.predictors.matrix(block.columns, 0)
        information = self.working.information(self._panel(block), block, B, a)
        return B.transposed_dot(self._multipliers(block, r, a)), information

    def scores(self, block: Block) -> RowVectors:
        multipliers = self._multipliers(block, *self._pearson(block))
        return self.predictors.vectors(block.columns, {0: multipliers / block.weight})

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        return Fit.refits(self, weights, count)

    def leverage(self, block: Block) -> Vector:
        raise UnsupportedError(
            "The rows of a GEE are correlated, so none has a leverage of its own. For errors that suit few "
            'groups use vce="jackknife".'
        )

    def hat(self) -> Callable[[Block], Vector]:
        return self.leverage

    @cached_property
    def criterion(self) -> float:
        raise self._no_likelihood()

    @cached_property
    def dispersion(self) -> float:
        """The mean squared Pearson residual, in the families that have a scale."""
        if not self.family.estimates_dispersion:
            return 1.0
        return float(self.sample.mean(lambda block: self._pearson(block)[0] ** 2))

    def model_covariance(self) -> Matrix:
        covariance = super().model_covariance()
        return (covariance + covariance.T) / 2

    @property
    def counts(self) -> dict[str, float]:
        return {**super().counts, "n_groups": len(self.sample.levels[self.group])}

    def measures(self) -> Measures:
        found: dict[tuple[str, ...], Any] = {("dispersion",): lambda: [self.dispersion]}
        if self.working.correlation is not None:
            found["correlation",] = lambda: [self.working.correlation]
        return found

    def working_correlation(self) -> tuple[list[str], Matrix]:
        if self.time is None or len(self.sample.levels[self.time]) > Unstructured.MOST_WAVES:
            return ["1", "2"], self.working.matrix(2)
        names = self.sample.levels[self.time].names
        return names, self.working.matrix(len(names))

    @property
    def lineage(self) -> Hashable:
        return self.wording.model
