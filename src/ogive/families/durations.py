"""Parametric distributions of a duration. y holds the event, the stop and, with late entry, the start."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
lazy from scipy.special import digamma, exprel, gammaln, polygamma

from ogive.errors import UnsupportedError
from ogive.families.family import Family, Prediction, Wording
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import LOG_ROOT_2PI, Jet, Value, where


class Duration(Family):
    """The likelihood is that of log time, so that it does not depend on the unit of time."""

    # The second predictor, if there is one: its name, its label and its scale.
    ancillary: tuple[str, str, str] | None = ("sigma", "Scale of log time (sigma)", "log")
    direction = -1  # the sign of the first predictor's effect on the hazard

    def __init__(self, unit: float = 1.0) -> None:
        self.unit = unit  # a typical duration

    @property
    def ancillary_unit(self) -> float:
        """The second predictor is the printed parameter times this."""
        return 1.0

    @abstractmethod
    def log_hazard(self, t: Value, eta: Sequence[Jet]) -> Jet:
        """The log of t times the hazard."""

    @abstractmethod
    def hazard_to(self, t: Value, eta: Sequence[Jet]) -> Jet:
        """The cumulative hazard at a positive time."""

    def cumulative_hazard(self, t: Value, eta: Sequence[Jet]) -> Jet:
        found: Jet = self.hazard_to(np.where(t > 0, t, self.unit), eta) * (1.0 * (t > 0))
        return found

    def exposure(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        """The cumulative hazard over each row's spell."""
        total = self.cumulative_hazard(y[1], eta)
        return total - self.cumulative_hazard(y[2], eta) if len(y) > 2 else total

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        found: Jet = self.log_hazard(np.where(y[1] > 0, y[1], self.unit), eta) * y[0] - self.exposure(y, eta)
        return found

    def moments(self, y: Matrix) -> Matrix:
        logs = np.log(np.where(y[1] > 0, y[1], self.unit) / self.unit)
        return np.array([y[0], y[1] - y[2] if len(y) > 2 else y[1], logs, logs**2])

    def start(self, means: Vector) -> Sequence[float]:
        spread = 0.5 * np.log(max(means[3] - means[2] ** 2, 1.0))
        return [np.log(means[1] / means[0]), spread][: 1 + bool(self.ancillary)]

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value]:
        reached = -np.expm1(-self.exposure(y, Jet.variables(eta, 0)).value)
        return reached, np.where(y[0] > 0, reached, 1.0)


class LogTime(Duration):
    """log T = eta[0] + sigma z, for an error z of a standard distribution."""

    name: str
    middle = 0.0  # the median of z

    def __init__(self, unit: float = 1.0) -> None:
        super().__init__(unit)
        self.wording = Wording(f"{self.name} regression", "Log time ratio", "Time ratio")

    @abstractmethod
    def log_rate(self, z: Jet) -> Jet:
        """The log hazard of z."""

    @abstractmethod
    def total_rate(self, z: Jet) -> Jet:
        """The cumulative hazard of z."""

    @abstractmethod
    def log_moment(self, sigma: Jet) -> Jet:
        """The log of the mean of exp(sigma z)."""

    def _log_sigma(self, eta: Sequence[Jet]) -> Jet:
        return eta[1] if self.ancillary else Jet(0.0)

    def _z(self, t: Value, eta: Sequence[Jet]) -> Jet:
        found: Jet = (np.log(t) - eta[0]) * (-self._log_sigma(eta)).exp()
        return found

    def log_hazard(self, t: Value, eta: Sequence[Jet]) -> Jet:
        return self.log_rate(self._z(t, eta)) - self._log_sigma(eta)

    def hazard_to(self, t: Value, eta: Sequence[Jet]) -> Jet:
        return self.total_rate(self._z(t, eta))

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def median(eta: Sequence[Jet]) -> list[Jet]:
            return [(eta[0] + self._log_sigma(eta).exp() * self.middle).exp()]

        def mean(eta: Sequence[Jet]) -> list[Jet]:
            return [(eta[0] + self.log_moment(self._log_sigma(eta).exp())).exp()]

        return {"median": Prediction("Median duration", median), "mean": Prediction("Mean duration", mean)}


def _log_gamma(x: Jet) -> Jet:
    return x.apply(gammaln(x.value), digamma(x.value), polygamma(1, x.value))


class Weibull(LogTime):
    name, middle = "Weibull", float(np.log(np.log(2)))

    def log_rate(self, z: Jet) -> Jet:
        return z

    def total_rate(self, z: Jet) -> Jet:
        return z.exp()

    def log_moment(self, sigma: Jet) -> Jet:
        return _log_gamma(sigma + 1)

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {Exponential().lineage: False}


class Exponential(Weibull):
    name, ancillary = "Exponential", None


class LogNormal(LogTime):
    name = "Log-normal"

    def log_rate(self, z: Jet) -> Jet:
        found: Jet = z * z * -0.5 - LOG_ROOT_2PI + self.total_rate(z)
        return found

    def total_rate(self, z: Jet) -> Jet:
        return -(-z).log_ndtr()

    def log_moment(self, sigma: Jet) -> Jet:
        return sigma * sigma * 0.5


class LogLogistic(LogTime):
    name = "Log-logistic"

    def log_rate(self, z: Jet) -> Jet:
        return -(-z).softplus()

    def total_rate(self, z: Jet) -> Jet:
        return z.softplus()

    def log_moment(self, sigma: Jet) -> Jet:
        if np.any(sigma.value >= 1):
            raise UnsupportedError(
                'A log-logistic duration has no finite mean when sigma is 1 or more. Use predict="median".'
            )
        return _log_gamma(1 + sigma) + _log_gamma(1 - sigma)


class Gompertz(Duration):
    """The hazard is exp(eta[0] + gamma t). eta[1] is gamma times `unit`, which keeps it near 1."""

    wording = Wording("Gompertz regression", "Log hazard ratio", "Hazard ratio")
    ancillary = ("gamma", "Trend in the log hazard (gamma)", "identity")
    direction = 1

    @property
    def ancillary_unit(self) -> float:
        return self.unit

    def log_hazard(self, t: Value, eta: Sequence[Jet]) -> Jet:
        found: Jet = eta[0] + eta[1] * (t / self.unit) + np.log(t)
        return found

    def hazard_to(self, t: Value, eta: Sequence[Jet]) -> Jet:
        found: Jet = eta[0].exp() * _mean_exp(eta[1] * (t / self.unit)) * t
        return found

    def start(self, means: Vector) -> Sequence[float]:
        return [np.log(means[0] / means[1]), 0.0]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def median(eta: Sequence[Jet]) -> list[Jet]:
            constant = (-eta[0]).exp() * np.log(2)  # the median if the hazard stayed as it starts
            x = eta[1] * constant / self.unit
            # Under a falling hazard, more than half may never have the event. The median is then unknown.
            ratio = where(np.abs(x.value) < 1e-4, 1 - x * 0.5 + x * x / 3, (x + 1).log() / x)
            return [constant * ratio]

        return {"median": Prediction("Median duration", median)}

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {Exponential().lineage: False}


def _mean_exp(x: Jet) -> Jet:
    """(exp(x) - 1) / x. Its derivatives cancel near 0, where their series take over."""
    v, value = x.value, exprel(x.value)
    near = np.abs(v) < 0.01
    away, power = np.where(near, 1.0, v), np.exp(v)
    first = np.where(near, 1 / 2 + v * (1 / 3 + v * (1 / 8 + v * (1 / 30 + v / 144))), (power - value) / away)
    second = np.where(near, 1 / 3 + v * (1 / 4 + v * (1 / 10 + v / 36)), (power - 2 * first) / away)
    return x.apply(value, first, second)


DISTRIBUTIONS: Mapping[str, type[Duration]] = {
    "weibull": Weibull,
    "exponential": Exponential,
    "lognormal": LogNormal,
    "loglogistic": LogLogistic,
    "gompertz": Gompertz,
}
