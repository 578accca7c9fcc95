"""og.read."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

import polars as pl

from ogive.data.columns import Names, as_names, check_known
from ogive.data.dataset import Data
from ogive.data.files import packages
from ogive.data.files.parquet import read_parquet
from ogive.errors import DataError, listed, suggestion

_EXTENSIONS = (*packages.EXTENSIONS, ".csv", ".tsv", ".xlsx", ".parquet")
# How files of each kind begin. Stata's before version 13, and SPSS's portable ones, have no fixed mark.
_MARKS = {
    b"<stata_dta>": ("a Stata file", ".dta"),
    b"$FL2": ("an SPSS file", ".sav", ".zsav"),
    b"$FL3": ("an SPSS file", ".zsav", ".sav"),
    bytes(12) + bytes.fromhex("c2ea8160"): ("a SAS file", ".sas7bdat"),
    b"HEADER RECORD*******LIB": ("a SAS transport file", ".xpt"),
    b"PAR1\x15": ("a Parquet file", ".parquet"),
    b"PK\x03\x04": ("an Excel workbook or a zip archive", ".xlsx"),
    b"\xd0\xcf\x11\xe0": ("an old or password-protected Excel workbook",),
    b"\x1f\x8b": ("a gzip archive",),
    b"%PDF-": ("a PDF document",),
    b"<!DOCTYPE html": ("a web page",),
    b"<!doctype html": ("a web page",),
    b"<html": ("a web page",),
}


def read(
    path: str | os.PathLike[str],
    columns: Names | None = None,
    encoding: str | None = None,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Data:
    """Read a survey file, with its labels and its declared missing values.

    The extension gives the format: .dta, .sav, .zsav, .por, .sas7bdat, .xpt, .csv, .tsv, .xlsx or .parquet.
    A large Stata, SPSS or SAS file's columns are read when they are first used.

    Args:
        path: The file. A .sas7bcat of the same name supplies a .sas7bdat's value labels.
        columns: Keep only these.
        encoding: Of the file's text, where it is not UTF-8 or the file misstates it: "windows-1252".
        sheet: Which sheet of a workbook, where several hold data.
        decimal: "." or ",", for a text file whose numbers, such as 1,250, could be read either way.
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"og.read takes a file's path, not a {type(path).__name__}. Wrap a frame in og.Data.")
    path = Path(path).expanduser()
    names = None if columns is None else as_names(columns)
    try:
        extension = _checked_format(path)
        if sheet is not None and extension != ".xlsx":
            raise DataError(f"{path.name} is not a workbook, so it has no sheets. Leave out sheet=.")
        if extension == ".parquet":
            rows, variables, sources = read_parquet(path, names)
            data = Data(rows, variables)
            data.sources = sources
        elif extension in packages.EXTENSIONS:
            data = Data(*packages.read_package(path, _codec(encoding)))
        else:
            data = Data(pl.read_csv(path, infer_schema_length=None, null_values=["NA", "."]))
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror or error}.") from error
    if names is None:
        return data
    check_known(data, names, path.name)
    return data.select(names)


def _codec(encoding: str | None) -> str | None:
    """An encoding's standard name, which ReadStat knows too."""
    try:
        return encoding and codecs.lookup(encoding).name
    except LookupError:
        raise DataError(f'encoding={encoding!r} is not known. Try "utf-8" or "windows-1252".') from None


def _checked_format(path: Path) -> str:
    """The extension of a file that exists, can be read, and is what its name says."""
    extension = path.suffix.lower()
    if not path.is_file():
        near = [item.name for item in path.parent.glob("*") if item.suffix.lower() in _EXTENSIONS]
        hint = suggestion(path.name, near) if near else f"The working folder is {Path.cwd()}."
        raise DataError(f"There is no file {path}. {hint}")
    if extension not in _EXTENSIONS:
        raise DataError(
            f"{path.name} does not end in an extension that Ogive reads: {listed(_EXTENSIONS, 20)}. "
            "Save it in one of those formats, or rename it if it is in one."
        )
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise DataError(f"{path.name} is empty. Copy or download it again.")
    for mark, (kind, *extensions) in _MARKS.items():
        if start.startswith(mark) and extension not in extensions:
            way_out = f"Rename it {path.stem}{extensions[0]}, or save" if extensions else "Save"
            raise DataError(
                f"{path.name} is {kind}, whatever its name says. {way_out} the data in it as a {extension} file."
            )
    return extension
