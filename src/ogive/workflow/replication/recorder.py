"""Listens to the journal while a script runs, and keeps what belongs in its record."""

import hashlib
import sys
import time
import weakref
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import polars as pl

from ogive.data.files.metadata import digest
from ogive.sources.journal import Entry
from ogive.tables.figures import every_row, figures, plain
from ogive.tables.table import Table
from ogive.workflow.replication.paths import shown
from ogive.workflow.report import Report

# A longer table that names none of its rows is taken to have a row for each respondent.
_MOST_UNNAMED_ROWS = 30
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


class Recorder:
    """The inputs, steps, seeds, tables and reports of one run."""

    def __init__(self, script: Path) -> None:
        self.script, self.working, self.started = script, Path.cwd().resolve(), time.time()
        time.sleep(0.02)  # the clock that dates files lags by a tick, and `read` compares the two
        self.inputs: list[dict[str, Any]] = []
        self.steps: list[dict[str, Any]] = []
        self.seeds: list[dict[str, Any]] = []
        self.tables: list[dict[str, Any]] = []
        self.reports: list[Report] = []
        self._files: set[Path] = set()  # those already listed, and those that the script wrote
        self._latest: tuple[FrameType | None, int | None, Table] | None = None
        self._kept: dict[int, tuple[weakref.ref[pl.DataFrame], dict[str, Any]]] = {}

    def append(self, entry: Entry) -> None:
        kind, facts = entry
        call, line = self._caller()
        if kind == "table":
            # A tool builds its result from tables that the analyst never sees. The last is the result.
            if self._latest and self._latest[0] is not call:
                self._settle()
            self._latest = (call, line, facts["table"])
        elif kind == "file":
            self.read(Path(facts["path"]))
        elif kind == "write":
            self._files.add(Path(facts["path"]).resolve())
        elif kind == "report":
            self.reports.append(facts["report"])
        elif kind in ("rows", "seed"):
            noted, fact = self.steps if kind == "rows" else self.seeds, {"line": line, **plain(facts)}
            if fact not in noted[-50:]:  # refits and imputations repeat a step
                noted.append(fact)

    def _caller(self) -> tuple[FrameType | None, int | None]:
        """The script's own call into Ogive, and the line of the script that it came from."""
        call, line = None, None
        frame: FrameType | None = sys._getframe(1)
        while frame and (module := str(frame.f_globals.get("__name__"))) != "runpy":
            if module.startswith("ogive."):
                call = frame
            elif line is None and frame.f_code.co_filename == str(self.script):
                line = frame.f_lineno
            frame = frame.f_back
        return call, line

    def read(self, path: Path) -> None:
        """List a file among the inputs, unless this run made it: its bytes may hold the time."""
        real = path.resolve()
        if real not in self._files and not self.started <= real.stat().st_mtime <= time.time():
            self._files.add(real)
            self.inputs.append({"path": shown(path, self.working), "sha256": digest(real)})

    def _settle(self) -> None:
        if self._latest:
            self._keep(self._latest[2], self._latest[1])
        self._latest = None

    def _keep(self, table: Table, line: int | None) -> dict[str, Any]:
        """A table's entry in the record. A formatted copy shares its frame, and so its entry."""
        frame, entry = self._kept.get(id(table.frame), (lambda: None, {}))
        if frame() is not table.frame:
            entry = {"line": line, **figures(table, _without_respondents)}
            self.tables.append(entry)
            for name, part in table.parts.items():
                self._kept[id(part.frame)] = (weakref.ref(part.frame), entry["parts"][name])
            self._kept[id(table.frame)] = (weakref.ref(table.frame), entry)
        return entry

    def finish(self) -> None:
        """Give each table of a report its number there, so that a reader can find it in the record."""
        self._settle()
        self.reports = [report for report in self.reports if report.items]
        for k, report in enumerate(self.reports, 1):
            tables = [(table, caption) for table, caption in report.items if isinstance(table, Table)]
            for number, (table, caption) in enumerate(tables, 1):
                entry = self._keep(table, None)
                entry.setdefault("exhibit", f"Table {number} of {report_name(k)}")
                entry["title"] = entry["title"] or caption


def report_name(k: int) -> str:
    return "report" if k == 1 else f"report-{k}"


def _without_respondents(table: Table) -> dict[str, Any]:
    if not table.personal and (table.keys or table.frame.height <= _MOST_UNNAMED_ROWS):
        return every_row(table)
    return {"height": table.frame.height, "columns": {c.name: _summary(c) for c in table.frame}}


def _summary(column: pl.Series) -> dict[str, Any]:
    """Figures that change if any value does. A hash of floats would differ from machine to machine."""
    if not column.dtype.is_float():
        return {"sha256": hashlib.sha256(repr(column.to_list()).encode()).hexdigest()}
    values = column.cast(pl.Float64).to_numpy()
    rows = np.flatnonzero(np.isfinite(values))
    size = float(np.abs(values[rows]).sum())
    # The weights never repeat, so order and signs count. The size keeps rounding error relative.
    weighted = 2 * size + float(values[rows] @ np.cos(_GOLDEN_ANGLE * rows))
    return {"n": len(rows), "sum_of_sizes": size, "checksum": weighted}
