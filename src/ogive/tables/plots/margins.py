"""Estimates along a variable, with a second as colours and any others as panels."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from ogive.errors import DataError, suggestion
from ogive.tables.naming import Naming
from ogive.tables.plots import style
from ogive.tables.plots.dots import coefficients
from ogive.tables.table import Table

_PANEL_KEYS = ("outcome", "equation", "term")
_MOST_SERIES = 20
_MOST_CATEGORIES = 100


def margins(
    table: Table, *, ax: Axes | Sequence[Axes] | None = None, x: str | None = None, by: str | None = None
) -> Any:
    """Lines with bands along a number, or dots with intervals along categories.

    Args:
        table: The estimates.
        ax: Axes to draw on, one for each panel.
        x: The key along the x axis. By default the first number, else the first variable.
        by: The key whose values get colours. By default the next variable.
    """
    frame, naming = table.frame, Naming(table)
    x, by, others = _roles(table, x, by)
    if x is None:
        return coefficients(table, ax=style.panels(1, ax, height=1.4)[0])
    colours = frame[by].unique(maintain_order=True).to_list() if by else [None]
    places = None if frame.schema[x].is_numeric() else frame[x].unique(maintain_order=True).to_list()
    if len(colours) > _MOST_SERIES or len(places or ()) > _MOST_CATEGORIES:
        raise DataError(
            f"{by if len(colours) > _MOST_SERIES else x} has too many values to tell apart in a plot. "
            "Ask for fewer with at=, or put a number on the axis with .plot(x=...)."
        )

    parts = frame.partition_by(others, as_dict=True) if others else {(): frame}
    grid = style.panels(len(parts), ax, height=3 if others else 3.8, sharex=True, sharey="term" not in others)
    characters = (60 if by else 76) // style.panels_across(len(parts))
    for panel, part in zip(grid, parts.values()):
        handles = []
        for k, colour in enumerate(colours):
            rows = part.filter(pl.col(by).eq_missing(colour)) if by else part
            if places is None:
                handles.append(_curve(panel, rows, x, k))
            else:
                shift = 0.5 * (k - (len(colours) - 1) / 2) / len(colours)
                handles.append(_dots(panel, rows, [places.index(value) + shift for value in rows[x]], k))
        if places is not None:
            style.categories(panel, [naming.value(x, place) for place in places], characters)
        if "term" in table.keys:
            panel.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
        named = [(key, part[key][0]) for key in table.keys if key not in (x, by)]
        title = "; ".join(naming.setting(*pair) for pair in named if pair != ("equation", "main"))
        panel.set_title(style.plain(title, characters))
        panel.grid(axis="y")

    style.label_axes(grid, naming.heading(x), naming.heading("estimate"), own=ax is None)
    if by:
        names = [style.plain(naming.value(by, colour), 22) for colour in colours]
        title = style.plain(naming.heading(by), 22)
        if ax is None:
            grid[0].figure.legend(handles, names, title=title, loc="outside right center", alignment="left")
        else:
            grid[-1].legend(handles, names, title=title)
    return style.drawn(grid)


def _roles(table: Table, x: str | None, by: str | None) -> tuple[str | None, str | None, list[str]]:
    """The keys for the x axis, the colours and the panels."""
    for option, key in (("x", x), ("by", by)):
        if key is not None and key not in table.keys:
            raise DataError(f"{option}={key!r} is not in this table. {suggestion(key, table.keys)}")
    varying = [key for key in table.keys if table.frame[key].n_unique() > 1 and key not in (x, by)]
    varying.sort(key=lambda key: (key in _PANEL_KEYS, not table.frame.schema[key].is_numeric()))
    if x is None and varying:
        x = varying.pop(0)
    if by is None and varying and varying[0] not in _PANEL_KEYS:
        by = varying.pop(0)
    return x, by, varying


def _bounds(rows: pl.DataFrame) -> list[Any]:
    names = ("conf_low", "conf_high") if "conf_low" in rows.schema else ("estimate", "estimate")
    return [rows[name].cast(pl.Float64).to_numpy() for name in names]


def _curve(ax: Axes, rows: pl.DataFrame, x: str, k: int) -> Any:
    rows, look = rows.sort(x), style.series(k)
    along = rows[x].to_numpy()
    low, high = _bounds(rows)
    ax.fill_between(along, low, high, color=look["color"], alpha=0.16, linewidth=0)
    look |= {"linestyle": style.DASHES[k % len(style.DASHES)]} | ({"marker": ""} if rows.height > 12 else {})
    return ax.plot(along, rows["estimate"].to_numpy(), **look)[0]


def _dots(ax: Axes, rows: pl.DataFrame, along: Sequence[float], k: int) -> Any:
    look, (low, high) = style.series(k), _bounds(rows)
    ax.vlines(along, low, high, color=look["color"])
    return ax.plot(along, rows["estimate"].to_numpy(), linestyle="", **look)[0]
