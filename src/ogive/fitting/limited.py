"""What models of censored, selected and two-part outcomes add to a row-wise fit."""

from collections.abc import Callable
from typing import Self

import numpy as np

from ogive.errors import ConvergenceError, DataError, SeparationError
from ogive.families.two_part import TwoPart
from ogive.fitting.model_fit import Measures
from ogive.fitting.rowwise import RowwiseFit
from ogive.fitting.searched import SearchedFit
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.newton import Evaluation, Maximum


class LatentFit(RowwiseFit):
    """Its last predictor is the log of the latent outcome's sigma."""

    takes_penalty = True

    def solved(self) -> Self:
        try:
            return super().solved()
        except ConvergenceError as error:
            why = self.predictors[-1].equation.if_endless
            raise ConvergenceError(f"The model of {self.outcome.name} did not converge: {why}") from error

    def maximum(
        self, evaluate: Callable[[Vector], Evaluation], start: Vector, tolerance: float = 1e-9
    ) -> Maximum:
        # The tolerance is relative to the parameters' size, which here reflects only the outcome's origin and units.
        size = 1 + np.sqrt(start @ self.predictors.metric @ start)
        return super().maximum(evaluate, start, max(tolerance / size, 1e-14))

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        fit = super().maximised(start, lenient=lenient)
        fit.latent_variance = float(np.exp(2 * fit.params[-1]))
        return fit


class TobitFit(LatentFit):
    @property
    def df_error(self) -> float:
        """Stata's: the rows less the slopes."""
        return self.sample.n - self.df_model


class SelectionFit(SearchedFit, LatentFit):
    def solved(self) -> Self:
        try:
            return super().solved()
        except (ConvergenceError, SeparationError) as error:
            if abs(rho := np.tanh(self.start()[-2])) < 0.99:
                raise
            raise ConvergenceError(
                f"In this model of {self.outcome.name} the likelihood rises as rho goes to {rho:.0f}, where it has no "
                "peak. Put a variable in select= that does not affect the outcome, or transform the outcome toward "
                "normality; if the outcome's own value decides whether it is seen, use og.tobit."
            ) from error


class TwoPartFit(RowwiseFit):
    """As in a GLM, the likelihood takes the mean deviance for the dispersion, and errors take Pearson's."""

    family: TwoPart

    def _misfit(self) -> Vector:
        """The deviance and Pearson's statistic of the positive amounts, and their number."""
        family, y = self.family, self.y
        means: Vector = self.sample.mean(lambda b: np.r_[family.misfit(y(b), self.eta(b)), y(b) > 0])
        return means * self.sample.n

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        fit = super().maximised(start, lenient=lenient)
        deviance, _, count = fit._misfit()
        if not deviance / count > 1e-14 * self.family.dispersion:
            raise DataError(
                f"The terms fit every positive value of {self.outcome.name} exactly, which leaves no spread to "
                "estimate. Use fewer terms."
            )
        # The dispersion moves no estimate, so this is one pass for the information and the likelihood.
        fit = fit.changed(family=TwoPart(self.family.amount, deviance / count))
        return RowwiseFit.maximised(fit, fit.params, lenient=lenient)

    def pearson(self) -> float:
        count = self.sample.blocks.sum(lambda b: float(b.copies @ (self.y(b)[0] > 0)))
        _, statistic, weight = self._misfit()
        return float(statistic / weight * count / max(count - self.predictors[0].identified.axes.shape[1], 1))

    def model_covariance(self) -> Matrix:
        stretch = np.ones(len(self.params))
        stretch[self.predictors[0].span] = np.sqrt(self.pearson() / self.family.dispersion)
        return super().model_covariance() * np.outer(stretch, stretch)

    def measures(self) -> Measures:
        return {**super().measures(), ("dispersion",): lambda: [self.pearson()]}
