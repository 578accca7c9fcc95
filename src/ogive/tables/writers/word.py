"""Word documents, with named styles, real captions, decimal tabs and repeated heading rows."""

import io
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import product
from xml.sax.saxutils import escape

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt, RGBColor
from docx.text.paragraph import Paragraph

from ogive.tables.layout import Aligned, Document, Layout, Picture, Prose, Row, text_of
from ogive.tables.writers.fitting import INDENT, Block, breaks, ems, fit

# Lengths are in points. The page is A4, and what fits its width fits US Letter's too.
_PAGE = (595.3, 841.9)
_MARGIN = 72
_GAP = 9
_CELL_MARGIN = 2
_ROWS_ON_A_PAGE = 42
_FONT = "Times New Roman"
_SIZES = {10: "TableText", 9: "TableTextSmall"}  # and the identifiers of their styles
# Size, bold, space before and space after.
_STYLES = {
    "Normal": (11, False, 0, 8),
    "Title": (16, True, 0, 12),
    "Heading 1": (13, True, 14, 6),
    "Heading 2": (11, True, 12, 4),
    "Caption": (10, False, 16, 5),
    "Figure Caption": (10, False, 4, 14),
    "Table Text": (10, False, 1, 1),
    "Table Text Small": (9, False, 1, 1),
    "Table Note": (9, False, 3, 0),
    "Table Part": (10, False, 10, 3),
}


def render(document: Document) -> bytes:
    writer = _Writer(document.title)
    if document.numbered:
        writer.number_pages()
    for block, number in document.labelled():
        if isinstance(block, Prose):
            writer.prose(block)
        elif isinstance(block, Picture):
            writer.picture(block, number)
        else:
            writer.tables(block, number)
    out = io.BytesIO()
    writer.file.save(out)
    return out.getvalue()


def _room(landscape: bool) -> float:
    return _PAGE[landscape] - 2 * _MARGIN


def _field(paragraph: Paragraph, instruction: str, shown: str, bold: bool = False) -> None:
    """Text that Word works out, such as a number, with what to show until it does."""

    def mark(kind: str) -> str:
        return f'<w:fldChar {nsdecls("w")} w:fldCharType="{kind}"/>'

    code = f"<w:instrText {nsdecls('w')}>{instruction}</w:instrText>"
    for xml in (mark("begin"), code, mark("separate"), None, mark("end")):
        run = paragraph.add_run("" if xml else shown)
        run.bold = bold
        if xml:
            run.element.append(parse_xml(xml))


class _Writer:
    def __init__(self, title: str) -> None:
        self.file = docx.Document()
        self.landscape, self.begun, self.after_table = False, False, False
        about = self.file.core_properties
        about.title, about.author, about.comments = title[:255], "", ""
        about.created = about.modified = datetime.now(UTC)
        self._define_styles()
        self._turn(landscape=False)
        if title:
            self.file.add_paragraph(title, "Title")

    def number_pages(self) -> None:
        footer = self.file.sections[0].footer.paragraphs[0]
        footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
        _field(footer, "PAGE", "1")

    def _define_styles(self) -> None:
        styles = self.file.styles
        for name, (size, bold, before, after) in _STYLES.items():
            style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            # The template's theme fonts, colours and rules would outweigh ours.
            for own in style.element.xpath("w:rPr | w:pPr/w:pBdr"):
                own.getparent().remove(own)
            style.font.name, style.font.size, style.font.bold = _FONT, Pt(size), bold
            style.font.color.rgb = RGBColor(0, 0, 0)
            spacing = style.paragraph_format
            spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1.0
        styles["Table Part"].font.italic = True
        for name in ("Caption", "Table Part"):
            styles[name].paragraph_format.keep_with_next = True

    def _turn(self, landscape: bool) -> None:
        if self.begun and landscape != self.landscape:
            self.file.add_section()
        page = self.file.sections[-1]
        page.orientation = WD_ORIENT.LANDSCAPE if landscape else WD_ORIENT.PORTRAIT
        page.page_width, page.page_height = Pt(_PAGE[landscape]), Pt(_PAGE[not landscape])
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Pt(_MARGIN)
        self.landscape = landscape

    def _begin(self, landscape: bool = False) -> None:
        self._turn(landscape)
        self.begun, self.after_table = True, False

    def _caption(self, kind: str, number: int | None, title: str, style: str) -> Paragraph:
        paragraph = self.file.add_paragraph(style=style)
        if number:
            # A field, so that Word renumbers the captions and can refer to them.
            paragraph.add_run(f"{kind} ").bold = True
            _field(paragraph, f"SEQ {kind}", str(number), bold=True)
            paragraph.add_run(". ").bold = True
        paragraph.add_run(title)
        return paragraph

    def prose(self, prose: Prose) -> None:
        spaced = self.after_table and not prose.heading
        self._begin()
        paragraph = self.file.add_paragraph(prose.text, f"Heading {prose.heading}" if prose.heading else None)
        if spaced:
            paragraph.paragraph_format.space_before = Pt(14)

    def picture(self, picture: Picture, number: int | None) -> None:
        self._begin()
        paragraph = self.file.add_paragraph()
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        spacing = paragraph.paragraph_format
        spacing.keep_with_next, spacing.space_before, spacing.space_after = True, Pt(16), Pt(0)
        shape = paragraph.add_run().add_picture(io.BytesIO(picture.png), Inches(picture.inches))
        scale = min(1, Pt(_room(False)) / shape.width, Pt(_room(True) - 60) / shape.height)
        shape.width, shape.height = Pt(shape.width.pt * scale), Pt(shape.height.pt * scale)
        paragraph._p.xpath(".//wp:docPr")[0].set("descr", picture.title)
        self._caption("Figure", number, picture.title, "Figure Caption")

    def tables(self, layout: Layout, number: int | None) -> None:
        # The first setting that needs no continuing: smaller type, then errors beneath, then a turned page.
        for landscape, choice, size in product((False, True), layout.choices(), _SIZES):
            room, gap = (_room(landscape) - _GAP) / size, _GAP / size
            if not breaks(choice, ems, room, gap):
                break
        parts = list(choice.with_parts())
        blocks = [fit(part, ems, room, gap) for part in parts]
        self._begin(landscape)
        if number or layout.title:
            self._caption("Table", number, layout.title, "Caption")
        for part, own in zip(parts, blocks):
            for k, block in enumerate(own or [None]):
                # Word joins two tables that have no paragraph between them.
                if k or part is not choice:
                    self.file.add_paragraph("(continued)" if k else part.title, "Table Part")
                if block:
                    xml = _Grid(part, block, size, _room(landscape)).xml()
                    self.file.element.body.sectPr.addprevious(parse_xml(xml))
            for k, text in enumerate(part.paragraphs or [""] * (part is parts[-1]), 1):
                note = self.file.add_paragraph(text, "Table Note").paragraph_format
                note.keep_together, note.keep_with_next = True, k < len(part.paragraphs)
        self.after_table = True


def _twips(points: float) -> int:
    return round(20 * points)


class _Grid:
    """One table's XML, written directly: python-docx takes time in the square of the cells to fill one."""

    def __init__(self, layout: Layout, block: Block, size: int, room: float) -> None:
        self.layout, self.block, self.size = layout, block, size
        natural = [width * size + _GAP for width in block.widths]
        spare = max(0, min(room, 1.8 * sum(natural)) - sum(natural))
        self.width = {j: width + spare / len(natural) for j, width in zip(block.columns, natural)}
        self.style = _SIZES[size]

    def xml(self) -> str:
        margins = "".join(
            f'<w:{side} w:w="{_twips(_CELL_MARGIN)}" w:type="dxa"/>' for side in ("left", "right")
        )
        grid = "".join(f'<w:gridCol w:w="{_twips(width)}"/>' for width in self.width.values())
        return (
            f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{_twips(sum(self.width.values()))}" w:type="dxa"/>'
            f"<w:tblBorders>{_rule('top', 8)}{_rule('bottom', 8)}</w:tblBorders>"
            f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr>'
            f"<w:tblGrid>{grid}</w:tblGrid>{''.join(self._headings())}{''.join(self._body())}</w:tbl>"
        )

    def _cell(
        self, columns: Sequence[int], text: str, paragraph: str = "", cell: str = "", italic: bool = False
    ) -> str:
        width = _twips(sum(self.width[j] for j in columns))
        span = f'<w:gridSpan w:val="{len(columns)}"/>' if len(columns) > 1 else ""
        look = "<w:rPr><w:i/></w:rPr>" if italic else ""
        run = text and f'<w:r>{look}<w:t xml:space="preserve">{escape(text)}</w:t></w:r>'
        return (
            f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{span}{cell}</w:tcPr>'
            f'<w:p><w:pPr><w:pStyle w:val="{self.style}"/>{paragraph}</w:pPr>{run}</w:p></w:tc>'
        )

    def _headings(self) -> Iterator[str]:
        start = "<w:tr><w:trPr><w:cantSplit/><w:tblHeader/></w:trPr>"
        low = '<w:vAlign w:val="bottom"/>'
        spans = self.layout.spans(self.block.columns)
        if spans:
            # The paragraph's own rule, unlike a cell's, leaves a gap between neighbouring spans.
            ruled = f'<w:pBdr>{_rule("bottom", 4, space=2)}</w:pBdr><w:ind w:left="60" w:right="60"/>'
            cells = (self._cell(run, span, _KEEP + ruled * bool(span) + _CENTRED, low) for span, run in spans)
            yield start + "".join(cells) + "</w:tr>"
        rule = f"<w:tcBorders>{_rule('bottom', 4)}</w:tcBorders>"
        yield start
        for j in self.width:
            column = self.layout.columns[j]
            yield self._cell([j], column.heading, _KEEP + _CENTRED * bool(column.numbers), rule + low)
        yield "</w:tr>"

    def _body(self) -> Iterator[str]:
        rows = list(self.block.rows(self.layout))
        for k, (i, row, ruled) in enumerate(rows):
            # A table that fits a page stays on one. A longer one breaks neither at a heading nor at its end.
            together = len(rows) <= _ROWS_ON_A_PAGE or row.kind != "data" or i >= len(self.layout.body) - 2
            keep = _KEEP * (together and (k < len(rows) - 1 or bool(self.layout.paragraphs)))
            yield "<w:tr><w:trPr><w:cantSplit/></w:trPr>"
            if row.kind == "data":
                rule = f"<w:tcBorders>{_rule('top', 4)}</w:tcBorders>" * ruled
                for j in self.width:
                    text, position = self._content(i, j, row)
                    yield self._cell([j], text, keep + position, rule)
            else:
                panel = row.kind == "panel"
                space = '<w:spacing w:before="100"/>' * (panel and k > 0)
                yield self._cell(self.block.columns, text_of(row.cells[0]), keep + space, italic=panel)
            yield "</w:tr>"

    def _content(self, i: int, j: int, row: Row) -> tuple[str, str]:
        if pads := self.layout.aligned.get((i, j)):
            return self._number(pads, self.width[j] - 2 * _CELL_MARGIN)
        indent = f'<w:ind w:left="{_twips(ems(INDENT * row.indent) * self.size)}"/>'
        position = _CENTRED if self.layout.columns[j].numbers else indent * (j == 0 and row.indent > 0)
        return text_of(row.cells[j], "−"), position

    def _number(self, cell: Aligned, room: float) -> tuple[str, str]:
        head, rest = text_of(cell.head, "−"), text_of(cell.rest, "−")
        start = (room - ems(cell.before + head + cell.between + rest + cell.after) * self.size) / 2
        text = head + (rest and "\N{NO-BREAK SPACE}" * round(ems(cell.between) * 4) + rest)
        if text[len(cell.whole) :][:1] not in ("", ".") or "." in cell.whole:
            # With no decimal point to find, Word and LibreOffice disagree on where the number ends.
            return text, f'<w:ind w:left="{_twips(start + ems(cell.before) * self.size)}"/>'
        # In a cell, a lone decimal tab stop acts without a tab character.
        point = _twips(start + ems(cell.before + cell.whole) * self.size)
        return text, f'<w:tabs><w:tab w:val="decimal" w:pos="{point}"/></w:tabs>'


_KEEP = "<w:keepNext/>"
_CENTRED = '<w:jc w:val="center"/>'


def _rule(side: str, eighths: int, space: int = 0) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighths}" w:space="{space}" w:color="000000"/>'
