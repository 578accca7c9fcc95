"""Which reader a file needs."""

from collections.abc import Sequence
from pathlib import Path

from ogive.data.files import packages
from ogive.data.files.metadata import Opened
from ogive.data.files.options import Options
from ogive.data.files.parquet import read_parquet
from ogive.data.files.text import read_text
from ogive.errors import DataError, listed, suggestion
from ogive.sources.memory import MemoryRows
lazy from ogive.data.files.excel import read_workbook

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


def open_file(path: Path, options: Options, columns: Sequence[str] | None = None) -> Opened:
    """What the file itself holds. Readers may give more than the columns asked for."""
    extension = path.suffix.lower()
    if options.sheet is not None and extension != ".xlsx":
        raise DataError(f"{path.name} is not a workbook, so it has no sheets. Leave out sheet=.")
    if extension == ".parquet":
        return read_parquet(path, columns)
    if extension in packages.EXTENSIONS:
        return packages.read_package(path, options.encoding)
    if extension == ".xlsx":
        frame, variables = read_workbook(path, options)
    else:
        frame, variables = read_text(path, options)
    return Opened(MemoryRows.of(frame), variables)


def check_file(path: Path) -> None:
    """Refuse a file unless it exists, is in a format that we read, and is what its name says."""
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
                f"{path.name} is {kind}, whatever its name says. {way_out} "
                f"the data in it as a {extension} file."
            )
