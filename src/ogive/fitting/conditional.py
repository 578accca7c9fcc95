"""Likelihoods that compare rows only within sets: risk sets, matched sets, or a chooser's alternatives."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from ogive.errors import ConvergenceError, SeparationError
from ogive.fitting.likelihood import LikelihoodFit
from ogive.fitting.predictors import Predictor, Predictors
from ogive.fitting.separation import explain_separation
from ogive.formula.identify import identify
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.linalg import invert_upper
from ogive.numerics.newton import Evaluation, Maximum

_RUNAWAY = 20.0  # so far from the others, a row's odds leave theirs in the rounding of any total


class ConditionalFit(LikelihoodFit):
    """The first predictor floats, and what does not vary within the sets cannot be estimated."""

    _at_zero: Evaluation | None = None

    def start(self) -> Vector:
        return np.zeros(self.predictors.width)

    def solved(self, start: Vector | None = None, *, lenient: bool = False) -> Self:
        zero, (first, *others) = np.zeros(self.predictors.width), self.predictors
        at_zero = self.evaluate(zero)
        members = [_within(first, at_zero[2][first.span, first.span], self.sample.n), *others]
        fit = self.changed(predictors=Predictors(members), params=zero, _at_zero=at_zero)
        return fit.maximised(zero if start is None else start, lenient=lenient)

    def refit(self, sample: Sample) -> Self:
        moved = self.changed(sample=sample, predictors=self.predictors.on(sample))
        return moved.solved(self.params, lenient=True)

    def maximum(
        self, evaluate: Callable[[Vector], Evaluation], start: Vector, tolerance: float = 1e-9
    ) -> Maximum:
        """Under separation the totals can overflow or cancel before the likelihood levels off."""
        best = [(-np.inf, start)]

        def watched(params: Vector) -> Evaluation:
            found = evaluate(params) if params.any() or self._at_zero is None else self._at_zero
            if best[-1][0] < found[0] < np.inf:
                best.append((found[0], params))
            return found

        try:
            return super().maximum(watched, start, tolerance)
        except ConvergenceError:
            reached, first = best[-1][1], self.predictors[0]
            ends = self.sample.blocks.each(
                lambda block: np.abs(first.coding.matrix(block.columns).dot(reached[first.span])).max(
                    initial=0
                )
            )
            if max(ends) < _RUNAWAY:
                raise
            raise SeparationError(explain_separation(self, self.outcome, reached)) from None


def _within(predictor: Predictor, information: Matrix, n: float) -> Predictor:
    """Identified by the information, but with axes that are still orthonormal over all the rows."""
    gram, inner = predictor.identified.gram, information / n
    # Rare events leave little information on everything, so each column is judged against the best.
    inner = inner / max(np.max(np.diag(inner) / np.maximum(np.diag(gram), 1e-14)), 1e-6)
    inner[0], inner[:, 0] = 0, 0
    inner[0, 0] = 1
    found = identify(predictor.coding, inner, "floating", np.diag(gram))
    axes = found.axes.copy()
    axes[0] -= gram[0] @ axes
    if axes.size:
        axes = axes @ invert_upper(np.linalg.cholesky(axes.T @ gram @ axes).T)
    return replace(predictor, identified=replace(found, axes=axes, gram=gram))
