"""Labels and declarations as JSON: inside a Parquet file, or beside a file whose format cannot hold them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from ogive.data.columns import Unsettled, reasons_of
from ogive.errors import DataError
from ogive.sources import journal
from ogive.sources.source import ROW, Rows
from ogive.variables.variable import Variable

_VERSION = 1
# Nothing that is drawn from the values is stored, so that rows which were filtered out leave no trace.
_FIELDS = ("kind_declared", "codes_kept", "label", "value_labels", "missing_labels", "order")


@dataclass(frozen=True)
class Opened:
    """What a reader gives."""

    rows: Rows
    variables: Mapping[str, Variable] = field(default_factory=dict)  # labelled, but not yet judged
    sources: tuple[str, ...] = ()

    def variable(self, name: str) -> Variable:
        return self.variables.get(name) or Variable.of_type(name, self.rows.schema[name])

    def unsettled(self) -> dict[str, Variable | Unsettled]:
        return {name: Unsettled(v, self.rows) if v.value_labels else v for name, v in self.variables.items()}


@dataclass(frozen=True)
class Metadata:
    variables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the fields to set on each
    sources: Sequence[str] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)  # the stored column with each column's reasons
    reason_rows: Mapping[str, Mapping[str, Sequence[int]]] = field(default_factory=dict)  # or their rows
    verbatim: Sequence[str] | None = None  # see Options
    sha256: str | None = None  # of the file beside it

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)}, ensure_ascii=False)

    @staticmethod
    def from_json(text: str | bytes, file: str) -> Metadata:
        try:
            stored = json.loads(text)
            if stored.pop("version") > _VERSION:
                raise DataError(f"{file} was written by a later version of Ogive. Upgrade to read it.")
            metadata = Metadata(**stored)
            for name, fields in metadata.variables.items():
                _restored(Variable(name), fields)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DataError(f"The labels in {file} are damaged. Write the data again.") from error
        return metadata

    @staticmethod
    def beside(path: Path) -> Metadata:
        companion = companion_of(path)
        if not companion.is_file():
            return Metadata()
        journal.note("file", path=companion)
        metadata = Metadata.from_json(companion.read_bytes(), companion.name)
        if metadata.sha256 != digest(path):
            raise DataError(
                f"{path.name} has changed since its labels were written to {companion.name}, so they may no "
                f"longer fit. Delete {companion.name} to read the file without them."
            )
        return metadata

    def variable(self, name: str) -> Variable:
        """What is stored of a column."""
        return _restored(Variable(name), self.variables[name])

    def applied(self, opened: Opened) -> Opened:
        rows = opened.rows
        if self.reasons:
            hidden = {stored: reasons_of(name) for name, stored in self.reasons.items()}
            rows = rows.select({name: hidden.get(name, name) for name in rows.schema})
        for name, positions in self.reason_rows.items():
            why = pl.coalesce(
                pl.when(pl.col(ROW).is_in(at)).then(pl.lit(code)) for code, at in positions.items()
            )
            rows = rows.with_columns([why.alias(reasons_of(name))])
        variables = {
            name: _restored(opened.variable(name), fields)
            for name, fields in self.variables.items()
            if name in rows.schema
        }
        return Opened(rows, {**opened.variables, **variables}, (*opened.sources, *self.sources))


def companion_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.labels.json")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def differences(variable: Variable, held: Variable) -> dict[str, Any]:
    """The fields that would turn what a format holds back into the variable."""
    fields = {key: getattr(variable, key) for key in _FIELDS if getattr(variable, key) != getattr(held, key)}
    if variable.kind_declared:
        fields["kind"] = variable.kind
    if "value_labels" in fields:
        fields["value_labels"] = list(variable.value_labels.items())  # JSON's keys are always text
    if not all(isinstance(code, int | float | str) for code in variable.order or ()):
        raise DataError(
            f"The order of {variable.name} cannot be written. Make its dates or times text first."
        )
    return fields


def _restored(variable: Variable, fields: Mapping[str, Any]) -> Variable:
    changed = replace(variable, **{key: fields[key] for key in (*_FIELDS, "kind") if key in fields})
    order = None if changed.order is None else tuple(changed.order)
    stray = () if changed.kind_declared else changed.stray
    return replace(changed, value_labels=dict(changed.value_labels), order=order, stray=stray)
