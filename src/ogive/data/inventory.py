"""What the columns hold, counted without weights: codebook and describe."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from ogive.data.columns import Names, as_names, codes_as, comparable, reasons, with_reasons
from ogive.errors import listed
from ogive.tables.labels import Labels
from ogive.tables.table import Table
from ogive.variables.levels import Levels
from ogive.variables.variable import Variable, as_text
lazy from ogive.data.dataset import Data

_MOST_VALUES = 30  # without labels: of more, the commonest are listed


@dataclass(frozen=True)
class _Tally:
    variable: Variable
    dtype: pl.DataType
    is_category: bool  # so that its values are listed, and not their range
    counts: dict[Any, int]  # of each value that is listed, in order
    rest: int  # the other observed values
    rest_text: str  # their range, or how many differ
    missing: dict[str | None, int]  # by reason

    @property
    def observed(self) -> int:
        return sum(self.counts.values()) + self.rest

    @property
    def is_personal(self) -> bool:
        """Whether it lists what may be names, ids or free text: values without labels that few rows share."""
        unlabelled = self.dtype == pl.String and not self.variable.value_labels
        return unlabelled and (self.rest > 0 or 1 in self.counts.values())

    @property
    def kind(self) -> str:
        if self.variable.doubtful or self.variable.computed_from:
            return "unclear"
        return "date or time" if self.dtype.is_temporal() else self.variable.kind


def _summed(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return parts[0] if len(parts) == 1 else pl.concat(parts).group_by("value").agg(pl.col("n").sum())


def _tally(data: Data, variable: Variable) -> _Tally:
    name, dtype = variable.name, data.rows.schema[variable.name]
    value = comparable(name, dtype)
    is_category = variable.kind == "category" or dtype == pl.String
    is_listed = value.is_not_null() & is_category
    if variable.value_labels:
        is_listed |= value.is_in(codes_as(variable.value_labels, dtype).implode()).fill_null(False)
    other = value.filter(value.is_not_null() & ~is_listed)
    ends = (
        [other.min().alias("low"), other.max().alias("high")]
        if dtype.is_numeric() or dtype.is_temporal()
        else []
    )

    reason = reasons(data.rows, name).alias(name)

    def count(block: pl.DataFrame) -> tuple[list[pl.DataFrame], ...]:
        shown = block.filter(is_listed).select(value=value)
        why = block.filter(value.is_null()).with_columns(reason)
        tallies = (part.to_series().alias("value").value_counts(name="n") for part in (shown, why[[name]]))
        return *([tally] for tally in tallies), [block.select(other.len().alias("n"), *ends)]

    values, whys, others = data.rows.blocks(with_reasons(data.rows, [name])).sum(count)
    found, unlisted = _summed(values), pl.concat(others)
    rest, rest_text = int(unlisted["n"].sum()), ""
    if rest and ends:
        rest_text = " to ".join(dict.fromkeys(map(_short, (unlisted["low"].min(), unlisted["high"].max()))))
    if found.height > _MOST_VALUES + len(variable.value_labels) + len(variable.order or ()):
        found = found.sort("n", "value", descending=[True, False])
        rare, found = found[_MOST_VALUES // 3 :], found[: _MOST_VALUES // 3]
        rest, rest_text = int(rare["n"].sum()), f"{rare.height:,} other values"
    counts = dict(found.iter_rows())
    ordered = {code: counts[code] for code in Levels.of(variable, found["value"]).values} if counts else {}
    missing = dict(_summed(whys).sort("value", nulls_last=True).iter_rows())
    return _Tally(variable, dtype, is_category, ordered, rest, rest_text, missing)


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e6 else as_text(value)


def _entries(tally: _Tally) -> Iterator[tuple[str, str | None, int, bool]]:
    """Each value, its meaning, its count, and whether it is missing."""
    if tally.rest and not tally.is_category:
        yield tally.rest_text, None, tally.rest, False
    for code, n in tally.counts.items():
        yield as_text(code), tally.variable.value_labels.get(code), n, False
    if tally.rest and tally.is_category:
        yield tally.rest_text, None, tally.rest, False
    for reason, n in tally.missing.items():
        yield (
            f"missing ({reason})" if reason else "missing",
            tally.variable.missing_labels.get(reason or ""),
            n,
            True,
        )


def _notes(data: Data, tallies: list[_Tally]) -> list[str]:
    notes = ["Counts are of rows, without weights."] if data.design is not None else []
    if any(tally.kind == "unclear" for tally in tallies):
        notes.append(
            "An unclear column needs a decision before it is used: set_missing or keep_codes for labelled "
            "negative codes, categorical or numeric for the rest."
        )
    return notes


def codebook(data: Data, *columns: Names) -> Table:
    """Each column's values with their labels and counts, and each reason for a missing value.

    Columns: `variable label kind value meaning missing n proportion`. A number shows its range, and its
    labelled values apart. With no names, every column is listed.
    """
    tallies = [_tally(data, variable) for variable in data.variables(as_names(*columns) or data.columns)]
    rows = [
        (tally.variable.name, tally.variable.label, tally.kind, value, meaning, missing, n)
        for tally in tallies
        for value, meaning, n, missing in _entries(tally)
    ]
    schema = dict.fromkeys(["variable", "label", "kind", "value", "meaning"], pl.String)
    frame = pl.DataFrame(rows, {**schema, "missing": pl.Boolean, "n": pl.Int64}, orient="row")
    height = data.height
    return Table(
        frame=frame.with_columns(proportion=pl.col("n") / height),
        stats={"n": height},
        title="Codebook",
        notes=_notes(data, tallies),
        keys=["variable", "value"],
        personal=any(tally.is_personal for tally in tallies),
        shown=["meaning", "n", "proportion"],
        labels=Labels(
            variables={t.variable.name: _heading(t) for t in tallies}, columns={"meaning": "Label"}
        ),
    )


def _heading(tally: _Tally) -> str:
    label = f": {tally.variable.label}" if tally.variable.label else ""
    return f"{tally.variable.name}{label} ({tally.kind})"


def describe(data: Data, *columns: Names) -> Table:
    """One row for each column: `variable label kind values n missing`, where `n` counts observed values."""
    tallies = [_tally(data, variable) for variable in data.variables(as_names(*columns) or data.columns)]
    rows = [
        (t.variable.name, t.variable.label, t.kind, _overview(t), t.observed, sum(t.missing.values()))
        for t in tallies
    ]
    schema = dict.fromkeys(["variable", "label", "kind", "values"], pl.String)
    frame = pl.DataFrame(rows, {**schema, "n": pl.Int64, "missing": pl.Int64}, orient="row")
    return Table(
        frame=frame,
        stats={"n": data.height},
        title="Columns",
        notes=_notes(data, tallies),
        keys=["variable"],
        personal=any(tally.is_personal for tally in tallies),
    )


def _overview(tally: _Tally) -> str:
    names = [tally.variable.category_name(code)[:30] for code in tally.counts]
    if tally.is_category:
        return listed(names, 3)
    return listed([tally.rest_text, *names] if tally.rest else names, 3)
