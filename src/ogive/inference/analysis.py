"""The one routine that gives a quantity its covariance: delta method, linearisation or replicates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ogive.formula.needs import Needs
from ogive.inference.fit import Fit, Quantity
from ogive.inference.inferred import Inferred
from ogive.inference.replicates import Replicates
from ogive.inference.standard_errors import StandardErrors
from ogive.inference.sums import Influence, product, sandwich
from ogive.numerics.arrays import Mask, Matrix
from ogive.numerics.row_vectors import RowVectors
from ogive.sources.threads import single_blas_thread
from ogive.variables.block import Block

_BATCH = 128  # replicates fitted together


class Analysis[F: Fit](ABC):
    """One fit, or several that are pooled or stacked, with their standard errors."""

    members: Sequence[Single[F]]

    @property
    def fit(self) -> F:
        """The first fit, which lends its labels and levels."""
        return self.members[0].fitted

    @property
    def distinct(self) -> list[F]:
        """One fit for each model: the imputations of a model share what they learnt, and count as one."""
        first = {id(member.fitted.sample.learnt): member.fitted for member in reversed(self.members)}
        return [member.fitted for member in self.members if member.fitted in first.values()]

    @property
    def errors(self) -> StandardErrors:
        return self.members[0].standard_errors

    @abstractmethod
    def estimate(self, tool: Callable[[F], Quantity], needs: Needs | None = None) -> Inferred:
        """The tool's quantity with its covariance. `needs` are columns that it reads beyond the model's."""


class Single[F: Fit](Analysis[F]):
    def __init__(self, fit: F, errors: StandardErrors) -> None:
        self.fitted, self.standard_errors = fit, errors
        self._wider: dict[Needs, Single[F]] = {}

    @property
    def members(self) -> Sequence[Single[F]]:  # type: ignore[override]
        return [self]

    def including(self, needs: Needs | None) -> Single[F]:
        if needs is None or (sample := self.fit.sample.including(needs)) is self.fit.sample:
            return self
        if needs not in self._wider:
            self._wider[needs] = Single(self.fit.changed(sample=sample), self.errors)
        return self._wider[needs]

    def quantity(self, tool: Callable[[F], Quantity], fit: F) -> Quantity:
        """The tool's quantity, with NaN for what the rows cannot estimate."""
        quantity = tool(fit)
        known = np.isfinite(quantity.values)
        jacobian = np.where(np.isfinite(quantity.jacobian), quantity.jacobian, 0.0)
        if not quantity.always_estimable:
            known &= fit.estimable(jacobian)
        return replace(quantity, values=np.where(known, quantity.values, np.nan))

    def estimate(self, tool: Callable[[F], Quantity], needs: Needs | None = None) -> Inferred:
        if (wider := self.including(needs)) is not self:
            return wider.estimate(tool)
        with single_blas_thread():
            quantity = self.quantity(tool, self.fit)
            # A value on the edge of its range has no error.
            unsure = ~np.isfinite(quantity.jacobian).all(axis=1) | np.isnan(quantity.values)
            unsure |= self.fit.selected and ~quantity.jacobian.any(axis=1)
            quantity = replace(quantity, jacobian=np.where(unsure[:, None], 0.0, quantity.jacobian))
            notes: tuple[str, ...] = ()
            if replicates := self.errors.replicates:
                vcov, notes = replicate_covariance(replicates, self.deviations(tool, quantity), unsure)
            else:
                vcov = self._linearised(quantity)
            if self.bias is not None:
                vcov = vcov + sandwich(quantity.jacobian, self.bias)
        J, fit, errors = quantity.jacobian, self.fit, self.errors
        return Inferred(
            quantity.keys,
            quantity.values,
            np.where(unsure[:, None] | unsure, np.nan, vcov),
            (lambda L: fit.model_df(product(L, J))) if errors.kind == "model" else (lambda _: errors.df),
            errors.kind == "design",
            quantity.scales,
            quantity.extras,
            notes=notes,
        )

    @cached_property
    def bias(self) -> Matrix | None:
        """What `covariance` lacks of the parameters' mean squared error."""
        return None if self.errors.kind == "model" else self.fit.bias

    @cached_property
    def covariance(self) -> Matrix:
        """Of the fit's parameters."""
        fit, errors = self.fit, self.errors
        if errors.replicates:
            moves = [np.nan * fit.params if r is None else r.params - fit.params for r in self._refits]
            return replicate_covariance(errors.replicates, np.array(moves), np.zeros(len(fit.params), bool))[
                0
            ]
        if errors.kind == "model":
            return fit.model_covariance()
        return sandwich(fit.bread, errors.covariance(fit.sample, self._scores()))

    def _scores(self, of: Influence | None = None) -> Influence:
        fit, power = self.fit, {"hc2": 0.5, "hc3": 1.0}.get(self.errors.kind)
        scores = of or fit.scores
        if power is None:
            return scores
        return lambda block: scores(block).times(np.maximum(1 - fit.leverage(block), 1e-12) ** -power)

    def influence(self, quantity: Quantity) -> tuple[Influence, Matrix]:
        """The quantity moves by the matrix times the weighted total of the rows' vectors."""
        scores, through = self._scores(), quantity.jacobian @ self.fit.bread
        if (own := quantity.own) is None:
            return scores, through
        more = self._scores(own.influence) if own.residual else own.influence

        def both(block: Block) -> RowVectors:
            return scores(block).beside(more(block))

        return both, np.c_[through, np.nan_to_num(own.jacobian)]

    def _linearised(self, quantity: Quantity) -> Matrix:
        J, own, errors, sample = quantity.jacobian, quantity.own, self.errors, self.fit.sample
        if own is None:
            return sandwich(J, self.covariance)
        classical = own.classical if errors.kind == "model" else None
        if own.independent or classical is not None:
            spread = errors.covariance(sample, own.influence) if classical is None else classical
            result: Matrix = J @ self.covariance @ J.T + own.jacobian @ spread @ own.jacobian.T
            return result
        if errors.kind == "model" and self.fit.least_squares:
            errors = replace(errors, factor=(sample.n - 1) / self.fit.df_resid)
        influence, through = self.influence(quantity)
        found: Matrix = through @ errors.covariance(sample, influence) @ through.T
        return found

    @cached_property
    def _refits(self) -> list[F | None]:
        replicates = self.errors.replicates
        assert replicates is not None
        every = range(len(replicates.scales))
        batches = [every[start : start + _BATCH] for start in every[::_BATCH]]
        return [
            refit for batch in batches for refit in self.fit.refits(replicates.weights(batch), len(batch))
        ]

    def deviations(self, tool: Callable[[F], Quantity], quantity: Quantity) -> Matrix:
        """Each replicate's values less the full sample's; NaN where a replicate cannot estimate one."""
        J, fit = quantity.jacobian, self.fit
        # A coefficient is defined despite the full sample's collinearity, but not despite a replicate's own.
        rows = np.full((len(self._refits), len(J)), np.nan)
        for row, refit in zip(rows, self._refits):
            if refit is not None and (quantity.own or quantity.replay or fit.curved):
                row[:] = self.quantity(tool, refit).values - quantity.values
            elif refit is not None:
                row[:] = np.where(
                    refit.estimable(J) | ~fit.estimable(J), J @ (refit.params - fit.params), np.nan
                )
        return rows


def replicate_covariance(
    replicates: Replicates, deviations: Matrix, ignored: Mask
) -> tuple[Matrix, tuple[str, ...]]:
    """Replicates that cannot estimate a value are left out of its variance, and the rest are scaled up."""
    usable = np.isfinite(deviations)
    scales = replicates.scales[:, None] * usable
    share = scales.sum(axis=0) / replicates.scales.sum()
    deviations = np.where(usable, deviations, 0.0)
    with np.errstate(all="ignore"):
        if not replicates.mse:
            deviations = deviations - (scales * deviations).sum(axis=0) / scales.sum(axis=0)
        scaled = deviations * np.sqrt(scales / np.where(share >= 0.5, share, np.nan))
    lost = int((~usable[:, ~ignored]).any(axis=1).sum())
    note = f"In {lost} of {len(usable)} replicates some of these could not be estimated; their errors use the rest."
    return scaled.T @ scaled, (note,) if lost else ()
