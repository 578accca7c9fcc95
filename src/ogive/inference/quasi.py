"""Quasi-variances (Firth and de Menezes 2004): one variance for each category that suits every contrast."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from ogive.errors import UnsupportedError
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.numerics.distributions import critical_value
from ogive.numerics.newton import Evaluation, maximise


@dataclass(frozen=True)
class QuasiVariances:
    variances: Vector
    exact: Vector  # the standard error of each simple contrast
    first: np.ndarray
    second: np.ndarray

    @property
    def errors(self) -> Vector:
        """A negative quasi-variance, which strong correlation can force, has no root."""
        return np.sqrt(np.where(self.variances >= 0, self.variances, np.nan))

    @property
    def relative_errors(self) -> Vector:
        errors: Vector = np.sqrt(self.variances[self.first] + self.variances[self.second])
        return errors / self.exact - 1

    def overlap_multiple(self, level: float, df: float) -> float:
        """The multiple at which two intervals fail to overlap with chance 1 - level (Goldstein and Healy 1995)."""
        reach = (self.errors[self.first] + self.errors[self.second]) / self.exact
        reach = reach[np.isfinite(reach)]
        low, high = 0.0, float(critical_value(level, df) / reach.min())
        for _ in range(60):
            middle = (low + high) / 2
            tails = special.ndtr(-middle * reach) if np.isinf(df) else special.stdtr(df, -middle * reach)
            low, high = (middle, high) if 2 * tails.mean() > 1 - level else (low, middle)
        return low


def quasi_variances(vcov: Matrix) -> QuasiVariances:
    """Least squares on the logarithms of the contrasts' variances. Two categories share theirs equally."""
    k = len(vcov)
    a, b = np.triu_indices(k, 1)
    exact = vcov[a, a] + vcov[b, b] - 2 * vcov[a, b]
    if k < 2 or exact.min() <= 0:
        raise UnsupportedError("Quasi-variances need at least two categories whose contrasts have errors.")
    if k == 2:
        return QuasiVariances(np.repeat(exact / 2, 2), np.sqrt(exact), a, b)
    # Each category's smallest contrast bounds its quasi-variance, and so sets its scale.
    unit = np.full(k, np.inf)
    np.minimum.at(unit, np.r_[a, b], np.r_[exact, exact] / 2)

    def objective(scaled: Vector) -> Evaluation:
        total = (scaled * unit)[a] + (scaled * unit)[b]
        with np.errstate(all="ignore"):
            miss = np.log(exact / total)
        information = np.zeros((k, k))
        information[a, b] = information[b, a] = np.maximum(1 + miss, 0.1) / total**2
        information += np.diag(information.sum(axis=1))
        gradient = sum_by(a, miss / total, k) + sum_by(b, miss / total, k)
        return -0.5 * float(miss @ miss), gradient * unit, information * np.outer(unit, unit)

    best = maximise(objective, np.ones(k), size=1e-6, what="The quasi-variances")
    return QuasiVariances(best.at * unit, np.sqrt(exact), a, b)
