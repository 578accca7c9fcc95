"""Binary models under Jeffreys' penalty, whose estimates are always finite (Firth 1993)."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from ogive.families.glm import Binomial, trials
from ogive.fitting.rowwise import RowwiseFit
from ogive.inference.fit import Fit
from ogive.inference.replicates import Weights
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.numerics.newton import Evaluation
from ogive.variables.block import Block


class FirthFit(RowwiseFit):
    names_method, plain_likelihood = True, False
    method = "penalised likelihood (Firth 1993)"
    family: Binomial

    def _fisher(self, block: Block, params: Vector) -> tuple[Vector, Vector]:
        """One trial's expected information in its predictor, and the derivative of that."""
        eta = Jet.variables(self.predictors.values(block.columns, params))[0]
        log_p, log_q = self.family.link.log_mean(eta), self.family.link.log_complement(eta)
        p1, q1 = log_p.gradient[0], log_q.gradient[0]
        slope = log_p.hessian.get((0, 0), 0.0) * q1 + p1 * log_q.hessian.get((0, 0), 0.0)
        return -p1 * q1 * np.ones(block.n), -slope * np.ones(block.n)

    def _inverse(self, params: Vector) -> tuple[Matrix, float]:
        """The inverse of X'WX, and the log of its determinant."""

        def gram(block: Block) -> Matrix:
            w = block.weight * trials(self.y(block)) * self._fisher(block, params)[0]
            return self.predictors.matrix(block.columns, 0).gram(w)

        axes = self.predictors.axes
        information = axes.T @ self.sample.blocks.sum(gram) @ axes * self.sample.scale
        if not np.isfinite(information).all() or (found := np.linalg.slogdet(information)).sign <= 0:
            return np.zeros((len(axes), len(axes))), -np.inf
        return axes @ np.linalg.inv(information) @ axes.T, float(found.logabsdet)

    def evaluate(self, params: Vector) -> Evaluation:
        value, gradient, information = super().evaluate(params)
        inverse, log_determinant = self._inverse(params)

        def penalty(block: Block) -> tuple[Vector, Matrix]:
            (weight, slope), matrix = self._fisher(block, params), self.predictors.matrix(block.columns, 0)
            forms = self.predictors.vectors(block.columns, {0: 1.0}).quadratic(inverse)
            forms *= block.weight * trials(self.y(block)) * self.sample.scale
            # The penalty acts as h/2 further successes and failures in each row, h being its leverage.
            return matrix.transposed_dot(0.5 * forms * slope), matrix.gram(forms * weight * weight)

        pull, curvature = self.sample.blocks.sum(penalty)
        return value + 0.5 * log_determinant, gradient + pull, information + curvature

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        fit = super().maximised(start, lenient=lenient)
        return fit.changed(bread=self._inverse(fit.params)[0] * self.sample.scale, criterion=fit.criterion)

    def hat(self) -> Callable[[Block], Vector]:
        def leverage(block: Block) -> Vector:
            weight = self._fisher(block, self.params)[0] * trials(self.y(block)) * block.weight / block.copies
            return np.asarray(weight * self.predictors.vectors(block.columns, {0: 1.0}).quadratic(self.bread))

        return leverage

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        return Fit.refits(self, weights, count)

    @cached_property
    def _unpenalised(self) -> float:
        return RowwiseFit.evaluate(self, self.params)[0]

    @cached_property
    def deviance(self) -> float:
        return 2 * (self.total(lambda block: self.family.saturated(self.y(block))) - self._unpenalised)

    @cached_property
    def loglik(self) -> float:
        return self._unpenalised + self.total(lambda block: self.family.constant(self.y(block), 1.0))
