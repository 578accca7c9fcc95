"""LaTeX to \\input into a paper. It needs booktabs, and longtable for a table longer than a page."""

import unicodedata
from collections.abc import Iterator
from itertools import product

from ogive.tables.layout import FOOTNOTE_MARKS, Cell, Layout, Row, text_of
from ogive.tables.writers.fitting import INDENT, Block, breaks, ems, fit

_ROOM = 460  # points between margins of an inch
_GAP = 8
_ROWS_ON_A_PAGE = 46
_SIZES = {r"\small": 10.0, r"\footnotesize": 9.0}  # with room for Computer Modern, which runs wide

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon"
_GREEK += " phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_SYMBOLS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split()))
_SYMBOLS |= {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "√": "surd", "×": "times"}
_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {c: rf"$\{name}$" for c, name in _SYMBOLS.items()}
    | {c: f"${c}$" for c in "<>|"}
    | {mark: rf"\textsuperscript{{{letter}}}" for mark, letter in FOOTNOTE_MARKS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"`": r"\textasciigrave{}", '"': "''", "−": "$-$", "–": "--", "—": "---", "²": "$^2$", "³": "$^3$"}
)


def render(layout: Layout) -> bytes:
    layout, size = min(
        product(layout.choices(), _SIZES),
        key=lambda choice: breaks(choice[0], ems, _ROOM / _SIZES[choice[1]], _GAP / _SIZES[choice[1]]),
    )
    parts = list(layout.with_parts())
    blocks = [fit(part, ems, _ROOM / _SIZES[size], _GAP / _SIZES[size]) for part in parts]
    height = sum(len(own) * (len(part.rows) + 3) + len(part.paragraphs) for part, own in zip(parts, blocks))
    long = height > _ROWS_ON_A_PAGE
    lines = [rf"% Needs \usepackage{{booktabs{',longtable' * long}}}"]
    lines += [r"\begingroup" if long else r"\begin{table}[htbp]", rf"\centering{size}"]
    lines.append(rf"\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}")
    caption = rf"\caption{{{_escaped(layout.title)}}}" if layout.title else ""
    if caption and not (long and layout.body):
        lines.append(_escaped(layout.title) + r"\par" if long else caption + r"\smallskip")
    for part, own in zip(parts, blocks):
        if part is not layout:
            lines.append(rf"\par\bigskip\textit{{{_escaped(part.title)}}}\par\nopagebreak\smallskip")
        for block in own:
            first = part is layout and block is own[0]
            tabular = _Tabular(part, block, _SIZES[size])
            lines += (
                tabular.long(caption * first, block is own[-1]) if long else tabular.short(block is own[-1])
            )
        if not own:
            lines += [_escaped(text) + r"\par" for text in part.paragraphs]
    lines.append(r"\par\endgroup" if long else r"\end{table}")
    return ("\n".join(lines) + "\n").encode()


def _escaped(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_ESCAPES).replace(" $<$ ", "~$<$~")


def _content(cell: Cell) -> str:
    return _escaped(text_of(cell, "−"))


def _phantom(characters: str) -> str:
    return characters and rf"\phantom{{{_escaped(characters.replace('-', '−')).replace(' ', '~')}}}"


def _line(cells: list[str]) -> str:
    line = " & ".join(cells)
    # After \\ or a rule, these would be read as the start of an option.
    return "{}" * line.lstrip().startswith(("[", "*", "(")) + line + r" \\"


class _Tabular:
    def __init__(self, layout: Layout, block: Block, points: float) -> None:
        self.layout, self.block, self.points = layout, block, points
        self.width = dict(zip(*block))
        self.columns = "@{}" + "".join("c" if layout.columns[j].numbers else "l" for j in self.width) + "@{}"

    def short(self, last: bool) -> Iterator[str]:
        # The box lets the notes take the table's width, and centres a table wider than the text.
        yield rf"\sbox0{{\begin{{tabular}}{{{self.columns}}}"
        yield from (*self._head(), *self._body(), r"\bottomrule", r"\end{tabular}}")
        yield r"\makebox[\linewidth]{\begin{minipage}{\ifdim\wd0>20em \wd0\else 20em\fi}"
        yield r"\centerline{\usebox0}\smallskip\footnotesize\raggedright"
        yield from (_escaped(text) + r"\par" for text in self.layout.paragraphs if last)
        yield r"\end{minipage}}\par" + r"\medskip" * (not last)

    def long(self, caption: str, last: bool) -> Iterator[str]:
        yield r"\setlength{\LTleft}{0pt plus 1fill minus 1fill}\setlength{\LTright}{\LTleft}"
        yield rf"\begin{{longtable}}{{{self.columns}}}"
        if caption:
            yield from (caption + r" \\", *self._head(), r"\endfirsthead")
        yield from (
            *self._head(),
            r"\endhead",
            r"\bottomrule",
            r"\endfoot",
            *self._body(),
            r"\end{longtable}",
        )
        yield r"\addtocounter{table}{-1}" * (not caption)  # longtable counts itself even with no caption
        for text in self.layout.paragraphs if last else ():
            yield rf"{{\footnotesize\raggedright {_escaped(text)}\par}}"

    def _room(self, columns: list[int]) -> float:
        return sum(self.width[j] + _GAP / self.points for j in columns) - _GAP / self.points

    def _wrapped(self, text: str, room: float, position: str, centred: bool = False) -> str:
        if ems(text) <= room + 1e-9:
            return _escaped(text)
        align = r"\centering" if centred else r"\raggedright"
        return rf"\parbox[{position}]{{{room * 1.1:.1f}em}}{{{align} {_escaped(text)}\strut}}"

    def _head(self) -> Iterator[str]:
        yield r"\toprule"
        if spans := self.layout.spans(self.block.columns):
            place = {j: k for k, j in enumerate(self.width, 1)}
            texts = [self._wrapped(span, self._room(run), "b", centred=True) for span, run in spans]
            yield _line([rf"\multicolumn{{{len(run)}}}{{c}}{{{t}}}" for t, (_, run) in zip(texts, spans)])
            yield " ".join(
                rf"\cmidrule(lr){{{place[run[0]]}-{place[run[-1]]}}}" for span, run in spans if span
            )
        columns = [(self.layout.columns[j], room) for j, room in self.width.items()]
        yield _line([self._wrapped(c.heading, room, "b", bool(c.numbers)) for c, room in columns])
        yield r"\midrule"

    def _body(self) -> Iterator[str]:
        for i, row, ruled in self.block.rows(self.layout):
            if ruled or (row.kind == "panel" and i):
                yield r"\midrule" if ruled else r"\addlinespace"
            if row.kind == "data":
                yield _line([self._cell(i, j, row) for j in self.width])
            else:
                text = self._wrapped(text_of(row.cells[0]), self._room(list(self.width)), "t")
                text = rf"\textit{{{text}}}" if row.kind == "panel" else text
                yield rf"\multicolumn{{{len(self.width)}}}{{@{{}}l}}{{{text}}} \\*"

    def _cell(self, i: int, j: int, row: Row) -> str:
        if pads := self.layout.aligned.get((i, j)):
            head, rest = _content(pads.head), _content(pads.rest)
            return _phantom(pads.before) + head + _phantom(pads.between) + rest + _phantom(pads.after)
        indent = row.indent * (j == 0)
        return r"\quad " * indent + self._wrapped(
            text_of(row.cells[j], "−"), self.width[j] - ems(INDENT * indent), "t"
        )
