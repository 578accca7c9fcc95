"""Generalised linear models (McCullagh and Nelder 1989). y[0] is the outcome."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
lazy from scipy.special import bdtr, gammainc, gammaincc, gammaln, log_ndtr, ndtr, xlogy

from ogive.errors import check_choice
from ogive.families.family import Family, Prediction, Wording
from ogive.families.links import LINKS
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value

_WORDINGS = {
    ("Gaussian", "identity"): Wording("Linear regression"),
    ("binomial", "logit"): Wording("Logistic regression", "Log odds", "Odds ratio"),
    ("binomial", "probit"): Wording("Probit regression"),
    ("binomial", "cloglog"): Wording("Complementary log-log regression", ratio="Hazard ratio"),
    ("Poisson", "log"): Wording("Poisson regression", "Log rate", "Rate ratio"),
}


class GeneralisedLinear(Family):
    name: str
    usual_link: str
    estimates_dispersion = True
    least: float = -np.inf  # the outcome's lower limit
    reaches_least = True
    heading = "Mean"

    def __init__(self, link: str | None = None, quasi: bool = False) -> None:
        self.link = LINKS[link or self.usual_link]
        if quasi:
            self.estimates_dispersion, self.has_likelihood = True, False
        name, link = "quasi-" * quasi + self.name, self.link.name
        ratio = {"log": "Ratio of means", "logit": "Odds ratio"}.get(link, "exp(b)")
        general = Wording(
            f"Generalised linear model ({name}, {link} link)",
            ratio=ratio,
            sources=("McCullagh and Nelder 1989",),
        )
        self.wording = _WORDINGS.get((name, link), general)

    @abstractmethod
    def variance_function(self, mu: Value) -> Value: ...

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        return self.variance_function(self.link.mean(Jet(eta[0])).value)

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        if not self.has_likelihood:
            return None
        return self.distribution(y, self.link.mean(Jet(eta[0])).value, dispersion)

    def distribution(self, y: Matrix, mu: Value, dispersion: Value) -> tuple[Value, Value] | None:
        """`cdf`, given the mean."""
        return None

    def observed(self, y: Matrix) -> Vector:
        first: Vector = y[0]
        return first

    def start(self, means: Vector) -> Sequence[float]:
        return [self.link.predictor(means[0])]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        mean = Prediction(
            self.heading, lambda eta: [self.link.mean(eta[0])], None, lambda y: [self.observed(y)]
        )
        return {"mean": mean}


class Gaussian(GeneralisedLinear):
    name, usual_link = "Gaussian", "identity"

    def __init__(self, link: str | None = None, least_squares: bool = False) -> None:
        super().__init__(link)
        self.least_squares, self.quadratic = least_squares, self.link.name == "identity"

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        mu = self.link.mean(eta[0])
        residual = y[0] - mu.value
        return mu.apply(-0.5 * residual * residual, residual, -1.0)

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return -0.5 * np.log(2 * np.pi * dispersion)

    def variance_function(self, mu: Value) -> Value:
        return np.ones_like(mu)

    def distribution(self, y: Matrix, mu: Value, dispersion: Value) -> tuple[Value, Value]:
        return (ndtr((y[0] - mu) / np.sqrt(dispersion)),) * 2

    def saturated(self, y: Matrix) -> Value:
        return 0.0


class Binomial(GeneralisedLinear):
    """y[1], if it is there, is the number of trials."""

    name, usual_link, heading = "binomial", "logit", "Probability"
    estimates_dispersion = False
    binary = True
    against_separation = ", or pass firth=True"

    def __init__(self, link: str | None = None, quasi: bool = False) -> None:
        super().__init__(link, quasi)
        self.latent_variance = self.link.latent_variance

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        if self.link.name != "logit":
            failures: Vector = trials(y) - y[0]
            successes: Vector = y[0]
            return self.link.log_complement(eta[0]) * failures + self.link.log_mean(eta[0]) * successes
        # The commonest model is written out: one exponential and one logarithm for each row.
        x = eta[0].value
        tail = np.exp(-np.abs(x))
        larger = 1 / (1 + tail)
        log_q, p = np.log(larger) - np.maximum(x, 0), 0.5 + np.copysign(larger - 0.5, x)
        curvature = -tail * larger * larger
        if len(y) > 1:
            log_q, p, curvature = log_q * y[1], p * y[1], curvature * y[1]
        return eta[0].apply(y[0] * x + log_q, y[0] - p, curvature)

    def scores(self, y: Matrix, eta: Sequence[Value]) -> Mapping[int, Value]:
        if self.link.name != "logit":
            return super().scores(y, eta)
        odds = np.exp(-eta[0])
        odds += 1
        return {0: y[0] - trials(y) / odds}

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return gammaln(y[1] + 1) - gammaln(y[0] + 1) - gammaln(y[1] - y[0] + 1) if len(y) > 1 else 0.0

    def observed(self, y: Matrix) -> Vector:
        share: Vector = y[0] / trials(y)
        return share

    def start(self, means: Vector) -> Sequence[float]:
        return [self.link.predictor(np.clip(means[0] / trials(means), 1e-10, 1 - 1e-10))]

    def variance_function(self, mu: Value) -> Value:
        return mu * (1 - mu)

    def distribution(self, y: Matrix, mu: Value, dispersion: Value) -> tuple[Value, Value]:
        size = np.round(trials(y)).astype(int)
        return np.where(y[0] >= 1, bdtr(y[0] - 1, size, mu), 0.0), bdtr(y[0], size, mu)

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        return super().variance(y, eta) / trials(y)

    def saturated(self, y: Matrix) -> Value:
        share = self.observed(y)
        if not (share * (1 - share)).any():
            return 0.0
        return xlogy(y[0], share) + xlogy(trials(y) - y[0], 1 - share)


def trials(y: Matrix) -> Value:
    return y[1] if len(y) > 1 else 1.0


class Poisson(GeneralisedLinear):
    name, usual_link, heading = "Poisson", "log", "Expected count"
    estimates_dispersion = False
    least = 0.0

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        log_mu = self.link.log_mean(eta[0])
        mu = np.exp(log_mu.value)
        return log_mu.apply(y[0] * log_mu.value - mu, y[0] - mu, -mu)

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return -gammaln(y[0] + 1)

    def variance_function(self, mu: Value) -> Value:
        return mu

    def distribution(self, y: Matrix, mu: Value, dispersion: Value) -> tuple[Value, Value]:
        return np.where(y[0] > 0, gammaincc(y[0], mu), 0.0), gammaincc(y[0] + 1, mu)

    def saturated(self, y: Matrix) -> Value:
        return xlogy(y[0], y[0]) - y[0]


class Gamma(GeneralisedLinear):
    name, usual_link = "gamma", "inverse"
    least, reaches_least = 0.0, False

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        log_mu = self.link.log_mean(eta[0])
        ratio = y[0] * np.exp(-log_mu.value)
        return log_mu.apply(-ratio - log_mu.value, ratio - 1, -ratio)

    def constant(self, y: Matrix, dispersion: float) -> Value:
        shape = 1 / dispersion
        return shape * np.log(shape) + (shape - 1) * np.log(y[0]) - gammaln(shape)

    def variance_function(self, mu: Value) -> Value:
        return mu**2

    def distribution(self, y: Matrix, mu: Value, dispersion: Value) -> tuple[Value, Value]:
        return (gammainc(1 / dispersion, y[0] / (mu * dispersion)),) * 2

    def saturated(self, y: Matrix) -> Value:
        return -1 - np.log(y[0])


class InverseGaussian(GeneralisedLinear):
    name, usual_link = "inverse Gaussian", "inverse_square"
    least, reaches_least = 0.0, False

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        miss: Jet = (-self.link.log_mean(eta[0])).exp() * y[0] - 1
        weight: Vector = -0.5 / y[0]
        return miss * miss * weight

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return -0.5 * np.log(2 * np.pi * dispersion * y[0] ** 3)

    def variance_function(self, mu: Value) -> Value:
        return mu**3

    def distribution(self, y: Matrix, mu: Value, dispersion: Value) -> tuple[Value, Value]:
        root, ratio = (dispersion * y[0]) ** -0.5, y[0] / mu
        return (ndtr(root * (ratio - 1)) + np.exp(2 / (dispersion * mu) + log_ndtr(-root * (ratio + 1))),) * 2

    def saturated(self, y: Matrix) -> Value:
        return 0.0


def generalised_linear(family: str, link: str | None = None) -> GeneralisedLinear:
    """A family by the names that users give."""
    check_choice("family", family, FAMILIES)
    check_choice("link", link, (None, *LINKS))
    kind = FAMILIES[family]
    return kind(link, quasi=True) if family.startswith("quasi") else kind(link)


FAMILIES: Mapping[str, type[GeneralisedLinear]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
}
