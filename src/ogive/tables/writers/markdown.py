"""Markdown, with the pipe tables of GitHub and Pandoc."""

import re
from collections.abc import Iterator

from ogive.tables.layout import Layout, text_of

# Only what could be read as markup, so that the file is legible as it stands.
_MARKUP = re.compile(r"[\\`*_|~$^]|(?<=\])[(:{]")
_TAG_OR_ENTITY = re.compile(r"<(?![\d\s])|<(?=\S*>)|&(?=#?\w+;)")
_BLOCK_START = re.compile(r"^(\d*)([#>+=-]|(?<=\d)[.)](?=\s|$))")


def render(layout: Layout) -> bytes:
    return ("\n\n".join(block for part in layout.with_parts() for block in _blocks(part)) + "\n").encode()


def _escaped(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text.strip())
    return _TAG_OR_ENTITY.sub(lambda found: "&lt;" if found[0] == "<" else "&amp;", text)


def _blocks(layout: Layout) -> Iterator[str]:
    if layout.title.strip():
        yield f"**{_escaped(layout.title)}**"
    if layout.body:
        yield "\n".join(_table(layout))
    for text in layout.paragraphs:
        yield _BLOCK_START.sub(r"\1\\\2", _escaped(text))


def _table(layout: Layout) -> Iterator[str]:
    count = len(layout.columns)
    grid = [[_escaped(layout.flat_heading(j)) for j in range(count)]]
    for row in layout.rows:
        texts = [_escaped(text_of(cell)) for cell in row.cells]
        texts[0] = f"*{texts[0]}*" if row.kind == "panel" else "&emsp;" * row.indent + texts[0]
        grid.append(texts + [""] * (count - len(texts)))
    widths = [max(3, *map(len, texts)) for texts in zip(*grid)]
    right = [bool(column.numbers) for column in layout.columns]
    grid.insert(1, [":".rjust(w, "-") if r else ":".ljust(w, "-") for w, r in zip(widths, right)])
    for texts in grid:
        yield f"| {' | '.join(t.rjust(w) if r else t.ljust(w) for t, w, r in zip(texts, widths, right))} |"
