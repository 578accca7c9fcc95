"""og.read."""

from pathlib import Path

import polars as pl

from ogive.data.dataset import Data
from ogive.data.files.packages import read_package


def read(path: str | Path, columns: list[str] | None = None, encoding: str | None = None) -> Data:
    """Read a survey file with its labels."""
    path = Path(path)
    if path.suffix == ".csv":
        data = Data(pl.read_csv(path, infer_schema_length=None, null_values=["NA", "."]))
    else:
        data = (
            Data(pl.read_parquet(path)) if path.suffix == ".parquet" else Data(*read_package(path, encoding))
        )
    return data.select(columns) if columns else data
