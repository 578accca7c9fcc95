"""What a writer is given."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from ogive.data.columns import loaded
from ogive.errors import DataError
from ogive.variables.variable import Variable
lazy from ogive.data.dataset import Data


@dataclass(frozen=True)
class Contents:
    file: str
    frame: pl.DataFrame
    variables: Mapping[str, Variable]
    reasons: Mapping[str, pl.Series]  # for the columns that have any
    sources: tuple[str, ...]

    @staticmethod
    def of(data: Data, file: str) -> Contents:
        frame, reasons = loaded(data, data.columns)
        return Contents(file, frame, {v.name: v for v in data.variables(data.columns)}, reasons, data.sources)

    def cannot(self, name: str, cause: str, way_out: str = "") -> DataError:
        """The error for a column that the format would change."""
        way_out = way_out or "Change it, or write a .parquet file, which holds everything."
        return DataError(f"Cannot write {self.file}: {name} {cause}. {way_out}")
