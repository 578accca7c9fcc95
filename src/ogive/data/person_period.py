"""Durations as a row for each period at risk, on which a binary model is a model of the hazard."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.data.columns import check_changeable, check_free, check_in_memory, check_known
from ogive.data.pooling import Column, columns_of, rebuilt
from ogive.errors import DataError, DesignError, listed
from ogive.numerics.arrays import Vector
from ogive.sources import journal
from ogive.variables.levels import Levels
from ogive.variables.variable import Variable
lazy from ogive.data.dataset import Data

MAX_CELLS = 1_000_000_000
_SAYS_EVENT = re.compile(r"\W*\d*\W*(yes|true)\b", re.IGNORECASE)
_SAYS_CENSORED = re.compile(
    r"\W*\d*\W*(no\b|not\b|false\b|alive|surviv|still\b|ongoing)|.*censor", re.IGNORECASE
)


def event_position(levels: Levels) -> int | None:
    """Which of one or two categories is the event: by their names if these tell, else the later."""
    for pattern, meaning in ((_SAYS_EVENT, True), (_SAYS_CENSORED, False)):
        says = [bool(pattern.match(name)) == meaning for name in levels.names]
        if sum(says) == 1 and len(says) > 1:
            return says.index(True)
    if len(levels) > 1:
        return 1
    return None if _SAYS_CENSORED.match(levels.names[0]) or levels.values[0] == 0 else 0


def person_period[D: Data](
    data: D, *, time: str, event: str, start: str | None = None, censored: object = None, into: str = "period"
) -> D:
    """A row for each period in which each person was at risk, for `logit` or `cloglog` in discrete time.

    The new column `period` runs from 1 to `time`. The event is kept in the last row, and is "no event" in
    the others. Rows with no time are left out.

    Args:
        time: The number of periods until the event, or until observation ended.
        event: 1 or yes where the spell ended in the event.
        start: The number of periods that had passed before the person was first observed.
        censored: The value of `event` that means no event. With it there may be several kinds, for `mlogit`.
        into: The name of the new column.
    """
    times = [time, *filter(None, [start])]
    check_known(data, [*times, event])
    check_free(data, [into])
    check_changeable(data, [event])
    check_in_memory(data, "person_period")
    if (design := data.design) and not (design.psu or (design.replicates and design.replicates.columns)):
        raise DesignError(
            "person_period changes what a row is, and the units of this design are rows. Call it first, then "
            'declare the design with the people as its units: .survey(..., psu="id").'
        )
    columns = columns_of(data, data.columns)
    last = _periods(columns[time], 1)
    first = _periods(columns[start], 0) if start else np.zeros(len(last))
    if len(wrong := np.flatnonzero(first >= last)):
        raise DataError(
            f"{time} must be after {start}, but is {last[wrong[0]]:g} where that is {first[wrong[0]]:g}. Correct "
            f"such rows, or leave them out: data.filter(og.col({time!r}) > og.col({start!r}))."
        )
    none, lengths = _no_event(columns[event], censored), np.nan_to_num(last - first)
    if lengths.sum() * len(columns) > MAX_CELLS:
        raise DataError(
            f"{time} reaches {np.nanmax(last):,.0f}, which gives {lengths.sum():,.0f} rows of {len(columns):,} "
            f"columns, and the limit is {MAX_CELLS:,} cells. Use longer periods, select fewer columns, or use og.cox."
        )
    kept = int(np.count_nonzero(lengths))
    journal.note(
        "rows", step="person_period", reason=f"missing on {listed(times)}", before=len(last), after=kept
    )
    row = np.repeat(np.arange(len(last)), lengths.astype(np.int64))
    period = (np.arange(len(row)) + 1 - (np.cumsum(lengths) - last)[row]).astype(np.int64)
    long = {name: column.at(pl.Series(row)) for name, column in columns.items()}
    ended, earlier = long[event], pl.Series(period < last[row]).arg_true()
    why = None if ended.why is None else ended.why.scatter(earlier, None)
    long[event] = replace(ended, values=ended.values.scatter(earlier, none), why=why)
    long[into] = Column(Variable(into, label="Period" if into == "period" else None), pl.Series(period))
    return rebuilt(data, long)


def _periods(column: Column, least: int) -> Vector:
    name = column.variable.name
    column.variable.check_codes()
    if not column.values.dtype.is_numeric():
        raise DataError(f"{name} must count periods, but holds {column.values.dtype} values.")
    values: Vector = column.values.cast(pl.Float64).to_numpy()
    known = values[~np.isnan(values)]
    if len(wrong := np.unique(known[(known < least) | (known != np.floor(known)) | np.isinf(known)])):
        raise DataError(
            f"{name} must count whole periods from {least}, but holds {listed(f'{v:g}' for v in wrong[:9])}. Declare "
            f"codes for no answer, data.set_missing([...], columns=[{name!r}]), or number the periods, as with "
            f"og.col({name!r}).floor() + 1."
        )
    return values


def _no_event(column: Column, censored: object) -> Any:
    """The code of a period that ends with no event."""
    variable, name = column.variable, column.variable.name
    present, is_category = column.values.drop_nulls().unique(), variable.is_category()
    if present.dtype == pl.Boolean:
        return censored is True
    if declared := [code for code in variable.order or variable.value_labels if len(present) < 2]:
        present = pl.Series(list(dict.fromkeys([*present.to_list(), *declared])), strict=False)
    levels = Levels.of(variable, present)
    if censored is not None:
        return levels.values[levels.find(censored)]
    if not is_category and set(present.to_list()) <= {0, 1}:
        return 0
    if is_category and len(levels) == 2:
        return levels.values[int(not event_position(levels))]
    raise DataError(
        f"{name} must be 0 or 1, or have two categories, but holds {listed(levels.names)}. Declare codes for no "
        f"answer, data.set_missing([...], columns=[{name!r}]), or say which value means no event with censored=."
    )
