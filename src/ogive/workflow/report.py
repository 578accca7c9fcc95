"""A document of numbered tables, figures and text."""

import os
import re
import sys
from dataclasses import replace
from typing import NamedTuple, Self

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ogive.errors import DataError
from ogive.sources import journal
from ogive.tables.beside import Fitted, as_table
from ogive.tables.layout import Document, Layout, Picture, Prose, printable
from ogive.tables.saving import laid_out, save_document
from ogive.tables.table import Table
lazy from ogive.tables.plots.style import png


class Item(NamedTuple):
    content: Table | Picture | Prose
    caption: str = ""


class Report:
    """Numbered tables and figures, with captions and text, to save as HTML or Word.

    `ogive run` saves each report that a script makes.

    Attributes:
        title: The heading of the document.
        items: What has been added, in order, each with its `content` and `caption`.
    """

    def __init__(self, title: str = "") -> None:
        self.title = title
        self.items: list[Item] = []
        journal.note("report", report=self)

    def __repr__(self) -> str:
        kinds = ((Table, "tables"), (Picture, "figures"), (Prose, "paragraphs"))
        counts = (f"{name}={sum(isinstance(i.content, kind) for i in self.items)}" for kind, name in kinds)
        return f"Report({self.title!r}, {', '.join(counts)})"

    def add(self, item: Table | Fitted | Axes | Figure | str, caption: str | None = None) -> Self:
        """Append a table, a model's coefficients, a plot as it now stands, or text.

        Args:
            item: In text, a blank line starts a new paragraph.
            caption: It takes the place of a table's own title. For text it is a heading.
        """
        if isinstance(item, str):
            if caption:
                self.heading(caption)
            self.items += [Item(Prose(printable(p).strip())) for p in re.split(r"\n\s*\n", item) if p.strip()]
        elif (table := as_table(item)) is not None:
            self.items.append(Item(table, table.title if caption is None else caption))
        else:
            self.items.append(Item(_picture(item, caption or ""), caption or ""))
        return self

    def heading(self, text: str, level: int = 1) -> Self:
        """Start a section, or with `level=2` a subsection."""
        if level not in (1, 2):
            raise DataError(f"level={level!r} is not known. Give 1 for a section or 2 for a subsection.")
        self.items.append(Item(Prose(printable(text), level)))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as `.docx`, or as `.html` with its figures inside it."""
        save_document(self.document(), path)

    def document(self) -> Document:
        """The report laid out, as the writers take it."""
        blocks: list[Layout | Picture | Prose] = [
            laid_out(replace(content, title=caption)) if isinstance(content, Table) else content
            for content, caption in self.items
        ]
        return Document(printable(self.title), blocks, numbered=True)


def _picture(item: object, caption: str) -> Picture:
    if "matplotlib" in sys.modules:
        figure = item.figure.figure if isinstance(item, Axes) else item
        if isinstance(figure, Figure):
            return Picture(printable(caption), png(figure), figure.get_figwidth())
    raise DataError(
        f"A report cannot hold a {type(item).__name__}. Add a table such as m.coef(), a model, "
        "a plot such as m.coef().plot(), or text."
    )
