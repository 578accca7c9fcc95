"""Values with their covariance and reference distribution."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.numerics.arrays import Codes, Mask, Matrix, Vector
from ogive.numerics.distributions import f_test
from ogive.numerics.linalg import cholesky_in_order, solve_lower

NOT_ESTIMABLE = "Not estimable: collinear with earlier terms, or resting on an empty cell."


@dataclass(frozen=True, eq=False)
class Inferred:
    """NaN in `values` marks what cannot be estimated, and NaN on the diagonal of `vcov` an unknown error."""

    keys: Mapping[str, Sequence[Any]]
    values: Vector
    vcov: Matrix
    # The degrees of freedom of t for some combinations of the values, before any imputation.
    complete_df: Callable[[Matrix], Vector | float]
    adjusted: bool = False  # tests use the adjusted Wald F of a survey design
    scales: Sequence[str] | None = None
    extras: Mapping[str, Vector] = field(default_factory=dict)
    between: Matrix | None = None  # the part of vcov that is due to imputation
    imputations: int = 1
    notes: tuple[str, ...] = ()

    @property
    def std_errors(self) -> Vector:
        return np.where(np.isnan(self.values), np.nan, np.sqrt(np.maximum(np.diag(self.vcov), 0)))

    def _missing_share(self) -> Vector:
        assert self.between is not None
        total = np.diag(self.vcov)
        return np.divide(np.diag(self.between), total, out=np.zeros(len(total)), where=total > 0)

    @cached_property
    def df(self) -> Vector:
        """For each value; after imputation Rubin's, or Barnard and Rubin's (1999) after a t model."""
        complete = np.broadcast_to(self.complete_df(np.eye(len(self.values))), self.values.shape)
        if self.between is None:
            return complete
        share = self._missing_share()
        with np.errstate(all="ignore"):
            observed = np.where(
                np.isinf(complete), np.inf, complete * (complete + 1) / (complete + 3) * (1 - share)
            )
            df: Vector = 1 / (share**2 / (self.imputations - 1) + 1 / observed)
        return df

    @property
    def fmi(self) -> Vector:
        """The fraction of missing information."""
        share = self._missing_share()
        return share + (1 - share) * 2 / (self.df + 3)

    def transformed(self, keys: Mapping[str, Sequence[Any]], values: Vector, jacobian: Matrix) -> Inferred:
        """Functions of the values, by the delta method. What uses an unknown is unknown."""
        unknown, unsure = np.isnan(self.values), np.isnan(np.diag(self.vcov))
        values = np.where((jacobian[:, unknown] != 0).any(axis=1) | ~np.isfinite(values), np.nan, values)
        unsure = (jacobian[:, unsure] != 0).any(axis=1) | ~np.isfinite(jacobian).all(axis=1)
        J, df = np.where(np.isfinite(jacobian), jacobian, 0.0), self.complete_df

        def through(V: Matrix) -> Matrix:
            found: Matrix = np.where(unsure[:, None] | unsure, np.nan, J @ np.nan_to_num(V) @ J.T)
            return found

        between = None if self.between is None else through(self.between)
        return replace(
            self,
            keys=keys,
            values=values,
            vcov=through(self.vcov),
            complete_df=lambda L: df(L @ J),
            scales=None,
            extras={},
            between=between,
        )

    def combined(self, keys: Mapping[str, Sequence[Any]], L: Matrix) -> Inferred:
        return self.transformed(keys, L @ np.nan_to_num(self.values), L)

    def take(self, rows: Sequence[int] | Codes | Mask) -> Inferred:
        at = np.arange(len(self.values))[np.asarray(rows) if len(rows) else np.zeros(0, int)]
        keys = {name: [column[i] for i in at] for name, column in self.keys.items()}
        return replace(
            self.combined(keys, np.eye(len(self.values))[at]),
            scales=self.scales and [self.scales[i] for i in at],
            extras={name: column[at] for name, column in self.extras.items()},
        )

    def wald(self) -> dict[str, Any]:
        """The test that all the estimable values are zero. Values that repeat earlier ones add nothing."""
        usable = self.take(~np.isnan(self.std_errors))
        within = usable.vcov if usable.between is None else usable.vcov - usable.between
        root, kept = cholesky_in_order(within, 1e-11 * np.diag(within)) if len(within) else (within, None)
        if not (k := len(root)):
            return {"statistic": None, "df": 0, "p_value": None}
        whiten = solve_lower(root[:, kept].T, np.eye(len(within))[kept])
        statistic = float(np.sum((whiten @ usable.values) ** 2))
        df = _joint_df(np.broadcast_to(usable.complete_df(whiten), (k,)))
        if self.adjusted and np.isfinite(df):
            if len(within) > df >= k - 1 and k >= df:  # too few PSUs: the covariance is singular
                return {"statistic": None, "df": len(within), "p_value": None}
            statistic, df = statistic * (df - k + 1) / df, df - k + 1
        if usable.between is not None:
            increase = float(np.trace(whiten @ usable.between @ whiten.T)) / k
            statistic, df = statistic / (1 + increase), _pooled_df(k, self.imputations, increase, df)
        return f_test(statistic / k, k, df)


def _joint_df(each: Vector) -> float:
    """One denominator for several independent t statistics (Fai and Cornelius 1996)."""
    if np.ptp(np.minimum(each, 1e300)) == 0 or each.min() <= 2:
        return float(each.min())
    mean = float(np.sum(1 / (1 - 2 / each)))
    return 2 * mean / (mean - len(each))


def _pooled_df(k: int, m: int, increase: float, complete: float) -> float:
    """Li, Raghunathan and Rubin's (1991) denominator, capped by the complete data's as Barnard and Rubin do."""
    t, r = k * (m - 1), max(increase, 1e-100)
    large = (
        4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
        if t > 4 and k > 1
        else t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    )
    if np.isinf(complete):
        return large
    return 1 / (1 / large + (complete + 3) * (1 + r) / (complete * (complete + 1)))
