"""Tests and measures of association in two-way tables, alone or in layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy import special

from ogive.data.statistics.fits import Shares
from ogive.data.statistics.groups import Described
from ogive.numerics.arrays import Matrix
from ogive.numerics.distributions import chi2_test
from ogive.numerics.linalg import block_diagonal

MAX_TESTED_CELLS = 2_500  # under a design, where the test needs their covariance
Stats = dict[str, Any]


def _trimmed(table: Matrix) -> Matrix:
    return table[np.ix_(table.any(axis=1), table.any(axis=0))]


def expected(table: Matrix) -> Matrix:
    return np.outer(table.sum(axis=1) / max(float(table.sum()), 1e-300), table.sum(axis=0))


def chi_squares(layers: Sequence[Matrix]) -> Stats:
    """Of independence within every layer. Empty rows and columns add no degrees of freedom."""
    pearson, g2, df = 0.0, 0.0, 0
    for table in map(_trimmed, layers):
        if table.size:
            fitted = expected(table)
            pearson += np.sum((table - fitted) ** 2 / fitted)
            g2 += 2 * special.xlogy(table, table / fitted).sum()
            df += (table.shape[0] - 1) * (table.shape[1] - 1)
    p_value = chi2_test(pearson, df)["p_value"] if df else None
    return {"pearson": float(pearson), "g2": max(float(g2), 0.0), "df": df, "p_value": p_value}


def association(table: Matrix) -> Stats:
    """Cramér's V, Goodman and Kruskal's gamma, and Kendall's tau-b."""
    table = _trimmed(table)
    if min(table.shape) < 2:
        return dict.fromkeys(("cramers_v", "gamma", "tau_b"))
    p = table / table.sum()

    def pairs(p: Matrix) -> float:
        """The chance that a second row lies below and to the right of a first."""
        return float(np.sum(p[1:, 1:] * p.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]))

    alike, unlike = pairs(p), pairs(p[:, ::-1])
    untied = np.prod([1 - np.sum(p.sum(axis=k) ** 2) for k in (0, 1)])
    return {
        "cramers_v": float(np.sqrt(chi_squares([p])["pearson"] / (min(p.shape) - 1))),
        "gamma": (alike - unlike) / (alike + unlike),
        "tau_b": float(2 * (alike - unlike) / np.sqrt(untied)),
    }


def fisher_exact(table: Matrix) -> float:
    """The chance of a two-by-two table no likelier than this one, given its margins."""
    (first, second), drawn = table.sum(axis=1), table[:, 0].sum()
    k = np.arange(max(drawn - second, 0), min(first, drawn) + 1)
    logs = -special.gammaln(np.array([k, first - k, drawn - k, second - drawn + k]) + 1).sum(axis=0)
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[int(table[0, 0] - k[0])] + 1e-7].sum() / chances.sum())


class RaoScott:
    """Pearson's statistic as an F, by the second-order correction of Rao and Scott (1984).

    Imputed data is corrected in the same way, by its pooled covariance.
    """

    def __init__(self, rows: Described, row: str, column: str) -> None:
        analysis = rows.analysis(lambda sample: Shares(sample, rows.groups, [row, column], within=False))
        found = analysis.estimate(lambda fit: fit.quantity({}))
        self.shares, self.vcov = found.values.reshape(analysis.fit.shape), found.vcov
        self.df = float(1 / np.mean(1 / found.df))

    def test(self, layers: slice = slice(None)) -> Stats:
        """That the two are independent within each of these layers."""
        cells = np.arange(self.shares.size).reshape(self.shares.shape)
        kept, contrasts, fitted = [], [], []
        for table, at in zip(self.shares[layers], cells[layers]):
            if min((used := _trimmed(table)).shape) > 1:
                kept.append(at[np.ix_(table.any(axis=1), table.any(axis=0))].ravel())
                contrasts.append(np.kron(*(np.diff(np.eye(size)) for size in used.shape)).astype(float))
                fitted.append(expected(used).ravel())
        untested = dict.fromkeys(("statistic", "df", "df_denominator", "p_value"))
        if not kept:
            return untested
        at, C, null = np.concatenate(kept), block_diagonal(contrasts), np.concatenate(fitted)
        p = self.shares.ravel()[at]
        # Where empty cells leave an interaction with no information, the shares under independence stand in.
        base = p if p.all() or np.linalg.matrix_rank(C[p > 0]) == C.shape[1] else null
        scaled = C * np.divide(1, base, out=np.zeros(len(p)), where=base > 0)[:, None]
        moves = scaled - p @ scaled / p.sum()  # the layers' own total is not fixed
        # The eigenvalues of `effects` are the generalised design effects over n, which cancels.
        effects = np.linalg.solve(C.T @ scaled, moves.T @ self.vcov[np.ix_(at, at)] @ moves)
        if not (trace := float(np.trace(effects))) > 1e-20:
            return untested
        df, statistic = (
            trace**2 / float(np.sum(effects * effects.T)),
            float(np.sum((p - null) ** 2 / null) / trace),
        )
        p_value = float(special.fdtrc(df, df * self.df, statistic))
        return {"statistic": statistic, "df": df, "df_denominator": df * self.df, "p_value": p_value}
