"""Putting columns end to end without changing what a code means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import polars as pl

from ogive.data.columns import codes_as, is_text, judged, loaded, quoted, reasons_of
from ogive.errors import DataError, listed
from ogive.sources.memory import MemoryRows
from ogive.variables.levels import plain
from ogive.variables.variable import Variable
lazy from ogive.data.dataset import Data


@dataclass(frozen=True)
class Column:
    """A column in memory, with all that belongs to it."""

    variable: Variable
    values: pl.Series
    why: pl.Series | None = None  # the reasons for its missing values

    def at(self, positions: pl.Series) -> Column:
        """These rows; a null position gives a missing value."""
        why = None if self.why is None else self.why.gather(positions)
        return Column(self.variable, self.values.gather(positions), why)

    def stored(self, name: str) -> list[pl.Series]:
        return [self.values.alias(name), *([] if self.why is None else [self.why.alias(reasons_of(name))])]


def columns_of(data: Data, names: Sequence[str]) -> dict[str, Column]:
    frame, why = loaded(data, names)
    return {v.name: Column(v, values, why.get(v.name)) for v, values in zip(data.variables(names), frame)}


def absent(height: int) -> Column:
    return Column(Variable(""), pl.repeat(None, height, dtype=pl.Null, eager=True))


def rebuilt[D: Data](data: D, columns: Mapping[str, Column]) -> D:
    """The data's design on these columns alone, their rows numbered afresh."""
    frame = pl.DataFrame([series for name, column in columns.items() for series in column.stored(name)])
    changed = data.with_rows(MemoryRows.of(frame))
    changed._variables = {name: column.variable for name, column in columns.items()}
    changed.sources = tuple(name for name in data.sources if name in columns)
    return changed


def sort_of(dtype: pl.DataType) -> str:
    """Columns of one sort can be compared and pooled."""
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "numbers"
    if dtype == pl.Date or dtype == pl.Datetime:
        return "dates" if getattr(dtype, "time_zone", None) is None else f"times in {dtype.time_zone}"  # type: ignore[attr-defined]
    return "text" if is_text(dtype) else str(dtype)


def check_labels_agree(name: str, sources: Mapping[str, Variable], way_out: str = "") -> None:
    """Refuse sources that give one code two labels, or one label different codes."""
    way_out = (
        way_out
        or f"Make them agree first, with .recode({name!r}, {{...}}) or .label({name!r}, values={{...}})."
    )
    by_code: dict[Any, tuple[str, str]] = {}
    by_label: dict[str, tuple[set[Any], str]] = {}
    for source, variable in sources.items():
        codes: dict[str, set[Any]] = {}
        for code, text in variable.value_labels.items():
            earlier, where = by_code.setdefault(code, (text, source))
            if _folded(earlier) != _folded(text):
                raise DataError(
                    f'In {name}, the code {quoted(code)} means "{earlier}" in {where} but "{text}" in '
                    f"{source}. {way_out}"
                )
            codes.setdefault(_folded(text), set()).add(code)
        for text, own in codes.items():
            others, where = by_label.setdefault(text, (own, source))
            if not (own <= others or others <= own):
                raise DataError(
                    f'In {name}, "{variable.value_labels[min(own)]}" has the code '
                    f"{listed(map(quoted, others))} in {where} but {listed(map(quoted, own))} in {source}. "
                    + way_out
                )


def _folded(text: str) -> str:
    return " ".join(text.split()).casefold()


def pooled(name: str, parts: Mapping[str, Column]) -> Column:
    """The sources' columns end to end, with their labels pooled."""
    values = _concatenated(name, {source: part.values for source, part in parts.items()})
    sources = {source: part.variable for source, part in parts.items() if part.variable.name}
    check_labels_agree(name, sources)
    variables = list(sources.values())
    missing_labels, why = _pooled_reasons(parts)
    declared = {v.kind for v in variables if v.kind_declared}
    variable = replace(
        Variable.of_type(name, values.dtype),
        label=next((v.label for v in variables if v.label), None),
        value_labels={code: text for v in reversed(variables) for code, text in v.value_labels.items()},
        order=pooled_order(name, sources),
        missing_labels=missing_labels,
        codes_kept=any(v.codes_kept for v in variables) and not any(v.doubtful for v in variables),
        computed_from=next((v.computed_from for v in variables if v.computed_from), None),
        stray=tuple(dict.fromkeys(word for v in variables for word in v.stray)),
    )
    if len(declared) == 1:
        variable = replace(variable, kind=declared.pop(), kind_declared=True)
    if variable.value_labels:
        seen = plain(values).drop_nulls().unique()
        seen = seen.append(codes_as((code for v in variables for code in v.observed), seen.dtype))
        variable = judged(variable, seen.unique().sort())
    was_category = values.dtype.is_numeric() and any(
        part.variable.kind == "category" and part.values.dtype.is_numeric() for part in parts.values()
    )
    if variable.stray or (was_category and variable.kind == "number" and not variable.kind_declared):
        variable = replace(variable, kind="unclear")
    return Column(variable, values, why)


def common_type(name: str, types: Mapping[str, pl.DataType], way_out: str) -> pl.DataType:
    """The type that holds every source's values. Null, the type of no values, goes with any."""
    sorts: dict[str, str] = {}
    for source, dtype in types.items():
        if dtype != pl.Null:
            sorts.setdefault(sort_of(dtype), source)
    if len(sorts) > 1:
        raise DataError(
            f"{name} holds {' but '.join(f'{sort} in {source}' for sort, source in sorts.items())}. {way_out}"
        )
    found = list(dict.fromkeys(dtype for dtype in types.values() if dtype != pl.Null)) or [pl.Null()]
    if len(found) == 1:
        return found[0]
    empty = [plain(pl.Series(name, dtype=dtype)).to_frame() for dtype in found]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def exact_cast(part: pl.Series, dtype: pl.DataType, source: str) -> pl.Series:
    """A source's values in the common type."""
    if part.dtype == dtype:
        return part
    cast = part.cast(dtype)
    if part.dtype.is_integer() and dtype.is_float() and (cast.cast(part.dtype, strict=False) != part).any():
        raise DataError(
            f"{part.name} holds whole numbers in {source} that are too long to pool with fractions. If they "
            "are ids, make them whole numbers or text in every source."
        )
    return cast


def _concatenated(name: str, parts: Mapping[str, pl.Series]) -> pl.Series:
    # A column with no values says nothing by its type.
    types = {source: part.dtype for source, part in parts.items() if part.null_count() < len(part)}
    types = types or dict([next((s, part.dtype) for s, part in parts.items() if part.dtype != pl.Null)])
    dtype = common_type(
        name, types, f"Make them alike first, with .numeric({name!r}) or .recode({name!r}, {{...}})."
    )
    cast = [
        exact_cast(part.alias(name), dtype, source)
        if source in types
        else pl.repeat(None, len(part), dtype=dtype, eager=True)
        for source, part in parts.items()
    ]
    return pl.concat(cast, rechunk=True).alias(name)


def pooled_order(name: str, sources: Mapping[str, Variable]) -> tuple[Any, ...] | None:
    orders = {source: variable.order for source, variable in sources.items() if variable.order is not None}
    if not orders:
        return None
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for order in orders.values():
        for code in order:
            sorter.add(code)
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        raise DataError(
            f"The categories of {name} are in different orders in {listed(orders)}. Give them one order "
            f"first, with .order({name!r}, [...])."
        ) from None


def _pooled_reasons(parts: Mapping[str, Column]) -> tuple[dict[str, str], pl.Series | None]:
    """Where a reason's code has another label in a later source, it is set apart by that source's name."""
    labels: dict[str, str] = {}
    pieces = []
    for source, part in parts.items():
        renamed = {}
        for code, text in part.variable.missing_labels.items():
            if _folded(labels.setdefault(code, text)) != _folded(text):
                renamed[code] = f"{code} ({source})"
                labels[renamed[code]] = text
        none = pl.repeat(None, len(part.values), dtype=pl.String, eager=True)
        pieces.append(none if part.why is None else part.why.replace(renamed))
    return labels, pl.concat(pieces) if any(part.why is not None for part in parts.values()) else None
