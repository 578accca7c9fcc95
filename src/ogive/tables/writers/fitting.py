"""Fitting a layout's columns to the width of a screen or a page."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ogive.tables.layout import Layout, Row, text_of

Measure = Callable[[str], float]
INDENT = "00"  # an indent is as wide as this
_NARROW_TEXT = "0" * 22  # a column of text is not wrapped to less, nor a heading left wider

_EMS = {
    **dict.fromkeys(" .,:;'|ijlt", 0.27),
    **dict.fromkeys("()[]frI²", 0.34),
    **dict.fromkeys("-−<>=+", 0.57),
    **dict.fromkeys("mwMW%—@", 0.86),
}


def ems(text: str) -> float:
    """The width of text in a serif face, in units of its size: a slight overestimate for Times."""
    return sum(_EMS.get(c) or (1.0 if c > "\u2e7f" else 0.7 if c.isupper() else 0.5) for c in text)


class Block(NamedTuple):
    """Columns that fit across the page together, starting with those that name the row."""

    columns: Sequence[int]
    widths: Sequence[float]

    def rows(self, layout: Layout) -> Iterator[tuple[int, Row, bool]]:
        """Each row that this block needs: its place in `layout.rows`, and whether a rule goes above it."""
        yield from ((i, row, False) for i, row in enumerate(layout.body))
        own = self.columns[layout.stubs :]
        footer = enumerate(layout.footer, len(layout.body))
        filled = [(i, row) for i, row in footer if any(row.cells[j] for j in own)]
        yield from ((i, row, k == 0) for k, (i, row) in enumerate(filled))


def fit(layout: Layout, measure: Measure, room: float, gap: float) -> list[Block]:
    """Wrap text to fit the room, or else continue in further blocks. No number is cut or wrapped."""
    least, most = _bounds(layout, measure, gap)

    def needed(columns: Sequence[int], widths: Sequence[float]) -> float:
        return sum(widths[j] + gap for j in columns) - gap

    stubs = list(range(layout.stubs))
    blocks = [list(stubs)]
    for _, run in groupby(range(layout.stubs, len(least)), lambda j: layout.columns[j].span or j):
        together = list(run)
        for unit in [together] if needed(stubs + together, least) <= room else [[j] for j in together]:
            if blocks[-1] != stubs and needed(blocks[-1] + unit, least) > room:
                blocks.append(list(stubs))
            blocks[-1] += unit

    fitted = []
    for columns in filter(None, blocks):
        narrowest, widest = needed(columns, least), needed(columns, most)
        share = 1.0 if widest <= max(room, narrowest) else max(0.0, room - narrowest) / (widest - narrowest)
        fitted.append(Block(columns, [least[j] + share * (most[j] - least[j]) for j in columns]))
    return fitted


def breaks(layout: Layout, measure: Measure, room: float, gap: float) -> int:
    """How many times the table or its parts must be continued."""
    return sum(max(0, len(fit(part, measure, room, gap)) - 1) for part in layout.with_parts())


def _bounds(layout: Layout, measure: Measure, gap: float) -> tuple[list[float], list[float]]:
    """Each column's width with its text wrapped as far as is readable, and with none wrapped."""
    narrow = measure(_NARROW_TEXT)

    def longest_word(text: str) -> float:
        return min(narrow, max(map(measure, text.split()), default=0))

    content = [measure("0")] * len(layout.columns)
    for i, row in enumerate(layout.rows):
        for j, cell in enumerate(row.cells if row.kind == "data" else ()):
            pads = layout.aligned.get((i, j))
            blank = pads.before + pads.between + pads.after if pads else INDENT * row.indent * (j == 0)
            content[j] = max(content[j], measure(text_of(cell) + blank))
    least, most = [], []
    for column, width in zip(layout.columns, content):
        least.append(max(width if column.numbers else min(width, narrow), longest_word(column.heading)))
        most.append(max(width, min(narrow, measure(column.heading))))
    for span, columns in layout.spans(range(len(layout.columns))):
        for widths, wanted in ((least, longest_word(span)), (most, min(2 * narrow, measure(span)))):
            short = wanted - sum(widths[j] + gap for j in columns) + gap
            for j in columns:
                widths[j] += max(0, short) / len(columns)
    return least, [max(pair) for pair in zip(least, most)]
