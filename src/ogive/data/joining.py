"""Bringing columns from other rows: join and lag."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from ogive.data.columns import Names, as_names, check_free, check_in_memory, check_known, quoted
from ogive.data.pooling import Column, check_labels_agree, columns_of, rebuilt, sort_of
from ogive.errors import DataError, DesignError, check_choice, listed
from ogive.numerics.arrays import Codes
from ogive.sources.source import HIDDEN, Rows
from ogive.variables.levels import plain
lazy from ogive.data.dataset import Data, as_data
lazy from ogive.data.imputations import over_sets

_AT = HIDDEN + "at"  # the position of the row that matches


def join[D: Data](data: D, other: Any, on: Names, validate: Literal["m:1", "1:1", "1:m"] = "m:1") -> D:
    """Add another data set's columns to the rows with the same key. Every row here stays, in its place.

    The result's `.matched` counts rows: `both`, `left_only` and `right_only`. A missing key matches nothing.

    Args:
        other: Data or a frame. Its other columns must have names that are free here.
        on: The key's columns, named alike in both.
        validate: Where a key may repeat: here ("m:1"), in neither ("1:1"), or in `other` ("1:m"), which
            repeats the rows here.
    """
    check_choice("validate", validate, ["m:1", "1:1", "1:m"])
    right, keys = as_data(other), as_names(on)
    if len(right.completed) > 1:
        return cast(D, over_sets(join, data, right, on, validate))
    if not keys:
        raise DataError('join needs the key\'s columns, as in data.join(homes, on="household").')
    check_known(data, keys)
    check_known(right, keys, "The data to join")
    added = [name for name in right.columns if name not in keys]
    if clashes := [name for name in added if name in data.rows.schema]:
        raise DataError(
            f"Both data sets have {listed(clashes)}. Add to on= the columns that are keys; drop or rename "
            "the others in one of them."
        )
    if right.design is not None and data.design is None:
        raise DesignError(
            "The data to join has a survey design, which the join would lose. Join the other way round, or "
            "declare the design afterwards."
        )
    if validate == "1:m" and data.design is not None:
        raise DesignError(
            'validate="1:m" would repeat the design\'s rows. Join first, then call .survey(...).'
        )
    if validate == "1:m":
        check_in_memory(data, 'A join with validate="1:m"', "Or join the other way round.")
    theirs = columns_of(right, right.columns)
    for mine in data.variables(keys):
        check_labels_agree(mine.name, {"this data": mine, "the data to join": theirs[mine.name].variable})
    found = right.rows.load(keys)
    if validate != "1:m":
        check_unique(found, "the data to join", "Keep one row for each, or sum them up with .collapse(...).")
    if validate != "m:1":
        check_unique(data.rows.load(keys), "this data", f"That is against validate={validate!r}.")
    index = _index(found, data.rows)
    if validate == "1:m":
        pairs = _matches(data.rows.load(keys).with_row_index(HIDDEN), index)
        data = rebuilt(
            data, {name: c.at(pairs[HIDDEN]) for name, c in columns_of(data, data.columns).items()}
        )
        rows = data.rows.with_columns([pl.lit(pairs[_AT])])
    else:
        rows = _located(data.rows, [pl.col(key) for key in keys], index)
    matched = _counts(rows, found.height)
    joined = _attached(data.with_rows(rows), {name: theirs[name] for name in added})
    joined._matched = matched
    return joined


def lag[D: Data](data: D, column: str, *, id: Names, time: str, n: int = 1, into: str | None = None) -> D:
    """Add a column's value for the same `id` at `time - n`: null in a gap, with its labels.

    The rows need not be sorted, and keep their order. A negative `n` looks ahead. The new column is called
    `into`, by default `pay_lag`, or `pay_lag2` for `n=2`.
    """
    if not isinstance(n, int | np.integer):
        raise DataError(f"n={n!r} must be a whole number of steps in {time}.")
    keys = [*as_names(id), time]
    name = into or f"{column}_{'lag' if n >= 0 else 'lead'}{abs(n) if abs(n) != 1 else ''}"
    check_known(data, [column, *keys])
    check_free(data, [name])
    source = columns_of(data, list(dict.fromkeys([column, *keys])))[column]
    if not data.rows.schema[time].is_numeric():
        raise DataError(
            f"{time} is not a number, so there is no {time} - {n}. Use a column of years or wave numbers, or "
            f"make one with data.numeric({time!r})."
        )
    data.variable(time).check_codes()
    found = data.rows.load(keys)
    check_unique(found, "the data", "A lag needs one row for each id and time.")
    rows = _located(data.rows, [*map(pl.col, keys[:-1]), pl.col(time) - int(n)], _index(found, data.rows))
    label = source.variable.label and f"{source.variable.label} ({time} {'-' if n >= 0 else '+'} {abs(n)})"
    return _attached(
        data.with_rows(rows), {name: replace(source, variable=replace(source.variable, label=label))}
    )


def check_unique(keys: pl.DataFrame, whose: str, way_out: str) -> None:
    """Refuse a key that several rows share. Missing keys match nothing, so they may repeat."""
    keys = keys.drop_nulls()
    if keys.height and keys.n_unique() < keys.height:
        first = keys.filter(keys.is_duplicated()).row(0, named=True)
        key = " and ".join(f"{name} = {quoted(value)}" for name, value in first.items())
        raise DataError(f"Several rows of {whose} have {key}. {way_out}")


def _index(keys: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    """The keys in the types that they have in `rows`, with their positions."""
    columns = []
    for key in keys:
        dtype = rows.schema[key.name]
        if sort_of(dtype) != sort_of(key.dtype) and key.null_count() < len(key):
            raise DataError(
                f"{key.name} holds {sort_of(dtype)} here but {sort_of(key.dtype)} in the data to join. Make "
                f"them alike first, for example with .numeric({key.name!r})."
            )
        key = plain(key)
        alike = key.cast(pl.String if sort_of(dtype) == "text" else dtype, strict=False)
        if alike.dtype != key.dtype:  # 20.5 is no whole number, and must not match 20
            alike = alike.set((alike.cast(key.dtype, strict=False) != key).fill_null(False), None)
        columns.append(alike)
    return pl.DataFrame(columns).with_row_index(_AT)


def _matches(keys: pl.DataFrame, index: pl.DataFrame) -> pl.DataFrame:
    on = [name for name in index.columns if name != _AT]
    return pl.DataFrame([plain(key) for key in keys]).join(
        index, on=on, how="left", maintain_order="left_right"
    )


def _located(rows: Rows, keys: Sequence[pl.Expr], index: pl.DataFrame) -> Rows:
    """The rows with the position of each one's match. This works block by block, on rows of any kind."""

    def find(batch: pl.Series) -> pl.Series:
        return _matches(batch.struct.unnest(), index)[_AT].cast(pl.Int64)

    return rows.with_columns([pl.struct(keys).map_batches(find, pl.Int64, is_elementwise=True).alias(_AT)])


def _tally(block: pl.DataFrame) -> tuple[Codes, int, int]:
    at = block[_AT]
    return at.drop_nulls().unique().to_numpy(), at.count(), at.null_count()


def _counts(rows: Rows, height: int) -> dict[str, int]:
    used, both, left_only = np.zeros(height, bool), 0, 0
    for at, found, lost in rows.blocks([_AT]).each(_tally):
        used[at] = True
        both, left_only = both + found, left_only + lost
    return {"both": both, "left_only": left_only, "right_only": height - int(used.sum())}


def _attached[D: Data](data: D, columns: Mapping[str, Column]) -> D:
    """The data with these columns' values at each row's match."""
    stored = [series for name, column in columns.items() for series in column.stored(name)]
    taken = [pl.col(_AT).map_batches(s.gather, s.dtype, is_elementwise=True).alias(s.name) for s in stored]
    rows = data.rows.with_columns(taken) if taken else data.rows
    rows = rows.select({name: name for name in rows.schema if name != _AT})
    return data.with_rows(rows).with_variables({name: column.variable for name, column in columns.items()})
