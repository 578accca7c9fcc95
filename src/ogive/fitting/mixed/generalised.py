"""Any family with random effects in its predictors, by adaptive quadrature or Laplace's approximation."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ogive.errors import DataError, SeparationError
from ogive.fitting.mixed.fit import MixedFit
from ogive.fitting.mixed.integral import Laplace, Quadrature, integrate
from ogive.fitting.mixed.search import Objective, moments, rescaled
from ogive.fitting.mixed.weighting import Grouped, Weighting
from ogive.fitting.rowwise import RowwiseFit
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.row_vectors import RowVectors

MOST_POINTS = 100
MOST_NODES = 20_000
_USUAL_NODES = 1_000  # the default takes no more than these in all
_USUAL_WORK = 2e7  # nor, beyond 50, refines them past this many nodes by rows
_SEPARATED = 200  # times the latent error's variance: beyond this a maximum is the approximation's own
_ENOUGH_POINTS = 5  # for Louis's formula to guide the search


class _Integrated(Objective):
    def __init__(self, fit: GeneralisedMixedFit) -> None:
        self.fit, self.blocks = fit, fit.sample.blocks.map(fit.weighting.on).keep()
        self.constant = self.blocks.sum(
            lambda rows: np.sum(
                fit.family.constant(fit.outcome.values(rows.block.columns), 1.0) * rows.weight
            )
        )

    def gradient(self, params: Vector) -> tuple[float, Vector]:
        fit = self.fit

        def one(rows: Grouped) -> tuple[float, Vector]:
            if (integral := fit.integral(rows, params, fit.points)) is None or not np.isfinite(
                integral.value
            ):
                return np.nan, params * np.nan
            return integral.value, fit.vectors(integral).total(rows.weight)

        value, gradient = self.blocks.sum(one)
        return float(value + self.constant), gradient

    def information(self, params: Vector, exact: bool) -> tuple[Matrix, bool] | None:
        fit, structure = self.fit, self.fit.structure
        whole, effects = fit.points >= _ENOUGH_POINTS, len(structure.predictors)
        # Louis's formula is a difference of large terms, so for standard errors it needs a finer rule.
        points = (fit.points + 6 * exact) if whole else 1
        simple = fit.points == 1 and len(structure.levels) == len(set(structure.predictors)) == 1
        dearer = 3 * points**effects > fit.rank * fit.points**effects  # than differences of the gradient
        if exact and not simple and (dearer or not whole):
            return None

        def one(rows: Grouped) -> Matrix:
            if (integral := fit.integral(rows, params, points)) is None:
                return np.full((len(params),) * 2, np.nan)
            if isinstance(integral, Quadrature):
                return integral.louis(fit.everything)
            more = len(params) - fit.predictors.width
            return np.pad(integral.information(fit.predictors, simple), (0, more))

        information = self.blocks.sum(one)
        if exact and whole and not _positive(fit.axes.T @ information @ fit.axes):
            return None  # it may be the rule's error, and not a saddle
        return information, whole

    def improved(self, params: Vector) -> Vector:
        fit = self.fit

        def one(rows: Grouped) -> tuple[Matrix, ...]:
            if (integral := fit.integral(rows, params, 1)) is None:
                return tuple(np.full((2, term.size, term.size), np.nan) for term in fit.structure.terms)
            return moments(
                fit.structure, rows.grouping, integral.mode.effects, integral.mode.precision.covariance
            )

        for _ in range(2):
            totals = self.blocks.sum(one)
            if not all(np.isfinite(each).all() for each in totals):
                break
            params = rescaled(fit.structure, params, totals, 0.1)
        return params


def _positive(information: Matrix) -> bool:
    return bool(np.isfinite(information).all() and np.linalg.eigvalsh(information)[0] > -1e-6)


class GeneralisedMixedFit(MixedFit):
    def __init__(
        self,
        plain: RowwiseFit,
        weighting: Weighting,
        groups: Sequence[int],
        cluster: str | None,
        points: int | None,
    ) -> None:
        super().__init__(plain, weighting, groups, cluster)
        self.chosen, effects = points is not None, len(self.structure.predictors)
        usual = 1 if self.structure.crossed else next(k for k in (7, 5, 3, 1) if k**effects <= _USUAL_NODES)
        self.points = usual if points is None else points
        if (
            isinstance(points, bool)
            or not isinstance(self.points, int)
            or not 1 <= self.points <= MOST_POINTS
        ):
            raise DataError(f"points={points!r} must be a whole number from 1 (Laplace) to {MOST_POINTS}.")
        if self.structure.crossed and self.points > 1:
            raise DataError(
                f"points={points} needs nested groups, and {' and '.join(k.name for k in self.structure.levels)} are "
                "crossed: their integral does not split by group. Leave points= out, for Laplace's approximation."
            )
        if self.points**effects > MOST_NODES:
            raise DataError(
                f"points={points} for each of {effects} random effects makes {self.points**effects:,} nodes, and the "
                f"limit is {MOST_NODES:,}. Use points={int(MOST_NODES ** (1 / effects))} or fewer."
            )

    def solved(self) -> Self:
        """Small groups with a large variance have skewed posteriors, so the default rule is checked by a finer one."""
        fit = super().solved()
        while not self.chosen and 1 < fit.points < 30:
            finer = fit.changed(points=2 * fit.points + 1)
            nodes = finer.points ** len(self.structure.predictors)
            if nodes > min(_USUAL_NODES, max(_USUAL_WORK / self.sample.height, 50)):
                break
            with np.errstate(all="ignore"):
                gradient = finer.objective().gradient(fit.params)[1]
            step = fit.bread @ gradient / self.sample.scale
            size = np.sqrt(step @ self.everything.metric @ step)
            if not (step @ gradient > 0.02**2 and size > 2e-3):
                break
            fit = finer.maximised(fit.params, near=True)
        if (latent := self.family.latent_variance) and fit.random.by_level()[0].sum() > _SEPARATED * latent:
            raise SeparationError(
                f"The groups all but decide {self.outcome.name}, so the variance between them has no finite estimate. "
                "Fit fewer random effects, or use og.gee, which needs no such variance."
            )
        return fit

    def objective(self) -> Objective:
        return _Integrated(self)

    @property
    def method(self) -> str:
        rule = (
            f"adaptive quadrature on {self.points} points" if self.points > 1 else "Laplace's approximation"
        )
        return f"maximum likelihood ({rule})"

    def integral(self, rows: Grouped, params: Vector, points: int) -> Laplace | None:
        given = self.conditional(rows, params)
        mode = given.mode(self._token)
        return None if mode is None else integrate(given, mode, points)

    def vectors(self, integral: Laplace) -> RowVectors:
        return self.everything.vectors(integral.rows.block.columns, integral.gradient(len(self.predictors)))

    def row_gradients(self, rows: Grouped) -> RowVectors:
        return self.vectors(integrate(*self.posterior(rows), self.points)).times(rows.within)
