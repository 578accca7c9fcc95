"""Summaries of many columns at once: summarize, table_one and missing_patterns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ogive.data.columns import Names, as_names, design_columns
from ogive.data.statistics.estimating import MAX_ESTIMATES, described_numbers, inferred
from ogive.data.statistics.fits import Ratios
from ogive.data.statistics.groups import (
    Described,
    Groups,
    by_clause,
    check_not_results,
    check_numbers,
    check_settled,
    titles,
    weighting_notes,
)
from ogive.data.statistics.independence import Stats
from ogive.data.statistics.tabulating import Crosstab, records
from ogive.errors import DataError, listed
from ogive.formula.needs import Needs
from ogive.inference.estimates import numbers
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.numerics.distributions import f_test
from ogive.sources.source import HIDDEN, condensed
from ogive.tables.labels import Labels
from ogive.tables.style import Style
from ogive.tables.table import Table
from ogive.variables.block import Block
lazy from ogive.data.dataset import Data

_MOST_CATEGORIES = 200  # of one variable in table_one


@dataclass(frozen=True, eq=False)
class Moments:
    """Of one number in each group."""

    n: Vector
    mean: Vector
    variance: Vector
    low: Vector
    high: Vector

    @staticmethod
    def of(rows: Described, name: str, groups: Groups | None = None) -> Moments:
        each = np.array([_moments(sample, groups or rows.groups, name) for sample in rows.samples])
        n, mean, variance = each[:, :3].mean(axis=0)
        return Moments(n, mean, variance, each[:, 3].min(axis=0), each[:, 4].max(axis=0))

    def columns(self) -> list[pl.Series]:
        low, high = (np.where(self.n > 0, end, np.nan) for end in (self.low, self.high))
        figures = {"mean": self.mean, "sd": np.sqrt(self.variance), "min": low, "max": high}
        return [
            pl.Series("n", self.n.round().astype(np.int64)),
            *map(numbers, figures, figures.values(), strict=False),
        ]


def _moments(sample: Sample, groups: Groups, name: str) -> Matrix:
    size = len(groups)

    def first(block: Block) -> Matrix:
        y, group = block.columns.numbers[name], groups.find(block)
        ends = np.full((2, size), [[np.inf], [-np.inf]])
        np.minimum.at(ends[0], group, y)
        np.maximum.at(ends[1], group, y)
        return np.array([*(sum_by(group, by, size) for by in (None, block.weight, block.weight * y)), *ends])

    def second(block: Block) -> Vector:
        group = groups.find(block)
        return sum_by(group, block.weight * (block.columns.numbers[name] - mean.take(group)) ** 2, size)

    sums, low, high = np.zeros((3, size)), np.full(size, np.inf), np.full(size, -np.inf)
    for part in sample.blocks.each(first):
        sums, low, high = sums + part[:3], np.minimum(low, part[3]), np.maximum(high, part[4])
    n, weight, total = sums
    with np.errstate(all="ignore"):
        mean = np.where(low == high, low, total / weight)
        variance = sample.blocks.sum(second) / weight * n / (n - 1)
    return np.array([n, mean, variance, low, high])


def own_columns(data: Data, by: Sequence[str] = ()) -> list[str]:
    """What is described by default: all but the design's weights and units."""
    design = data.design
    margins = design.calibration.cells.table.columns if design and design.calibration else ()
    left_out = {*design_columns(data), *by} - ({*margins, *data.sources} - set(by))
    return [name for name in data.columns if name not in left_out]


def _is_observed(data: Data, name: str) -> bool:
    return any(data.completed[0].rows.blocks([name]).each(lambda f: f[name].null_count() < f.height))


def summarize(data: Data, *columns: Names, by: Names | None = None) -> Table:
    """`n mean sd min max` of each number, on its own observed rows. With no names, of every number.

    Under a design `n` is unweighted, and `sd` estimates the population's.
    """
    by, names = as_names(by), as_names(*columns)
    if not names:
        candidates = [name for name in own_columns(data, by) if data.rows.schema[name].is_numeric()]
        names = [variable.name for variable in data.variables(candidates) if variable.kind == "number"]
    if not names:
        raise DataError("No column is a number. For categories use data.tabulate() or data.table_one().")
    check_not_results(by, ["variable", "n", "mean", "sd", "min", "max"])
    check_numbers(data, names)
    frames = []
    for name in names:
        if _is_observed(data, name):
            rows = described_numbers(data, [name], by)
            frame = pl.DataFrame(
                [
                    *map(pl.Series, by, rows.groups.keys.values(), strict=False),
                    *Moments.of(rows, name).columns(),
                ]
            )
        else:
            empty = Moments(np.zeros(1), *np.full((4, 1), np.nan))
            frame = pl.DataFrame([*(pl.Series(key, [None], pl.String) for key in by), *empty.columns()])
        frames.append(frame.select(pl.lit(name).alias("variable"), pl.all()))
    return Table(
        frame=pl.concat(frames),
        title="Summary statistics" + by_clause(data, by),
        keys=["variable", *by],
        notes=weighting_notes(data),
        labels=Labels(columns=titles(data, by), variables=titles(data, names)),
    )


def table_one(data: Data, *columns: Names, by: str | None = None) -> Table:
    """A paper's table of its sample: the mean and SD of each number, the count and share of each category.

    The frame has `variable level n mean sd proportion`, on each variable's own observed rows. With `by` there
    is a column for each group, and `.tests` compares the groups: by one-way F and Pearson's chi-squared, or
    under a design by the adjusted Wald F and Rao and Scott's F.
    """
    groups = as_names(by)
    if len(groups) > 1:
        raise DataError("table_one takes one column in by=. Combine several with data.with_columns() first.")
    names = as_names(*columns) or own_columns(data, groups)
    check_not_results(groups, ["variable", "level", "n", "mean", "sd", "proportion"])
    check_settled(data, [*names, *groups])
    everyone = Described.of(data, Needs(), groups)
    whole = Groups.of(everyone.samples, [])
    label = "All" if "All" not in everyone.groups.labels else "All groups"
    frames, overall, tests, counts = [], [], [], {}
    for variable in data.variables(names):
        name, is_category = variable.name, variable.is_category()
        rows = Described.of(data, Needs(factors=(name,)) if is_category else Needs(numbers=(name,)), groups)
        describe = _category_rows if is_category else _number_rows
        frames.append(describe(rows, name))
        overall.append(describe(Described(data, rows.samples, whole), name) if groups else frames[-1])
        tests.append((_category_test if is_category else _number_test)(rows, name) if groups else {})
        counts[name] = rows.n
    order = {name: k for k, name in enumerate(everyone.groups.labels)}
    schema = dict.fromkeys(["variable", "level", *groups], pl.String) | {"n": pl.Int64}
    empty = pl.DataFrame(schema=schema | dict.fromkeys(["mean", "sd", "proportion"], pl.Float64))
    frame = printed = pl.concat([empty, *frames], how="diagonal")
    labels = Labels(columns={**titles(data, groups), "proportion": "%"}, variables=titles(data, names))
    notes, parts, stats = weighting_notes(data), {}, {"n": everyone.n}
    if gaps := [
        f"{labels.variables[name]} {everyone.n - n:,}" for name, n in counts.items() if n < everyone.n
    ]:
        notes.append(f"Missing: {'; '.join(gaps)}.")
    footer: dict[str, object] = {}
    if groups:
        # The column for all the rows comes last, and fixes the order of the lines.
        everything = pl.concat([empty, *overall], how="diagonal").with_columns(pl.lit(label).alias(groups[0]))
        printed = pl.concat([frame, everything])
        sizes = np.mean([Ratios(sample, everyone.groups, []).sizes for sample in everyone.samples], axis=0)
        footer["n_by_group"] = dict(zip(order, sizes.round().astype(int).tolist())) | {label: everyone.n}
        labels = Labels(columns={**labels.columns, "n_by_group": "N"}, variables=labels.variables)
        kinds = [test.pop("test") for test in tests]
        parts["tests"] = Table(
            frame=records({"variable": names, "test": kinds}, tests),
            title="Tests of no difference between the groups",
            keys=["variable"],
            labels=labels,
        )
    return Table(
        frame=frame,
        printed=printed,
        title="Characteristics of the sample" + by_clause(data, groups),
        keys=["variable", "level", *groups],
        across=groups[0] if groups else None,
        stats=stats | footer,
        footer=list(footer or stats),
        notes=notes,
        labels=labels,
        parts=parts,
        style=Style(
            cell="{mean} ({sd}) | {n} ({proportion:.1%})",
            digits={"mean": 2} if frame["sd"].is_between(0.1, 1000).all() else None,
        ),
    )


def _number_rows(rows: Described, name: str) -> pl.DataFrame:
    frame = pl.DataFrame(Moments.of(rows, name).columns()[:3])
    return frame.with_columns(
        *map(pl.Series, rows.groups.keys, rows.groups.keys.values(), strict=False), variable=pl.lit(name)
    )


def _category_rows(rows: Described, name: str) -> pl.DataFrame:
    if (count := len(rows.categories(name))) > _MOST_CATEGORIES:
        raise DataError(
            f"{name} has {count:,} categories, and table_one shows up to {_MOST_CATEGORIES}. Name the "
            "columns to describe without it, or merge categories with data.recode()."
        )
    return Crosstab.of(rows, [name]).frame(None).rename({name: "level"}).with_columns(variable=pl.lit(name))


def _test(kind: str, stats: Stats) -> Stats:
    return {"test": kind} | {
        name: stats.get(name) for name in ("statistic", "df", "df_denominator", "p_value")
    }


def _number_test(rows: Described, name: str) -> Stats:
    count = len(rows.groups)
    if rows.plain:
        m = Moments.of(rows, name)
        between = float(m.n @ (m.mean - m.n @ m.mean / rows.n) ** 2)
        within, df = float(np.nansum((m.n - 1) * m.variance)), rows.n - count
        possible = count > 1 and within > 0
        return _test(
            "One-way F", f_test(between / (count - 1) / (within / df), count - 1, df) if possible else {}
        )
    if not 1 < count <= MAX_ESTIMATES:
        return _test("Wald F", {})
    means = inferred(rows.analysis(lambda sample: Ratios(sample, rows.groups, [name])), {})
    known = np.eye(count)[~np.isnan(means.std_errors)]
    return _test("Wald F", means.combined({}, np.diff(known, axis=0)).wald() if len(known) > 1 else {})


def _category_test(rows: Described, name: str) -> Stats:
    names = [name, *rows.groups.names]
    stats = Crosstab.of(Described(rows.data, rows.samples, Groups.of(rows.samples, [])), names).stats()
    if not rows.plain:
        return _test("Rao–Scott F", stats)
    return _test("Pearson χ²", stats | {"statistic": stats["pearson"]} if stats["df"] else {})


def missing_patterns(data: Data, *columns: Names) -> Table:
    """Each combination of missing columns that occurs, commonest first.

    The frame has each column (true where it is missing), `n` and `proportion`, without weights. With no
    names, every column but the design's is examined.
    """
    names = as_names(*columns) or own_columns(data)
    check_not_results(names, ["n", "proportion", "percent"])
    headings, count = titles(data, names), HIDDEN + "n"

    def tally(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([frame.get_column(name).is_null() for name in names]).group_by(names).len(count)

    frame = condensed(data.rows.blocks(names).each(tally), lambda tallies: tallies.group_by(names).sum())
    frame = frame.select(*map(frame.get_column, names), n=pl.col(count).cast(pl.Int64))
    frame = frame.sort("n", *names, descending=[True] + [False] * len(names))
    frame = frame.with_columns(proportion=pl.col("n") / pl.col("n").sum())
    gaps = [name for name in names if frame[name].any()]
    whole = f"Never missing: {listed((headings[name] for name in names if name not in gaps), 12)}."
    marks = (
        pl.when(pl.col(name)).then(pl.lit("missing")).otherwise(pl.lit("·")).alias(name) for name in gaps
    )
    complete = frame.filter(~pl.any_horizontal(pl.col(name) for name in names))["n"].sum()
    return Table(
        frame=frame,
        printed=frame.with_columns(*marks, (100 * pl.col("proportion")).alias("percent")),
        title="Patterns of missing values",
        shown=[*gaps, "n", "percent"],
        stats={"n": int(frame["n"].sum()), "n_complete": int(complete)},
        notes=[whole] * (len(gaps) < len(names))
        + ["Counts are of rows, without weights."] * bool(data.design),
        labels=Labels(columns={**{name: name for name in names}, "n_complete": "Complete rows"}),
    )
