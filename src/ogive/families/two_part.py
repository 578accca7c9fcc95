"""An amount that is often zero (Cragg 1971; Duan and others 1983)."""

from collections.abc import Mapping, Sequence

import numpy as np
lazy from scipy import special

from ogive.families.family import Family, Prediction, Wording
from ogive.families.glm import Binomial, GeneralisedLinear
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value, where


class TwoPart(Family):
    """The first predictor is that of the positive amounts, and the second the log odds of having one."""

    def __init__(self, amount: GeneralisedLinear, dispersion: float) -> None:
        self.amount, self.dispersion = amount, dispersion
        self.wording = Wording(
            f"Two-part model (logit, then {amount.name} with {amount.link.name} link)",
            sources=("Cragg 1971",),
        )

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        size = self.amount.loglik(y, eta[:1]) * (1 / self.dispersion) + self.amount.constant(
            y, self.dispersion
        )
        return where(y[0] > 0, size, Jet(0.0)) + Binomial().loglik(1.0 * (y > 0), eta[1:])

    def misfit(self, y: Matrix, eta: Sequence[Value]) -> Matrix:
        """Each positive amount's squared deviance residual and squared Pearson residual: (2, n)."""
        own = Jet.variables(eta[:1], 0)
        deviance = 2 * (self.amount.saturated(y) - self.amount.loglik(y, own).value)
        pearson = (y[0] - self.amount.link.mean(own[0]).value) ** 2 / self.amount.variance(y, eta[:1])
        return np.where(y[0] > 0, [deviance, pearson], 0.0)

    def moments(self, y: Matrix) -> Matrix:
        return np.array([y[0], y[0] > 0])

    def start(self, means: Vector) -> Sequence[float]:
        return [*self.amount.start(means[:1] / means[1]), special.logit(means[1])]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        size = self.amount.link.mean
        return {
            "mean": Prediction("Mean", lambda eta: [size(eta[0]) * eta[1].expit()], None, lambda y: [y[0]]),
            "conditional": Prediction("Mean if positive", lambda eta: [size(eta[0])]),
            "positive": Prediction(
                "Probability of a positive amount",
                lambda eta: [eta[1].expit()],
                None,
                lambda y: [1.0 * (y[0] > 0)],
            ),
        }

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        mu, p = self.amount.link.mean(Jet(eta[0])).value, special.expit(eta[1])
        return p * (self.dispersion * self.amount.variance_function(mu) + (1 - p) * mu * mu)

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        if (ends := self.amount.cdf(y, eta[:1], self.dispersion)) is None:
            return None
        none = special.expit(-eta[1])
        upper = none + np.where(y[0] > 0, (1 - none) * ends[1], 0.0)
        return np.where(y[0] > 0, upper, 0.0), upper
