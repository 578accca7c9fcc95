"""Data: rows, what their columns mean, and the design that they were sampled by."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

import polars as pl

from ogive.data.describing import Describing
from ogive.errors import DataError, suggestion
from ogive.inference.design import Design
from ogive.sources.memory import MemoryRows
from ogive.sources.source import HIDDEN, Rows
from ogive.variables.variable import Variable


class Data(Describing):
    """An immutable labelled data set."""

    rows: Rows
    design: Design | None
    _variables: Mapping[str, Variable]

    def __init__(self, frame: Any, variables: Mapping[str, Variable] | None = None) -> None:
        if not isinstance(frame, Rows):
            frame = pl.DataFrame(frame)
            frame = MemoryRows.of(frame.with_columns(pl.selectors.float().cast(pl.Float64).fill_nan(None)))
        self.rows, self.design, self._variables = frame, None, variables or {}

    @property
    def columns(self) -> list[str]:
        return [name for name in self.rows.schema if not name.startswith(HIDDEN)]

    @property
    def frame(self) -> pl.DataFrame:
        return self.rows.load(self.columns)

    @property
    def completed(self) -> tuple[Data, ...]:
        """The data sets whose estimates are pooled: this one alone, unless it is imputed."""
        return (self,)

    def variable(self, name: str) -> Variable:
        if name not in self.rows.schema:
            raise DataError(f"The data has no column {name!r}. {suggestion(name, self.columns)}")
        return self._variables.get(name) or Variable.of_type(name, self.rows.schema[name])

    def with_rows(self, rows: Rows) -> Self:
        """The same labels and design on other rows."""
        changed = copy.copy(self)
        changed.rows = rows
        return changed

    def with_design(self, design: Design | None) -> Self:
        changed = copy.copy(self)
        changed.design = design
        return changed

    def filter(self, condition: pl.Expr) -> Self:
        return self.with_rows(self.rows.filter(condition))

    def with_columns(self, *expressions: pl.Expr, **named: pl.Expr) -> Self:
        return self.with_rows(self.rows.with_columns([*expressions, *(e.alias(n) for n, e in named.items())]))

    def complete(self, *columns: str) -> Self:
        return self.filter(pl.all_horizontal(pl.col(*columns).is_not_null()))


def as_data(data: Any) -> Data:
    """Every model also takes a bare frame."""
    return data if isinstance(data, Data) else Data(data)
