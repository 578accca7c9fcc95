"""From a grid of text cells, as people lay it out and type it, to named columns and their rows of data."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from ogive.data.files.options import Options
from ogive.data.files.readings import ANY_NUMBER, MISSING
from ogive.errors import DataError, listed

HEAD_ROWS = 200  # the header is looked for among these
_NO_HEADER = "Put a row of column names directly above the data."


def header_row(file: str, rows: Sequence[Sequence[str | None]]) -> int:
    """Which of a file's first rows holds the column names. Titles and notes above it fill few cells."""
    filled = [{j for j, cell in enumerate(row) if cell and cell.strip()} for row in rows]
    used = set().union(*filled)
    if not used:
        raise DataError(f"{file} is empty: it has no column names and no data.")
    width, left = max(map(len, filled)), min(used)
    for i, cells in enumerate(filled):
        stands_apart = any(not later for later in filled[i + 1 : i + 2])
        is_title = cells == {left} or 2 * len(cells) < width or (len(cells) <= 2 and stands_apart)
        if len(cells) == width or not is_title:
            break
    names = pl.Series([cell.strip() for cell in rows[i] if cell and cell.strip()])
    if names.str.contains(ANY_NUMBER).all():
        raise DataError(f"{file} has numbers where its column names should be, in row {i + 1}. {_NO_HEADER}")
    return i


def named(file: str, header: Sequence[str | None], cells: pl.DataFrame) -> dict[str, str]:
    """The name of each column of cells that is not empty."""
    names = {}
    for position, (column, text) in enumerate(zip(cells, header), 1):
        if name := " ".join((text or "").split()):
            names[column.name] = name
        elif (column.str.strip_chars() != "").any():
            if names:
                raise DataError(f"Column {position} of {file} holds values but has no name. {_NO_HEADER}")
            names[column.name] = "index"  # as pandas and R write their row names
    if repeated := [name for name, uses in Counter(names.values()).items() if uses > 1]:
        raise DataError(f"{file} has several columns called {listed(repeated)}. Give each its own name.")
    return names


def data_rows(file: str, cells: pl.DataFrame, options: Options, is_last: bool = True) -> pl.Series:
    """Which rows hold data. Blank ones do not; a repeated header, a total or a footnote is refused."""
    blank = pl.int_range(cells.height, eager=True)
    for column in cells:
        blank = blank.filter(column.gather(blank).str.strip_chars().fill_null("") == "")
    keep = pl.repeat(True, cells.height, eager=True).scatter(blank, False)
    if cells.width > 1 and options.verbatim is None:
        first, second = cells.get_columns()[:2]
        if ((first == first.name) & (second == second.name)).any():
            raise DataError(f"{file} repeats its column names among the data. Delete the repeated rows.")
        if is_last:
            _check_last_row(file, cells, keep.arg_true().tail(HEAD_ROWS))
    return keep


def _check_last_row(file: str, cells: pl.DataFrame, rows: pl.Series) -> None:
    if len(rows) < 3:
        return
    first, *rest = [(cell or "").strip() for cell in cells.row(rows[-1])]
    above = cells.to_series().gather(rows[:-1]).str.strip_chars()
    if first in MISSING or (above == first).any() or re.match(ANY_NUMBER, first):
        return
    is_total = first.casefold().rstrip(":") in ("total", "totals", "grand total", "sum")
    is_unlike = above.str.contains(ANY_NUMBER).all() or (": " in first and not above.str.contains(":").any())
    if is_total or (not any(rest) and (is_unlike or rows[-1] - rows[-2] > 1 == rows[-2] - rows[-3])):
        raise DataError(
            f"The last row of {file} starts with {first[:40]!r}, so it is a total or a note and not a case. "
            "Delete what stands below the data."
        )
