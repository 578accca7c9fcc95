"""Likelihood-ratio tests, with Rao and Scott's (1984) correction where the errors are not the model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.nesting import Nesting
from ogive.inference.analysis import Single
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.distributions import chi2_of, chi2_test, f_test
from ogive.numerics.linalg import gram_schmidt_in_order


def orthonormal(constraints: Matrix) -> Matrix:
    """The same constraints as orthonormal rows. Those on year and year squared are nearly parallel."""
    return gram_schmidt_in_order(constraints.T, 1e-13 * np.linalg.norm(constraints, axis=1))[0].T


def design_effects(
    member: Single[ModelFit], constraints: Matrix, origin: Vector | float = 0.0
) -> tuple[Vector, float]:
    """The eigenvalues of a block's covariance over its inverse information; and its Wald chi-squared."""
    fit, L = member.fit, orthonormal(constraints)
    spread, axes = np.linalg.eigh(L @ fit.bread @ L.T / fit.sample.scale)
    firm = spread > 1e-14 * spread.max(initial=0)
    L = (axes[:, firm] / np.sqrt(spread[firm])).T @ L
    effects, axes = np.linalg.eigh(L @ member.covariance @ L.T)
    full = effects.min(initial=1) > 1e-10 * effects.max(initial=0)
    return effects, float(np.sum((axes.T @ L @ (fit.params - origin)) ** 2 / effects)) if full else np.nan


def likelihood_ratio(member: Single[ModelFit], smaller: ModelFit, nesting: Nesting) -> dict[str, Any]:
    """The test of a smaller fit against the member's."""
    fit, errors, df = member.fit, member.errors, member.fit.df_over(smaller, nesting)
    # Other lineages' criteria leave out different constants.
    same = smaller.lineage == fit.lineage or nesting.absorbed
    change = max(2 * (fit.criterion - smaller.criterion if same else fit.loglik - smaller.loglik), 0.0)
    if df <= 0 or (nesting.absorbed and errors.kind != "model"):  # a sandwich cannot test so many
        return {"statistic": None, "df": 0, "p_value": None}
    if errors.kind == "model":
        denominator = fit.df_resid if fit.least_squares and not nesting.edge else np.inf
        stats = f_test(change / fit.dispersion / df, df, denominator)
    elif (effects := design_effects(member, nesting.constraints)[0]).sum() > 0:
        share = df / len(nesting.constraints)  # below 1 where a penalty holds them back
        stats = f_test(
            change / effects.sum() / share, share * effects.sum() ** 2 / np.sum(effects**2), errors.df
        )
    else:
        stats = chi2_test(change, df)
    if nesting.edge:
        # Self and Liang (1987): half the time the parameter at the edge adds nothing.
        equal = chi2_of(stats["p_value"], df)
        without = chi2_test(equal, df - 1)["p_value"] if df > 1 else float(change < 1e-8)
        stats["p_value"] = (stats["p_value"] + without) / 2 if np.isfinite(equal) else 0.0
    return stats


def pooled_tests(tests: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One test from those of several imputations: the D2 of Li, Meng, Raghunathan and Rubin (1991)."""
    if len(tests) == 1 or any(test["statistic"] is None for test in tests):
        return tests[0]
    m, k = len(tests), float(np.mean([test["df"] for test in tests]))
    given = [t["statistic"] * (k if "df_denominator" in t else 1) for t in tests]
    chi2 = np.array([chi2_of(t["p_value"], k) if t["p_value"] > 1e-290 else g for t, g in zip(tests, given)])
    r = max((1 + 1 / m) * float(np.var(np.sqrt(chi2), ddof=1)), 1e-12)
    statistic = max((chi2.mean() / k - (m + 1) / (m - 1) * r) / (1 + r), 0.0)
    return f_test(statistic, k, k ** (-3 / m) * (m - 1) * (1 + 1 / r) ** 2)


def restriction_test(member: Single[ModelFit], constraints: Matrix) -> dict[str, Any]:
    """Refit on the same rows with `constraints @ params` at zero."""
    if (fit := member.fit.comparable()) is not member.fit:
        member = Single(fit, member.errors)
    if not np.isfinite(constraints).all():
        raise UnsupportedError("A parameter at the edge of its range cannot be tested so. Use og.compare().")
    L = orthonormal(fit.implied(constraints))
    return likelihood_ratio(member, fit.restricted(L), Nesting(L))
