"""Other libraries' frames as rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
lazy import pandas as pd

from ogive.errors import DataError, listed
from ogive.sources.memory import MemoryRows
from ogive.sources.source import Rows
from ogive.sources.stores import Store, wide_type, widen
from ogive.sources.streams import StreamRows
from ogive.variables.variable import Variable
lazy from ogive.data.partitions import DaskOrigin

# What pandas.api.types.infer_dtype finds in a column of objects.
_OBJECTS: dict[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "floating": pl.Float64(),
    "mixed-integer-float": pl.Float64(),
    "integer-na": pl.Float64(),
    "decimal": pl.Float64(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "time": pl.Time(),
}


def rows_of(frame: Any) -> tuple[Rows, Mapping[str, Variable]]:
    """A frame's rows, and what it declares about its columns beyond their types."""
    library = type(frame).__module__.partition(".")[0]
    if isinstance(frame, Rows):
        return frame, {}
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return MemoryRows.of(frame), {}
    if library in ("pandas", "geopandas") and hasattr(frame, "columns"):
        store = PandasStore(frame)
        return MemoryRows.of(store), store.variables
    if library in ("dask", "dask_expr") and hasattr(frame, "columns") and frame.ndim == 2:
        origin = DaskOrigin(frame)
        return StreamRows.of(origin), origin.variables
    if isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__"):
        try:
            return MemoryRows.of(pl.DataFrame(frame)), {}
        except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
            raise DataError(f"These columns do not make a table: {error}") from error
    raise DataError(
        f"Data must be a Polars, pandas, Arrow or Dask frame, not a {type(frame).__name__}. "
        "For a file, write og.read(path)."
    )


class PandasStore(Store):
    """The columns of a pandas frame, each converted when it is first used."""

    def __init__(self, frame: Any) -> None:
        # Since pandas 3 a shallow copy is safe from the owner's later edits.
        frame = frame.copy(deep=int(pd.__version__.partition(".")[0]) < 3)
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        names = [str(name) for name in frame.columns]
        if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
            raise DataError(f"The frame has several columns called {listed(repeated)}. Rename all but one.")
        self._columns = {name: values for name, (_, values) in zip(names, frame.items())}
        self.variables: dict[str, Variable] = {}
        super().__init__({name: self._type(name) for name in names}, len(frame))

    def _type(self, name: str) -> pl.DataType:
        values = self._columns[name]
        if values.dtype.name != "category":
            return _type_of(values)
        categories = values.cat.categories
        dtype = _type_of(categories.to_series())
        if dtype == pl.String:
            return pl.Enum(dict.fromkeys(map(str, categories)).keys())
        self.variables[name] = Variable(
            name, "category", order=tuple(categories.tolist()), kind_declared=True
        )
        return dtype

    def make(self, names: Sequence[str]) -> Iterable[pl.Series]:
        for name in names:
            values, dtype = self._columns[name], self.schema[name]
            if values.dtype.name == "category":
                categories = values.cat.categories.to_series()
                categories = categories.map(str) if isinstance(dtype, pl.Enum) else categories
                codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
                yield _converted(name, categories, dtype).gather(codes)
            else:
                yield _converted(name, values, dtype)


def _type_of(values: Any) -> pl.DataType:
    if values.dtype == object:
        return _OBJECTS.get(pd.api.types.infer_dtype(values, skipna=True), pl.String())
    if isinstance(values.dtype, pd.StringDtype | pd.IntervalDtype | pd.PeriodDtype):
        return pl.String()
    if values.dtype.kind in "if":
        return pl.Int64() if values.dtype.kind == "i" else pl.Float64()
    return wide_type(pl.Series(values.iloc[:0]).dtype)


def _converted(name: str, values: Any, dtype: pl.DataType) -> pl.Series:
    if isinstance(values.dtype, pd.IntervalDtype | pd.PeriodDtype):
        values = values.map(str, na_action="ignore")
    try:
        if values.dtype == object and dtype != pl.String:
            values = values.where(values.notna(), None)
            return widen(pl.Series(name, values.tolist(), strict=False).cast(dtype))
        return widen(pl.Series(name, values).cast(dtype))
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        kinds = sorted({type(value).__name__ for value in values.dropna()})
        raise DataError(
            f"{name} holds values of the types {listed(kinds)}, which do not make one column. Convert it "
            f"first, with pandas.to_numeric(frame[{name!r}]) or frame[{name!r}].astype('string')."
        ) from error
