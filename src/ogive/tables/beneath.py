"""What is written beneath a table: single figures, a test, reasons and footnotes."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from ogive.tables.layout import FOOTNOTE_MARKS, Cell, Number, printable, text_of
from ogive.tables.naming import Naming
from ogive.tables.outline import Line
from ogive.tables.rounding import is_missing, single
lazy from ogive.tables.table import Table

TEST = ("statistic", "df", "df_denominator", "p_value")
_MOST_REASONS = 10


class Statistics:
    """A table's single figures, as cells or in words."""

    def __init__(self, table: Table) -> None:
        self.table, self.naming = table, Naming(table)

    def cell(self, name: str, value: Any) -> Cell:
        if is_missing(value):
            return ()
        if isinstance(value, Real) and not isinstance(value, bool):
            return (
                single(name, int(value) if isinstance(value, Integral) else float(value), self.table.style),
            )
        if isinstance(value, Mapping):
            return (", ".join(f"{printable(k)} {text_of(self.cell(name, v))}" for k, v in value.items()),)
        if isinstance(value, list | tuple):
            return (", ".join(text_of(self.cell(name, item)) for item in value),)
        return (self.naming.value(name, value),)

    def figure(self, name: str, value: Any, heading: str | None = None) -> str:
        cell = self.cell(name, value)
        text = text_of(cell)
        sign = ": " if not isinstance(cell[0], Number) else " < " if text.startswith("<") else " = "
        return (
            f"{heading or self.naming.heading(name)}{sign}{text.removeprefix('<') if '<' in sign else text}"
        )

    def test(self, shown: Collection[str]) -> str:
        """As in "F(4, 30) = 2.27, p = 0.085"."""
        stats = self.table.stats
        dfs = [text_of(self.cell("df", stats.get(name))).replace(",", "") for name in TEST[1:3]]
        dfs = [df for df in dfs if df]
        symbol = ("Statistic", "χ²", "F")[len(dfs)]
        # A label may name the rows' own statistic, and not this one.
        label = self.table.labels.columns.get("statistic")
        of_rows = "statistic" in shown or (label in ("z", "t") and "statistic" in self.table.frame.schema)
        if label and not of_rows:
            symbol = self.naming.heading("statistic")
        text = self.figure("statistic", stats["statistic"], symbol + (f"({', '.join(dfs)})" if dfs else ""))
        return text if is_missing(stats["p_value"]) else f"{text}, {self.figure('p_value', stats['p_value'])}"


def reasons(table: Table, lines: Sequence[Line]) -> list[str]:
    """Why rows have no estimate: each reason once, after the rows that it holds for."""
    if "note" not in table.frame.schema or "note" in table.keys:
        return []
    naming = Naming(table)
    rows: dict[str, dict[str, None]] = {}
    for line in lines:
        for record in line.records.values():
            if record["note"]:
                keys = [k for k in table.keys if (k, record[k]) != ("equation", "main")]
                name = ", ".join(filter(None, (naming.value(key, record[key]) for key in keys)))
                rows.setdefault(record["note"], {})[name] = None
    notes = []
    for reason, named in rows.items():
        names = [name for name in named if name]
        where = "; ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")
        notes.append(f"{where}{': ' if where else ''}{reason.rstrip('.')}.")
    more = len(notes) - _MOST_REASONS
    return notes[:_MOST_REASONS] + [f"{more:,} more reasons are in the column note of .frame."] * (more > 0)


def footnotes(table: Table) -> tuple[dict[Any, str], list[str]]:
    """Each column's marks, and the marked notes. Notes of the same columns share a mark."""
    shared: dict[tuple[str, ...], list[str]] = {}
    for text, columns in table.footnotes.items():
        shared.setdefault(tuple(columns), []).append(text)
    marks: dict[Any, str] = {}
    notes, letters = [], list(FOOTNOTE_MARKS)
    for k, (columns, texts) in enumerate(shared.items()):
        if table.across != "model":  # no column is there to bear a mark
            names = ", ".join(Naming(table).value("model", column) for column in columns)
            notes.append(f"{names}: {' '.join(texts)}")
            continue
        mark = letters[k] if k < len(letters) else f" [{k + 1}]"
        marks |= {column: marks.get(column, "") + mark for column in columns}
        notes.append(f"{mark.strip()}\N{NO-BREAK SPACE}{' '.join(texts)}")
    return marks, notes
