"""Ordered models whose latent error has an equation for its scale."""

from dataclasses import replace
from typing import Self

import numpy as np

from ogive.errors import ConvergenceError, SeparationError
from ogive.fitting.categories import crossed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.nesting import Nesting
from ogive.fitting.ordered import OrderedFit
from ogive.fitting.predictors import Predictor, Predictors
from ogive.fitting.rowwise import Likelihood
from ogive.inference.fit import Fit
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.newton import Evaluation
from ogive.sources.source import Source
from ogive.variables.block import Block

_FAR = 25  # standard deviations of the scale's terms, from their means to their origin


def _about_the_mean(fit: ModelFit) -> Predictors:
    """Its predictors, with the scale 1 at the means of its terms."""
    members = [
        replace(p, equation=replace(p.equation, constant="floating")) if p.equation.constant == "zero" else p
        for p in fit.predictors
    ]
    return Predictors(members).on(fit.sample)


class ScaledFit(OrderedFit):
    """The scale is 1 where its terms are 0, which can be some way from any row.

    The other parameters then change by large factors along with the scale's. So the search is made with
    the scale's predictor centred, which is the same model with those parameters multiplied by a constant.
    """

    curved, takes_penalty, plain_likelihood = True, False, False
    _centred = False

    def __init__(self, sample: Sample, likelihood: Likelihood) -> None:
        super().__init__(sample, likelihood)
        floating = _about_the_mean(self)
        scale = floating[len(self._own) + 1].identified
        distance = np.linalg.norm(scale.coefficients[0] @ scale.axes)
        # In units of the spread in the year 0 every Wald test would be meaningless. Imputations decide alike.
        if sample.learnt.setdefault(("far", self._scale.equation.formula), distance > _FAR):
            self.predictors = floating
            self.notes = [*self.notes, "The terms of scale= are centred, as 0 is far outside their range."]

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        """Where the scale is 1 is a convention, on which two models need not agree."""
        ours, theirs = (fit.changed(predictors=_about_the_mean(fit)) for fit in (self, smaller))
        return OrderedFit.nesting(ours, theirs)  # type: ignore[arg-type]

    @property
    def _scale(self) -> Predictor:
        return self.predictors[len(self._own) + 1]

    @property
    def _mean_scale(self) -> Vector:
        """Times the parameters, it is the mean of the scale's predictor."""
        row = np.zeros(self.predictors.width)
        # An offset has no coefficient to take up the constant.
        row[self._scale.span] = 0.0 if self.predictors[0].offset else self._scale.identified.gram[0]
        return row

    def solved(self) -> Self:
        try:
            fit = super().solved()
        except ConvergenceError:
            self._check_middle()
            raise
        if fit._mean_scale @ fit.model_covariance() @ fit._mean_scale > 0.05:
            fit.notes = [
                *fit.notes,
                "Coefficients are in units of the spread where the terms of scale= are 0, which is known only "
                "roughly. Use center() there, or test with effects() or method='lr'.",
            ]
        return fit

    def _check_middle(self) -> None:
        y = self.outcome.name
        for name in self._scale.coding.needs.factors if len(self.family.categories) > 2 else ():
            for row in np.flatnonzero(crossed(self.sample, name, y)[:, 1:-1].sum(axis=1) == 0):
                raise SeparationError(
                    f"{y} takes only its lowest or highest value in {name}[{self.sample.levels[name].names[row]}], so "
                    f"its spread is infinite. Take {name} out of scale=, or merge categories with data.recode()."
                )

    def _moved(self, params: Vector, sign: float) -> tuple[Vector, Matrix]:
        """From the centred parameters to the stated ones, or with a sign of -1 back; and the Jacobian."""
        follows = np.full(len(params), sign)
        follows[self._scale.span] = 0
        factor = np.exp(follows * (self._mean_scale @ params))
        return params * factor, np.diag(factor) + np.outer(params * factor * follows, self._mean_scale)

    def totals(self, blocks: Source[Block], params: Vector) -> Evaluation:
        if not self._centred:
            return super().totals(blocks, params)
        centre = np.eye(len(params))
        centre[self._scale.start] -= self._mean_scale
        value, gradient, information = super().totals(blocks, centre @ params)
        return value, gradient @ centre, centre.T @ information @ centre

    def nearer(self, start: Vector) -> Vector:
        if self._centred:
            return super().nearer(start)
        return self._moved(self.changed(_centred=True).nearer(start), 1)[0]

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        if self._centred:
            return super().maximised(start, lenient=lenient)
        fit = self.changed(_centred=True).maximised(self._moved(start, -1)[0], lenient=lenient)
        params, jacobian = self._moved(fit.params, 1)
        bread = jacobian @ fit.bread @ jacobian.T
        return fit.changed(_centred=False, params=params, bread=bread, criterion=fit.criterion)

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        return Fit.refits(self, weights, count)
