"""A normal outcome that is seen only in part. The predictors are its mean and log(sigma)."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
lazy from scipy import special

from ogive.families.family import Family, Prediction, Wording
from ogive.families.intervals import normal_between, normal_both_below
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import LOG_ROOT_2PI, Jet, Value, compose, where

LATENT = Prediction("Mean of the latent outcome", lambda eta: [eta[0]])
_NARROW = 1e-4  # in sigmas. Below it an interval's probability is its width times the density, to 9 digits.


def log_density(y: Value, eta: Sequence[Jet]) -> Jet:
    inverse = np.exp(-eta[1].value)
    z = (y - eta[0].value) * inverse
    hessian = {(0, 0): -inverse * inverse, (0, 1): -2 * z * inverse, (1, 1): -2 * z * z}
    return compose(eta[:2], -0.5 * z * z - eta[1].value - LOG_ROOT_2PI, [z * inverse, z * z - 1], hessian)


def log_between(low: Value, high: Value, eta: Sequence[Jet]) -> Jet:
    """The log probability of an interval, whose ends may be infinite."""
    inverse = np.exp(-eta[1].value)
    a, b = (np.clip((end - eta[0].value) * inverse, -1e100, 1e100) for end in (low, high))
    f = normal_between(a, b)
    shift, stretch = f.lower + f.upper, a * f.lower + b * f.upper
    along_a, along_b = a * f.lower_lower + b * f.lower_upper, a * f.lower_upper + b * f.upper_upper
    hessian = {
        (0, 0): (f.lower_lower + 2 * f.lower_upper + f.upper_upper) * inverse * inverse,
        (0, 1): (along_a + along_b + shift) * inverse,
        (1, 1): a * along_a + b * along_b + stretch,
    }
    return compose(eta[:2], f.value, [-shift * inverse, -stretch], hessian)


class Intervals(Family):
    """The outcome lies between y[1] and y[2], which are equal where it is known. y[0] is a point between."""

    wording = Wording("Interval regression")
    costly = True

    def __init__(self, sigma: float) -> None:
        self.sigma = sigma  # a first guess

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        width = y[2] - y[1]
        known = log_density(y[0], eta) + np.log(np.where(width > 0, width, 1.0))
        return where(
            width < _NARROW * np.exp(eta[1].value) + np.finfo(float).tiny, known, log_between(y[1], y[2], eta)
        )

    def moments(self, y: Matrix) -> Matrix:
        return y[:1]

    def start(self, means: Vector) -> Sequence[float]:
        return [means[0], np.log(self.sigma)]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        return {"latent": LATENT}

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        low, high = special.ndtr((y[1:] - eta[0]) * np.exp(-eta[1]))
        return low, high


class _Limited(Intervals):
    def __init__(self, sigma: float, left: float, right: float) -> None:
        super().__init__(sigma)
        self.left, self.right = left, right

    def log_inside(self, eta: Sequence[Jet]) -> Jet:
        return log_between(self.left, self.right, eta)

    def _ends(self, eta: Sequence[Jet]) -> list[tuple[float, float, Jet]]:
        """Each finite limit, the direction of the inside from it, and its standard score."""
        ends = (self.left, 1.0), (self.right, -1.0)
        return [(end, sign, (end - eta[0]) * (-eta[1]).exp()) for end, sign in ends if np.isfinite(end)]

    def _pulls(self, eta: Sequence[Jet]) -> list[tuple[Jet, Jet]]:
        """Each limit's standard score, and the signed density there given the inside: an inverse Mills ratio."""
        log_inside = self.log_inside(eta)
        return [
            (z, (z * z * -0.5 - LOG_ROOT_2PI - log_inside).exp() * sign) for _, sign, z in self._ends(eta)
        ]

    def conditional(self, eta: Sequence[Jet]) -> Jet:
        return eta[0] + eta[1].exp() * sum((pull for _, pull in self._pulls(eta)), Jet(0.0))

    def conditional_variance(self, eta: Sequence[Jet]) -> Value:
        pulls = [(z.value, pull.value) for z, pull in self._pulls(eta)]
        return np.exp(2 * eta[1].value) * (1 + sum(z * p for z, p in pulls) - sum(p for _, p in pulls) ** 2)

    @property
    def lineage(self) -> Hashable:
        return self.wording.model, self.left, self.right


class Tobit(_Limited):
    """Values beyond a limit are seen as the limit (Tobin 1958)."""

    wording = Wording("Tobit regression", sources=("Tobin 1958",))

    def mean(self, eta: Sequence[Jet]) -> Jet:
        piles = ((z * sign).ndtr() * end for end, sign, z in self._ends(eta))
        return sum(piles, self.log_inside(eta).exp() * self.conditional(eta))

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        return {
            "mean": Prediction("Mean, as censored", lambda eta: [self.mean(eta)], None, lambda y: [y[0]]),
            "conditional": Prediction("Mean if not censored", lambda eta: [self.conditional(eta)]),
            "uncensored": Prediction(
                "Probability of not being censored",
                lambda eta: [self.log_inside(eta).exp()],
                None,
                lambda y: [1.0 * (y[1] == y[2])],
            ),
            "latent": LATENT,
        }

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        jets = Jet.variables(eta, 0)
        mean = self.mean(jets).value
        inside = self.conditional_variance(jets) + (self.conditional(jets).value - mean) ** 2
        piles = ((z * sign).ndtr().value * (end - mean) ** 2 for end, sign, z in self._ends(jets))
        return sum(piles, self.log_inside(jets).exp().value * inside)


class TruncatedNormal(_Limited):
    """Rows beyond a limit are not seen at all."""

    wording = Wording("Truncated regression")

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        return log_density(y[0], eta) - self.log_inside(eta)

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        jets = Jet.variables(eta, 0)
        return (np.exp(log_between(self.left, y[0], jets).value - self.log_inside(jets).value),) * 2

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        return {
            "latent": LATENT,
            "conditional": Prediction(
                "Mean within the limits", lambda eta: [self.conditional(eta)], None, lambda y: [y[0]]
            ),
            "inside": Prediction(
                "Probability of lying within the limits", lambda eta: [self.log_inside(eta).exp()]
            ),
        }


class Selection(Family):
    """y[0] is seen where y[1] is 1, by a probit whose error is correlated with its own (Heckman 1979).

    The predictors are the mean, the probit's index, atanh(rho) and log(sigma).
    """

    wording = Wording("Heckman selection model", sources=("Heckman 1979",))
    # With rho fixed the likelihood has one peak (Olsen 1982), but it can have several in rho.
    held_at_first = (2,)

    def __init__(self, sigma: float) -> None:
        self.sigma = sigma  # a first guess

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        (mean, index, tie, log_sigma), seen = eta, y[1]
        z = (y[0] - mean) * ((-log_sigma).exp() * seen)
        cosh, sinh = np.cosh(tie.value), np.sinh(tie.value)
        # (index + rho z) / sqrt(1 - rho^2) for the selected, and minus the index for the rest.
        given: Jet = index * (tie.apply(cosh, sinh, cosh) * seen + (seen - 1)) + z * tie.apply(
            sinh, cosh, sinh
        )
        own: Jet = log_density(y[0], [mean, log_sigma]) * seen
        return given.log_ndtr() + own

    def start(self, means: Vector, rho: float = 0.0) -> Sequence[float]:
        return [means[0] / means[1], special.ndtri(means[1]), np.arctanh(rho), np.log(self.sigma)]

    def starts(self, means: Vector) -> Sequence[Sequence[float]]:
        return [self.start(means, rho) for rho in (-0.85, -0.4, 0.4, 0.85)]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def conditional(eta: Sequence[Jet]) -> list[Jet]:
            mean, index, tie, log_sigma = eta
            log_mills = index * index * -0.5 - LOG_ROOT_2PI - index.log_ndtr()
            return [mean + ((tie * 2.0).expit() * 2.0 - 1) * (log_sigma + log_mills).exp()]

        return {
            "latent": Prediction("Mean, whether selected or not", LATENT.function),
            "conditional": Prediction("Mean if selected", conditional),
            "selected": Prediction(
                "Probability of selection", lambda eta: [eta[1].ndtr()], None, lambda y: [y[1]]
            ),
        }

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        """The unselected are counted as below every value."""
        mean, index, tie, log_sigma = eta
        none = special.ndtr(-index)
        upper = none + y[1] * normal_both_below((y[0] - mean) * np.exp(-log_sigma), index, -np.tanh(tie))
        return y[1] * upper, upper
