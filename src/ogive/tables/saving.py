"""The writer for each file extension."""

import os
from collections.abc import Collection
from pathlib import Path

from ogive.errors import DataError, listed
from ogive.tables.atomic import replacing
from ogive.tables.compose import compose
from ogive.tables.layout import Document, Layout
lazy from ogive.tables.table import Table
lazy from ogive.tables.writers import html, latex, markdown, sheets, word

DOCUMENTS = (".docx", ".html")
MOST_ROWS_ON_PAGES = 20_000
MOST_COLUMNS = 2_000
_MOST_ROWS = {
    **dict.fromkeys((*DOCUMENTS, ".tex", ".md"), MOST_ROWS_ON_PAGES),
    **dict.fromkeys((".xlsx", ".csv"), 250_000),
}


def extension(path: str | os.PathLike[str], known: Collection[str]) -> str:
    suffix = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    if suffix not in known:
        raise DataError(f"Cannot tell how to save {path}. End its name with one of: {listed(known)}.")
    return suffix


def laid_out(table: Table, most: int = MOST_ROWS_ON_PAGES) -> Layout:
    """The whole table, unless it is too large to be one."""
    across = table.frame[table.across].n_unique() if table.across else 1
    if table.frame.height > most or across > MOST_COLUMNS:
        raise DataError(
            f"The table has {table.frame.height:,} rows, and this output takes at most {most:,}, "
            f'in {MOST_COLUMNS:,} columns. Write its figures with .frame.write_csv("table.csv").'
        )
    return compose(table)


def save_table(table: Table, path: str | os.PathLike[str]) -> None:
    suffix = extension(path, _MOST_ROWS)
    layout = laid_out(table, _MOST_ROWS[suffix])
    if suffix in DOCUMENTS:
        return save_document(Document("", [layout]), path)
    writers = {
        ".tex": latex.render,
        ".md": markdown.render,
        ".csv": sheets.render_csv,
        ".xlsx": sheets.render_excel,
    }
    with replacing(path) as draft:
        draft.write_bytes(writers[suffix](layout))


def render(document: Document, suffix: str) -> bytes:
    if suffix == ".docx":
        return word.render(document)
    return html.render(document)


def save_document(document: Document, path: str | os.PathLike[str]) -> None:
    suffix = extension(path, DOCUMENTS)
    with replacing(path) as draft:
        draft.write_bytes(render(document, suffix))
