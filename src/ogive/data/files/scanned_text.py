"""Text files that are read a run of lines at a time, by the same rules as whole ones."""

import io
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import IO, TextIO

import polars as pl

from ogive.data.files import cells
from ogive.data.files.metadata import Metadata
from ogive.data.files.options import Options
from ogive.data.files.readings import Reading, readings, settled, variables_of
from ogive.data.files.scanned import ScannedFile
from ogive.data.files.text import Layout, named_grid, open_text, skip_to_data
from ogive.errors import DataError, listed
from ogive.sources.progress import track
from ogive.sources.source import add
from ogive.sources.threads import in_order
from ogive.variables.variable import Variable

RUN = 8 << 20  # characters
_LONGEST_VALUE = 1000  # lines: a quotation mark that stays open for longer opened no value


class Spill:
    """Parsed columns, compressed, in a temporary file that has no name: later passes do not parse again."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def put(self, key: Hashable, column: pl.Series) -> None:
        packed = io.BytesIO()
        column.to_frame().write_parquet(packed, compression="lz4", statistics=False)
        with self._lock, suppress(OSError):  # on a full disk the text is parsed again
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="ogive-", buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, io.SEEK_END)
            if self._file.write(packed.getbuffer()) == packed.tell():
                self._places[key] = start, packed.tell()

    def get(self, key: Hashable) -> pl.Series | None:
        with self._lock:
            if self._file is None or key not in self._places:
                return None
            start, size = self._places[key]
            self._file.seek(start)
            packed = self._file.read(size)
        return pl.read_parquet(packed).to_series()


@dataclass(frozen=True)
class _Run:
    start: int  # as `tell` gives it
    length: int
    layout: Layout  # with the number of lines before this run
    is_last: bool


def _runs(file: TextIO, layout: Layout) -> Iterator[tuple[_Run, str]]:
    """Runs of whole rows. There is at least one."""
    while True:
        start = file.tell()
        lines = [file.read(RUN) + file.readline()]
        quotes = lines[0].count('"')
        while quotes % 2 and len(lines) < _LONGEST_VALUE:
            lines.append(file.readline())
            quotes += lines[-1].count('"')
        text, end = "".join(lines), file.tell()
        # The last rows stay with those above them, beside which a total or a note stands out.
        rest = file.read(RUN // 4)
        if is_last := len(rest) < RUN // 4:
            text += rest
        yield _Run(start, len(text), layout, is_last), text
        if is_last:
            return
        file.seek(end)
        layout = replace(layout, lines=layout.lines + text.count("\n"))


class ScannedText(ScannedFile):
    """It is read once when it is opened, since only all of a column's values show its type."""

    def __init__(self, path: Path, name: str, options: Options, spill: Spill) -> None:
        super().__init__(path, name)
        self._spill = spill
        with self.stamp.unchanged():
            self.metadata = Metadata.beside(path)
            self._options = replace(options, verbatim=self.metadata.verbatim)
            with open_text(path, self._options) as file:
                self.layout = skip_to_data(path, file, self._options)
                judged = in_order(self._judged, _runs(file, self.layout))
                runs = list(track(judged, f"Reading {name}", path.stat().st_size // RUN + 1))
        self._runs, self.heights, found = zip(*runs)
        self.readings: dict[str, Reading] = reduce(add, found)

    def _cells(self, run: _Run, text: str) -> pl.DataFrame:
        grid = named_grid(self.name, text, run.layout)
        return grid.filter(cells.data_rows(self.name, grid, self._options, run.is_last))

    def _judged(self, item: tuple[_Run, str]) -> tuple[_Run, int, dict[str, Reading]]:
        grid = self._cells(*item)
        return item[0], grid.height, readings(grid, self._options)

    def read(self, part: int, columns: Sequence[str]) -> list[pl.Series]:
        found = {name: self._spill.get((self.name, part, name)) for name in columns}
        made = {name: column for name, column in found.items() if column is not None}
        if len(made) < len(columns):
            run = self._runs[part]
            with open_text(self.stamp.path, self._options) as file:
                file.seek(run.start)
                grid = self._cells(run, file.read(run.length))
            for name in found.keys() - made.keys():
                text = grid.get_column(
                    name, default=pl.repeat(None, grid.height, dtype=pl.String, eager=True)
                )
                made[name] = self.readings[name].values(text).alias(name)
                self._spill.put((self.name, part, name), made[name])
        return [made[name] for name in columns]


def scan_texts(paths: dict[str, Path], options: Options) -> tuple[list[ScannedText], dict[str, Variable]]:
    """The files, with each column read the same way in all of them."""
    spill = Spill()
    files = [
        ScannedText(path, name, options, spill) for name, path in track(paths.items(), "Reading the files")
    ]
    _share_date_layouts(files)
    for file in files:
        file.readings = settled(file.name, file.readings, options.decimal, file.layout.separator)
    pooled = {}
    for name in dict.fromkeys(name for file in files for name in file.readings):
        holders = [file for file in files if name in file.readings]
        pooled[name] = _pooled(name, holders)
        for file in holders:
            # Each file keeps its own decimal mark and date layout.
            if pooled[name].kind == "text" != file.readings[name].kind:
                file.readings[name] = Reading("text")
    for file in files:
        file.schema = {n: pl.Null() if r.kind == "nothing" else r.dtype for n, r in file.readings.items()}
    return files, variables_of(pooled)


def _share_date_layouts(files: Sequence[ScannedText]) -> None:
    """A file of early days, such as 01/02/2024, follows those that show which part is the month."""
    shared: dict[str, frozenset[str]] = {}
    dates = [
        (file, name, item) for file in files for name, item in file.readings.items() if item.kind == "dates"
    ]
    for _, name, item in dates:
        shared[name] = shared.get(name, item.layouts) & item.layouts
    for file, name, item in dates:
        file.readings[name] = replace(item, layouts=shared[name] or item.layouts)


def _pooled(name: str, files: Sequence[ScannedText]) -> Reading:
    """Ids have leading zeros in some files only, but words in one file and numbers in another are a fault."""
    typed = [(file.name, item) for file in files if (item := file.readings[name]).kind != "nothing"]
    others = [(file, item) for file, item in typed if item.kind != "text"]
    for file, item in typed if others else ():
        first, like = others[0]
        if item.kind == "text":
            is_id = like.kind == "numbers" and not item.census.words
            held = f"text, such as {listed(map(repr, item.census.some_words), 3)},"
            clash = not is_id and item.form is None
        else:
            held = f"{item.kind} in {item.form or 'no unit'}" if item.kind == like.kind else item.kind
            clash = item.kind != like.kind or (
                item.kind == "numbers" and len({item.form, like.form} - {None}) > 1
            )
        if clash:
            raise DataError(
                f"{name} holds {like.kind} in {first} but {held} in {file}. Correct that file, or read the "
                "files with og.read, make them alike, and pool them with og.append."
            )
    if len(others) < len(typed):
        return sum((item for _, item in typed), Reading())
    return typed[0][1] if typed else Reading()
