"""Links between a mean and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from ogive.numerics.jet import Jet


@dataclass(frozen=True)
class Link:
    name: str
    predictor: Callable[[float], float]  # of a mean
    mean: Callable[[Jet], Jet]
    # log(mean) and log(1 - mean), written so that they keep their digits in the tails.
    log_mean: Callable[[Jet], Jet]
    log_complement: Callable[[Jet], Jet]
    latent_variance: float | None = None


def _plain(name: str, predictor: Callable[[float], float], mean: Callable[[Jet], Jet]) -> Link:
    return Link(name, predictor, mean, lambda eta: mean(eta).log(), lambda eta: (1 - mean(eta)).log())


def _log_gumbel(eta: Jet) -> Jet:
    """-exp(eta), held where its square neither overflows nor vanishes."""
    value = -np.exp(np.clip(eta.value, -300, 300))
    return eta.apply(value, value, value)


LINKS = {
    link.name: link
    for link in (
        _plain("identity", float, lambda eta: eta),
        Link("log", np.log, Jet.exp, lambda eta: eta, Jet.log1mexp),
        Link(
            "logit",
            lambda p: np.log(p) - np.log1p(-p),
            Jet.expit,
            lambda eta: -(-eta).softplus(),
            lambda eta: -eta.softplus(),
            np.pi**2 / 3,
        ),
        Link(
            "probit", lambda p: special.ndtri(p), Jet.ndtr, Jet.log_ndtr, lambda eta: (-eta).log_ndtr(), 1.0
        ),
        Link(
            "cloglog",
            lambda p: np.log(-np.log1p(-p)),
            lambda eta: 1 - _log_gumbel(eta).exp(),
            lambda eta: _log_gumbel(eta).log1mexp(),
            _log_gumbel,
            np.pi**2 / 6,
        ),
        Link(
            "loglog",
            lambda p: -np.log(-np.log(p)),
            lambda eta: _log_gumbel(-eta).exp(),
            lambda eta: _log_gumbel(-eta),
            lambda eta: _log_gumbel(-eta).log1mexp(),
            np.pi**2 / 6,
        ),
        _plain("inverse", lambda mu: np.divide(1, mu), lambda eta: eta**-1.0),
        _plain("inverse_square", lambda mu: np.divide(1, mu * mu), lambda eta: eta**-0.5),
        _plain("sqrt", np.sqrt, lambda eta: eta * eta),
    )
}
