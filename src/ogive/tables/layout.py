"""A table as it is to be read: headings, rows of cells, and notes. Every writer starts from this."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

# Control characters steer a terminal, and they and the surrogates are not allowed in XML.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")
FOOTNOTE_MARKS = dict(zip("ᵃᵇᶜᵈᵉᶠᵍʰʲᵏᵐⁿ", "abcdefghjkmn"))  # each with its plain letter
_AS_ZERO = str.maketrans("123456789", "0" * 9)
_WHOLE_PART = re.compile(r"[-<>]*[\d,]*")


def printable(text: object) -> str:
    """Any value as one line of text."""
    return _UNPRINTABLE.sub(" ", str(text))


class Number(NamedTuple):
    value: float
    text: str  # rounded, with a hyphen for the minus sign
    stars: str = ""


Cell = tuple[str | Number, ...]


def text_of(cell: Cell, minus: str = "-") -> str:
    return "".join(p if isinstance(p, str) else p.text.replace("-", minus) + p.stars for p in cell)


def numbers_in(cell: Cell) -> list[Number]:
    return [piece for piece in cell if isinstance(piece, Number)]


class Column(NamedTuple):
    heading: str
    span: str = ""  # a heading above it, shared with its neighbours
    numbers: tuple[str, ...] = ()  # what each number in a cell is; none in a column of text


class Row(NamedTuple):
    cells: Sequence[Cell]  # a panel or group has one, across the whole width
    kind: Literal["data", "group", "panel"] = "data"
    indent: int = 0


class Aligned(NamedTuple):
    """A cell, and the characters whose room to leave blank so that its column's decimal points line up."""

    before: str
    head: Cell  # as far as the first number and its stars
    between: str
    rest: Cell
    after: str
    whole: str  # the text before the decimal point


@dataclass(frozen=True)
class Layout:
    title: str
    columns: Sequence[Column]
    stubs: int  # how many of the columns name the row
    body: Sequence[Row]
    footer: Sequence[Row] = ()  # N and fit, under their columns
    findings: Sequence[str] = ()  # tests and single figures, a line each
    notes: Sequence[str] = ()
    footnotes: Sequence[str] = ()  # for single columns, a line each
    legend: str = ""  # what the stars mean
    parts: Sequence[Layout] = ()
    # The same table with each error beneath its estimate, for where this one is too wide.
    narrower: Callable[[], Layout] | None = None

    @property
    def rows(self) -> list[Row]:
        return [*self.body, *self.footer]

    @property
    def paragraphs(self) -> list[str]:
        """What goes beneath the table on a page: each finding, the notes run together, then the rest."""
        notes = [note if note.endswith((".", "?", "!")) else note + "." for note in self.notes]
        return [text for text in (*self.findings, " ".join(notes), *self.footnotes, self.legend) if text]

    def flat_heading(self, j: int) -> str:
        """A column's heading where there is only one row for headings."""
        return ": ".join(filter(None, (self.columns[j].span, self.columns[j].heading)))

    def choices(self) -> Iterator[Layout]:
        """The ways to set this table, the most wanted first."""
        yield self
        if self.narrower:
            yield self.narrower()

    def with_parts(self) -> Iterator[Layout]:
        yield self
        for part in self.parts:
            yield from part.with_parts()

    def spans(self, columns: Sequence[int]) -> list[tuple[str, list[int]]]:
        """The upper row of headings, each with its columns. Empty if there is no such row."""
        runs = [(span, list(run)) for span, run in groupby(columns, lambda j: self.columns[j].span)]
        return runs if any(span for span, _ in runs) else []

    @cached_property
    def aligned(self) -> dict[tuple[int, int], Aligned]:
        """Each cell that holds a number, by its place in `rows` and its column."""
        found: dict[tuple[int, int], Aligned] = {}
        # Each statistic is centred by itself, since N and R² share no scale.
        alone = [([row], i) for i, row in enumerate(self.footer, len(self.body))]
        for section, start in [(self.body, 0), *alone]:
            rows = [(i, row) for i, row in enumerate(section, start) if row.kind == "data"]
            for j in range(self.stubs, len(self.columns)):
                cells = {(i, j): row.cells[j] for i, row in rows if numbers_in(row.cells[j])}
                found.update(zip(cells, _align(list(cells.values()))))
        return found


def _align(cells: Sequence[Cell]) -> list[Aligned]:
    """Pad each cell with the characters that others have and it lacks: exact if digits are of one width."""
    pieces, shapes = [], []
    for cell in cells:
        k, first = next((k, piece) for k, piece in enumerate(cell) if isinstance(piece, Number))
        fraction = _WHOLE_PART.sub("", first.text, count=1)
        whole = text_of(cell[:k]) + first.text.removesuffix(fraction)
        # A gap may open before a space, as in "0.12* (0.05)", but not inside "[0.1, 0.2]".
        cut = k + 1 if text_of(cell[k + 1 :]).startswith(" ") else len(cell)
        pieces.append((whole, cell[:cut], cell[cut:]))
        texts = (whole, fraction + first.stars + text_of(cell[k + 1 : cut]), text_of(cell[cut:]))
        shapes.append([text.translate(_AS_ZERO) for text in texts])
    before, between, after = (_shortfalls({shape[k] for shape in shapes}) for k in range(3))
    return [
        Aligned(before[left], head, between[middle], rest, after[right], whole)
        for (whole, head, rest), (left, middle, right) in zip(pieces, shapes)
    ]


def _shortfalls(shapes: set[str]) -> dict[str, str]:
    widest: Counter[str] = Counter()
    for shape in shapes:
        widest |= Counter(shape)
    return {shape: "".join(sorted((widest - Counter(shape)).elements())) for shape in shapes}


class Picture(NamedTuple):
    title: str
    png: bytes
    inches: float  # its width


class Prose(NamedTuple):
    text: str
    heading: int = 0  # its level, if it is a heading


class Document(NamedTuple):
    title: str
    blocks: Sequence[Layout | Picture | Prose]
    numbered: bool = False

    def labelled(self) -> Iterator[tuple[Layout | Picture | Prose, int | None]]:
        """Each block, with its number among the tables or among the figures."""
        seen: Counter[type] = Counter()
        for block in self.blocks:
            seen[type(block)] += 1
            yield block, seen[type(block)] if self.numbered else None
