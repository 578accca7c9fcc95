"""Estimates as dots with intervals."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ogive.errors import DataError
from ogive.tables.naming import Naming
from ogive.tables.outline import Line, outline
from ogive.tables.plots import style
from ogive.tables.table import Table

_MOST_ROWS = 300


def coefficients(table: Table, *, ax: Axes | None = None, intercept: bool = False) -> Axes:
    """Each estimate with its interval, a row each. The table's columns of models or outcomes are colours."""
    return _forest(table, ax, intercept, null=0)


def ratios(table: Table, *, ax: Axes | None = None, intercept: bool = False) -> Axes:
    """The same on a log axis, where a ratio and its inverse lie equally far from 1."""
    ax = _forest(table, ax, intercept, null=1)
    low, high = ax.get_xlim()
    steps = LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,))
    ax.xaxis.set_major_locator(MaxNLocator(6) if high / low < 6 else steps)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
    ax.xaxis.set_minor_locator(NullLocator())
    return ax


def _without_nuisance(table: Table) -> Table:
    """Intercepts and ancillary parameters are on other scales, and would squeeze the rest."""
    frame = table.frame
    for key, value in (("equation", "ancillary"), ("term", "Intercept")):
        if key in table.keys and (frame[key] != value).any():
            frame = frame.filter(pl.col(key).ne_missing(value))
    return replace(table, frame=frame)


def _forest(table: Table, ax: Axes | None, intercept: bool, null: int) -> Axes:
    if table.frame.height > 10 * _MOST_ROWS and table.style.keep is None:
        raise _too_long(table.frame.height)
    shape = outline(table if intercept or table.style.keep else _without_nuisance(table))
    if len(shape.lines) > _MOST_ROWS:
        raise _too_long(len(shape.lines))
    naming, count = Naming(table), len(shape.across)
    labels = _row_labels(shape.lines)
    pitch = max(0.24, 0.1 * count, *(0.15 * (label.count("\n") + 1) for label in labels))
    ax = style.axes(ax, height=0.8 + 0.3 * (count > 1) + pitch * len(labels))
    if null:
        ax.set_xscale("log")
    handles = [_series(ax, shape.lines, column, k, count, null) for k, column in enumerate(shape.across)]
    if null or {"term", "contrast"} & set(table.keys):
        ax.axvline(null, color=style.GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(range(len(labels)), labels)
    grouped = any(line.kind == "group" for line in shape.lines)
    for tick, line in zip(ax.get_yticklabels(), shape.lines):
        # Among headings, a variable that has none would read as a category of the one above.
        tick.set(fontweight="bold" if line.kind != "data" or (grouped and not line.indent) else "normal")
        tick.set(fontstyle="italic" if line.kind == "panel" else "normal")
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x")
    interval = f" with {naming.interval('conf')}" if "conf_low" in table.frame.schema else ""
    ax.set_xlabel(style.plain(naming.heading("estimate") + interval))
    if table.across and count > 1:
        style.legend_above(ax, handles, [style.plain(naming.setting(table.across, c)) for c in shape.across])
    return ax


def _series(ax: Axes, lines: Sequence[Line], column: Any, k: int, count: int, null: int) -> Any:
    shift, look = 0.7 * (k - (count - 1) / 2) / count, style.series(k)
    fixed = [y + shift for y, line in enumerate(lines) if column in line.reference]
    found = {
        y + shift: line.records[column]
        for y, line in enumerate(lines)
        if column in line.records and column not in line.reference
    }
    x, low, high = (
        np.array([record.get(name) for record in found.values()], dtype=float)
        for name in ("estimate", "conf_low", "conf_high")
    )
    ax.hlines(list(found), low, high, color=look["color"])
    dots = ax.plot(x, list(found), linestyle="", **look)[0]
    ax.plot([null] * len(fixed), fixed, linestyle="", markerfacecolor="white", **look)
    return dots


def _too_long(rows: int) -> DataError:
    return DataError(
        f"A plot of {rows:,} rows could not be read: {_MOST_ROWS} is the most. "
        "Choose some with .format(keep=[...]).plot()."
    )


def _row_labels(lines: Sequence[Line]) -> list[str]:
    """A line's texts as one label, with those that the table leaves blank as repeats filled in."""
    labels, above = [], list[str]()
    for line in lines:
        own = list(dropwhile(lambda text: not text, line.stub))
        above = above[: len(line.stub) - len(own)] + own
        reference = bool(line.reference) and line.reference >= line.records.keys()
        labels.append(style.plain(", ".join(filter(None, above)) + " (ref.)" * reference, 38))
    return labels


def comparison(table: Table, *, ax: Axes | Sequence[Axes] | None = None) -> Any:
    """Conventional intervals, which compare with the reference, beside those that compare any two."""
    naming, frame = Naming(table), table.frame
    varying = [key for key in table.keys if frame[key].n_unique() > 1]
    keys = [key for key in varying if key not in ("equation", "outcome", "model")] or varying
    others = [key for key in varying if key not in keys]
    parts = frame.partition_by(others) if others else [frame]
    grid = style.panels(len(parts), ax, height=3 if others else 3.8, sharey=True)
    for panel, part in zip(grid, parts):
        estimate = part["estimate"].to_numpy()
        margin = table.stats["critical_value"] * part["std_error"].fill_null(0).to_numpy()
        conventional = np.array([estimate - margin, estimate + margin])
        intervals = conventional, part.select("conf_low", "conf_high").to_numpy().T
        handles = []
        for k, (low, high) in enumerate(intervals):
            look, at = style.series(k), np.arange(part.height) + 0.2 * k - 0.1
            panel.vlines(at, low, high, color=look["color"])
            handles += panel.plot(at, estimate, linestyle="", **look)
        fixed = (margin == 0) & (estimate == 0)
        if fixed.any():
            panel.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
        names = [
            ", ".join(map(naming.value, keys, row, strict=False)) for row in part.select(keys).iter_rows()
        ]
        names = [name + " (ref.)" * bool(is_fixed) for name, is_fixed in zip(names, fixed)]
        style.categories(panel, names, 76 // style.panels_across(len(parts)))
        panel.set_title(style.plain("; ".join(naming.setting(key, part[key][0]) for key in others), 30))
        panel.grid(axis="y")
    style.label_axes(grid, ", ".join(map(naming.heading, keys)), naming.heading("estimate"), own=ax is None)
    labels = [f"Conventional {100 * table.level:g}% interval", "Comparison interval"]
    if ax is None:
        grid[0].figure.legend(handles, labels, loc="outside upper right", ncols=2)
    else:
        style.legend_above(grid[-1], handles, labels)
    return style.drawn(grid)
