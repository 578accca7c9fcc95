"""From a grid of text cells, as people lay it out and type it, to named and typed columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from ogive.data.files.options import Options
from ogive.errors import DataError, listed
from ogive.variables.variable import Variable

HEAD_ROWS = 200  # the header is looked for among these
MISSING = ["", "NA", "."]
# Missing among numbers, but possibly answers among words.
_NO_NUMBER = r"(?i)^(n/a|na|nan|null|<na>|#n/a|#null!|#div/0!|#value!|\.[a-z])$"
_UNIT = r"^[$€£¥]\s?|\s?[$€£¥%]$"
_GAP = r"[ '’\u00a0\u202f]"  # between thousands, in any locale
_NUMBER = {
    decimal: rf"^[-+]?(([1-9]\d{{0,2}}(([{other}]|{_GAP})\d{{3}})+|\d+)([{decimal}]\d*)?|[{decimal}]\d+)"
    r"([eE][-+]?\d+)?$"
    for decimal, other in (".,", ",.")
}
_ANY_NUMBER = "|".join(_NUMBER.values())
_TIMES = ["%Y-%m-%d", *(f"%Y-%m-%d{gap}%H:%M{rest}" for gap in " T" for rest in (":%S%.f", ""))]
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
    if names.str.contains(_ANY_NUMBER).all():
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


def data_rows(file: str, cells: pl.DataFrame, options: Options) -> pl.Series:
    """Which rows hold data. Blank ones do not; a repeated header, a total or a footnote is refused."""
    blank = pl.int_range(cells.height, eager=True)
    for column in cells:
        blank = blank.filter(column.gather(blank).str.strip_chars().fill_null("") == "")
    keep = pl.repeat(True, cells.height, eager=True).scatter(blank, False)
    if cells.width > 1 and options.verbatim is None:
        first, second = cells.get_columns()[:2]
        if ((first == first.name) & (second == second.name)).any():
            raise DataError(f"{file} repeats its column names among the data. Delete the repeated rows.")
        _check_last_row(file, cells, keep.arg_true().tail(HEAD_ROWS))
    return keep


def _check_last_row(file: str, cells: pl.DataFrame, rows: pl.Series) -> None:
    if len(rows) < 3:
        return
    first, *rest = [(cell or "").strip() for cell in cells.row(rows[-1])]
    above = cells.to_series().gather(rows[:-1]).str.strip_chars()
    if first in MISSING or (above == first).any() or re.match(_ANY_NUMBER, first):
        return
    is_total = first.casefold().rstrip(":") in ("total", "totals", "grand total", "sum")
    is_unlike = above.str.contains(_ANY_NUMBER).all() or (": " in first and not above.str.contains(":").any())
    if is_total or (not any(rest) and (is_unlike or rows[-1] - rows[-2] > 1 == rows[-2] - rows[-3])):
        raise DataError(
            f"The last row of {file} starts with {first[:40]!r}, so it is a total or a note and not a case. "
            "Delete what stands below the data."
        )


@dataclass(frozen=True)
class _Written:
    """A column of numbers whose marks are not all plain, with the decimal marks that could be its own."""

    text: pl.Series
    decimals: str
    unit: str

    def numbers(self, decimal: str) -> pl.Series:
        text = self.text.str.replace_all(f"[{'.,'.replace(decimal, '')}]|{_GAP}", "").str.replace(",", ".")
        whole = text.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64)

    def example(self) -> str | None:
        return next(iter(self.text.filter(self.text.str.contains("[.,]")).head(1)), None)


def typed(
    file: str, cells: pl.DataFrame, options: Options, separator: str = ""
) -> tuple[pl.DataFrame, dict[str, Variable]]:
    """Type each column from all its rows."""
    verbatim = options.verbatim or ()
    read = {
        column.name: _null_if_missing(column).str.strip_prefix("'")
        if column.name in verbatim
        else _read(column)
        for column in cells
    }
    written = {name: item for name, item in read.items() if isinstance(item, _Written)}
    columns = {name: item for name, item in read.items() if isinstance(item, pl.Series)}
    variables = {name: v for name, item in columns.items() if name not in verbatim and (v := _stray(item))}
    for name, item in written.items():
        mark = _decimal_mark(file, name, written, options.decimal, separator)
        columns[name] = item.numbers(mark)
        if item.unit:
            variables[name] = Variable(name, label=f"{name} ({item.unit})")
    return pl.DataFrame([columns[name] for name in read]), variables


def _decimal_mark(
    file: str, name: str, written: Mapping[str, _Written], decimal: str | None, separator: str
) -> str:
    """12,5 can be read one way only. 1,250 follows the file's other columns, or else its separator."""
    own = written[name]
    if len(own.decimals) == 1 or not (example := own.example()):
        return own.decimals[0]
    if decimal:
        return decimal
    shown = {item.decimals for item in written.values() if len(item.decimals) == 1}
    if len(shown) == 1:
        return shown.pop()
    usual = "," if separator == ";" else "."
    if usual in example:
        return usual
    raise DataError(
        f"{name} in {file} holds numbers such as {example}, where the mark could stand before decimals or "
        f'between thousands. Name the decimal mark: og.read({file!r}, decimal=".") or decimal=",".'
    )


def _null_if_missing(text: pl.Series) -> pl.Series:
    return _null_where(text, text.is_in(MISSING))


def _null_where(text: pl.Series, where: pl.Series) -> pl.Series:
    return text.set(where.fill_null(False), None) if where.any() else text


def _read(cells: pl.Series) -> pl.Series | _Written:
    text = _null_if_missing(cells.str.strip_chars())
    if text.null_count() == len(text):
        return text.cast(pl.Float64)
    # The first values rule out most readings at no cost, but only all of them confirm one.
    sample = text.drop_nulls().head(HEAD_ROWS)
    for reading in (_whole_numbers, _numbers, _truths, _times):
        if reading(sample) is not None and (found := reading(text)) is not None:
            # Leading zeros make an id, whose meaning would change as a number.
            is_id = reading in (_whole_numbers, _numbers) and text.str.contains(r"^0\d+$").any()
            return text if is_id else found
    return text


def _whole_numbers(text: pl.Series) -> pl.Series | None:
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else None


def _numbers(text: pl.Series) -> pl.Series | _Written | None:
    unit = ""
    if text.cast(pl.Float64, strict=False).is_nan().fill_null(True).sum() > text.null_count():
        text = _null_where(text, text.str.contains(_NO_NUMBER)).str.replace("−", "-")
        text = text.str.replace(r"^-([$€£¥])", "${1}-")
        units = text.drop_nulls().str.extract(f"({_UNIT})").str.strip_chars().unique()
        if len(units) == 1 and units[0]:
            unit, text = units[0], text.str.replace(_UNIT, "")
    finite = _null_where(text, text.is_in(["inf", "-inf", "Inf", "-Inf"]))
    decimals = "".join(mark for mark, pattern in _NUMBER.items() if finite.str.contains(pattern).all())
    # A whole number too long for 64 bits is an id, and a float would change its last digits.
    if not decimals or (text.str.contains(r"^\d{16,}$").any() and _whole_numbers(text) is None):
        return None
    return _Written(text, decimals, unit)


def _truths(text: pl.Series) -> pl.Series | None:
    lower = text.str.to_lowercase()
    return lower == "true" if lower.is_in(["true", "false"]).all() else None


def _times(text: pl.Series) -> pl.Series | None:
    """ISO 8601 only: 01/02/2024 could be either of two days, and stays text."""
    if not text.str.contains(r"^\d{4}-\d\d-\d\d").all():
        return None
    for layout in _TIMES:
        times = text.str.to_datetime(layout, time_unit="us", strict=False)
        if times.null_count() == text.null_count():
            return times.dt.date() if (times == times.dt.truncate("1d")).all() else times
    return None


def _stray(column: pl.Series) -> Variable | None:
    """Amounts that a few words have made text must not pass for a factor with hundreds of levels."""
    if column.dtype != pl.String or not column.str.contains(r"^[-+]?\d").any():
        return None
    values = column.drop_nulls()
    is_number = values.str.contains(_ANY_NUMBER)
    numbers, words = values.filter(is_number), values.filter(~is_number)
    if not 0 < len(words) < len(numbers) or numbers.n_unique() <= 10 or numbers.str.contains(r"^0\d+$").any():
        return None
    stray = tuple(words.unique(maintain_order=True).head(20))
    return replace(Variable.of_type(column.name, column.dtype), kind="unclear", stray=stray)


def escaped(column: pl.Series, formulas: bool) -> pl.Series | None:
    """Text guarded by apostrophes, if it would be read as something else, or a spreadsheet would run it."""
    risky = column.is_in(MISSING[1:])
    if formulas:
        risky |= column.str.contains(r"^[=+\-@\t\r]")
    again = _read(column)
    if not risky.any() and isinstance(again, pl.Series) and again.equals(column, check_dtypes=True):
        return None
    risky |= column.str.contains(r"^['\s]")
    return ("'" + column).zip_with(risky.fill_null(False), column).alias(column.name)
