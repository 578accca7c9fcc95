"""From a Table to its Layout."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import zip_longest
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from ogive.sources import journal
from ogive.tables.beneath import TEST, Statistics, footnotes, reasons
from ogive.tables.layout import Cell, Column, Layout, Number, Row, printable
from ogive.tables.naming import Naming
from ogive.tables.outline import Line, outline
from ogive.tables.rounding import Record, Rounding, is_missing
from ogive.tables.style import USUAL_STARS, Slot, Template, read_cell
lazy from ogive.tables.table import Table

# The columns that one cell of "estimate (error)" with stars stands for.
_INFERENCE = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high", "df", "fmi", "deff")
_WITH_ERROR = "{estimate} ({std_error})"
_NOT_ESTIMATED = "—"


class _Field(NamedTuple):
    """One printed column, before it is repeated for each value of `across`."""

    heading: str
    patterns: Sequence[Sequence[Template]]  # alternatives, each with a template for each line

    @property
    def names(self) -> list[str]:
        return [name for lines in self.patterns for name in _names(lines)]

    def lines(self, record: Record) -> Sequence[Template]:
        """The first pattern for which the record has every number, else its first number."""
        if len(self.patterns) == 1:
            return self.patterns[0]
        return min(self.patterns, key=lambda lines: _lacking(record, _names(lines)))


def _names(lines: Sequence[Template]) -> list[str]:
    return [piece.name for line in lines for piece in line if isinstance(piece, Slot)]


def _lacking(record: Record, names: Sequence[str]) -> tuple[bool, bool]:
    return is_missing(record[names[0]]), any(is_missing(record[name]) for name in names)


def numeric_columns(table: Table) -> list[str]:
    return [name for name, kind in table.frame.schema.items() if kind.is_numeric() or kind == pl.Null]


def _as_printed(table: Table) -> Table:
    with journal.listening(None):
        return table if table.printed is None else replace(table, frame=table.printed, printed=None)


def _footer(table: Table) -> list[str]:
    return list(table.stats if table.footer is None else table.footer)


def _parts(table: Table) -> list[Table]:
    """The parts, less the title, notes and statistics that the table above them has given."""
    given = [(name, table.stats.get(name)) for name in _footer(table) if name not in TEST]
    with journal.listening(None):
        return [
            replace(
                part,
                title=part.title.removesuffix(f": {table.title}"),
                notes=[note for note in part.notes if note not in table.notes],
                footer=[name for name in _footer(part) if (name, part.stats.get(name)) not in given],
            )
            for part in table.parts.values()
        ]


def compose(table: Table) -> Layout:
    return _Composer(_as_printed(table), [compose(part) for part in _parts(table)]).layout()


def abridged(table: Table) -> Layout:
    """The layout for a screen, with only the start of a very long table."""
    table = _as_printed(table)
    names = [key for key in table.keys if key != table.across]
    most, kept = (1000, 50) if "term" in names or "variable" in names else (200, 20)
    frame, height = table.frame, table.frame.height
    if table.across and names:
        rows = frame.select(names).unique(maintain_order=True)
        height = rows.height
        frame = frame.join(rows.head(kept), on=names, how="semi", nulls_equal=True, maintain_order="left")
    else:
        frame = frame.head(kept)
    if height > most and table.style.keep is None:
        note = f"The first {kept} of {height:,} rows. Use .frame or .save() for them all."
        with journal.listening(None):
            table = replace(table, frame=frame, notes=[note, *table.notes])
    return _Composer(table, [abridged(part) for part in _parts(table)]).layout()


class _Composer:
    def __init__(self, table: Table, parts: Sequence[Layout]) -> None:
        self.parts = parts
        self.table, self.naming, self.outline = table, Naming(table), outline(table)
        self.numeric = numeric_columns(table)
        shown = table.frame.columns if table.shown is None else table.shown
        hidden = (*table.keys, table.across, "note")
        self.shown = [name for name in shown if name in table.frame.schema and name not in hidden]
        self.cell = table.style.cell
        if self.cell is None and table.across and {"estimate", "std_error"} <= set(self.shown):
            self.cell = _WITH_ERROR
        self.stars = table.style.stars
        if self.stars is None:
            self.stars = USUAL_STARS if table.across and self.cell and "p_value" in self.shown else {}
        self.starred = False
        self.marks, self.footnotes = footnotes(table)
        self.statistics = Statistics(table)

    def layout(self) -> Layout:
        table, naming, across = self.table, self.naming, self.outline.across
        records = {c: [line.records[c] for line in self.outline.lines if c in line.records] for c in across}
        rounding = {c: Rounding(records[c], self.numeric, table.style) for c in across}
        fields = self._fields()
        placed = [
            (c, field)
            for c in across
            for field in fields
            if field.names[0] == "estimate"
            or any(r[_names(field.lines(r))[0]] is not None for r in records[c])
        ]
        columns = [Column(naming.heading(key)) for key in self.outline.keys]
        columns += [self._column(c, field, alone=len(fields) == 1) for c, field in placed]
        body = [row for line in self.outline.lines for row in self._rows(line, placed, rounding)]
        footer, findings = self._stats([c for c, _ in placed])
        return Layout(
            title=printable(table.title),
            columns=columns if body else [],
            stubs=len(self.outline.keys) if body else 0,
            body=body,
            footer=footer,
            findings=findings,
            notes=[
                printable(note)
                for note in (self._cell_note(), *table.notes, *reasons(table, self.outline.lines))
                if note
            ],
            footnotes=[printable(note) for note in self.footnotes],
            legend=self._legend(),
            parts=self.parts,
            narrower=self._stacked if self.cell == _WITH_ERROR and table.style.cell is None else None,
        )

    def _stacked(self) -> Layout:
        stacked = copy(self)
        stacked.cell = _WITH_ERROR.replace(" ", "\n")
        return stacked.layout()

    def _fields(self) -> list[_Field]:
        fields, names = [], list(self.shown)
        if self.cell is not None:
            field = _Field("", read_cell(self.cell, self.numeric))
            fields.append(field._replace(heading=self._described(field.patterns)))
            replaced = {*field.names, *(_INFERENCE if "estimate" in field.names else ())}
            names = [name for name in names if name not in replaced]
        for name in names:
            stem, _, end = name.rpartition("_")
            low, high = f"{stem}_low", f"{stem}_high"
            if end not in ("low", "high") or not {low, high} <= set(names) & set(self.numeric):
                fields.append(_Field(self.naming.heading(name), [[(Slot(name),)]]))
            elif end == "low":
                fields.append(_Field(self.naming.interval(stem), [[("[", Slot(low), ", ", Slot(high), "]")]]))
        return fields

    def _described(self, patterns: Sequence[Sequence[Template]]) -> str:
        """A cell's pattern in words: "Log odds (SE)"."""

        def worded(piece: str | Slot) -> str:
            if isinstance(piece, str):
                return piece
            usual = piece.name == "proportion" and piece.name not in self.table.labels.columns
            return "%" if usual and piece.spec.endswith("%") else f"{{{piece.name}}}"

        text = " or ".join(" ".join("".join(map(worded, line)) for line in lines) for lines in patterns)
        text = text.replace("{conf_low}, {conf_high}", self.naming.interval("conf"))
        for name in self.numeric:
            text = text.replace(f"{{{name}}}", self._number_heading(name))
        return printable(text)

    def _number_heading(self, name: str) -> str:
        stem, _, end = name.rpartition("_")
        bound = {"low": "lower", "high": "upper"}.get(end)
        return f"{self.naming.interval(stem)}, {bound}" if bound else self.naming.heading(name)

    def _column(self, across: Any, field: _Field, alone: bool) -> Column:
        places = zip_longest(*map(_names, field.patterns))
        headings = (
            [self._number_heading(name) for name in place if name in self.numeric] for place in places
        )
        numbers = tuple(" or ".join(dict.fromkeys(heading)) for heading in headings if heading)
        if self.table.across is None:
            return Column(field.heading, numbers=numbers)
        value, mark = self.naming.value(self.table.across, across), self.marks.get(across, "")
        if not alone:
            return Column(field.heading, self.naming.setting(self.table.across, across) + mark, numbers)
        plain = self.naming.setting(self.table.across, across) == value
        return Column(value + mark, "" if plain else self.naming.heading(self.table.across), numbers)

    def _rows(
        self, line: Line, placed: Sequence[tuple[Any, _Field]], rounding: Mapping[Any, Rounding]
    ) -> list[Row]:
        stub: list[Cell] = [(text,) for text in line.stub]
        if line.kind != "data":
            return [Row(stub, line.kind)]
        named = next(iter(line.records.values()), {})
        for j, key in enumerate(self.outline.keys):
            if key in self.numeric and line.stub[j] and not is_missing(named.get(key)):
                stub[j] = (Number(named[key], line.stub[j]),)
        rows = []
        for k in range(max((len(lines) for _, field in placed for lines in field.patterns), default=1)):
            cells: list[Cell] = []
            for position, (c, field) in enumerate(placed):
                record, first = line.records.get(c), position == 0 or placed[position - 1][0] != c
                if c in line.reference and (first or field.names[0] in _INFERENCE):
                    cells.append(("ref.",) if first and not k else ())
                elif record is None or k >= len(lines := field.lines(record)):
                    cells.append(())
                else:
                    stars = self._stars(c, record) if not k and field.names[0] == "estimate" else ""
                    cells.append(self._cell(lines[k], record, rounding[c], stars))
            if not k or any(cells):
                rows.append(Row([()] * len(stub) + cells if k else stub + cells, indent=line.indent))
        return rows

    def _stars(self, across: Any, record: Record) -> str:
        p = record.get("p_value")
        if not self.stars or p is None or across in self.table.style.untested:
            return ""
        self.starred = True
        return printable(next((mark for limit, mark in reversed(list(self.stars.items())) if p < limit), ""))

    def _cell(self, template: Template, record: Record, rounding: Rounding, stars: str) -> Cell:
        slots = [piece for piece in template if isinstance(piece, Slot)]
        first = slots[0]
        if is_missing(record[first.name]):
            return (_NOT_ESTIMATED,) if first.name == "estimate" else ()
        if first.name not in self.numeric:
            return (self.naming.value(first.name, record[first.name]),)
        if first.name == "value" and "stat" in self.table.keys:  # each row has its own units
            return self.statistics.cell(record["stat"], record["value"])
        if any(is_missing(record[slot.name]) for slot in slots):
            template = (first,)
        lead = rounding.number(record, *first)._replace(stars=stars)
        return tuple(
            printable(p) if isinstance(p, str) else lead if p is first else rounding.number(record, *p)
            for p in template
        )

    def _stats(self, placed: Sequence[Any]) -> tuple[list[Row], list[str]]:
        """A model's statistics as rows under its column; any others, and a test, as lines of text."""
        table, stubs = self.table, len(self.outline.keys)
        stats = {name: table.stats[name] for name in _footer(table) if not is_missing(table.stats.get(name))}
        findings = []
        if isinstance(stats.get("statistic"), Real) and "p_value" in table.stats:
            findings.append(self.statistics.test(self.shown))
            stats = {name: value for name, value in stats.items() if name not in TEST}
        rows, figures = [], []
        starts = {c: placed.index(c) for c in placed} if stubs and self.outline.lines else {}
        of_model = starts and self.outline.keys[0] == "term" and self.shown[0] == "estimate"
        of_model = of_model and table.across in (None, "equation")
        for name, value in stats.items():
            if of_model and isinstance(value, Real):
                value = {placed[0]: value}
            if isinstance(value, Mapping) and value and value.keys() <= starts.keys():
                cells: list[Cell] = [(self.naming.heading(name),), *[()] * (stubs - 1 + len(placed))]
                for c, own in value.items():
                    cells[stubs + starts[c]] = self.statistics.cell(name, own)
                rows.append(Row(cells))
            else:
                figures.append(self.statistics.figure(name, value))
        return rows, findings + (["; ".join(figures)] if figures else [])

    def _cell_note(self) -> str:
        """Where the columns are headed by models or outcomes, only a note can say what a cell holds."""
        if not (self.table.across and self.cell):
            return ""
        if self.cell.replace("\n", " ") == _WITH_ERROR:
            what = self.naming.heading("estimate")
            lead = "Standard" if what in ("Estimate", "Coefficient") else f"{what}, with standard"
            return f"{lead} errors in parentheses."
        return f"Cells: {self._described(read_cell(self.cell, self.numeric))}."

    def _legend(self) -> str:
        marks = self.stars if self.starred and self.stars else {}
        return printable(
            ", ".join(f"{mark} p < {limit:g}" for limit, mark in marks.items()) + "." * bool(marks)
        )
