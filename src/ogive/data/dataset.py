"""Data: rows, what their columns mean, and the design that they were sampled by."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import polars as pl

from ogive.data import (
    computing,
    inventory,
    joining,
    labelling,
    person_period,
    preview,
    recoding,
    reshaping,
    selecting,
    summaries,
)
from ogive.data.columns import Unsettled, check_known
from ogive.data.describing import Describing
from ogive.data.files import writing
from ogive.data.frames import rows_of
from ogive.errors import DataError, listed
from ogive.inference.design import Design
from ogive.sources.memory import MemoryRows
from ogive.sources.source import HIDDEN, Rows
from ogive.sources.streams import StreamRows
from ogive.variables.variable import Variable


class Data(Describing):
    """An immutable labelled data set. `og.Data(frame)` wraps a Polars, pandas, Arrow or Dask frame.

    Every method returns new data. Labels, the reasons for missing values and the design follow.
    """

    rows: Rows
    design: Design | None = None
    sources: tuple[str, ...] = ()  # the columns by which appended sources' strata stay apart
    _matched: Mapping[str, int] | None = None
    _variables: Mapping[str, Variable | Unsettled]  # where the column's type does not say it all

    def __init__(self, frame: Any, variables: Mapping[str, Variable | Unsettled] | None = None) -> None:
        if isinstance(frame, Data):
            self.rows, self.design, self.sources = frame.rows, frame.design, frame.sources
            self.appended = frame.appended
            self._variables = {**frame._variables, **(variables or {})}
        else:
            self.rows, declared = rows_of(frame)
            self._variables = {**declared, **(variables or {})}

    filter = computing.filter
    complete = computing.complete
    with_columns = computing.with_columns
    select = selecting.select
    drop = selecting.drop
    rename = selecting.rename
    label = labelling.label
    order = labelling.order
    categorical = labelling.categorical
    numeric = labelling.numeric
    set_missing = labelling.set_missing
    keep_codes = labelling.keep_codes
    recode = recoding.recode
    cut = recoding.cut
    join = joining.join
    lag = joining.lag
    to_long = reshaping.to_long
    to_wide = reshaping.to_wide
    person_period = person_period.person_period
    collapse = reshaping.collapse
    derived_summaries = summaries.derived_summaries
    codebook = inventory.codebook
    describe = inventory.describe
    head = preview.head
    write = writing.write

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [name for name in self.rows.schema if not name.startswith(HIDDEN)]

    @property
    def height(self) -> int:
        """The number of rows."""
        return self.rows.height

    @property
    def frame(self) -> pl.DataFrame:
        """The values as a Polars frame. Codes stay codes, and missing is null."""
        return self.rows.load(self.columns)

    @property
    def labels(self) -> Mapping[str, str | None]:
        """Each column's label, or None."""
        return _ByColumn(self, lambda variable: variable.label)

    @property
    def value_labels(self) -> Mapping[str, Mapping[Any, str]]:
        """Each column's `{code: label}`."""
        return _ByColumn(self, lambda variable: dict(variable.value_labels))

    @property
    def matched(self) -> dict[str, int]:
        """The rows of the latest join that were in `both`, in the `left_only`, and in the `right_only`."""
        if self._matched is None:
            raise DataError("matched counts the rows of a join, and this data has had none.")
        return dict(self._matched)

    @property
    def completed(self) -> tuple[Data, ...]:
        """The data sets whose estimates are pooled: this one alone, unless it is imputed."""
        return (self,)

    def load(self) -> Self:
        """Scanned or Dask data in memory, with its labels and design. Filter and select it first."""
        return self.with_rows(self.rows.in_memory()) if isinstance(self.rows, StreamRows) else self

    def declared(self, name: str) -> Variable | Unsettled:
        """What is known of a column without reading it."""
        check_known(self, [name])
        return self._variables.get(name) or Variable.of_type(name, self.rows.schema[name])

    def variable(self, name: str) -> Variable:
        """A column's labels, and whether it is a number or a category."""
        declared = self.declared(name)
        variable = declared.variable if isinstance(declared, Unsettled) else declared
        return variable if variable.name == name else replace(variable, name=name)

    def variables(self, names: Sequence[str]) -> list[Variable]:
        """Several variables. Ask for all that a job needs at once: a wide file is then read only once."""
        check_known(self, names)
        if isinstance(self.rows, MemoryRows):
            self.rows.fetch(names)
        return [self.variable(name) for name in names]

    def with_rows(self, rows: Rows) -> Self:
        """The same labels and design on other rows."""
        changed = copy.copy(self)
        changed.rows = rows
        return changed

    def with_design(self, design: Design | None) -> Self:
        """The same rows under another design."""
        changed = copy.copy(self)
        changed.design = design
        return changed

    def with_variables(self, variables: Mapping[str, Variable | Unsettled]) -> Self:
        """The same rows, with these columns described anew."""
        changed = copy.copy(self)
        changed._variables = {**self._variables, **variables}
        return changed

    def __getitem__(self, name: str) -> pl.Series:
        """One column's values."""
        check_known(self, [name])
        return self.rows.load([name]).to_series()

    def __contains__(self, name: object) -> bool:
        return name in self.rows.schema

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __repr__(self) -> str:
        # Counting the rows of scanned files would read them.
        size = f"{self.height:,} rows and " if isinstance(self.rows, MemoryRows) else ""
        lines = [f"Data with {size}{len(self.columns):,} columns: {listed(self.columns, 20)}"]
        if self._matched is not None:
            lines.append("Joined: " + listed(f"{n:,} {where}" for where, n in self._matched.items()))
        if self.design is not None:
            lines.append(str(self.design))
        return "\n".join(lines)


class _ByColumn[T](Mapping[str, T]):
    """One fact about each column, found without reading any values."""

    def __init__(self, data: Data, fact: Callable[[Variable], T]) -> None:
        self._data, self._fact = data, fact

    def __getitem__(self, name: str) -> T:
        try:
            declared = self._data.declared(name)
        except DataError as error:
            raise _NoSuchColumn(str(error)) from None
        if isinstance(declared, Unsettled):
            declared = declared.labelled.without(declared.removed)
        return self._fact(declared)

    def __iter__(self) -> Iterator[str]:
        return iter(self._data.columns)

    def __len__(self) -> int:
        return len(self._data.columns)

    def __repr__(self) -> str:
        return repr(dict(self))


class _NoSuchColumn(DataError, KeyError):
    """A KeyError too, as `in` and `.get` expect of a mapping."""

    __str__ = DataError.__str__


def as_data(data: Any) -> Data:
    """Every model also takes a bare frame."""
    return data if isinstance(data, Data) else Data(data)
