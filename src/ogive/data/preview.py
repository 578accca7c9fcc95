"""A first look at some rows."""

import polars as pl

from ogive.data.columns import Names, as_names
from ogive.errors import DataError
from ogive.tables.labels import Labels
from ogive.tables.table import Table
from ogive.variables.levels import plain
lazy from ogive.data.dataset import Data

_MOST_UNNAMED = 20  # columns


def head(data: Data, n: int = 10, columns: Names | None = None) -> Table:
    """The first rows, with labels in place of codes. By default it shows the first 20 columns."""
    if not isinstance(n, int) or n < 0:
        raise DataError(f"head takes a number of rows, as in head(5, columns=['age']), and not {n!r}.")
    names = as_names(columns) or data.columns[:_MOST_UNNAMED]
    variables, parts = data.variables(names), []
    for part in data.rows.blocks(names).each(lambda frame: frame.head(n)):
        parts.append(part)
        if sum(map(len, parts)) >= n:
            break
    frame = pl.concat(parts).head(n)
    shown = [
        pl.Series(
            v.name, [None if code is None else v.category_name(code) for code in frame[v.name]], pl.String
        )
        if v.value_labels
        else plain(frame[v.name])
        for v in variables
    ]
    return Table(
        frame=pl.DataFrame(shown), labels=Labels(columns={name: name for name in names}), personal=True
    )
