"""What every step needs to know of columns: their values, their reasons for being missing, their names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from ogive.errors import DataError, DesignError, UnsupportedError, suggestion
from ogive.sources.source import HIDDEN, Rows, condensed
from ogive.sources.streams import StreamRows
from ogive.variables.levels import plain
from ogive.variables.lookup import distinct
from ogive.variables.variable import Variable, as_text
lazy from ogive.data.dataset import Data

Names = str | Sequence[str]
# So many unlabelled values show that a column is a number, and its lowest show whether any is negative.
_ENOUGH_VALUES = 1000


def reasons_of(name: str) -> str:
    """The hidden text column that says why a column's value is missing. Read it only where that is null."""
    return f"{HIDDEN}why:{name}"


def with_reasons(rows: Rows, names: Iterable[str]) -> list[str]:
    """These columns, and the hidden ones that belong to them."""
    names = list(names)
    return [*names, *(hidden for hidden in map(reasons_of, names) if hidden in rows.schema)]


def reasons(rows: Rows, name: str) -> pl.Expr:
    """Why each value is missing: null where it is not, or no reason is known."""
    if reasons_of(name) not in rows.schema:
        return pl.lit(None, pl.String)
    return pl.when(pl.col(name).is_null()).then(pl.col(reasons_of(name)))


def loaded(data: Data, names: Sequence[str]) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """These columns whole, and why values are missing in those where any reason is known."""
    both = data.rows.load(with_reasons(data.rows, names))
    found = {}
    for name in names:
        why = both.get_column(reasons_of(name), default=None)
        if why is not None and why.null_count() < len(why):
            why = pl.select(pl.when(both[name].is_null()).then(why)).to_series()
            if why.null_count() < len(why):
                found[name] = why
    return pl.DataFrame([both.get_column(name) for name in names]), found


def as_names(*groups: Names | None) -> list[str]:
    """Names given one by one or in lists, without repeats."""
    names: list[Any] = []
    for group in groups:
        if group is not None:
            names += list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]
    for name in names:
        if not isinstance(name, str):
            raise DataError(f"Columns are given by name, in quotes, and {name!r} is not a name.")
    return list(dict.fromkeys(names))


def check_known(data: Data, names: Iterable[str], whose: str = "The data") -> None:
    for name in names:
        if not isinstance(name, str) or name not in data.rows.schema:
            raise DataError(f"{whose} has no column {name!r}. {suggestion(name, data.columns)}")


def check_free(data: Data, names: Iterable[str]) -> None:
    for name in names:
        if name in data.rows.schema:
            raise DataError(
                f"The data already has a column {name!r}. Choose another name, or first data.drop({name!r})."
            )


def design_columns(data: Data) -> list[str]:
    return [] if data.design is None else list(data.design.columns)


def check_changeable(data: Data, names: Iterable[str], change: str = "overwritten") -> None:
    fixed = set(design_columns(data))
    for name in names:
        if name in fixed:
            raise DesignError(
                f"{name} is part of the survey design, so it cannot be {change}. Make a new column under "
                "another name, or take this step before data.survey(...)."
            )


def check_in_memory(data: Data, step: str, other_way: str = "") -> None:
    if isinstance(data.rows, StreamRows):
        raise UnsupportedError(
            f"{step} rebuilds every row and column, and scanned or Dask data is never held whole. Bring what "
            f"it needs into memory first: data.filter(...).select(...).load(). {other_way}".rstrip()
        )


def is_text(dtype: pl.DataType) -> bool:
    return dtype == pl.String or isinstance(dtype, pl.Categorical | pl.Enum)


def distinct_values(rows: Rows, name: str) -> pl.Series:
    """A column's distinct values that are not missing, sorted."""
    return _merged(rows.blocks([name]).each(lambda block: _distinct(block[name])))


def _distinct(column: pl.Series) -> pl.Series:
    return distinct(plain(column).to_frame()).to_series().drop_nulls()


def _merged(parts: Iterable[pl.Series]) -> pl.Series:
    return condensed((part.to_frame() for part in parts), pl.DataFrame.unique).to_series().sort()


def _enough(labels: Mapping[Any, str], values: pl.Series) -> pl.Series:
    """Of distinct values, those with a label and the lowest of the others."""
    if len(values) <= _ENOUGH_VALUES + 2 * len(labels):
        return values
    is_labelled = values.is_in(codes_as(labels, values.dtype).implode())
    return values.filter(is_labelled).append(
        values.filter(~is_labelled).bottom_k(_ENOUGH_VALUES + len(labels))
    )


def telling_values(rows: Rows, name: str, labels: Mapping[Any, str]) -> pl.Series:
    """Enough of a labelled column's distinct values to judge it, however many there are."""
    return _merged(rows.blocks([name]).each(lambda block: _enough(labels, _distinct(block[name]))))


def judged(variable: Variable, values: pl.Series) -> Variable:
    """A labelled variable, settled on its distinct values."""
    return variable.judged(_enough(variable.value_labels, values).sort().to_list())


def codes_as(codes: Iterable[Any], dtype: pl.DataType) -> pl.Series:
    """Those of the codes that a column of this type can hold."""
    if is_text(dtype):
        return pl.Series([code for code in codes if isinstance(code, str)], dtype=pl.String)
    numbers = [code for code in codes if isinstance(code, int | float)]
    if dtype.is_integer():
        whole = [int(code) for code in numbers if abs(code) < 2**63 and code == int(code)]
        return pl.Series(whole, dtype=pl.Int64).cast(dtype, strict=False).drop_nulls()
    if dtype == pl.Boolean:
        return pl.Series([bool(code) for code in numbers if code in (0, 1)], dtype=dtype)
    return pl.Series([float(code) for code in numbers] if dtype.is_float() else [], dtype=dtype)


def comparable(name: str, dtype: pl.DataType) -> pl.Expr:
    """A column as `codes_as` gives its codes."""
    return pl.col(name).cast(pl.String) if is_text(dtype) else pl.col(name)


def quoted(value: object) -> str:
    """A value as a user would type it."""
    return repr(value) if isinstance(value, str) else as_text(value)


@dataclass(frozen=True, eq=False)
class Unsettled:
    """A labelled column whose kind is judged when it is first used, on its values as they were read."""

    labelled: Variable
    rows: Rows
    removed: tuple[Any, ...] = ()  # codes that have since been declared missing

    @cached_property
    def variable(self) -> Variable:
        values = telling_values(self.rows, self.labelled.name, self.labelled.value_labels)
        return judged(self.labelled, values).without(self.removed)

    def without(self, codes: Iterable[Any]) -> Unsettled:
        return replace(self, removed=(*self.removed, *codes))
