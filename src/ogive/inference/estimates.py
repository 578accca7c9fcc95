"""A table of estimates that keeps their covariance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError, UnsupportedError, check_choice, suggestion
from ogive.inference.hypotheses import Names, functions, row_names
from ogive.inference.inferred import NOT_ESTIMABLE, Inferred
from ogive.inference.quasi import quasi_variances
from ogive.inference.scales import SCALES
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.distributions import critical_value, two_sided_p
from ogive.tables.labels import Labels
from ogive.tables.table import Table

MAX_CONTRASTS = 5_000
ESTIMATE_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def numbers(name: str, values: Any) -> pl.Series:
    """A column of floats in which NaN is null."""
    return pl.Series(name, np.asarray(values, float), nan_to_null=True)


def estimate_frame(inferred: Inferred, level: float = 0.95) -> pl.DataFrame:
    values, errors, df = inferred.values, inferred.std_errors, inferred.df
    reach = critical_value(level, df) * errors
    scales = np.array(inferred.scales or ["identity"] * len(values))
    low, high = values - reach, values + reach
    with np.errstate(all="ignore"):
        statistic = np.where(errors > 0, values / errors, np.nan)
        for name in set(scales) - {"identity"}:
            scale, rows = SCALES[name], (scales == name) & (errors > 0)
            centre, half = scale.forward(values[rows]), scale.slope(values[rows]) * reach[rows]
            low[rows], high[rows] = scale.back(centre - half), scale.back(centre + half)
    statistic[scales == "log"] = np.nan  # zero is the edge of its range, so a Wald test of it is void
    columns = dict(zip(ESTIMATE_COLUMNS, (values, errors, statistic, two_sided_p(statistic, df), low, high)))
    if inferred.between is not None:
        columns |= {"df": df, "fmi": inferred.fmi}
    if clash := set(inferred.keys) & {*columns, *inferred.extras}:
        raise DataError(f"The column {clash.pop()!r} has the name of a result. Rename it with data.rename().")
    series = [pl.Series(name, list(column), strict=False) for name, column in inferred.keys.items()]
    series += [numbers(name, column) for name, column in {**inferred.extras, **columns}.items()]
    if np.isnan(values).any():
        series.append(pl.Series("note", [NOT_ESTIMABLE if unknown else None for unknown in np.isnan(values)]))
    return pl.DataFrame(series)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Estimates(Table):
    """A Table of estimates, which can also test, contrast and combine them."""

    inferred: Inferred

    @staticmethod
    def of(
        inferred: Inferred, *, level: float = 0.95, notes: Sequence[str] = (), **presentation: Any
    ) -> Estimates:
        """`presentation` is any other field of a Table."""
        labels = presentation.get("labels", Labels())
        symbol = "z" if np.isinf(inferred.df).all() else "t"
        presentation["labels"] = replace(labels, columns={"statistic": symbol, **labels.columns})
        return Estimates(
            frame=estimate_frame(inferred, level),
            inferred=inferred,
            keys=list(inferred.keys),
            level=level,
            notes=list(dict.fromkeys([*notes, *inferred.notes])),
            **presentation,
        )

    @property
    def vcov(self) -> Matrix:
        """The estimates' covariance matrix, in the order of the rows."""
        return self.inferred.vcov

    def _derived(self, inferred: Inferred, title: str, level: float | None, **more: Any) -> Estimates:
        stats = {name: self.stats[name] for name in ("n",) if name in self.stats}
        labels = replace(
            self.labels, columns={k: v for k, v in self.labels.columns.items() if k != "estimate"}
        )
        presentation: dict[str, Any] = {
            "title": title,
            "notes": self.notes,
            "stats": stats,
            "labels": labels,
        } | more
        return Estimates.of(inferred, level=level or self.level, **presentation)

    def combine(self, *expressions: str, level: float | None = None) -> Estimates:
        """Any functions of the estimates, by the delta method. Name rows in backticks, or as b1, b2, ..."""
        names = Names(self.inferred.keys, len(self.inferred.values))
        values, jacobian = functions(expressions, names, self.inferred.values)
        if len(values) != len(expressions) or not expressions:
            raise DataError('combine() takes expressions such as "a / b". To test equalities use test().')
        combined = self.inferred.transformed({"term": list(expressions)}, values, jacobian)
        return self._derived(combined, "Combinations of estimates", level)

    def test(self, *hypotheses: str) -> Table:
        """A joint Wald test that the named rows are zero (by default all), or of equations such as "b1 = b2"."""
        inferred, names = self.inferred, Names(self.inferred.keys, len(self.inferred.values))
        rows = (
            [row for name in hypotheses for row in names.rows(name)]
            if hypotheses
            else range(len(names.names))
        )
        values, jacobian = functions([h for h in hypotheses if not names.rows(h)], names, inferred.values)
        values = np.r_[inferred.values[list(rows)], values]
        jacobian = np.r_[np.eye(len(inferred.values))[list(rows)], jacobian]
        stats = inferred.transformed({}, values, jacobian).wald()
        return test_table(stats, f"Wald test: {', '.join(hypotheses) or 'all are zero'}", self.notes)

    def pairwise(
        self, adjust: str | None = None, within: str | Sequence[str] | None = None, level: float | None = None
    ) -> Estimates:
        """Each later row minus each earlier one, among rows that agree on the columns `within`.

        `adjust` is "bonferroni" or "sidak", which also widen the intervals, or "holm".
        """
        check_choice("adjust", adjust, (None, "none", "bonferroni", "sidak", "holm"))
        keys, count = self.inferred.keys, len(self.inferred.values)
        if within is None:  # contrasts between the chances of different outcomes are rarely meant
            within = [k for k in ("equation", "outcome") if k in keys and 1 < len(set(keys[k])) < count]
        within = [within] if isinstance(within, str) else list(within)
        for name in within:
            if name not in keys:
                raise DataError(
                    f"within={name!r} is not a column that names the rows. {suggestion(name, keys)}"
                )
        groups: dict[tuple[Any, ...], list[int]] = {}
        for i in range(count):
            groups.setdefault(tuple(keys[name][i] for name in within), []).append(i)
        size = sum(len(rows) * (len(rows) - 1) // 2 for rows in groups.values())
        if not 0 < size <= MAX_CONTRASTS:
            raise DataError(
                f"These rows give {size:,} contrasts, and the limits are 1 and {MAX_CONTRASTS:,}."
            )
        pairs = [pair for rows in groups.values() for pair in combinations(rows, 2)]
        names = row_names({name: column for name, column in keys.items() if name not in within}, count)
        contrasts: dict[str, Sequence[Any]] = {name: [keys[name][a] for a, _ in pairs] for name in within}
        contrasts["contrast"] = [f"{names[b]} - {names[a]}" for a, b in pairs]
        earlier, later = np.array(pairs).T
        differences = self.inferred.combined(contrasts, np.eye(count)[later] - np.eye(count)[earlier])
        table = self._derived(differences, f"Pairwise differences: {self.title}", level)
        return table if adjust in (None, "none") else _adjusted(table, str(adjust))

    def quasi_variances(self, interval: str = "conventional", level: float | None = None) -> Estimates:
        """A standard error for each row, from which that of any difference between rows follows.

        `interval="overlap"` scales the intervals so that their overlap is a test at 1 - level.
        """
        check_choice("interval", interval, ("conventional", "overlap"))
        inferred, level = self.inferred, level or self.level
        groups = [k for k in ("equation", "outcome", "model") if len(set(inferred.keys.get(k, ()))) > 1]
        groups = groups if len(groups) < len(inferred.keys) else []
        membership = list(zip(*(inferred.keys[name] for name in groups))) or [()] * len(inferred.values)
        errors, reach, misses = np.full(len(membership), np.nan), np.full(len(membership), np.nan), []
        df = float(np.nanmin(inferred.df))
        for group in dict.fromkeys(membership):
            rows = np.flatnonzero([m == group for m in membership] & ~np.isnan(inferred.std_errors))
            quasi = quasi_variances(inferred.vcov[np.ix_(rows, rows)])
            multiple = (
                quasi.overlap_multiple(level, df) if interval == "overlap" else critical_value(level, df)
            )
            errors[rows], reach[rows] = quasi.errors, multiple * quasi.errors
            misses += list(quasi.relative_errors)
        stats = {"worst_error_low": float(min(misses)), "worst_error_high": float(max(misses))}
        stats |= {"critical_value": float(critical_value(level, df)), **self.stats}
        rule = f"Intervals that do not overlap differ at the {1 - level:.0%} level, on average over pairs."
        table = self._derived(
            inferred,
            f"Quasi-variances: {self.title}",
            level,
            stats=stats,
            labels=replace(self.labels, columns={**self.labels.columns, "conf_low": "Comparison interval"}),
            shown=["estimate", "std_error", "quasi_se", "conf_low", "conf_high"],
            footer=[name for name in ("n", "worst_error_low", "worst_error_high") if name in stats],
            notes=[
                *self.notes,
                rule if interval == "overlap" else "Comparison intervals use the quasi errors.",
            ],
            picture="comparison",
        )
        bounds = numbers("conf_low", inferred.values - reach), numbers("conf_high", inferred.values + reach)
        return replace(table, frame=table.frame.with_columns(numbers("quasi_se", errors), *bounds))


def _adjusted(table: Estimates, method: str) -> Estimates:
    p = table.frame["p_value"].to_numpy()
    count = max(int(np.isfinite(p).sum()), 1)
    levels = {
        "bonferroni": 1 - (1 - table.level) / count,
        "sidak": table.level ** (1 / count),
        "holm": table.level,
    }
    adjusted: Vector
    if method == "holm":
        adjusted, order = np.empty(len(p)), np.argsort(p)
        adjusted[order] = np.maximum.accumulate(p[order] * (count - np.arange(len(p))))
    else:
        with np.errstate(divide="ignore"):
            adjusted = p * count if method == "bonferroni" else -np.expm1(count * np.log1p(-p))
    frame = estimate_frame(table.inferred, levels[method]).with_columns(
        numbers("p_value", np.minimum(adjusted, 1))
    )
    what = "P-values" if method == "holm" else "P-values and intervals"
    return replace(
        table,
        frame=frame,
        notes=[*table.notes, f"{what} are adjusted for {count} comparisons ({method.title()})."],
    )


def test_table(
    stats: Mapping[str, Any], title: str, notes: Sequence[str] = (), labels: Labels | None = None
) -> Table:
    """One test as a Table: its stats, which are also its one row."""
    if stats["statistic"] is None:
        cause = "the design has too few PSUs for so many" if stats["df"] else "nothing in it can be estimated"
        raise UnsupportedError(f"{title} cannot be carried out: {cause}. Test fewer or other terms.")
    return Table(
        frame=pl.DataFrame([dict(stats)]),
        stats=stats,
        title=title,
        notes=notes,
        footer=(),
        labels=labels or Labels(columns={"statistic": "F" if stats.get("df_denominator") else "χ²"}),
    )
