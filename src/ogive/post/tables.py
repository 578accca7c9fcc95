"""The fitted table of a log-linear model: its counts, residuals and local odds ratios."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError, UnsupportedError, listed, suggestion
from ogive.fitting.model_fit import ModelFit
from ogive.inference.estimates import numbers
from ogive.inference.fit import Quantity
from ogive.numerics.arrays import Codes
from ogive.numerics.distributions import two_sided_p
from ogive.post.analysed import Analysed, estimates, notes_of
from ogive.post.statistics import Statistics
from ogive.sources.progress import track
from ogive.tables.labels import Labels
from ogive.tables.style import Style
from ogive.tables.table import Table
lazy from ogive.fitting.tables.cells import Cells
lazy from ogive.fitting.tables.lack_of_fit import design_effects
lazy from ogive.fitting.tables.solution import Solution
lazy from ogive.tables.plots import counts

_WITH_COVARIANCE = 1_000  # odds ratios; more are estimated in runs of this length, and keep only their errors
_MOST_RATIOS = 100_000


def table_of(fit: ModelFit, wanted: str, instead: str) -> Solution:
    if fit.table is None:
        raise UnsupportedError(
            f"{fit.wording.model} is no model of a table, so it has no {wanted}. Use {instead}."
        )
    return fit.table


def _titles(cells: Cells, results: Iterable[str]) -> dict[str, str]:
    if clash := set(cells.levels) & set(results):
        raise DataError(f"The column {clash.pop()!r} has the name of a result. Rename it with data.rename().")
    return {name: cells.title(name) for name in cells.levels}


def fitted(model: Analysed) -> Table:
    """Each cell's observed and fitted count, after `og.loglinear`. `.plot()` draws the residuals.

    `adjusted_residual` is observed less fitted over its standard error, and is null in a cell that the model
    fits exactly. Weighted counts add up to the number of respondents.
    """
    members, fit = model.analysis.members, model.analysis.fit
    tables = [table_of(member.fit, "fitted table", "predict()") for member in members]
    cells, variances, notes = tables[0].structure.cells, [], []
    for member, table in zip(members, tables):
        effects = design_effects(table, member.fit.sample, member.errors)[0]
        variances.append(table.residual_variances * effects / max(table.df_resid, 1))
    observed, expected = np.array([t.counts for t in tables]), np.array([t.point.fitted for t in tables])
    variance = np.mean(variances, axis=0)
    if model.analysis.errors.kind != "model":
        notes.append("Adjusted residuals allow for the mean design effect of the residual contrasts.")
    if (count := len(tables)) > 1:
        variance += (1 + 1 / count) * np.var(observed - expected, axis=0, ddof=1)
        notes.append(f"Counts are means over {count} imputations, and residuals are pooled by Rubin's rules.")
    y, mean = observed.mean(axis=0), expected.mean(axis=0)
    with np.errstate(all="ignore"):
        columns = {"observed": y, "fitted": mean, "pearson_residual": (y - mean) / np.sqrt(mean)}
        columns["adjusted_residual"] = (y - mean) / np.sqrt(variance)
    titles, stats = _titles(cells, columns), Statistics(model)
    keys = [pl.Series(name, levels.names).gather(cells.codes[name]) for name, levels in cells.levels.items()]
    frame = pl.DataFrame([*keys, *(numbers(name, values) for name, values in columns.items())])
    digits = {"fitted": 1, "adjusted_residual": 2, "pearson_residual": 2}
    return Table(
        style=Style(digits=digits | {"observed": int(not np.allclose(y, np.round(y)))}),
        frame=frame.filter(cells.possible),
        keys=list(titles),
        shown=["observed", "fitted", "adjusted_residual"],
        stats={name: stats[name] for name in ("n", *fit.headline)},
        title=f"Fitted table: {fit.title}",
        labels=Labels(columns={**titles, "deviance": "G²"}),
        notes=[*notes, *fit.notes],
        picture=partial(
            _drawn, pair=tables[0].structure.pair, order={k: v.names for k, v in cells.levels.items()}
        ),
    )


def _drawn(table: Table, pair: tuple[str, ...], order: Mapping[str, list[str]], **options: Any) -> Any:
    return counts.residuals(table, pair, order, **options)


def diagnose_table(model: Analysed) -> Table:
    """The checks of a model of a table, which are of its cells and not of its rows."""
    table, stats = fitted(model), Statistics(model)
    cells, fine = table.frame.filter(pl.col("fitted") > 0), "No sign of trouble."
    records: list[dict[str, Any]] = []
    if (p := stats["p_value"]) is not None:
        test = {name: stats[name] for name in ("statistic", "df", "df_denominator") if name in stats}
        test = test or {"statistic": stats["deviance"], "df": float(stats["df_resid"])}
        finding = (
            f"The model misplaces {stats['dissimilarity']:.1%} of respondents, which is more than chance."
        )
        records.append(
            {"check": "Fit to the table", **test, "p_value": p, "finding": finding if p < 0.05 else fine}
        )
    if (residuals := cells.drop_nulls("adjusted_residual")).height:
        worst = residuals.sort(pl.col("adjusted_residual").abs()).row(-1, named=True)
        z, where = worst["adjusted_residual"], ", ".join(f"{key} = {worst[key]}" for key in table.keys)
        p = min(float(two_sided_p(z, model.analysis.errors.df)) * residuals.height, 1.0)
        finding = f"The cell {where} holds {'more' if z > 0 else 'fewer'} than the model allows."
        check = "Largest residual (Bonferroni)"
        records.append(
            {"check": check, "statistic": z, "p_value": p, "finding": finding if p < 0.05 else fine}
        )
    # Cochran's (1954) rule for trusting a chi-squared.
    small = float(np.mean(cells["fitted"].to_numpy() < 5))
    finding = "The test of fit is unreliable in so sparse a table. Compare nested models with og.compare()."
    check = "Share of fitted counts below 5"
    records.append({"check": check, "statistic": small, "finding": finding if small > 0.2 else fine})
    frame = pl.DataFrame(records, infer_schema_length=None)
    return Table(
        frame=frame.select(pl.exclude("finding"), "finding"),
        keys=["check"],
        stats=model.analysis.fit.counts,
        title=f"Diagnostics: {model.analysis.fit.title}",
        labels=Labels(columns={"check": ""}),
        notes=table.notes,
        picture=lambda _, **options: table.plot(**options),
    )


def odds_ratios(model: Analysed, a: str | None = None, b: str | None = None, *, level: float = 0.95) -> Table:
    """The fitted odds ratio in each two-by-two block of neighbouring categories, after `og.loglinear`.

    Args:
        a: The row variable. A two-way table needs no names.
        b: The column variable. The ratios are within each category of any other variables.
        level: Of the intervals.
    """
    fit = model.analysis.fit
    cells = table_of(fit, "local odds ratios", "coef(exp=True)").structure.cells
    names = list(cells.levels)
    if a is None and b is None and len(names) == 2:
        a, b = names
    if a is None or b is None or a == b:
        example = f": odds_ratios({names[0]!r}, {names[-1]!r})" * (len(names) > 1)
        raise DataError(
            f"An odds ratio is of two variables, and this table has {listed(names)}. Name two{example}."
        )
    for name in (a, b):
        if name not in names:
            raise DataError(f"{name!r} is not a variable of this table. {suggestion(name, names)}")
    order = [*(name for name in names if name not in (a, b)), a, b]
    grid = np.arange(len(cells)).reshape(cells.shape).transpose([names.index(name) for name in order])
    blocks = grid[..., :-1, :-1], grid[..., 1:, 1:], grid[..., :-1, 1:], grid[..., 1:, :-1]
    corners = np.array([block.ravel() for block in blocks])
    if not 0 < corners.shape[1] <= _MOST_RATIOS:
        raise DataError(
            f"{a} and {b} give {corners.shape[1]:,} odds ratios, and the limits are 1 and {_MOST_RATIOS:,}."
        )

    def named(name: str, at: Codes) -> list[str]:
        own = cells.levels[name].names
        return [f"{own[k]}|{own[k + 1]}" if name in (a, b) else own[k] for k in cells.codes[name][at]]

    def part(at: Codes) -> Table:
        keys = {name: named(name, at[0]) for name in order}
        return estimates(
            model,
            model.analysis.estimate(lambda fit: _ratios(fit, keys, at)),
            f"Fitted local odds ratios: {fit.title}",
            level=level,
            headings={**_titles(cells, ()), "estimate": "Odds ratio"},
            shown=["estimate", "std_error", "conf_low", "conf_high"],
            picture="ratios",
        )

    runs = range(0, corners.shape[1], _WITH_COVARIANCE)
    first, *rest = (
        part(corners[:, start : start + _WITH_COVARIANCE]) for start in track(runs, "Odds ratios")
    )
    if not rest:
        return first
    frame = pl.concat([each.frame for each in (first, *rest)], how="diagonal")
    plain = Table(frame=frame, keys=first.keys, stats=first.stats, labels=first.labels, notes=notes_of(model))
    return replace(plain, title=first.title, shown=first.shown, level=level)


def _ratios(fit: ModelFit, keys: Mapping[str, list[str]], corners: Codes) -> Quantity:
    assert fit.table is not None
    point, signs = fit.table.point, np.array([1.0, 1.0, -1.0, -1.0])
    logs = np.log(np.where(point.live, point.fitted, np.nan))
    values = np.exp(signs @ logs[corners])
    jacobian = sum(sign * fit.table.jacobian.take(at).dense() for sign, at in zip(signs, corners))
    return Quantity(keys, values, jacobian * values[:, None], scales=["log"] * len(values))
