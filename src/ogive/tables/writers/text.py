"""Plain text, for a terminal or a log."""

import math
import shutil
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from ogive.tables.layout import Layout, text_of
from ogive.tables.writers.fitting import INDENT, Block, breaks, fit

_GAP = 2
_WIDTH_OF_A_LOG = 132


def render(layout: Layout) -> str:
    room = shutil.get_terminal_size((_WIDTH_OF_A_LOG, 24)).columns
    if breaks(layout, cell_len, room, _GAP):
        layout = min(layout.choices(), key=lambda choice: breaks(choice, cell_len, room, _GAP))
    return "\n\n".join("\n".join(_lines(part, room)) for part in layout.with_parts())


def _lines(layout: Layout, room: int) -> Iterator[str]:
    blocks = [list(_block(layout, block)) for block in fit(layout, cell_len, room, _GAP)]
    measure = min(room, max([80, *(cell_len(block[0]) for block in blocks)]))
    yield from _wrapped(layout.title, room)
    for k, block in enumerate(blocks):
        yield from ["", "(continued)", *block] if k else block
    for text in layout.paragraphs:
        yield from _wrapped(text, measure)


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text] if text else []
    lines: list[str] = []
    for word in (piece for whole in text.split() for piece in chop_cells(whole, max(2, width))):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines


def _placed(text: str, width: int, centred: bool) -> str:
    spare = width - cell_len(text)
    left = (spare + 1) // 2 if centred else 0
    return " " * left + text + " " * (spare - left)


def _joined(cells: Sequence[Sequence[str]], widths: Sequence[int], centred: Sequence[bool]) -> list[str]:
    """Cells of one or more lines each, side by side."""
    return [
        (" " * _GAP).join(map(_placed, texts, widths, centred, strict=False)).rstrip()
        for texts in zip_longest(*cells, fillvalue="")
    ]


def _headings(texts: Sequence[str], widths: Sequence[int], centred: Sequence[bool]) -> list[str]:
    upside_down = [_wrapped(text, width)[::-1] for text, width in zip(texts, widths)]
    return _joined(upside_down, widths, centred)[::-1]


def _block(layout: Layout, block: Block) -> Iterator[str]:
    width = {j: math.floor(w + 1e-9) for j, w in zip(*block)}
    widths, centred = list(width.values()), [bool(layout.columns[j].numbers) for j in width]
    rule = "─" * (sum(widths) + _GAP * (len(widths) - 1))
    yield rule
    if spans := layout.spans(block.columns):
        over = [sum(width[j] + _GAP for j in columns) - _GAP for _, columns in spans]
        yield from _headings([span for span, _ in spans], over, [True] * len(spans))
        yield (" " * _GAP).join(("─" if span else " ") * w for (span, _), w in zip(spans, over)).rstrip()
    yield from _headings([layout.columns[j].heading for j in width], widths, centred)
    for i, row, ruled in block.rows(layout):
        if ruled or i == 0:
            yield rule
        if row.kind != "data":
            yield from [""] * (row.kind == "panel" and i > 0)
            yield from _wrapped(text_of(row.cells[0]), max(len(rule), 40))
            continue
        cells = []
        for j in width:
            if pads := layout.aligned.get((i, j)):
                before, between, after = (" " * len(pad) for pad in (pads.before, pads.between, pads.after))
                cells.append([before + text_of(pads.head) + between + text_of(pads.rest) + after])
            else:
                indent = " " * len(INDENT) * row.indent * (j == 0)
                cells.append(
                    [indent + line for line in _wrapped(text_of(row.cells[j]), width[j] - len(indent))]
                )
        yield from _joined(cells, widths, centred) or [""]
    yield rule
