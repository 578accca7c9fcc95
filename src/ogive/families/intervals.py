"""The log probability that a standard error term lies between two ends, either of which may be infinite."""

from typing import NamedTuple

import numpy as np
lazy from scipy import special

from ogive.numerics.jet import LOG_ROOT_2PI, Value


class Between(NamedTuple):
    """log(F(upper) - F(lower)) with its derivatives in the ends. It is NaN where they are out of order."""

    value: Value
    lower: Value
    upper: Value
    lower_lower: Value
    lower_upper: Value
    upper_upper: Value


def logistic_between(lower: Value, upper: Value) -> Between:
    # F(u) - F(l) = F(u) F(-l) (1 - exp(l - u)), in which nothing cancels.
    odds_above, odds_below = np.exp(np.minimum(-upper, 300.0)), np.exp(np.minimum(lower, 300.0))
    not_above, not_below = 1 / (1 + odds_above), 1 / (1 + odds_below)
    above, below = odds_above * not_above, odds_below * not_below
    gap = -np.expm1(lower - upper)
    odds = odds_above * odds_below / gap
    shared = odds / gap
    return Between(
        np.log(not_above * not_below * gap),
        -below - odds,
        above + odds,
        -below * not_below - shared,
        shared,
        -above * not_above - shared,
    )


def normal_between(lower: Value, upper: Value) -> Between:
    lower, upper = np.maximum(lower, -1e100), np.minimum(upper, 1e100)
    # By symmetry the interval can be put in the left tail, where the distribution function keeps its digits.
    near = special.log_ndtr(np.minimum(upper, -lower))
    value = near + np.log(-np.expm1(special.log_ndtr(np.minimum(lower, -upper)) - near))
    shift = value + LOG_ROOT_2PI
    a, b = np.exp(-0.5 * lower * lower - shift), np.exp(-0.5 * upper * upper - shift)
    return Between(value, -a, b, a * (lower - a), a * b, -b * (upper + b))


def normal_both_below(h: Value, k: Value, rho: Value) -> Value:
    """The standard bivariate normal distribution function, by Owen's (1956) T."""
    h, k, root = np.where(h == 0, 1e-150, h), np.where(k == 0, 1e-150, k), np.sqrt(1 - rho * rho)
    parts = (special.ndtr(a) / 2 - special.owens_t(a, (b / a - rho) / root) for a, b in ((h, k), (k, h)))
    return sum(parts) - 0.5 * (h * k < 0)
