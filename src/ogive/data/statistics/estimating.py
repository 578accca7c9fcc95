"""Means, totals, ratios and proportions, with their design effects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.data.columns import Names, as_names
from ogive.data.statistics.fits import Grouped, Ratios, Shares, Statistic, Totals
from ogive.data.statistics.groups import Described, by_clause, check_numbers, check_settled, titles
from ogive.errors import DataError
from ogive.formula.needs import Needs
from ogive.inference.analysis import Analysis
from ogive.inference.estimates import Estimates, numbers
from ogive.inference.fit import Quantity
from ogive.inference.inferred import Inferred
from ogive.inference.spread import Spread
from ogive.inference.sums import product
from ogive.numerics.arrays import Vector
from ogive.tables.labels import Labels
lazy from ogive.data.dataset import Data

MAX_ESTIMATES = 4_000  # whose covariance matrix is kept
_NO_ERROR = "A group that lies in one sampling unit has no standard error."


def mean(data: Data, col: Names, by: Names | None = None, *, level: float = 0.95) -> Estimates:
    """The population mean of a number, with its standard error, interval, `deff` and `n`.

    The table keeps the covariance, so `.pairwise()` and `.test()` compare the groups.

    Args:
        col: A number. A list of them adds the key `variable`, and uses the rows that have all.
        by: One or several columns, each combination of whose categories gets an estimate.
        level: Of the intervals.
    """
    return _of_numbers(data, as_names(col), as_names(by), Ratios, "Mean", level)


def total(data: Data, col: Names, by: Names | None = None, *, level: float = 0.95) -> Estimates:
    """The population total of a number. The arguments are those of `mean`."""
    return _of_numbers(data, as_names(col), as_names(by), Totals, "Total", level)


def ratio(data: Data, num: str, den: str, by: Names | None = None, *, level: float = 0.95) -> Estimates:
    """The total of one number over that of another, on the rows that have both."""
    by, names = as_names(by), as_names(num, den)
    rows = described_numbers(data, names, by)
    check_size(rows, 1)
    analysis = rows.analysis(lambda sample: Ratios(sample, rows.groups, [num], den))
    title = "Ratio of {} to {}".format(*(data.variable(name).title for name in (num, den)))
    return tabled(rows, analysis, inferred(analysis, rows.groups.keys), title, "Ratio", level)


def proportion(data: Data, col: str, by: Names | None = None, *, level: float = 0.95) -> Estimates:
    """Each category's share of the population, or of each `by` group, with logit intervals."""
    by = as_names(by)
    check_settled(data, [col, *by])
    rows = Described.of(data, Needs(factors=(col,)), by)
    categories, groups = rows.categories(col), rows.groups
    check_size(rows, len(categories), [col])
    analysis = rows.analysis(lambda sample: Shares(sample, groups, [col]))
    keys = groups.repeated(each=len(categories)) | {col: categories * len(groups)}
    found = inferred(analysis, keys, "logit")
    return tabled(rows, analysis, found, data.variable(col).title, "Proportion", level, [col])


def described_numbers(data: Data, names: Sequence[str], by: Sequence[str]) -> Described:
    if not names:
        raise DataError("Name the column to describe, in quotes.")
    data.variables([*names, *by])
    check_numbers(data, names)
    check_settled(data, by)
    return Described.of(data, Needs(numbers=tuple(names)), by)


def check_size(rows: Described, each: int, factors: Sequence[str] = ()) -> None:
    if (count := each * len(rows.groups)) > MAX_ESTIMATES:
        raise DataError(
            f"The categories of {', '.join([*rows.groups.names, *factors])} give {count:,} estimates, and "
            f"{MAX_ESTIMATES:,} is the most. Band numbers with data.cut(), or take some groups at a time "
            "with data.filter(). summarize() and tabulate() give more, without standard errors."
        )


def _of_numbers(
    data: Data, names: list[str], by: list[str], kind: Callable[..., Grouped], heading: str, level: float
) -> Estimates:
    rows = described_numbers(data, names, by)
    check_size(rows, len(names))
    analysis = rows.analysis(lambda sample: kind(sample, rows.groups, names))
    keys = rows.groups.repeated(times=len(names))
    if len(names) > 1:
        keys = {"variable": [name for name in names for _ in range(len(rows.groups))]} | keys
    title = f"{heading}s" if len(names) > 1 else f"{heading} of {data.variable(names[0]).title}"
    return tabled(rows, analysis, inferred(analysis, keys), title, heading, level, variables=names)


def srs_variances(fit: Statistic) -> Vector:
    """The variances if as many rows had been drawn at random from the whole population (Kish 1965)."""
    sample, design = fit.sample, fit.sample.design
    assert design is not None and design.spread is not None
    n, population = sample.n, sample.total_weight
    if n < design.spread.n:  # rows that a filter left out were drawn too; those with gaps count as not drawn
        kept = design.blocks(sample.data.rows).sum(lambda block: Spread.of(block.weight))
        if kept.n < design.spread.n:
            n, population = n + design.spread.n - kept.n, population + design.spread.total - kept.total
    total, squares = fit.score_moments()
    spread = (
        np.einsum("ij,ij->i", product(fit.bread, squares), fit.bread) - (fit.bread @ total) ** 2 / population
    )
    share = n / population if design.units.fpc else 0.0
    if share > min(10 * design.units.sampled_share, 0.999):  # the weights are not on the population's scale
        share = design.units.sampled_share
    return np.asarray((1 - share) * population / max(n - 1, 1) * spread)


def inferred(analysis: Analysis[Any], keys: Mapping[str, Sequence[Any]], scale: str = "identity") -> Inferred:
    """The fit's values, with the extras `n` and `deff`."""

    def tool(fit: Grouped) -> Quantity:
        extras = {"n": fit.counts} | ({"deff": srs_variances(fit)} if fit.sample.design else {})
        return fit.quantity(keys, scales=[scale] * len(fit.params), extras=extras)

    found, fit = analysis.estimate(tool), analysis.fit
    variances = np.diag(found.vcov)
    with np.errstate(all="ignore"):
        deff = variances / found.extras.get("deff", variances)
    alone = fit.within_one_unit(deff < 1e-14)
    if alone.any():
        vcov, notes = np.where(alone[:, None] | alone, np.nan, found.vcov), (*found.notes, _NO_ERROR)
        found = replace(found, vcov=vcov, notes=notes)
    deff[alone | ~np.isfinite(deff)] = np.nan
    return replace(found, extras={"n": found.extras["n"], "deff": deff})


def tabled(
    rows: Described,
    analysis: Analysis[Any],
    found: Inferred,
    title: str,
    heading: str,
    level: float,
    factors: Sequence[str] = (),
    variables: Sequence[str] = (),
    bounds: Sequence[Vector] = (),
) -> Estimates:
    data, by = rows.data, rows.groups.names
    shown = ["estimate", "std_error", "conf_low", "conf_high", *(["deff"] if data.design else [])]
    shown += ["fmi"] * (found.imputations > 1) + ["n"]
    table = Estimates.of(
        found,
        level=level,
        title=title + by_clause(data, by),
        stats={"n": rows.n},
        shown=shown,
        footer=["n"] if by or factors else [],
        notes=[analysis.errors.description] if data.design else [],
        labels=Labels(
            columns={"estimate": heading, **titles(data, [*by, *factors])},
            variables=titles(data, variables),
        ),
    )
    frame = table.frame.select(pl.exclude("deff", "n"), "deff", pl.col("n").round().cast(pl.Int64))
    if not bounds and factors:  # a share of 0 or 1 has no spread to go by, but is not known exactly
        edge = np.isin(found.values, (0, 1))
        bounds = [np.where(edge, np.nan, frame[name].to_numpy()) for name in ("conf_low", "conf_high")]
    return replace(
        table, frame=frame.with_columns(*map(numbers, ("conf_low", "conf_high"), bounds, strict=False))
    )
