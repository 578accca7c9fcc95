"""og.read."""

import codecs
import os
from dataclasses import replace
from pathlib import Path

from ogive.data.columns import Names, as_names, check_known
from ogive.data.dataset import Data
from ogive.data.files.formats import check_file, open_file
from ogive.data.files.metadata import Metadata
from ogive.data.files.options import Options
from ogive.data.files.reading_errors import opening
from ogive.data.files.stamp import Stamp
from ogive.errors import DataError, check_choice
from ogive.sources import journal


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
    options = options_of(encoding, sheet, decimal)
    with opening(path), Stamp(path).unchanged():
        check_file(path)
        metadata = Metadata.beside(path)
        opened = open_file(path, replace(options, verbatim=metadata.verbatim), names)
    journal.note("file", path=path)
    opened = metadata.applied(opened)
    data = Data(opened.rows, opened.unsettled())
    data.sources = opened.sources
    if names is None:
        return data
    check_known(data, names, path.name)
    data = data.select(names)
    data.variables(names)  # read now, so that a later change to the file does not matter
    return data


def options_of(encoding: str | None, sheet: str | None, decimal: str | None) -> Options:
    check_choice("decimal", decimal, [None, ".", ","])
    try:
        # ReadStat knows the standard names too.
        return Options(encoding and codecs.lookup(encoding).name, sheet, decimal)
    except LookupError:
        raise DataError(f'encoding={encoding!r} is not known. Try "utf-8" or "windows-1252".') from None
