"""Any family whose rows are independent given their predictors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import ConvergenceError, check_choice
from ogive.families.family import Family
from ogive.fitting import measures, starting
from ogive.fitting.likelihood import LikelihoodFit
from ogive.fitting.model_fit import Measures
from ogive.fitting.outcome import Outcome
from ogive.fitting.predictors import Equation, Predictors
from ogive.fitting.replicated import refit_together
from ogive.fitting.residuals import expected_leverage
from ogive.fitting.response import Nuisance, Response
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value
from ogive.numerics.newton import Evaluation
from ogive.numerics.row_vectors import RowVectors
from ogive.sources.source import Source
from ogive.variables.block import Block


@dataclass(frozen=True)
class Likelihood:
    """A model as stated: a family, its outcome, and an equation for each of its predictors."""

    family: Family
    outcome: Outcome
    equations: Sequence[Equation]
    notes: Sequence[str] = ()


class RowwiseFit(LikelihoodFit):
    takes_penalty = False  # what a subclass adds still holds when smooths are penalised
    plain_likelihood = True  # its estimates make the total of `scores_at` zero

    def __init__(self, sample: Sample, likelihood: Likelihood) -> None:
        """Not yet fitted: see `solved`."""
        self.sample, self.outcome, self.notes = sample, likelihood.outcome, likelihood.notes
        self.family = family = likelihood.family
        self.predictors = Predictors.learn(likelihood.equations, sample)
        self.wording, self.outcome_title = family.wording, self.outcome.title
        self.least_squares, self.has_likelihood = family.least_squares, family.has_likelihood
        self.binary, self.latent_variance = family.binary, family.latent_variance
        self.log_odds = family.wording.ratio == "Odds ratio"
        self.sums_squares = family.quadratic
        self.against_separation = family.against_separation

    def solved(self) -> Self:
        start = self.start()
        if not self.family.quadratic and self.rank:
            with suppress(ConvergenceError):
                return self.maximised(self.nearer(start))
        return self.maximised(start)

    nearer = starting.nearer

    def start(self) -> Vector:
        means = self.sample.mean(lambda block: self.family.moments(self.y(block)))
        with np.errstate(all="ignore"):
            return self.constant_at(self.family.start(means))

    def constant_at(self, values: Sequence[float]) -> Vector:
        """Parameters without slopes that give the predictors these means, offsets included."""
        offsets = [
            self.sample.mean(lambda b, p=p: p.offsets(b.columns)) if p.offset else 0.0  # type: ignore[misc]
            for p in self.predictors
        ]
        shifts = [sum(offsets[k] for k in p.equation.absorbs) for p in self.predictors]
        return self.predictors.constants(list(np.add(values, shifts) - offsets))

    def y(self, block: Block) -> Matrix:
        return self.outcome.values(block.columns)

    def trials(self, block: Block) -> Vector | float:
        return self.y(block)[1] if self.binary and len(self.y(block)) > 1 else 1.0

    def eta(self, block: Block) -> list[Value]:
        return self.predictors.values(block.columns, self.params)

    def evaluate(self, params: Vector) -> Evaluation:
        return self.totals(self.sample.blocks, params)

    def totals(self, blocks: Source[Block], params: Vector) -> Evaluation:
        predictors, quadratic = self.predictors, self.family.quadratic

        def one(block: Block) -> tuple[float, Vector, Matrix | None]:
            columns, w = block.columns, block.weight
            jet = self.family.loglik(self.y(block), Jet.variables(predictors.values(columns, params)))
            gradient = predictors.vectors(columns, jet.gradient).total(w)
            return (
                jet.value @ w,
                gradient,
                None if quadratic else predictors.information(columns, jet.hessian, w),
            )

        (value, gradient, information), scale = blocks.sum(one), self.sample.scale
        if information is None:
            return value * scale, gradient * scale, predictors[0].identified.gram * self.sample.n
        return value * scale, gradient * scale, information * scale

    def scores(self, block: Block) -> RowVectors:
        return self.scores_at(block, self.params)

    def scores_at(self, block: Block, params: Vector) -> RowVectors:
        eta = self.predictors.values(block.columns, params)
        return self.predictors.vectors(block.columns, self.family.scores(self.y(block), eta))

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        samples = self.replicate_samples(weights, count)
        return [
            self.refit_or_none(sample) if params is None else self.changed(sample=sample, params=params)
            for sample, params in zip(samples, refit_together(self, weights, samples))
        ]

    def leverage(self, block: Block) -> Vector:
        """The trace of the row's information times the inverse of the whole, for one respondent."""
        columns, total = block.columns, np.zeros(block.n)
        hessian = self.family.loglik(self.y(block), Jet.variables(self.eta(block))).hessian
        for (j, k), curvature in hessian.items():
            a, b = self.predictors.matrix(columns, j), self.predictors.matrix(columns, k)
            inverse = self.bread[self.predictors[j].span, self.predictors[k].span]
            total -= (1 if j == k else 2) * curvature * a.forms(b, inverse)
        return total * block.weight / block.copies

    def hat(self) -> Callable[[Block], Vector]:
        return self.leverage if self.family.quadratic else expected_leverage(self)

    def outcome_variance(self, block: Block) -> Value | None:
        return self.family.variance(self.y(block), self.eta(block))

    def unit_deviances(self, block: Block) -> Vector | None:
        if (best := self.family.saturated_beside(y := self.y(block), self.eta(block))) is None:
            return None
        found: Vector = 2 * (best - self.family.loglik(y, Jet.variables(self.eta(block), 0)).value)
        return np.maximum(found, 0)

    def outcome_cdf(self, block: Block) -> tuple[Vector, Vector] | None:
        precision = block.weight / block.copies * self.sample.scale if self.precision_weights else 1.0
        return self.family.cdf(self.y(block), self.eta(block), self.dispersion / precision)

    def model_covariance(self) -> Matrix:
        return super().model_covariance() * self.dispersion

    def predicted(self, predict: str | None, **options: Any) -> Response:
        choices = dict(self.family.predictions)
        if self.outcome.logged and self.family.quadratic:
            if predict == "mean":
                return self._smeared()
            choices = {"log": choices["mean"], **choices}
        check_choice("predict", predict, (None, *choices))
        chosen, outcome = choices[predict or next(iter(choices))], self.outcome
        observed = chosen.observed
        return Response(
            chosen.heading,
            self.predictors,
            self.params,
            lambda eta, _: chosen.function(eta),
            {"outcome": chosen.outcomes} if chosen.outcomes else {},
            (lambda columns: observed(outcome.values(columns))) if observed else None,
        )

    def _smeared(self) -> Response:
        """Duan (1983): the mean of y is exp(xb) times the mean of exp(residual)."""
        total = self.sample.total_weight

        def ratio(block: Block) -> Vector:
            found: Vector = np.exp(self.y(block)[0] - self.eta(block)[0])
            return found

        factor = self.sample.mean(ratio)
        slope = self.sample.blocks.sum(
            lambda b: self.predictors.vectors(b.columns, {0: ratio(b)}).total(b.weight)
        )
        return Response(
            "Mean, on the scale before the log",
            self.predictors,
            self.params,
            lambda eta, _: [eta[0].exp() * eta[1]],
            observed=lambda columns: np.exp(self.outcome.values(columns)),  # type: ignore[arg-type,return-value]
            nuisance=Nuisance(
                np.array([factor]),
                -slope[None] / total,
                lambda b: RowVectors.of(ratio(b)[None] - factor, 1 / total),
            ),
        )

    def total(self, values: Any) -> float:
        """The total of a function of a block, under weights of mean 1."""
        return float(self.sample.mean(lambda b: np.broadcast_to(values(b), (b.n,))) * self.sample.n)

    @cached_property
    def deviance(self) -> float:
        """Twice the distance from the saturated model, or minus twice the log likelihood if there is none."""

        def saturated(block: Block) -> Value:
            best = self.family.saturated(self.y(block))
            return -self.family.constant(self.y(block), 1.0) if best is None else best

        return max(2 * (self.total(saturated) - self.criterion), 0.0 if self.family.quadratic else -np.inf)

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate, in the families that have one."""
        if not self.family.estimates_dispersion:
            return 1.0
        if self.df_resid <= 0:
            return np.nan
        if self.family.quadratic:
            return max(-2 * self.criterion, 0.0) / self.df_resid
        response = self.predicted(None)
        variance: Callable[..., Value] = self.family.variance
        return (
            self.total(lambda b: response.residuals(b.columns)[0] ** 2 / variance(self.y(b), self.eta(b)))
            / self.df_resid
        )

    @property
    def likelihood_dispersion(self) -> float:
        """The mean deviance, which in a linear model is where the likelihood is greatest."""
        return max(self.deviance / self.sample.n, 1e-300) if self.family.estimates_dispersion else 1.0

    @cached_property
    def loglik(self) -> float:
        phi = self.likelihood_dispersion
        return self.criterion / phi + self.total(lambda block: self.family.constant(self.y(block), phi))

    def outcome_sd(self) -> float:
        return self.sample.sd(lambda b: self.y(b)[0]) if self.family.quadratic else super().outcome_sd()

    def measures(self) -> Measures:
        found: dict[tuple[str, ...], Any] = {("deviance",): lambda: [self.deviance]}
        if self.family.estimates_dispersion:
            found["dispersion",] = lambda: [self.dispersion]
        if self.family.quadratic:
            found |= measures.sums_of_squares(self, lambda: (self.deviance, self.null_model().deviance))
        return found

    @property
    def lineage(self) -> Hashable:
        return self.family.lineage

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return self.family.special_cases
