"""Parquet files, with labels in their metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ogive.data.columns import Unsettled, reasons_of
from ogive.errors import DataError
from ogive.sources.memory import MemoryRows
from ogive.sources.source import Rows
from ogive.variables.variable import Variable

if TYPE_CHECKING:
    from ogive.data.files.contents import Contents

_KEY = "ogive"
_VERSION = 1
_FIELDS = ("kind", "label", "missing_labels", "kind_declared", "codes_kept")


@dataclass(frozen=True)
class ParquetLabels:
    """What Ogive wrote beside a file's columns."""

    variables: Mapping[str, Variable] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)  # each column's column of reasons, as stored
    sources: tuple[str, ...] = ()

    @staticmethod
    def of(path: Path) -> ParquetLabels:
        text = pl.read_parquet_metadata(path).get(_KEY)
        if text is None:
            return ParquetLabels()
        try:
            stored = json.loads(text)
            if stored["version"] > _VERSION:
                raise DataError(f"{path.name} was written by a later version of Ogive. Upgrade to read it.")
            variables = {name: _variable(name, entry) for name, entry in stored["variables"].items()}
            return ParquetLabels(variables, dict(stored["reasons"]), tuple(stored["sources"]))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DataError(
                f"The labels in {path.name} are damaged. Write the file again, or read its values alone with "
                f"og.Data(polars.read_parquet({path.name!r}))."
            ) from error

    def applied(self, rows: Rows) -> tuple[Rows, dict[str, Variable | Unsettled]]:
        """A file's rows with their reasons hidden, and their variables."""
        hidden = {stored: reasons_of(name) for name, stored in self.reasons.items()}
        rows = rows.select({name: hidden.get(name, name) for name in rows.schema})
        present = [variable for name, variable in self.variables.items() if name in rows.schema]
        return rows, {v.name: Unsettled(v, rows) if v.value_labels else v for v in present}


def _variable(name: str, entry: Mapping[str, Any]) -> Variable:
    order = None if entry["order"] is None else tuple(entry["order"])
    fields = {key: entry[key] for key in _FIELDS}
    return Variable(name, value_labels=dict(entry["value_labels"]), order=order, **fields)


def _entry(variable: Variable) -> dict[str, Any]:
    # Pairs, because JSON's keys are always text.
    pairs = list(variable.value_labels.items())
    return {key: getattr(variable, key) for key in _FIELDS} | {"value_labels": pairs, "order": variable.order}


def read_parquet(
    path: Path, columns: Sequence[str] | None
) -> tuple[Rows, dict[str, Variable | Unsettled], tuple[str, ...]]:
    """The rows, their variables, and the columns that name appended sources."""
    try:
        labels = ParquetLabels.of(path)
        stored = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        names = stored.collect_schema().names()
        # With an unknown name all are read, so that the error can offer the nearest.
        if columns and set(columns) <= set(names):
            wanted = {*columns, *labels.sources, *(labels.reasons.get(name) for name in columns)}
            stored = stored.select(pl.nth([i for i, name in enumerate(names) if name in wanted]))
        frame = stored.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(
            f"{path.name} cannot be read as a Parquet file: it is cut short or damaged. Copy or download it again."
        ) from error
    return *labels.applied(MemoryRows.of(frame)), tuple(name for name in labels.sources if name in names)


def write_parquet(contents: Contents, path: Path) -> None:
    frame, stored = contents.frame, {}
    for name, why in contents.reasons.items():
        stored[name] = f"{name} (why missing)"
        while stored[name] in contents.variables:
            stored[name] += "_"
        frame = frame.with_columns(why.alias(stored[name]))
    entries = {}
    for name, variable in contents.variables.items():
        if not all(isinstance(code, int | float | str) for code in variable.order or ()):
            raise contents.cannot(name, "has an order of dates or times", "Make it text first.")
        if variable != Variable.of_type(name, frame[name].dtype):
            entries[name] = _entry(variable)
    labels = {"version": _VERSION, "variables": entries, "reasons": stored, "sources": contents.sources}
    frame.write_parquet(path, metadata={_KEY: json.dumps(labels)})
