"""Excel and CSV: one number in each cell, unrounded."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

lazy from xlsxwriter import Workbook

from ogive.tables.layout import Cell, Column, Layout, Number, Row, numbers_in, text_of

_PLAIN_NUMBER = re.compile(r"[+-]?[\d.]+")


def _filled_down(layout: Layout) -> Iterator[Row]:
    """A page leaves out the keys that repeat the row above, but rows that may be sorted need them."""
    above: Sequence[Cell] = ()
    for row in layout.body:
        if row.kind == "data" and above:
            blank = next((j for j in range(layout.stubs) if text_of(row.cells[j])), 0)
            row = row._replace(cells=[*above[:blank], *row.cells[blank:]])
        above = row.cells if row.kind == "data" else ()
        yield row


def _spread(layout: Layout, stars_apart: bool = False) -> Layout:
    """The layout with a column for each number, and for the stars if they cannot ride on its format."""
    rows = [row for row in layout.rows if row.kind == "data"]
    columns: list[Column] = []
    shapes = []
    for j, column in enumerate(layout.columns):
        found = [numbers_in(row.cells[j]) for row in rows] if column.numbers else []
        count = max(map(len, found), default=0)
        starred = stars_apart and any(numbers and numbers[0].stars for numbers in found)
        shapes.append((count, starred))
        if count <= 1:
            columns.append(column)
        else:
            # "Log odds (SE)" adds nothing to the names of its own numbers.
            own = "" if any(name in column.heading for name in column.numbers) else column.heading
            bounds = [name.removeprefix(column.heading + ", ") for name in column.numbers[:count]]
            span = ": ".join(filter(None, (column.span, own)))
            columns += [Column(name[:1].upper() + name[1:], span, (name,)) for name in bounds]
        if starred:
            columns.append(Column("Stars", columns[-1].span or column.heading))

    def spread(row: Row) -> Row:
        if row.kind != "data":
            return row
        cells: list[Cell] = []
        for cell, (count, starred) in zip(row.cells, shapes):
            numbers = numbers_in(cell) if count > 1 or starred else []
            own: list[Cell] = [(number,) for number in numbers] if len(numbers) > 1 else [cell]
            cells += own + [()] * (count - len(own))
            cells += [(numbers[0].stars,) if numbers else ()] if starred else []
        return row._replace(cells=cells)

    body, footer = list(map(spread, _filled_down(layout))), list(map(spread, layout.footer))
    return replace(layout, columns=columns, body=body, footer=footer)


def render_csv(layout: Layout) -> bytes:
    """The headings come first, so that a program can read the file; the title goes with the notes."""
    out = io.StringIO(newline="")
    writer = csv.writer(out)
    parts = [_spread(part, stars_apart=True) for part in layout.with_parts()]
    width = max(1, *(len(part.columns) for part in parts))
    for k, part in enumerate(parts):
        writer.writerows(fields + [""] * (width - len(fields)) for fields in _csv_rows(part, main=k == 0))
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes a local code page


def _csv_rows(layout: Layout, main: bool) -> Iterator[list[Any]]:
    if not main:
        yield from ([], [_inert(layout.title)])
    if layout.body:
        yield [_inert(layout.flat_heading(j)) for j in range(len(layout.columns))]
    for row in layout.rows:
        yield [found[0].value if (found := numbers_in(cell)) else _inert(text_of(cell)) for cell in row.cells]
    beneath = [[_inert(text)] for text in (layout.title * main, *layout.paragraphs) if text]
    yield from [[], *beneath] if beneath and layout.body else beneath


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, even in quotation marks."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) and not _PLAIN_NUMBER.fullmatch(text)
    return "'" + text if risky else text


def render_excel(layout: Layout) -> bytes:
    """A sheet for the table, and one for each of its parts."""
    out = io.BytesIO()
    with Workbook(out, {"in_memory": True}) as book:
        look = cache(lambda **properties: book.add_format({"valign": "top"} | properties))
        for k, part in enumerate(layout.with_parts()):
            _Sheet(book.add_worksheet(f"Part {k}" if k else "Table"), look, _spread(part)).fill()
    return out.getvalue()


def _literal(text: str) -> str:
    return text and '"' + text.replace('"', '"\\""') + '"'


def _number_format(cell: Cell, number: Number, before: str, after: str) -> str:
    """Excel's code to show the number as the other outputs do. An underscore leaves a character's room."""
    k, digits = cell.index(number), re.sub(r"\d", "0", number.text.lstrip("<-"))
    whole, point, fraction = digits.partition(".")
    code = "0.00E+00" if "e" in digits else ("#,##0" if "," in whole else "0") + point + fraction
    code += "%" * whole.endswith("%")
    left, right = _literal(before), _literal(number.stars + text_of(cell[k + 1 :]))
    right += "".join(f"_{character}" for character in after)
    if number.text.startswith("<"):
        return f"[{number.text}]{_literal(before + number.text)}{right};{left}{code}{right}"
    return f"{left}{code}{right};{left}-{code}{right}"


class _Sheet:
    def __init__(self, sheet: Any, look: Any, layout: Layout) -> None:
        self.sheet, self.look, self.layout = sheet, look, layout

    def fill(self) -> None:
        sheet, layout = self.sheet, self.layout
        widths = [self._width(j) for j in range(len(layout.columns))] or [80]
        for j, width in enumerate(widths):
            sheet.set_column(j, j, width)
        at = self._across(0, layout.title, widths, bold=True) if layout.title else 0
        if layout.body:
            at = self._headings(at, widths)
            sheet.freeze_panes(at, 0)
            sheet.repeat_rows(at - 1 - bool(layout.spans(range(len(widths)))), at - 1)
        rows = layout.rows
        for i, row in enumerate(rows):
            self._row(at + i, i, row, {"bottom": 1} if i + 1 in (len(layout.body), len(rows)) else {})
        at += len(rows)
        for text in layout.paragraphs:
            at = self._across(at, text, widths)
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        if sum(widths) > 100:
            sheet.set_landscape()

    def _width(self, j: int) -> int:
        lengths = (
            len(text_of(row.cells[j])) + 3 * row.indent for row in self.layout.rows if row.kind == "data"
        )
        widest = max(*lengths, *map(len, self.layout.flat_heading(j).split()), 6)
        return min(60, widest + (6 if self.layout.columns[j].numbers else 2))

    def _text(self, at: int, first: int, last: int, text: str, **look: object) -> None:
        if last > first:
            self.sheet.merge_range(at, first, at, last, "", self.look(**look))
        if text:
            # XlsxWriter takes a string that ends in </r> for its own markup.
            self.sheet.write_string(at, first, text + " " * text.endswith("</r>"), self.look(**look))
        else:
            self.sheet.write_blank(at, first, None, self.look(**look))

    def _across(self, at: int, text: str, widths: list[int], **look: object) -> int:
        self._text(at, 0, len(widths) - 1, text, text_wrap=True, **look)
        self.sheet.set_row(at, 15 * math.ceil(1.1 * len(text) / sum(widths)))  # merged cells do not grow
        return at + 1

    def _headings(self, at: int, widths: list[int]) -> int:
        look = {"text_wrap": True, "valign": "bottom"}
        spans = self.layout.spans(range(len(widths)))
        for span, run in spans:
            self._text(at, run[0], run[-1], span, align="center", top=1, bottom=int(bool(span)), **look)
        if spans:
            lines = max(math.ceil(len(span) / sum(widths[j] for j in run)) for span, run in spans)
            self.sheet.set_row(at, 15 * lines)
            at += 1
        for j, column in enumerate(self.layout.columns):
            align = "right" if column.numbers else "left"
            self._text(at, j, j, column.heading, align=align, top=int(not spans), bottom=1, **look)
        return at + 1

    def _row(self, at: int, i: int, row: Row, rule: dict[str, int]) -> None:
        for j, cell in enumerate(row.cells):
            numbers, pads = numbers_in(cell), self.layout.aligned.get((i, j))
            align = "right" if self.layout.columns[j].numbers else "left"
            if numbers and math.isfinite(numbers[0].value):
                before = text_of(cell[: cell.index(numbers[0])])
                code = _number_format(cell, numbers[0], before, pads.between) if pads else "General"
                self.sheet.write_number(
                    at, j, numbers[0].value, self.look(num_format=code, align=align, **rule)
                )
            else:
                look = {"indent": row.indent * (j == 0), "italic": row.kind == "panel", **rule}
                self._text(at, j, j, text_of(cell), align=align, text_wrap=row.kind == "data", **look)
