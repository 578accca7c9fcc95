"""Changing what a row is: to_long, to_wide and collapse."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.data.columns import (
    Names,
    as_names,
    check_changeable,
    check_free,
    check_in_memory,
    check_known,
    quoted,
)
from ogive.data.computing import as_expressions, explained
from ogive.data.joining import check_unique
from ogive.data.pooling import Column, absent, columns_of, pooled, rebuilt
from ogive.errors import DataError, DesignError, listed, suggestion
from ogive.sources.memory import inputs
from ogive.sources.source import HIDDEN, ROW
from ogive.sources.stores import widen
from ogive.variables.levels import Levels
from ogive.variables.variable import Variable, as_text
lazy from ogive.data.dataset import Data


def to_long[D: Data](data: D, stubs: Names, *, id: Names, time: str) -> D:
    """Give each `id` a row for each time: `inc1981` and `inc1982` become `inc`, for the stub "inc".

    A wide column's name is a stub followed by digits, which go into the new column `time`. The other
    columns are repeated. Rows with no values are kept.
    """
    ids, wide = as_names(id), _wide_names(data, as_names(stubs))
    spread = {name for names in wide.values() for name in names.values()}
    check_known(data, ids)
    check_free(data, [time, *wide])
    check_changeable(data, spread, "reshaped")
    if time in wide or spread.intersection(ids):
        raise DataError(
            f"id=, time= and the stubs must all differ, and here are {listed([*ids, time, *wide])}."
        )
    _check_design(data, ids, "to_long")
    columns = columns_of(data, data.columns)
    check_unique(data.rows.load(ids), "the data", "In wide data each id has one row.")
    times, height = sorted({t for names in wide.values() for t in names}), data.height
    row = pl.Series(np.repeat(np.arange(height), len(times)))
    wave = pl.Series(np.tile(np.arange(len(times)), height))
    long = {name: columns[name].at(row) for name in ids}
    long[time] = Column(Variable(time), pl.Series(times).gather(wave))
    long |= {name: column.at(row) for name, column in columns.items() if name not in spread | set(ids)}
    for stub, names in wide.items():
        parts = {
            names.get(t, f"{stub}{t}"): _timeless(columns[names[t]], t) if t in names else absent(height)
            for t in times
        }
        long[stub] = pooled(stub, parts).at(wave * height + row)
    return rebuilt(data, long)


def _wide_names(data: Data, stubs: Sequence[str]) -> dict[str, dict[int, str]]:
    """Each stub's columns, by their time."""
    wide: dict[str, dict[int, str]] = {stub: {} for stub in stubs}
    # The longest stub first: q12019 belongs to q1 rather than to q.
    pattern = re.compile(f"({'|'.join(map(re.escape, sorted(stubs, key=len, reverse=True)))})([0-9]{{1,18}})")
    for name in data.columns if stubs else []:
        if (found := pattern.fullmatch(name)) and (
            first := wide[found[1]].setdefault(int(found[2]), name)
        ) != name:
            raise DataError(f"{first} and {name} stand for the same time. Rename or drop one of them.")
    for stub in stubs or ["the stub"]:
        if not wide.get(stub):
            known = [name.rstrip("0123456789") for name in data.columns if name[-1:].isdigit()]
            raise DataError(f"No column is called {stub} followed by digits. {suggestion(stub, known)}")
    return wide


def _timeless(column: Column, time: int) -> Column:
    """Without the time at either end of its label: "Income, 1982" is not the label of every year's."""
    label = column.variable.label or ""
    label = re.sub(rf"^{time}[\s:,]+|[\s,]+(in |wave )?{time}$| \({time}\)$", "", label, flags=re.IGNORECASE)
    return replace(column, variable=replace(column.variable, label=label or None))


def to_wide[D: Data](data: D, stubs: Names, *, id: Names, time: str) -> D:
    """Give each `id` one row: `inc` becomes `inc1981`, `inc1982`, ..., null where a time is absent.

    Every other column must be constant within an id.
    """
    names, ids = as_names(stubs), as_names(id)
    check_known(data, [*names, *ids, time])
    check_changeable(data, [*names, time], "reshaped")
    _check_design(data, ids, "to_wide")
    columns, keys = columns_of(data, data.columns), data.rows.load([*ids, time])
    for key in keys:
        if key.has_nulls():
            raise DataError(
                f"{key.name} is missing in some rows. Leave them out with data.complete({key.name!r})."
            )
    check_unique(keys, "the data", "Wide data has room for one value at each id and time.")
    first = keys.with_row_index(HIDDEN).select(pl.col(HIDDEN).first().over(ids)).to_series()
    starts = first.unique(maintain_order=True)
    others = [name for name in columns if name not in (*names, time)]
    for name in others:
        values = columns[name].values
        if len(varying := values.ne_missing(values.gather(first)).arg_true()):
            where = " and ".join(f"{key} = {quoted(keys[key][varying[0]])}" for key in ids)
            raise DataError(f"{name} varies within {where}. Add it to the stubs, or drop it first.")
    wide = {name: columns[name].at(starts) for name in others}
    levels = Levels.of(columns[time].variable, keys[time].unique())
    positions = np.full((len(levels), len(starts)), -1)
    positions[levels.code(keys[time]), starts.search_sorted(first).to_numpy()] = np.arange(keys.height)
    for stub in names:
        for value, at in zip(levels.values, positions):
            if (name := f"{stub}{as_text(value)}") in wide:
                raise DataError(f"Two columns would be called {name}. Rename one with data.rename first.")
            wide[name] = columns[stub].at(pl.Series(at).replace(-1, None))
    return rebuilt(data, wide)


def _check_design(data: Data, ids: Sequence[str], step: str) -> None:
    """A design survives a reshape if it knows its units by their columns, and not by their rows."""
    if not ids:
        raise DataError(f'{step} needs the column that identifies a case, as in id="person".')
    check_in_memory(data, step)
    design = data.design
    if design is not None and not (design.psu or (design.replicates and design.replicates.columns)):
        raise DesignError(
            f"{step} changes what a row is, and the units of this design are rows. Reshape first, then "
            f"declare the design with the cases as its units: .survey(..., psu={ids[0]!r})."
        )


def collapse[D: Data](data: D, by: Names | None = None, **summaries: pl.Expr) -> D:
    """One row for each group: `data.collapse(by="household", pay=og.col("pay").sum(), n=pl.len())`.

    Groups are sorted, and a missing key is a group. The first, last, lowest or highest of a labelled column
    keeps its labels. Weights are not used, so a design is refused.
    """
    if data.design is not None:
        raise DesignError(
            "collapse would ignore the survey design's weights. For weighted figures use data.mean(..., by=) "
            "or data.total(..., by=); otherwise collapse before data.survey(...)."
        )
    keys, expressions = as_names(by), as_expressions(data, (), summaries)
    if not summaries or set(keys) & set(summaries):
        raise DataError(
            'Give collapse summaries with names of their own: by="home", pay=og.col("pay").sum().'
        )
    with explained(data, "collapse", expressions):
        used = inputs(expressions, data.rows.schema)
        variables = {variable.name: variable for variable in data.variables([*keys, *used])}
        frame = data.rows.load([*keys, *used] or [ROW])
        frame = (
            frame.group_by(keys).agg(expressions).sort(keys, nulls_last=True)
            if keys
            else frame.select(expressions)
        )
    columns = {key: Column(variables[key], frame[key]) for key in keys}
    for name, expression in zip(summaries, expressions):
        if frame[name].dtype == pl.List or (not keys and frame.height != 1):
            raise DataError(
                f"{name} is not one value for each group. End it with .mean(), .sum() or the like."
            )
        variable = _picked(expression, variables)
        if variable is None:
            for source in inputs([expression], data.rows.schema):
                variables[source].check_codes()
        values = widen(frame[name])
        columns[name] = Column(variable or Variable.of_type(name, values.dtype), values)
    return rebuilt(data, columns)


def _picked(summary: pl.Expr, variables: dict[str, Variable]) -> Variable | None:
    """The variable of which the summary picks one value."""
    for name in summary.meta.root_names()[:1]:
        column = pl.col(name)
        picks = (column.first(), column.last(), column.min(), column.max())
        if any(summary.meta.undo_aliases().meta.eq(pick) for pick in picks):
            return variables[name]
    return None
