"""One-way and two-way tables, in layers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ogive.data.columns import Names, as_names
from ogive.data.statistics import independence
from ogive.data.statistics.groups import Described, by_clause, check_not_results, titles, weighting_notes
from ogive.data.statistics.independence import MAX_TESTED_CELLS, RaoScott, Stats
from ogive.errors import DataError, check_choice, listed
from ogive.formula.needs import Needs
from ogive.inference.estimates import numbers
from ogive.numerics.arrays import Matrix, sum_by
from ogive.tables.labels import Labels
from ogive.tables.style import Style
from ogive.tables.table import Table
from ogive.variables.block import Block
lazy from ogive.data.dataset import Data

MAX_CELLS = 2_000_000
_BASES = {None: (1, 2), "cell": (1, 2), "row": (2,), "column": (1,)}  # the axes that a share is taken over


@dataclass(frozen=True, eq=False)
class Crosstab:
    """Counts and weighted totals, as (groups, rows, columns). A one-way table has one column."""

    rows: Described
    names: Sequence[str]
    counts: Matrix
    weights: Matrix

    @staticmethod
    def of(rows: Described, names: Sequence[str]) -> Crosstab:
        groups, sizes = rows.groups, [len(rows.categories(name)) for name in names]
        if (size := len(groups) * math.prod(sizes)) > MAX_CELLS:
            raise DataError(
                f"The table of {listed([*names, *groups.names])} would have {size:,} cells, and "
                f"{MAX_CELLS:,} is the most. Band numbers with data.cut(), or merge categories with "
                "data.recode()."
            )

        def tally(block: Block) -> Matrix:
            cells = groups.cells(block, names, sizes)
            return np.array([sum_by(cells, by, size) for by in (block.freq, block.weight)])

        both = np.mean([sample.blocks.sum(tally) for sample in rows.samples], axis=0)
        return Crosstab(rows, names, *both.reshape(2, len(groups), sizes[0], -1))

    @property
    def testable(self) -> bool:
        return self.rows.plain or self.counts.size <= MAX_TESTED_CELLS

    @cached_property
    def _corrected(self) -> RaoScott:
        return RaoScott(self.rows, *self.names)

    def stats(self, layers: slice = slice(None)) -> Stats:
        """Of independence within these layers; for one layer, measures of association too."""
        n, weights = self.counts[layers].sum(), self.weights[layers]
        tables = weights * (n / weights.sum())
        stats = {"n": round(n), **independence.chi_squares(list(tables))}
        if not self.rows.plain:
            untested = dict.fromkeys(("statistic", "df", "df_denominator", "p_value"))
            stats |= self._corrected.test(layers) if self.testable else untested
        elif tables.shape == (1, 2, 2) and stats["df"] and n <= 1_000_000:
            stats["p_fisher"] = independence.fisher_exact(self.counts[layers][0])
        return stats | (independence.association(tables[0]) if len(tables) == 1 else {})

    def frame(self, percent: str | None, totals: bool = False) -> pl.DataFrame:
        groups, both = self.rows.groups, np.array([self.counts, self.weights])
        categories = [self.rows.categories(name) for name in self.names]
        over = _BASES[percent] if len(self.names) > 1 else (1, 2)
        bases = self.weights.sum(axis=over, keepdims=True)
        if totals:
            for k, names in enumerate(categories):
                both = np.concatenate([both, both.sum(axis=k + 2, keepdims=True)], axis=k + 2)
                categories[k] = [*names, "Total" if "Total" not in names else "All categories"]
                if k + 1 not in over:
                    bases = np.concatenate([bases, bases.sum(axis=k + 1, keepdims=True)], axis=k + 1)
        group, *places = np.indices(both.shape[1:]).reshape(3, -1)
        keys = [pl.Series(name, column).gather(group) for name, column in groups.keys.items()]
        keys += [
            pl.Series(name, column).gather(at) for name, column, at in zip(self.names, categories, places)
        ]
        with np.errstate(all="ignore"):
            shares = numbers("proportion", np.ravel(both[1] / bases))
        return pl.DataFrame([*keys, pl.Series("n", both[0].ravel().round().astype(np.int64)), shares])


def tabulate(
    data: Data,
    row: str,
    col: str | None = None,
    by: Names | None = None,
    percent: str | None = None,
    freq: str | None = None,
) -> Table:
    """Count the rows in each category of one column, or in each combination of two.

    The frame has the columns' categories, `n` (unweighted) and `proportion` (weighted). A two-way table has
    the stats `pearson g2 df p_value cramers_v gamma tau_b`. Under a design `statistic df df_denominator
    p_value` are Rao and Scott's F. Rows missing on any column are left out.

    Args:
        row: The column whose categories run down the table.
        col: The one whose categories run across.
        by: Layers. The stats then test independence within all of them, and `.tests` has each layer's.
        percent: Take shares of each "row" or "column", not of each layer's whole table ("cell").
        freq: A column that says how many respondents each row stands for.
    """
    check_choice("percent", percent, _BASES)
    by, names = as_names(by), as_names(row, col)
    if row == col or len(names) > 2:
        raise DataError("tabulate takes one column, or two different ones. Give any more in by=.")
    check_not_results([*names, *by], ["n", "proportion"])
    variables = data.variables([*names, *by, *filter(None, [freq])])
    crosstab = Crosstab.of(Described.of(data, Needs(factors=tuple(names)), by, freq), names)
    notes = weighting_notes(data) + [
        f"{v.name} has negative codes that may stand for missing answers. They count here as categories."
        for v in variables
        if v.doubtful
    ]
    headings = titles(data, [*names, *by])
    table = Table(
        frame=crosstab.frame(percent),
        printed=crosstab.frame(percent, totals=True),
        title=" by ".join(headings[name] for name in names) + by_clause(data, by, "within"),
        keys=[*by, *names],
        stats={"n": crosstab.rows.n},
        footer=(),
        notes=notes,
        labels=Labels(columns={**headings, "proportion": "%"}),
        style=Style(cell="{n} ({proportion:.1%})"),
    )
    if len(names) > 1:
        table = _two_way(table, crosstab, percent)
    return table


def _two_way(table: Table, crosstab: Crosstab, percent: str | None) -> Table:
    rows, notes = crosstab.rows, list(table.notes)
    stats, by = crosstab.stats(), rows.groups.keys
    footer = ["pearson", "df", "p_value", "p_fisher"] if rows.plain else ["statistic"]
    # Text that has no declared order runs alphabetically, and then a rank correlation means nothing.
    ordered = all(
        v.order or rows.data.rows.schema[v.name].is_numeric() for v in rows.data.variables(crosstab.names)
    )
    footer += ["cramers_v", *(["gamma", "tau_b"] if ordered else [])]
    if not crosstab.testable:
        notes.append(f"Rao and Scott's test takes up to {MAX_TESTED_CELLS:,} cells, so there is none.")
    elif rows.plain and stats["df"]:
        fitted = np.array([independence.expected(layer) for layer in crosstab.counts])
        if (small := np.sum((fitted > 0) & (fitted < 5))) > 0.2 * np.sum(fitted > 0):
            notes.append(f"{small:,} cells expect fewer than 5 rows, so the χ² test is only rough.")
    headings = {
        "proportion": f"{percent or 'cell'} %",
        "statistic": "Rao–Scott F",
        "p_fisher": "Fisher's exact p",
    }
    labels = replace(table.labels, columns={**table.labels.columns, **headings})
    parts = {}
    if by:
        notes.append("The test is of independence within every layer.")
        each = [crosstab.stats(slice(k, k + 1)) for k in range(len(rows.groups))]
        shown = (
            ["n", *footer]
            if rows.plain
            else ["n", "statistic", "df", "df_denominator", "p_value", *footer[1:]]
        )
        parts["tests"] = Table(
            frame=records(by, each),
            title="Tests within each layer",
            keys=list(by),
            shown=shown,
            labels=labels,
        )
    footer = [name for name in footer if name in stats]
    return replace(
        table, across=crosstab.names[1], stats=stats, footer=footer, notes=notes, labels=labels, parts=parts
    )


def records(keys: Mapping[str, Sequence[Any]], stats: Sequence[Stats]) -> pl.DataFrame:
    """A row for each mapping of stats, after the columns that name it."""
    names = dict.fromkeys(name for each in stats for name in each)
    check_not_results(keys, names)
    columns = [numbers(name, [each.get(name) for each in stats]) for name in names]
    return pl.DataFrame(dict(keys)).hstack([c.cast(pl.Int64) if c.name == "n" else c for c in columns])
