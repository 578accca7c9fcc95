"""Models that maximise a likelihood by Newton's method. A subclass supplies its value and derivatives."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from ogive.errors import SeparationError
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.outcome import Outcome
from ogive.fitting.separation import explain_separation
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.linalg import gram_schmidt_in_order
from ogive.numerics.newton import Evaluation, Maximum, maximise


class LikelihoodFit(ModelFit):
    outcome: Outcome
    has_criterion = has_likelihood = True
    against_separation = ""
    _free: Matrix | None = None  # the axes that remain under constraints

    @abstractmethod
    def evaluate(self, params: Vector) -> Evaluation:
        """The criterion with its gradient and information, under weights of mean 1."""

    def start(self) -> Vector:
        """Parameters whose likelihood is finite under any constraints on the slopes."""
        return self.params

    @property
    def axes(self) -> Matrix:
        return self.predictors.axes if self._free is None else self._free

    @property
    def rank(self) -> int:
        return len(self.axes.T)

    @cached_property
    def criterion(self) -> float:
        return self.evaluate(self.params)[0]

    def maximum(
        self, evaluate: Callable[[Vector], Evaluation], start: Vector, tolerance: float = 1e-9
    ) -> Maximum:
        """The maximum of a function of the parameters, in the coordinates of the axes."""
        axes = self.axes

        def objective(at: Vector) -> Evaluation:
            value, gradient, information = evaluate(axes @ at)
            with np.errstate(all="ignore"):
                return value, gradient @ axes, axes.T @ information @ axes

        at = axes.T @ (self.predictors.metric @ start)
        return maximise(
            objective, at, size=self.sample.n, what=f"The model of {self.outcome.name}", tolerance=tolerance
        )

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        """The fit at the maximum. If `lenient`, what separation makes infinite is only not estimable."""
        best, axes = self.maximum(self.evaluate, start), self.axes
        runaway, null_space, edges = axes @ best.runaway, self.predictors.null_space, []
        for j, predictor in enumerate(self.predictors):
            if predictor.equation.edge and np.linalg.norm(runaway[predictor.span]) > 0.9:
                edges.append(j)
        if runaway.shape[1] > len(edges):
            if not lenient:
                drift = runaway @ (best.runaway.T @ best.drift)
                direction = drift if np.linalg.norm(drift) > 1e-6 else runaway[:, 0]
                raise SeparationError(
                    explain_separation(self, self.outcome, direction, self.against_separation)
                )
            null_space = np.c_[null_space, runaway / np.linalg.norm(runaway, axis=0)]
        return self.changed(
            params=axes @ best.at,
            bread=axes @ best.inverse_information @ axes.T * self.sample.scale,
            null_space=null_space,
            at_edge=frozenset(edges),
            criterion=best.value,
        )

    def refit(self, sample: Sample) -> Self:
        moved = self.changed(sample=sample, predictors=self.predictors.on(sample))
        # From the edge of a range the likelihood is too flat to show the way back.
        return moved.maximised(moved.start() if self.at_edge else self.params, lenient=True)

    def restricted(self, constraints: Matrix) -> Self:
        seen = (constraints @ self.axes).T
        floor = 1e-11 * np.linalg.norm(np.abs(constraints) @ np.abs(self.axes), axis=1)
        fixed = gram_schmidt_in_order(seen, floor + 1e-13 * np.linalg.norm(constraints, axis=1))[0]
        if not fixed.shape[1]:
            return self
        free = np.linalg.qr(fixed, mode="complete")[0][:, fixed.shape[1] :]
        return self.changed(_free=self.axes @ free).maximised(self.start(), lenient=True)
