"""Tail areas and critical values. Infinite degrees of freedom give the normal and the chi-squared."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import special

from ogive.errors import DataError
from ogive.numerics.arrays import Vector


def _few_and_normal(values: Vector, df: Vector) -> bool:
    """Then the standard library serves. Importing SciPy would take a third of a short command's time."""
    return values.size < 5_000 and bool(np.isinf(df).all())


def critical_value(level: ArrayLike, df: ArrayLike) -> Vector:
    """The multiple of a standard error that gives a two-sided interval."""
    level, df = np.asarray(level, float), np.asarray(df, float)
    if not np.all((level > 0) & (level < 1)):
        raise DataError(f"level={level} must lie between 0 and 1, such as 0.95.")
    tail = (1 - level) / 2
    if _few_and_normal(tail, df):
        return np.asarray(np.vectorize(NormalDist().inv_cdf, [float])(tail) * -np.ones(df.shape))
    return -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(np.where(np.isinf(df), 1, df), tail))


def two_sided_p(statistic: ArrayLike, df: ArrayLike) -> Vector:
    low, df = -np.abs(np.asarray(statistic, float)), np.asarray(df, float)
    if _few_and_normal(low, df):
        return np.asarray(np.vectorize(math.erfc, [float])(-low / math.sqrt(2)) * np.ones(df.shape))
    found: Vector = 2 * np.where(
        np.isinf(df), special.ndtr(low), special.stdtr(np.where(np.isinf(df), 1, df), low)
    )
    return found


def chi2_test(statistic: float, df: float) -> dict[str, float]:
    """The stats of a chi-squared test."""
    return {"statistic": statistic, "df": df, "p_value": float(special.chdtrc(df, max(statistic, 0.0)))}


def f_test(statistic: float, df: float, df_denominator: float) -> dict[str, float]:
    """The stats of an F test, or with an infinite denominator those of the equal chi-squared test."""
    if np.isinf(df_denominator):
        return chi2_test(statistic * df, df)
    p_value = float(special.fdtrc(df, df_denominator, max(statistic, 0.0)))
    return {"statistic": statistic, "df": df, "df_denominator": df_denominator, "p_value": p_value}


def chi2_of(p_value: float, df: float) -> float:
    """The chi-squared that has this p-value."""
    return float(special.chdtri(df, p_value))
