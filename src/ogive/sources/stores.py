"""Columns that are converted, read or computed only when they are first used."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

READ_AT_ONCE = 2_000_000  # cells; a larger file's columns are read when they are first used
_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32)


@lru_cache(256)
def wide_type(dtype: pl.DataType) -> pl.DataType:
    """The type in which arithmetic neither wraps round nor loses digits: age in a byte, squared."""
    if dtype.is_float() or dtype.is_decimal() or dtype == pl.Null:
        return pl.Float64()
    return pl.Int64() if dtype in _WHOLE else dtype


def widen(column: pl.Series) -> pl.Series:
    """A column in its wide type, with null for NaN. One that is so already is not copied."""
    dtype = wide_type(column.dtype)
    if column.dtype != dtype:
        column = column.cast(dtype)
    return column.fill_nan(None) if dtype == pl.Float64 and math.isnan(column.sum()) else column


class Store(ABC):
    """Columns of one length, each made once."""

    def __init__(self, schema: Mapping[str, pl.DataType], height: int, rows: pl.Series | None = None) -> None:
        self.schema = schema
        self.height = height
        self.rows = rows  # each row's ROW, where that is not its position
        self._made: dict[str, pl.Series] = {}

    @abstractmethod
    def make(self, names: Sequence[str]) -> Iterable[pl.Series]:
        """These columns in the schema's types, and any others that come at no cost."""

    def fetch(self, names: Sequence[str]) -> list[pl.Series]:
        if wanted := [name for name in dict.fromkeys(names) if name not in self._made]:
            self._made.update({column.name: column for column in self.make(wanted)})
        return [self._made[name] for name in names]


class FrameStore(Store):
    """The columns of a Polars frame, widened."""

    def __init__(self, frame: pl.DataFrame, rows: pl.Series | None = None) -> None:
        super().__init__({name: wide_type(dtype) for name, dtype in frame.schema.items()}, frame.height, rows)
        self._frame = frame.clone()  # no data is copied, but the owner's later edits stay theirs

    def make(self, names: Sequence[str]) -> Iterable[pl.Series]:
        return (widen(self._frame.get_column(name)) for name in names)
