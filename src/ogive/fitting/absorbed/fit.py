"""Linear and Poisson regression with fixed effects, by Newton steps in the slopes and the effects together.

The information is that of the columns less their regression on the dummies (Frisch and Waugh 1933).
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import ConvergenceError, DataError, SeparationError, UnsupportedError, listed
from ogive.fitting.absorbed.effects import AbsorbedResponse, Absorbing, Demeaned, Effects
from ogive.fitting.absorbed.groups import Factors
from ogive.fitting.model_fit import Measures, ModelFit
from ogive.fitting.nesting import Nesting, nested_predictors
from ogive.fitting.predictors import Predictors
from ogive.fitting.response import Response
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.fitting.separation import explain_separation
from ogive.formula.identify import Identified, identify
from ogive.formula.needs import Needs
from ogive.formula.terms import Formula
from ogive.inference.fit import Fit
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.numerics.dummies import MOST_DENSE, Dummies
from ogive.numerics.jet import Jet
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.sources.source import HIDDEN, Source
from ogive.variables.block import Block

_MOST_STEPS = 100
_WORKING = HIDDEN + "working"


@dataclass(frozen=True, eq=False)
class _Within:
    """The regression of the columns B on the dummies, under some weights."""

    dummies: Dummies
    projection: Matrix  # (categories, width), less the columns' means
    gram: Matrix  # of what is left, means included, over the total weight
    scale: Vector  # the same diagonal for B itself
    weight: float
    flat: bool  # the dummies leave nothing of the outcome


class AbsorbedFit(RowwiseFit):
    within: _Within
    replicate = False  # it keeps the full sample's `within`, and has no errors of its own

    def __init__(self, sample: Sample, likelihood: Likelihood, names: Sequence[str]) -> None:
        (equation,) = likelihood.equations
        super().__init__(sample, replace(likelihood, equations=[replace(equation, constant="floating")]))
        first = self.predictors[0]  # as it would be with a constant in place of the effects
        self.plain = Predictors([replace(first, identified=identify(first.coding, first.identified.gram))])
        self.factors = factors = Factors.of(sample, names)
        self.titles = listed(
            f"{sample.data.variable(name).title} ({len(sample.levels[name]):,} groups)" for name in names
        )
        effects = np.zeros(sum(factors.sizes))
        self.predictors = Predictors(
            [Absorbing(**vars(self.predictors[0]), factors=factors, effects=effects)]
        )
        self.params, self.means = np.zeros(self.predictors.width), self.predictor.identified.gram[0]

    @property
    def predictor(self) -> Absorbing:
        (predictor,) = self.predictors
        assert isinstance(predictor, Absorbing)
        return predictor

    def _at(self, params: Vector, effects: Vector, **more: Any) -> Self:
        predictor = replace(self.predictor, effects=effects, **more)
        return self.changed(params=params, predictors=Predictors([predictor]))

    # Fitting

    def solved(self) -> Self:
        fit = self._centred()._newton(identifying=True)
        notes = [*self.notes, f"There are fixed effects of {self.titles}."]
        if lone := fit._singletons[1]:
            notes.append(f"Rows alone in their group ({lone:,}) count in N, but tell nothing of the slopes.")
        return fit.changed(notes=notes, _singletons=fit._singletons)

    def start(self) -> Vector:
        return np.zeros(len(self.params))

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        return self._at(start, 0 * self.predictor.effects)._centred()._newton()

    def refit(self, sample: Sample) -> Self:
        fit = self.changed(sample=sample)._centred()._newton(identifying=True)
        return fit.changed(within=self.within, replicate=True)

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        return Fit.refits(self, weights, count)

    def _centred(self) -> Self:
        """Effects moved to the outcome's level: in a Poisson model, to each group's total in turn."""
        fit, effects = self, self.predictor.effects
        if self.family.quadratic:
            shift = self.sample.mean(lambda b: self.y(b)[0] - self.eta(b)[0]) / len(self.factors.names)
            return self._at(self.params, effects + shift)
        for (name, span), size in zip(self.factors.spans.items(), self.factors.sizes):
            seen, fitted = Factors([name], [size]).totals(self.sample.blocks, fit._counts).T
            effects = effects.copy()
            # In a replicate a group's counts may all be zero, and its effect minus infinity.
            effects[span] += np.log(np.where(seen > 0, seen / np.maximum(fitted, 1e-300), 1e-18))
            fit = self._at(self.params, effects)
        return fit

    def _counts(self, block: Block) -> RowVectors:
        return RowVectors.of(np.array([self.y(block)[0], np.exp(self.eta(block)[0])]))

    def _derivatives(self, block: Block) -> tuple[Vector, Vector | float]:
        """Each row's score and information in its predictor."""
        y, eta = self.y(block)[0], self.eta(block)[0]
        return (y - eta, 1.0) if self.family.quadratic else (y - (mu := np.exp(eta)), mu)

    def _linearised(self, block: Block) -> Block:
        """The rows of the linear regression that is Newton's step: its weights, and its outcome."""
        score, curvature = self._derivatives(block)
        if not self.family.quadratic:
            block, score = (
                replace(block, weight=block.weight * curvature),
                score / np.maximum(curvature, 1e-300),
            )
        return replace(block, columns=block.columns.with_number(_WORKING, score))

    def _regressed(
        self, blocks: Source[Block], start: Matrix | None = None
    ) -> tuple[_Within, Vector, Vector, float]:
        """With the gradient in the slopes when the effects follow them, the effects' own step, and its gain."""
        coding = self.predictor.coding

        def vectors(block: Block) -> RowVectors:
            B, z = coding.matrix(block.columns), block.columns.numbers[_WORKING]
            return RowVectors(B.width + 1, [Piece(B, 1.0), Piece(B.ones(B.n), z, B.width)])

        def sums(block: Block) -> tuple[Matrix, Vector, float]:
            B, z, w = coding.matrix(block.columns), block.columns.numbers[_WORKING], block.weight
            return B.gram(w), B.transposed_dot(w * z), float((w * z) @ z)

        totals, (gram, gradient, squares) = self.factors.totals(blocks, vectors), blocks.sum(sums)
        dummies = self.factors.dummies(blocks, totals[:, 0].copy())
        weight, scale = float(gram[0, 0]), np.diag(gram)
        size = squares if self.family.quadratic else weight
        solved = dummies.solve(totals, np.r_[scale, size], start)
        explained, mean = totals.T @ solved, self.means
        left = (gram - explained[:-1, :-1]) / weight
        left[0] = left[:, 0] = 0
        solved[: self.factors.sizes[0], :-1] -= mean
        within = _Within(
            dummies,
            solved[:, :-1],
            (left + left.T) / 2 + np.outer(mean, mean),
            scale / weight,
            weight,
            bool(squares - explained[-1, -1] <= 1e-13 * size),
        )
        return within, gradient - totals[:, -1] @ within.projection, solved[:, -1], float(explained[-1, -1])

    def _identified(self, within: _Within) -> Identified:
        return identify(self.predictor.coding, within.gram, "floating", within.scale)

    def _newton(self, identifying: bool = False) -> Self:
        fit, start, last = self, None, np.inf
        for iteration in range(_MOST_STEPS):
            within, gradient, own, gain = fit._regressed(fit.sample.blocks.map(fit._linearised).keep(), start)
            if identifying and not iteration:
                if within.flat and not fit.params.any():
                    raise DataError(
                        f"The effects of {self.titles} fit {self.outcome.name} exactly, so nothing is left to "
                        "explain. Absorb a column within whose groups it varies, or use cluster= instead."
                    )
                identified = fit._identified(within)
                effects = fit.predictor.effects
                if identified.null_space.size and fit.params.any():  # start afresh without what was lost
                    return self._at(self.start(), 0 * effects, identified=identified)._centred()._newton()
                fit = fit._at(fit.params, effects, identified=identified)
            axes, mean = fit.axes, self.means
            inverse = np.linalg.pinv(
                axes.T @ (within.gram - np.outer(mean, mean)) @ axes, 1e-15, hermitian=True
            )
            gradient = gradient - mean * gradient[0]
            move = inverse @ (gradient @ axes) / within.weight
            step, length = axes @ move, float(np.linalg.norm(move))
            own = own - within.projection @ step
            own[: self.factors.sizes[0]] -= mean @ step
            gain = (gain + float(gradient @ step)) / within.weight
            if self.family.quadratic or gain < 1e-15:
                fit = fit._at(fit.params + step, fit.predictor.effects + own)
                bread = axes @ inverse @ axes.T / within.weight
                return fit.changed(within=within, bread=bread, null_space=fit.predictors.null_space)
            # Near a maximum, steps shrink fast. Under separation the gain vanishes but they stay as long.
            if gain < 1e-9 and length > max(0.5 * last, 1e-3):
                raise SeparationError(explain_separation(fit, self.outcome, step))
            fit, last = fit._stepped(step, own, gain), length
            start = np.c_[within.projection, 0 * own]
        raise self._no_convergence()

    def _stepped(self, step: Vector, own: Vector, gain: float) -> Self:
        for share in 0.5 ** np.arange(40):
            trial = self._at(self.params + share * step, self.predictor.effects + share * own)
            if gain < 1e-9 or trial.criterion >= self.criterion:
                return trial
        raise self._no_convergence()

    def _no_convergence(self) -> ConvergenceError:
        return ConvergenceError(
            f"The model of {self.outcome.name} did not converge. Look for extreme values, or absorb fewer factors."
        )

    @cached_property
    def criterion(self) -> float:
        return self.total(lambda block: self.family.loglik(self.y(block), [Jet(self.eta(block)[0])]).value)

    # Errors

    @property
    def _demeaned(self) -> Demeaned:
        return Demeaned(self.predictor.coding, self.factors, self.within.projection)

    def scores(self, block: Block) -> RowVectors:
        return RowVectors(len(self.params), [Piece(self._demeaned.matrix(block.columns), self._score(block))])

    def _score(self, block: Block) -> Vector:
        return self._derivatives(block)[0]

    @property
    def rank(self) -> int:
        return len(self.axes.T) + self.within.dummies.rank

    def leverage(self, block: Block) -> Vector:
        if self.within.dummies.others > MOST_DENSE:
            raise UnsupportedError(
                f"Leverage is limited to {MOST_DENSE:,} absorbed groups beyond the largest factor's. Use cluster=."
            )
        slopes = RowVectors.of(self._demeaned.matrix(block.columns).numbers).quadratic(self.bread)
        forms = slopes + self.within.dummies.forms(self.factors.codes(block.columns))
        return forms * self._derivatives(block)[1] * block.weight / block.copies

    def hat(self) -> Callable[[Block], Vector]:
        return self.leverage

    @cached_property
    def _singletons(self) -> tuple[Mask, int]:
        sample = self.sample
        plain = self.family.quadratic and not sample.weights and not sample.design
        counts = (
            self.within.dummies.diagonal
            if plain
            else self.factors.sums(sample, lambda b: b.copies / b.weight)
        )
        return self.factors.singletons(sample, counts)

    def informative(self, cluster: str | None) -> tuple[float, float, float]:
        """Singletons' scores are zero, and effects within clusters take nothing from the clusters' totals."""
        (alone, lone), sample, dummies = self._singletons, self.sample, self.within.dummies
        n = sample.n - lone
        if cluster is None:
            return n, n, self.df_resid
        count = self.factors.clusters_beyond(sample, cluster, alone) if lone else len(sample.levels[cluster])
        if not (nested := self.factors.nested(sample, cluster)):
            return count, n, self.df_resid
        others = [size - 1 for name, size in zip(self.factors.names, dummies.sizes) if name not in nested]
        return count, n, max(n - self.df_model - 1 - sum(others), self.df_resid)

    # Predictions

    @property
    def inputs(self) -> Needs:
        return super().inputs | Needs(groups=tuple(self.factors.names))

    def _including_effects(self, response: Response) -> Response:
        effects = Effects(
            self.predictor.effects,
            -self.within.projection,
            factors=self.factors,
            dummies=self.within.dummies,
            score=None if self.replicate else self._score,
            variance=np.nan if self.replicate else self.dispersion / self.sample.scale,
        )
        return AbsorbedResponse(**vars(replace(response, nuisance=effects)), effects=effects)

    def linear(self) -> Response:
        return self._including_effects(
            Response("Linear predictor", self.predictors, self.params, lambda eta, _: eta)
        )

    def predicted(self, predict: str | None, **options: Any) -> Response:
        return self._including_effects(super().predicted(predict, **options))

    def _smeared(self) -> Response:
        raise UnsupportedError(
            "Smearing is biased with absorbed effects, each of which is exponentiated with its own sampling error. "
            "Model the mean itself: og.poisson with the outcome unlogged, absorb= and cluster=."
        )

    # Fit, and comparison with other models

    @cached_property
    def partialled(self) -> Predictors:
        blocks = self.sample.blocks.map(lambda b: replace(b, columns=b.columns.with_number(_WORKING, 0.0)))
        within = self._regressed(blocks)[0]
        coding = Demeaned(self.predictor.coding, self.factors, within.projection)
        return Predictors([replace(self.predictor, coding=coding, identified=self._identified(within))])

    def null_model(self) -> RowwiseFit:  # type: ignore[override]
        """A constant alone, as it would be if the effects were dummies."""
        equation = replace(self.predictor.equation, formula=Formula(), constant="free")
        return RowwiseFit(self.sample, Likelihood(self.family, self.outcome, [equation])).solved()

    def measures(self) -> Measures:
        def without_slopes() -> RowwiseFit:
            return RowwiseFit.null_model(self)

        def adjusted() -> list[float | None]:
            left = self.deviance / self.null_model().deviance
            return [1 - left * (self.sample.n - 1) / self.df_resid if self.df_resid > 0 else None]

        found = {**super().measures(), ("df_absorbed",): lambda: [self.within.dummies.rank]}
        if self.family.quadratic:
            found["r2_adjusted",] = adjusted
            found["r2_within",] = lambda: [1 - np.divide(self.deviance, without_slopes().deviance)]
        if self.has_likelihood and not (self.sample.design or self.sample.weights):
            found["lr_chi2",] = lambda: [2 * (self.loglik - without_slopes().loglik)]
        return found

    @property
    def lineage(self) -> Hashable:
        return self.family.lineage, frozenset(self.factors.names)

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {}

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        if smaller.outcome_title != self.outcome_title:
            return None
        if smaller.lineage == self.lineage:
            found = nested_predictors(self.partialled, smaller.partialled, self.sample, smaller.sample)
            return None if found is None else Nesting(found)
        lineage, theirs, names = smaller.lineage, smaller.predictors, set[str]()
        if isinstance(smaller, AbsorbedFit):
            lineage, theirs, names = smaller.family.lineage, smaller.plain, set(smaller.factors.names)
        weighted = self.sample.design or (self.sample.weights and not self.precision_weights)
        if weighted or lineage != self.family.lineage or not names < set(self.factors.names):
            return None
        found = nested_predictors(self.plain, theirs, self.sample, smaller.sample)
        return None if found is None else Nesting(found, absorbed=True)

    def df_over(self, smaller: ModelFit, nesting: Nesting) -> float:
        return self.rank - smaller.rank
