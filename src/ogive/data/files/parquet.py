"""Parquet files, with labels in their metadata."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

import polars as pl

from ogive.data.columns import reasons, reasons_of, with_reasons
from ogive.data.files.metadata import Metadata, Opened, differences
from ogive.data.files.scanned import ScannedFile
from ogive.errors import DataError
from ogive.sources.memory import MemoryRows
from ogive.sources.stores import READ_AT_ONCE, Store, wide_type, widen
from ogive.variables.variable import Variable
lazy from ogive.data.dataset import Data

_KEY = "ogive"
PART_ROWS = 256_000


@contextmanager
def _intact(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if isinstance(error, PermissionError):
            raise
        raise DataError(
            f"{name} cannot be read as a Parquet file: it is cut short, damaged or in another format. "
            "Copy or download it again."
        ) from error


def _stored(file: Path | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


def parquet_metadata(path: Path) -> Metadata:
    """What Ogive stored with the columns, if it wrote the file."""
    text = pl.read_parquet_metadata(path).get(_KEY)
    return Metadata() if text is None else Metadata.from_json(text, path.name)


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> Opened:
    with _intact(path.name):
        metadata, stored = parquet_metadata(path), _stored(path)
        names = stored.collect_schema().names()
        # With an unknown name all are read, so that the error can offer the nearest.
        if columns and set(columns) <= set(names):
            wanted = {*columns, *metadata.sources, *(metadata.reasons.get(name) for name in columns)}
            stored = _columns(stored, names, [name for name in names if name in wanted])
        elif (height := _height(stored)) * len(names) > READ_AT_ONCE:
            return metadata.applied(Opened(MemoryRows.of(_Packed(path, height))))
        frame = stored.collect()
    return metadata.applied(Opened(MemoryRows.of(frame)))


def _height(stored: pl.LazyFrame) -> int:
    return int(stored.select(pl.len()).collect().item())


def _columns(stored: pl.LazyFrame, schema: Iterable[str], names: Sequence[str]) -> pl.LazyFrame:
    """By position, since Polars takes some names for patterns."""
    at = {name: position for position, name in enumerate(schema)}
    return stored.select(pl.nth([at[name] for name in names]))


class _Packed(Store):
    """A file's bytes, so that no later change to it matters. Each column is unpacked when it is first used."""

    def __init__(self, path: Path, height: int) -> None:
        self._name, self._bytes = path.name, path.read_bytes()
        schema = _stored(self._bytes).collect_schema()
        super().__init__({name: wide_type(dtype) for name, dtype in schema.items()}, height)

    def make(self, names: Sequence[str]) -> Iterable[pl.Series]:
        with _intact(self._name):
            return map(widen, _columns(_stored(self._bytes), self.schema, names).collect())


class ScannedParquet(ScannedFile):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        with self.stamp.unchanged(), _intact(name):
            self._stored = _stored(self.stamp.path)
            self.metadata, self.schema = parquet_metadata(path), self._stored.collect_schema()
            height = _height(self._stored)
        self.heights = [min(PART_ROWS, height - start) for start in range(0, max(height, 1), PART_ROWS)]

    def read(self, part: int, columns: Sequence[str]) -> list[pl.Series]:
        chosen = _columns(self._stored, self.schema, columns)
        with _intact(self.name):
            frame = chosen.slice(part * PART_ROWS, self.heights[part]).collect()
        return [frame.get_column(name) for name in columns]


def write_parquet(data: Data, path: Path) -> None:
    """A block at a time, if the rows are streamed."""
    rows, names = data.rows, data.columns
    variables = {
        variable.name: fields
        for variable in data.variables(names)
        if (fields := differences(variable, Variable.of_type(variable.name, rows.schema[variable.name])))
    }
    why = {
        name: reasons(rows, name).alias(reasons_of(name)) for name in names if reasons_of(name) in rows.schema
    }
    counts = [reason.count() for reason in why.values()]
    known = rows.blocks(with_reasons(rows, why)).sum(lambda block: block.select(counts).row(0)) if why else ()
    stored = {}
    for name in compress(why, known):
        stored[name] = f"{name} (why missing)"
        while stored[name] in rows.schema:
            stored[name] += "_"
    kept = [*names, *map(reasons_of, stored)]
    with rows.lazy(kept) as frame:
        frame.with_columns(why[name] for name in stored).rename(
            {reasons_of(name): column for name, column in stored.items()}
        ).sink_parquet(path, metadata={_KEY: Metadata(variables, data.sources, stored).to_json()})
