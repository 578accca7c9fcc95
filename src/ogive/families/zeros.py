"""Any family of counts with more zeros, zeros of another origin, or none."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
lazy from scipy import special

from ogive.families.family import Family, Prediction
from ogive.families.glm import Binomial
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value, compose, where
from ogive.tables.prose import within_sentence


class CountWrapper(Family):
    """It multiplies the probability of every positive count by one factor, and so the moments too."""

    prefix: str
    sources: tuple[str, ...] = ()
    has_equation = True  # as its second predictor; the count family has the rest

    def __init__(self, count: Family) -> None:
        self.count, name = count, f"{self.prefix} {within_sentence(count.wording.model)}"
        self.wording = replace(count.wording, model=name, coefficient="Coefficient", sources=self.sources)

    def own(self, eta: Sequence[Value]) -> list[Value]:
        """The count family's predictors."""
        return [eta[0], *eta[1 + self.has_equation :]]

    def log_zero(self, eta: Sequence[Jet]) -> Jet:
        """Under the count family."""
        return self.count.loglik(np.zeros((1, 1)), self.own(eta))

    def count_mean(self, eta: Sequence[Jet]) -> Jet:
        return self.count.predictions["mean"].function(self.own(eta))[0]

    def factor(self, eta: Sequence[Jet]) -> Jet:
        """By default that of truncation."""
        return (-self.log_zero(eta).log1mexp()).exp()

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return self.count.constant(y, dispersion)

    def moments(self, y: Matrix) -> Matrix:
        return np.concatenate([self.count.moments(y), y[:1] == 0])

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def mean(eta: Sequence[Jet]) -> list[Jet]:
            return [self.count_mean(eta) * self.factor(eta)]

        return {
            "mean": Prediction("Expected count", mean, None, lambda y: [y[0]]),
            "count": Prediction("Mean of the count part", lambda eta: [self.count_mean(eta)]),
        }

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        jets = Jet.variables(eta, 0)
        mu, factor = self.count_mean(jets).value, self.factor(jets).value
        return factor * (self.count.variance(y, self.own(eta)) + (1 - factor) * mu * mu)

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        if (ends := self.count.cdf(y, self.own(eta), dispersion)) is None:
            return None
        factor = self.factor(Jet.variables(eta, 0)).value
        return np.where(y[0] > 0, 1 - factor * (1 - ends[0]), 0.0), 1 - factor * (1 - ends[1])

    @property
    def lineage(self) -> Hashable:
        return self.prefix, self.count.lineage

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {(self.prefix, lineage): edge for lineage, edge in self.count.special_cases.items()}


def _is_zero(y: Matrix) -> list[Vector]:
    return [(y[0] == 0).astype(float)]


class Truncated(CountWrapper):
    """Zeros are never seen."""

    prefix, has_equation = "Zero-truncated", False

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        return self.count.loglik(y, eta) - self.log_zero(eta).log1mexp()

    def start(self, means: Vector) -> Sequence[float]:
        return self.count.start(means[:-1])


class Hurdle(CountWrapper):
    """A logit of any count at all, and a truncated count beyond it (Mullahy 1986)."""

    prefix, sources = "Hurdle", ("Mullahy 1986",)

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        beyond = where(y[0] > 0, Truncated(self.count).loglik(y, self.own(eta)), Jet(0.0))
        return beyond + Binomial().loglik((y > 0).astype(float), [eta[1]])

    def factor(self, eta: Sequence[Jet]) -> Jet:
        return super().factor(eta) * eta[1].expit()

    def start(self, means: Vector) -> Sequence[float]:
        first, *rest = self.count.start(means[:-1] / (1 - means[-1]))
        return [first, -special.logit(means[-1]), *rest]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def conditional(eta: Sequence[Jet]) -> list[Jet]:
            return [self.count_mean(eta) * CountWrapper.factor(self, eta)]

        return {
            **super().predictions,
            "conditional": Prediction("Expected count if positive", conditional),
            "positive": Prediction(
                "Probability of a positive count",
                lambda eta: [eta[1].expit()],
                None,
                lambda y: [1.0 * (y[0] > 0)],
            ),
            "zero": Prediction("Probability of a zero", lambda eta: [(-eta[1]).expit()], None, _is_zero),
        }


class Inflated(CountWrapper):
    """A logit of a sure zero, and otherwise a count that may be zero too (Lambert 1992)."""

    prefix, sources = "Zero-inflated", ("Lambert 1992",)
    held_at_first = (1,)

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        count, logit = self.count.loglik(y, self.own(eta)), eta[1]
        # The log odds that a row is a sure zero, given its count.
        odds = np.where(y[0] == 0, logit.value - count.value, -np.inf)
        sure, counted = special.expit(odds), special.expit(-odds)
        value = np.where(odds > 0, logit.value, count.value) + np.log1p(np.exp(-np.abs(odds)))
        spread = sure * counted
        curvature = {(0, 0): spread, (0, 1): -spread, (1, 1): spread}
        return compose([count, logit], value, [counted, sure], curvature) - logit.softplus()

    def factor(self, eta: Sequence[Jet]) -> Jet:
        return (-eta[1]).expit()

    def start(self, means: Vector, share: float = 0.5) -> Sequence[float]:
        """With this share of the zeros taken for sure ones."""
        sure = share * means[-1]
        first, *rest = self.count.start(means[:-1] / (1 - sure))
        return [first, special.logit(sure), *rest]

    def starts(self, means: Vector) -> Sequence[Sequence[float]]:
        return [self.start(means, share) for share in (0.1, 0.5, 0.9)]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def zero(eta: Sequence[Jet]) -> list[Jet]:
            return [eta[1].expit() + self.factor(eta) * self.log_zero(eta).exp()]

        return {
            **super().predictions,
            "inflate": Prediction("Probability of a sure zero", lambda eta: [eta[1].expit()]),
            "zero": Prediction("Probability of a zero", zero, None, _is_zero),
        }
