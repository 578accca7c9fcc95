"""Parquet files, with labels in their metadata."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ogive.data.files.contents import Contents
from ogive.data.files.metadata import Metadata, Opened, differences
from ogive.errors import DataError
from ogive.sources.memory import MemoryRows
from ogive.variables.variable import Variable

_KEY = "ogive"


def parquet_metadata(path: Path) -> Metadata:
    """What Ogive stored with the columns, if it wrote the file."""
    text = pl.read_parquet_metadata(path).get(_KEY)
    return Metadata() if text is None else Metadata.from_json(text, path.name)


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> Opened:
    try:
        metadata = parquet_metadata(path)
        stored = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        names = stored.collect_schema().names()
        # With an unknown name all are read, so that the error can offer the nearest.
        if columns and set(columns) <= set(names):
            wanted = {*columns, *metadata.sources, *(metadata.reasons.get(name) for name in columns)}
            stored = stored.select(pl.nth([i for i, name in enumerate(names) if name in wanted]))
        frame = stored.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(
            f"{path.name} cannot be read as a Parquet file: it is cut short, damaged or in another format. "
            "Copy or download it again."
        ) from error
    return metadata.applied(Opened(MemoryRows.of(frame)))


def write_parquet(contents: Contents, path: Path) -> None:
    stored = {}
    for name in contents.reasons:
        stored[name] = f"{name} (why missing)"
        while stored[name] in contents.variables:
            stored[name] += "_"
    variables = {
        name: fields
        for name, variable in contents.variables.items()
        if (fields := differences(variable, Variable.of_type(name, contents.frame[name].dtype)))
    }
    frame = contents.frame.with_columns(why.alias(stored[name]) for name, why in contents.reasons.items())
    frame.write_parquet(path, metadata={_KEY: Metadata(variables, contents.sources, stored).to_json()})
