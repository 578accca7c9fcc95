"""Reading .csv and .tsv files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ogive.data.files import cells
from ogive.data.files.options import Options
from ogive.data.files.reading_errors import undecodable
from ogive.data.files.readings import typed
from ogive.errors import DataError
from ogive.variables.variable import Variable

_SEPARATORS = "\t;,|"  # where they fit equally, the one that is rarest inside values comes first
_HEAD = 1 << 22  # characters in which the layout is looked for


@dataclass(frozen=True)
class Layout:
    """Where a text file's table starts, and what separates its cells."""

    separator: str
    header: Sequence[str]
    lines: int  # those before the data, the header's included

    @staticmethod
    def of(file: str, start: str) -> Layout:
        """Found from the start of the file."""
        stated = re.match(r'"?sep=(.)"?\r?\n', start)  # Excel's own hint
        start = start[stated.end() :] if stated else start
        heads = {mark: _first_rows(start, mark) for mark in (stated[1] if stated else _SEPARATORS)}
        separator = max(heads, key=lambda mark: _fit([row for row, _ in heads[mark]]))
        rows = [row for row, _ in heads[separator]]
        if _is_one_column(rows, separator):
            separator = ";" if separator == "," else "\t"
            rows = [row for row, _ in heads[separator]]
        header, line = heads[separator][cells.header_row(file, rows)]
        return Layout(separator, header, line + bool(stated))


def separator_of(path: Path) -> str:
    """The one that Ogive writes."""
    return "\t" if path.suffix.lower() == ".tsv" else ","


def _first_rows(text: str, separator: str) -> list[tuple[list[str], int]]:
    """Each with the line on which it ends."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for row in islice(reader, cells.HEAD_ROWS):
            rows.append((row, reader.line_num))
    except csv.Error:  # a cell longer than the csv module allows, which Polars will read
        pass
    return rows


def _fit(rows: Sequence[Sequence[str]]) -> int:
    """How many rows a separator cuts into the same number of cells."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _is_one_column(rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Whether the separator only stands inside some values, as in a single column of 12,5 and 9."""
    rows = [row for row in rows if row]
    numbers = separator == "," and all(re.fullmatch(r"[-\d]+(,\d+)?", ",".join(row)) for row in rows[1:])
    return separator in ",;" and bool(rows) and len(rows[0]) == 1 and (numbers or 2 * _fit(rows) < len(rows))


@contextmanager
def open_text(path: Path, options: Options) -> Iterator[TextIO]:
    try:
        with path.open(encoding=options.encoding or "utf-8") as file:
            yield file
    except UnicodeError as error:
        raise undecodable(path, options.encoding) from error


def skip_to_data(path: Path, file: TextIO, options: Options) -> Layout:
    """Find the layout of a file just opened, and leave it at its first row of data."""
    start = file.read(_HEAD).removeprefix("\ufeff")
    if start[:1000].count("\0") > len(start[:1000]) // 5:  # as every other byte of UTF-16 is
        raise undecodable(path, options.encoding)
    if "\0" in start:
        line = start.count("\n", 0, start.index("\0")) + 1
        raise DataError(
            f"Line {line} of {path.name} holds a NUL character, so it may be damaged. Save it again."
        )
    if options.verbatim is None:
        layout = Layout.of(path.name, start)
    else:
        separator = separator_of(path)
        layout = Layout(separator, *_first_rows(start, separator)[0])
    file.seek(0)
    for _ in range(layout.lines):
        file.readline()
    return layout


def read_text(path: Path, options: Options) -> tuple[pl.DataFrame, dict[str, Variable]]:
    with open_text(path, options) as file:
        layout = skip_to_data(path, file, options)
        grid = named_grid(path.name, file.read(), layout)
    return typed(path.name, grid.filter(cells.data_rows(path.name, grid, options)), options, layout.separator)


def named_grid(file: str, body: str, layout: Layout) -> pl.DataFrame:
    """The cells of these lines, which follow `layout.lines` others, as text."""
    grid = _grid(file, body, layout)
    names = cells.named(file, layout.header, grid)
    return pl.DataFrame({name: grid[key] for key, name in names.items()})


def _grid(file: str, body: str, layout: Layout) -> pl.DataFrame:
    width = len(layout.header)
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    # Polars is many times faster than the csv module, but pads short rows without a word and cannot say
    # where a fault is. Its result stands if every separator is accounted for.
    try:
        grid = pl.read_csv(body.encode(), has_header=False, separator=layout.separator, schema=schema)
    except pl.exceptions.PolarsError:
        return _careful_grid(file, body, layout)
    marks = body.count(layout.separator)
    if '"' in body:
        marks -= sum(int(column.str.count_matches(layout.separator, literal=True).sum()) for column in grid)
        if any(column.str.contains(r'^\s+"').any() for column in grid):
            return _careful_grid(file, body, layout)
    return grid if marks == grid.height * (width - 1) else _careful_grid(file, body, layout)


def _careful_grid(file: str, body: str, layout: Layout) -> pl.DataFrame:
    width = len(layout.header)
    named = max(j for j, name in enumerate(layout.header, 1) if name.strip())
    reader = csv.reader(io.StringIO(body), delimiter=layout.separator, skipinitialspace=True, strict=True)
    rows, line = [], layout.lines + 1
    try:
        for row in reader:
            too_many = any(cell.strip() for cell in row[width:])
            if too_many or (len(row) < named and any(cell.strip() for cell in row)):
                cause = (
                    f"A value that holds {layout.separator!r} must be in quotes."
                    if too_many
                    else "The file may be cut short, or the line may be a note. Complete it or delete it."
                )
                raise DataError(f"Line {line} of {file} has {len(row)} cells but the header {named}. {cause}")
            rows.append(row[:width] + [""] * (width - len(row)))
            line = layout.lines + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{file} has a quotation mark that is not closed where it should be, from line {line}. The file "
            'may be cut short; a quotation mark inside a quoted value must be doubled, "".'
        ) from error
    return pl.DataFrame(rows, schema=dict.fromkeys(map(str, range(width)), pl.String), orient="row")
