"""Data.write. Every file is read back before it takes its name, so nothing is cut without a word."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from ogive.data.columns import is_text
from ogive.data.files import excel
from ogive.data.files.contents import Contents
from ogive.data.files.formats import open_file
from ogive.data.files.metadata import Metadata, Opened, companion_of, differences, digest
from ogive.data.files.options import Options
from ogive.data.files.parquet import write_parquet
from ogive.data.files.readings import escaped
from ogive.data.files.text import separator_of
from ogive.errors import DataError, listed
from ogive.sources import journal
from ogive.sources.source import HIDDEN
from ogive.tables.atomic import replacing
from ogive.variables.levels import plain
lazy from ogive.data.dataset import Data
lazy from ogive.data.files.package_writing import write_package

_LABELLED = (".dta", ".sav", ".zsav")  # hold value labels and reasons themselves
_GRIDS = (".csv", ".tsv", ".xlsx")
_EXTENSIONS = (*_LABELLED, ".por", ".xpt", *_GRIDS, ".parquet")
# Excel keeps 15 digits, and the SAS and SPSS transport formats have floats of their own.
_ROUNDING = dict.fromkeys([".xlsx", ".xpt", ".por"], 1e-14)


def write(data: Data, path: str | os.PathLike[str]) -> None:
    """Write a .dta, .sav, .zsav, .por, .xpt, .csv, .tsv, .xlsx or .parquet file, with its labels.

    What the format has no place for, such as labels in a .csv file or a declared order in a .dta file, goes
    beside it in NAME.labels.json, which `og.read` picks up. A value or label that the format would change
    is refused, and an earlier file then stays as it was. The design is not written: its columns are.
    """
    path = Path(path).expanduser()
    extension = path.suffix.lower()
    if extension not in _EXTENSIONS:
        raise DataError(f"Cannot write {path.name}: end its name in one of {listed(_EXTENSIONS, 20)}.")
    if not data.columns:
        raise DataError(f"Cannot write {path.name}: the data has no columns.")
    with replacing(path) as draft:
        if extension == ".parquet":
            write_parquet(data, draft)
        elif (rest := _write_checked(Contents.of(data, path.name), draft)) != Metadata():
            with replacing(companion_of(path)) as companion:
                companion.write_text(replace(rest, sha256=digest(draft)).to_json(), "utf-8")
        else:
            companion_of(path).unlink(missing_ok=True)
    journal.note("write", path=path)


def _write_checked(contents: Contents, path: Path) -> Metadata:
    """Write the file, and return what it does not hold."""
    extension = path.suffix.lower()
    # None of these formats tells empty text from missing text.
    texts = [plain(column).replace("", None) for column in contents.frame if is_text(column.dtype)]
    contents = replace(contents, frame=contents.frame.with_columns(texts))
    for column in contents.frame:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise contents.cannot(
                column.name, f"is of the type {column.dtype}, which the format does not have"
            )
    if extension not in _GRIDS:
        write_package(contents, path)
        return _read_back(contents, path, None)
    guarded = [safe for text in texts if (safe := escaped(text, extension != ".xlsx")) is not None]
    _write_grid(contents, contents.frame.with_columns(guarded), path)
    if not guarded:
        with suppress(DataError):  # most grids need no word on how to read them
            return _read_back(contents, path, None)
    return _read_back(contents, path, [column.name for column in guarded])


def _read_back(contents: Contents, path: Path, verbatim: list[str] | None) -> Metadata:
    extension = path.suffix.lower()
    try:
        held = open_file(path, Options(verbatim=verbatim))
    except DataError as error:
        raise DataError(f"Cannot write {path.name}, as it could not be read back: {error}") from error
    _check_values(contents, held, _ROUNDING.get(extension, 0.0))
    return replace(_not_held(contents, held, extension in _LABELLED), verbatim=verbatim)


def _write_grid(contents: Contents, frame: pl.DataFrame, path: Path) -> None:
    extension = path.suffix.lower()
    if extension == ".xlsx":
        if frame.height > excel.MOST_ROWS or frame.width > excel.MOST_COLUMNS:
            raise contents.cannot("the data", "has more rows or columns than a sheet", "Write a .csv file.")
        for column in frame:
            if getattr(column.dtype, "time_zone", None):
                raise contents.cannot(column.name, "has a time zone, and Excel has none")
        excel.write_workbook(frame, path)
        return
    for column in frame:
        if column.name.startswith(("=", "+", "-", "@")):
            raise contents.cannot(column.name, "has a name that a spreadsheet would run as a formula")
        if column.dtype == pl.Duration:
            raise contents.cannot(column.name, "holds durations, which a text file has no way to write")
    # A row with nothing in it would be taken for a blank line.
    has_empty_row = frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
    frame.write_csv(path, separator=separator_of(path), null_value="NA" * has_empty_row)


def _check_values(contents: Contents, held: Opened, rounding: float) -> None:
    names = [name for name in held.rows.schema if not name.startswith(HIDDEN)]
    for name, kept in zip(contents.frame.columns, [*names, *[None] * contents.frame.width]):
        if name != kept:
            raise contents.cannot(name, f"would not keep its name ({kept!r})")
    for column, kept_values in zip(contents.frame, held.rows.load(names)):
        if not _same(column, kept_values, rounding):
            raise contents.cannot(column.name, "holds a value that this format would change")


def _same(column: pl.Series, kept: pl.Series, rounding: float) -> bool:
    if len(column) != len(kept):
        return False
    kept = kept.cast(column.dtype, strict=False)
    same = column.eq_missing(kept)
    if rounding and column.dtype.is_float():
        same |= ((column - kept).abs() <= rounding * column.abs()).fill_null(False)
    return bool(same.all())


def _not_held(contents: Contents, held: Opened, holds_labels: bool) -> Metadata:
    variables = {}
    for name, variable in contents.variables.items():
        kept = held.variable(name)
        fields = differences(variable, kept)
        if holds_labels:
            # A reason may take another code, but not another label.
            fields.pop("missing_labels", None)
            lost = set(variable.missing_labels.values()) - set(kept.missing_labels.values())
            if "label" in fields or "value_labels" in fields or (lost and name in contents.reasons):
                raise contents.cannot(name, "has a label that this format would cut or change")
        if fields:
            variables[name] = fields
    reason_rows = {
        name: {code: (why == code).arg_true().to_list() for code in why.drop_nulls().unique().sort()}
        for name, why in contents.reasons.items()
        if not holds_labels
    }
    return Metadata(variables, contents.sources, reason_rows=reason_rows)
