"""HTML: a fragment for a notebook, or a page that needs no other file."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape

from ogive.tables.layout import Aligned, Cell, Document, Layout, Picture, Prose, Row, text_of

# Colours are inherited, so that a dark notebook stays legible. The class is doubled to outweigh a
# notebook's own rules for tables. Hidden padding lines up the decimal points and is not copied with the text.
_TABLE_STYLE = """
.ogive { margin: 0 0 1.8em; overflow-x: auto; font-variant-numeric: lining-nums tabular-nums; }
.ogive.ogive table { border-collapse: collapse; margin: 0; table-layout: auto; min-width: min(100%, 30em); }
.ogive.ogive caption { caption-side: top; text-align: left; padding: 0 0 .5em; color: inherit; }
.ogive.ogive tr { background: none !important; }
.ogive.ogive th, .ogive.ogive td {
  padding: .12em .55em; border: none; font-weight: normal; text-align: left; vertical-align: top; }
.ogive.ogive thead { border-top: 1.5px solid; border-bottom: 1px solid; }
.ogive.ogive thead th { vertical-align: bottom; padding-block: .3em; }
.ogive.ogive thead div { border-bottom: 1px solid; padding-bottom: .25em; }
.ogive.ogive tbody { border-bottom: 1px solid; }
.ogive.ogive tbody:last-of-type { border-bottom-width: 1.5px; }
.ogive.ogive tbody tr:first-child > * { padding-top: .35em; }
.ogive.ogive tbody tr:last-child > * { padding-bottom: .35em; }
.ogive.ogive .n { text-align: center; }
.ogive.ogive td.n { white-space: nowrap; padding-inline: .85em; }
.ogive.ogive .in { padding-left: 1.6em; }
.ogive.ogive .panel { font-style: italic; padding-top: .6em; }
.ogive.ogive tfoot td { font-size: .88em; padding-top: .4em; max-width: 0; }
.ogive.ogive p { margin: 0 0 .3em; }
.ogive [data-l]::before { content: attr(data-l); visibility: hidden; }
.ogive [data-r]::after { content: attr(data-r); visibility: hidden; }
"""
_PAGE_STYLE = """
body { font: 17px/1.4 "Times New Roman", Times, serif; color: #111; background: #fff;
  max-width: 58em; margin: 2.5em auto; padding: 0 1.2em; }
h1 { font-size: 1.6em; margin-bottom: 1em; } h2 { font-size: 1.2em; } h3 { font-size: 1em; }
body > p { max-width: 44em; margin-bottom: 1.4em; }
.ogive { font-size: .94em; } .ogive:has(+ .part) { margin-bottom: .8em; }
figure { margin: 0 0 2em; font-size: .94em; } img { max-width: 100%; }
@media print { body { font-size: 10pt; margin: 0; } .ogive { overflow: visible; }
  .ogive, figure, tr { break-inside: avoid; } tfoot { display: table-row-group; } }
"""


def fragment(layout: Layout) -> str:
    return "\n".join([f"<style>{_TABLE_STYLE}</style>", *_tables(layout, None)])


def render(document: Document) -> bytes:
    first = next((block.title for block in document.blocks if isinstance(block, Layout)), "")
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(document.title or first or 'Table')}</title>",
        f"<style>{_TABLE_STYLE}{_PAGE_STYLE}</style>\n</head>\n<body>",
        f"<h1>{escape(document.title)}</h1>" if document.title else "",
    ]
    for block, number in document.labelled():
        if isinstance(block, Prose):
            tag = f"h{block.heading + 1}" if block.heading else "p"
            lines.append(f"<{tag}>{_text(block.text)}</{tag}>")
        elif isinstance(block, Picture):
            lines.append(
                f'<figure><img alt="{escape(block.title)}" width="{round(block.inches * 110)}" '
                f'src="data:image/png;base64,{b64encode(block.png).decode()}">\n'
                f"<figcaption>{_caption('Figure', number, block.title)}</figcaption></figure>"
            )
        else:
            lines += _tables(block, number)
    return "\n".join([*lines, "</body>\n</html>\n"]).encode()


def _text(text: str) -> str:
    return escape(text, quote=False)


def _caption(kind: str, number: int | None, title: str) -> str:
    return (f"<strong>{kind} {number}.</strong> " if number else "") + _text(title)


def _tables(layout: Layout, number: int | None) -> Iterator[str]:
    for part in layout.with_parts():
        main = part is layout
        caption = (
            _caption("Table", number, part.title) if main else part.title and f"<em>{_text(part.title)}</em>"
        )
        # The classes stop a notebook from reading the text between two dollar signs as mathematics.
        yield f'<div class="ogive{"" if main else " part"} tex2jax_ignore mathjax_ignore">'
        if part.body:
            yield from _table(part, caption)
        else:
            yield from (f"<p>{text}</p>" for text in (caption, *map(_text, part.paragraphs)) if text)
        yield "</div>"


def _table(layout: Layout, caption: str) -> Iterator[str]:
    count = len(layout.columns)
    yield f"<table>\n<caption>{caption}</caption>\n<thead>" if caption else "<table>\n<thead>"
    if spans := layout.spans(range(count)):
        cells = (
            f'<th class="n" colspan="{len(run)}">{span and f"<div>{_text(span)}</div>"}</th>'
            for span, run in spans
        )
        yield f"<tr>{''.join(cells)}</tr>"
    headings = (f'<th scope="col"{_class(c.numbers and "n")}>{_text(c.heading)}</th>' for c in layout.columns)
    yield f"<tr>{''.join(headings)}</tr>\n</thead>\n<tbody>"
    for i, row in enumerate(layout.rows):
        if i == len(layout.body):
            yield "</tbody>\n<tbody>"
        yield f"<tr>{''.join(_cells(layout, i, row))}</tr>"
    yield "</tbody>"
    if layout.paragraphs:
        notes = "".join(f"<p>{_text(text)}</p>" for text in layout.paragraphs)
        yield f'<tfoot><tr><td colspan="{count}">{notes}</td></tr></tfoot>'
    yield "</table>"


def _class(name: object) -> str:
    return f' class="{name}"' if name else ""


def _cells(layout: Layout, i: int, row: Row) -> Iterator[str]:
    for j, cell in enumerate(row.cells):
        if row.kind != "data":
            yield f'<th colspan="{len(layout.columns)}" class="{row.kind}">{_content(cell)}</th>'
        elif j < layout.stubs:
            yield f'<th scope="row"{_class(row.indent and j == 0 and "in")}>{_content(cell)}</th>'
        elif pads := layout.aligned.get((i, j)):
            yield _number(pads)
        else:
            yield f"<td{_class(layout.columns[j].numbers and 'n')}>{_content(cell)}</td>"


def _content(cell: Cell) -> str:
    return _text(text_of(cell, "−"))


def _number(cell: Aligned) -> str:
    def pad(side: str, characters: str) -> str:
        return characters and f' data-{side}="{escape(characters.replace("-", "−").replace(" ", chr(160)))}"'

    if not cell.rest:
        cell = cell._replace(between="", after=cell.between + cell.after)
    gap = cell.between and f"<span{pad('l', cell.between)}></span>"
    text = _content(cell.head) + gap + _content(cell.rest)
    return f'<td class="n"{pad("l", cell.before)}{pad("r", cell.after)}>{text}</td>'
