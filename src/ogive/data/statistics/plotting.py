"""Data.plot: choosing and checking a picture. Matplotlib is imported only to draw it."""

from inspect import signature
from typing import Any

from ogive.data.columns import Names, as_names
from ogive.data.statistics.groups import check_settled
from ogive.errors import DataError, check_choice, suggestion
lazy from ogive.data.dataset import Data
lazy from ogive.data.statistics import pictures
lazy from ogive.tables.plots.style import styled

KINDS = ("bar", "histogram", "density", "box", "dot", "scatter")


def plot(data: Data, col: Names, kind: str | None = None, by: Names | None = None, **options: Any) -> Any:
    """Draw a column's distribution, weighted by the design. Returns `Axes`, or a `Figure` for panels.

    Args:
        col: The column; for a scatter plot the pair `[x, y]`.
        kind: "bar" and "dot" show shares of a category or means of a number, with intervals. "histogram",
            "density" and "box" show a number's spread. By default a bar chart for a category, a histogram
            for a number, and a "scatter" plot for a pair.
        by: Groups to compare.
        **options: `ax=` draws on your own axes. Also `bins=` for a histogram, `bandwidth=` for a density,
            and `level=` for intervals.
    """
    names, by = as_names(col), as_names(by)
    check_choice("kind", kind, (None, *KINDS))
    check_settled(data, [*names, *by])
    if len(names) not in ((1, 2) if kind is None else (2,) if kind == "scatter" else (1,)):
        raise DataError(
            'A scatter plot takes two columns, as in data.plot(["age", "pay"]), and the other kinds one. '
            "Give groups in by=."
        )
    if kind is None:
        kind = (
            "scatter" if len(names) == 2 else "bar" if data.variable(names[0]).is_category() else "histogram"
        )
    draw = getattr(pictures, kind)
    known = [name for name, p in signature(draw).parameters.items() if p.kind == p.KEYWORD_ONLY]
    for name in options.keys() - set(known):
        raise DataError(f"A {kind} plot has no option {name}=. {suggestion(name, known)}")
    with styled():
        return draw(data, *names, by, **options)
