"""Counts with variance mu + alpha mu^2 (Cameron and Trivedi's NB2)."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
lazy from scipy import special

from ogive.families.family import Family, Prediction, Wording
from ogive.families.glm import Poisson
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value, compose

_LONGEST_TABLE = 2_000


class NegativeBinomial(Family):
    """The predictors are log(mu) and log(alpha). It keeps its digits as alpha goes to 0, where it is Poisson."""

    wording = Wording("Negative binomial regression", "Log rate", "Rate ratio")

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        count, log_mu, order = y[0], eta[0].value, max(jet.order for jet in eta)
        mu, alpha = np.exp(log_mu), np.exp(np.clip(eta[1].value, -100, 100))
        excess = alpha * mu
        log_ratio, shrink = np.log1p(excess), 1 / (1 + excess)
        zero = log_ratio / alpha  # minus the log probability of a zero
        rising = _rising(count, alpha, order)
        value = rising[0] + count * (log_mu - log_ratio) - zero
        if not order:
            return Jet(value)
        miss = (count - mu) * shrink
        gradient, hessian = [miss, rising[1] + zero - count + miss], {}
        if order > 1:
            cross, damped = -miss * excess * shrink, mu * shrink
            hessian = {(0, 0): cross - damped, (0, 1): cross, (1, 1): rising[2] - zero + damped + cross}
        return compose(eta, value, gradient, hessian)

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return -special.gammaln(y[0] + 1)

    def moments(self, y: Matrix) -> Matrix:
        return np.array([y[0], y[0] * y[0]])

    def start(self, means: Vector) -> Sequence[float]:
        # The terms will explain some of the spread.
        alpha = 0.7 * ((means[1] - means[0]) / means[0] ** 2 - 1)
        return [np.log(means[0]), np.log(np.clip(alpha, 0.05, 5))]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        return {
            "mean": Prediction("Expected count", lambda eta: [eta[0].exp()], None, lambda y: [y[0]]),
            "zero": Prediction(
                "Probability of a zero",
                lambda eta: [self.loglik(np.zeros((1, 1)), eta).exp()],
                None,
                lambda y: [(y[0] == 0).astype(float)],
            ),
        }

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        return np.exp(eta[0]) * (1 + np.exp(eta[0] + eta[1]))

    def saturated_beside(self, y: Matrix, eta: Sequence[Value]) -> Value:
        return self.loglik(y, Jet.variables([np.log(np.maximum(y[0], 1e-300)), eta[1]], 0)).value

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        theta, chance = np.exp(-eta[1]), special.expit(eta[0] + eta[1])
        below = np.where(y[0] > 0, 1 - special.betainc(y[0], theta, chance), 0.0)
        return below, 1 - special.betainc(y[0] + 1, theta, chance)

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {Poisson().lineage: True}


def _rising(y: Vector, alpha: Value, order: int) -> list[Value]:
    """The sum of log(1 + k alpha) over k < y, and its derivatives in log(alpha) up to `order`."""
    most = y.max(initial=0)
    if most <= _LONGEST_TABLE and np.shape(alpha)[-1:] in ((), (1,)):
        whole = y.astype(np.intp)
        if np.array_equal(whole, y):
            step = alpha * np.r_[0.0, np.arange(most)]
            terms = np.log1p(step), step / (1 + step), step / (1 + step) ** 2
            return [np.cumsum(each, axis=-1).take(whole, axis=-1) for each in terms[: order + 1]]
    # It is log Gamma(y + theta) - log Gamma(theta) - y log(theta), with Stirling's formula taken out of each.
    theta = 1 / alpha
    log_ratio, share = np.log1p(y * alpha), y / (y + theta)
    rest = [_stirling(y + theta, k) - _stirling(theta, k) for k in range(order + 1)]
    found = [(y + theta - 0.5) * log_ratio - y + rest[0]]
    if order:
        found.append(y - theta * log_ratio - 0.5 * share - theta * rest[1])
    if order > 1:
        found.append(theta * (log_ratio - share + rest[1] + theta * rest[2]) - 0.5 * share * (1 - share))
    return found


def _stirling(x: Value, derivative: int) -> Value:
    """A derivative of log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2."""
    r, small = 1 / x, np.minimum(x, 50.0)
    if derivative == 0:
        series = r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
        direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - 0.5 * np.log(2 * np.pi)
    elif derivative == 1:
        series = -r * r * (1 / 12 - r * r * (1 / 120 - r * r / 252))
        direct = special.digamma(small) - np.log(small) + 0.5 * r
    else:
        series = r * r * r * (1 / 6 - r * r * (1 / 30 - r * r / 42))
        direct = special.zeta(2, small) - r - 0.5 * r * r
    return np.where(x < 50, direct, series)
