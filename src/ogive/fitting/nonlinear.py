"""Non-linear least squares, by Levenberg and Marquardt's damped steps (Moré 1978).

Errors are those of a linear regression on the derivatives J (Davidson and MacKinnon 2004, chapter 6).
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.special import ndtr

from ogive.errors import ConvergenceError, check_choice, listed
from ogive.families.family import Wording
from ogive.fitting import measures
from ogive.fitting.expression import Expression, ExpressionResponse
from ogive.fitting.model_fit import Measures, ModelFit, Term
from ogive.fitting.nesting import Nesting
from ogive.fitting.outcome import Outcome
from ogive.fitting.predictors import Equation, Predictors
from ogive.fitting.response import Response
from ogive.formula.needs import Needs, union
from ogive.formula.syntax import Node
from ogive.formula.terms import Formula
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.numerics.linalg import gram_schmidt_in_order
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Block

_MOST_STEPS = 1_000


class NonlinearFit(ModelFit):
    method = "least squares"
    wording = Wording("Non-linear regression", "Estimate")
    least_squares = has_criterion = has_likelihood = True

    def __init__(self, sample: Sample, outcome: Outcome, expression: Expression, start: Vector) -> None:
        """Not yet fitted: see `minimised`."""
        self.sample, self.outcome, self.expression, self.params = sample, outcome, expression, start
        self.outcome_title, self.notes = outcome.title, [f"The mean is {expression.node.text}."]
        equations = [Equation("main", Formula(), main=False, term=name) for name in expression.parameters]
        self.predictors = Predictors.learn(equations, sample)
        self.axes: Matrix = np.eye(len(start))  # the directions in which the parameters are free

    @cached_property
    def terms(self) -> Sequence[Term]:
        return [replace(term, role="slope", main=True) for term in super().terms]

    def _derivatives(self, block: Block, params: Vector) -> Matrix:
        """The rows of J, and then the residuals: (parameters + 1, n)."""
        jet = self.expression.jet(Jet.variables(list(params), 1), block.columns)
        rows = [*(jet.gradient.get(j, 0.0) for j in range(len(params))), self.y(block) - jet.value]
        return np.array([np.broadcast_to(row, (block.n,)) for row in rows])

    def y(self, block: Block) -> Vector:
        return np.asarray(self.outcome.values(block.columns)[0])

    def _triangle(self, params: Vector) -> Matrix | None:
        """The R of the weighted [J, r], which unlike its cross-products keeps every digit."""

        def one(block: Block) -> list[Matrix]:
            rows = self._derivatives(block, params) * np.sqrt(block.weight * self.sample.scale)
            return [
                np.asarray(np.linalg.qr(rows.T, mode="r")) if np.isfinite(rows).all() else rows.T[:1] * np.nan
            ]

        stacked = np.vstack([*self.sample.blocks.sum(one), np.zeros((len(params) + 1,) * 2)])
        with np.errstate(all="ignore"):
            return np.asarray(np.linalg.qr(stacked, mode="r")) if np.isfinite(np.sum(stacked**2)) else None

    def _at(self, params: Vector) -> str:
        return listed(
            (f"{name} = {value:.4g}" for name, value in zip(self.expression.parameters, params)), 20
        )

    def minimised(self) -> Self:
        try:
            return self._descended(relative=False)
        except ConvergenceError as error:
            with suppress(ConvergenceError):
                return self._descended(relative=True)
            raise error

    def _descended(self, relative: bool) -> Self:
        """Steps are damped by what they do to the mean, or if `relative` by their share of each parameter."""
        params, axes, damping = self.params, self.axes, 1e-3
        if (R := self._triangle(params)) is None:
            raise ConvergenceError(
                f"{self.expression.node.text} or its slope is not finite in some rows at {self._at(params)}. Give "
                "other values in start=, or rescale the variables in powers and exponentials."
            )
        size = np.sqrt(self.sample.mean(lambda block: self.y(block) ** 2) * self.sample.n)
        scale = np.zeros(len(axes.T))
        for _ in range(_MOST_STEPS):
            J, r = R[:, :-1] @ axes, R[:, -1]
            # The longest that each column has been, so that a parameter cannot leap off along a plateau.
            scale = np.maximum(scale, np.linalg.norm(J, axis=0))
            unit = np.where(scale > 0, scale, 1.0)
            if relative:
                own = np.maximum(np.abs(params @ axes), np.abs(self.params @ axes))
                unit = np.where(own > 0, size / np.maximum(own, 1e-300), unit)
            U, s, Vt = np.linalg.svd(J / unit, full_matrices=False)
            explained, residual = r @ U, float(np.linalg.norm(r))
            gap = float(np.linalg.norm(r @ gram_schmidt_in_order(J, 1e-13 * np.linalg.norm(J, axis=0))[0]))
            if gap <= 1e-10 * residual + 1e-14 * size or (damping > 1e12 and gap <= 1e-6 * residual):
                return self._finished(params, J, residual)
            if damping > 1e12:
                break
            trial = params + axes @ ((explained * s / (s * s + damping)) @ Vt / unit)
            found = self._triangle(trial)
            lengths = np.zeros(len(R)) if found is None else np.linalg.norm(found, axis=0)
            # A step after which a parameter does next to nothing has overshot, whatever it gained.
            firm = np.all(lengths[:-1] >= 0.01 * np.linalg.norm(R[:, :-1], axis=0))
            if found is not None and firm and lengths[-1] <= residual * (1 + 1e-15):
                params, R, damping = trial, found, max(damping / 5, 1e-24)
            else:
                damping *= 4
        raise ConvergenceError(
            f"The model of {self.outcome.name} did not converge: it stopped at {self._at(params)}. If a value is "
            "running off, the data favour a simpler curve; else give other values in start=."
        )

    def _finished(self, params: Vector, J: Matrix, residual: float) -> Self:
        lengths = np.linalg.norm(J, axis=0)
        _, R, kept = gram_schmidt_in_order(J, np.maximum(1e-8 * lengths, 1e-100))
        for j in np.flatnonzero(kept & (lengths * np.abs(params @ self.axes) < 1e-8 * residual)):
            # Near zero, or on a plateau? A step that its slope says is harmless tells which.
            step = self.axes[:, j] * 1e-4 * residual / lengths[j]
            nearby = [self._triangle(params + step), self._triangle(params - step)]
            kept[j] = all(R is not None and np.linalg.norm(R[:, -1]) < 1.001 * residual for R in nearby)
        if not kept.all():
            lost = np.array(self.expression.parameters)[np.abs(self.axes[:, ~kept]).argmax(axis=0)]
            raise ConvergenceError(
                f"At {self._at(params)}, {listed(lost)} does nothing to the mean that the other parameters cannot "
                "do, so it has no estimate. Remove it if it is redundant; else give other values in start=."
            )
        root = self.axes @ np.linalg.inv(R)
        return self.changed(
            params=params, bread=root @ root.T * self.sample.scale, criterion=-0.5 * residual**2
        )

    def refit(self, sample: Sample) -> Self:
        return self.changed(sample=sample).minimised()

    def restricted(self, constraints: Matrix) -> Self:
        _, s, Vt = np.linalg.svd(constraints @ self.axes)
        axes = self.axes @ Vt[np.count_nonzero(s > 1e-10) :].T
        return self.changed(axes=axes, params=axes @ (self.params @ axes)).minimised()

    def null_model(self) -> NonlinearFit:
        constant = Expression(Node.column("mean"), ["mean"], {})
        return NonlinearFit(
            self.sample, self.outcome, constant, np.array([self.sample.mean(self.y)])
        ).minimised()

    def scores(self, block: Block) -> RowVectors:
        rows = self._derivatives(block, self.params)
        return RowVectors.of(rows[:-1], rows[-1])

    def leverage(self, block: Block) -> Vector:
        forms = RowVectors.of(self._derivatives(block, self.params)[:-1]).quadratic(self.bread)
        return forms * block.weight / block.copies

    def model_covariance(self) -> Matrix:
        return super().model_covariance() * self.dispersion

    @property
    def covariates(self) -> Needs:
        return union(part.needs for part in self.expression.parts.values())

    def predicted(self, predict: str | None, **options: Any) -> Response:
        check_choice("predict", predict, (None, "mean"))
        expression, outcome = self.expression, self.outcome
        return ExpressionResponse(
            "Mean",
            self.predictors,
            self.params,
            lambda parameters, columns: [expression.jet(parameters, columns)],
            observed=lambda columns: [outcome.values(columns)[0]],
            expression=expression,
        )

    def linear(self) -> Response:
        return self.predicted(None)

    def unit_deviances(self, block: Block) -> Vector:
        return self.response().residuals(block.columns)[0] ** 2

    def outcome_cdf(self, block: Block) -> tuple[Vector, Vector]:
        below = ndtr(self.response().residuals(block.columns)[0] / np.sqrt(self.dispersion))
        return below, below

    @property
    def rank(self) -> int:
        return len(self.axes.T)

    @property
    def df_model(self) -> int:
        return self.rank - 1

    @cached_property
    def criterion(self) -> float:
        return -0.5 * float(self.sample.mean(self.unit_deviances)) * self.sample.n

    @property
    def dispersion(self) -> float:
        return -2 * self.criterion / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def likelihood_dispersion(self) -> float:
        return max(-2 * self.criterion / self.sample.n, 1e-300)

    @property
    def loglik(self) -> float:
        return float(-0.5 * self.sample.n * (1 + np.log(2 * np.pi * self.likelihood_dispersion)))

    def measures(self) -> Measures:
        squares = measures.sums_of_squares(
            self, lambda: (-2 * self.criterion, -2 * self.null_model().criterion)
        )
        return {("deviance", "dispersion"): lambda: (-2 * self.criterion, self.dispersion), **squares}

    @property
    def lineage(self) -> Hashable:
        return self.wording.model

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        """Whether one expression is a special case of another cannot be told from their columns."""
        return None
