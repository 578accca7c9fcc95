"""The specification curve (Simonsohn, Simmons and Nelson 2020). Importing this imports Matplotlib."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ogive.errors import DataError, UnsupportedError, suggestion
from ogive.numerics.arrays import Mask
from ogive.tables.plots import style
from ogive.tables.table import Table

_MOST_LINES = 12  # for one dimension; with more, sets of terms get a line for each term
_MOST_ALTOGETHER = 80
_CLEAR, _UNCLEAR = style.COLOURS[0], "#9A9A9A"


def _lines(chosen: pl.Series, order: Sequence[str]) -> Mapping[str, Mask]:
    """For each line of a dimension, the estimates that it marks."""
    whole = {name: (chosen == name).fill_null(False).to_numpy() for name in order}
    terms = {name: [part.strip() for part in name.split(" + ")] for name in order}
    parts = dict.fromkeys(part for own in terms.values() for part in own if part != "(none)")
    if len(whole) <= _MOST_LINES or len(parts) >= len(whole):
        return whole
    return {part: np.any([whole[name] for name in order if part in terms[name]], axis=0) for part in parts}


def _choices(ax: Axes, groups: Mapping[str, Mapping[str, Mask]], colours: Any, size: float) -> None:
    names: list[str] = []
    for title, lines in groups.items():
        names.append(title)
        for name, marked in lines.items():
            x = np.flatnonzero(marked)
            ax.axhline(len(names), color="#EEEEEE", linewidth=0.6, zorder=0)
            ax.scatter(x + 1, np.full(len(x), len(names)), 30, colours[x], marker="|", linewidths=size)
            names.append(name)
    ax.set_yticks(
        range(len(names)), [style.plain(textwrap.shorten(n, 40, placeholder="…"), 99) for n in names]
    )
    for place in np.cumsum([0, *(len(lines) + 1 for lines in groups.values())])[:-1]:
        ax.get_yticklabels()[place].set_fontweight("bold")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel("Specifications, in order of their estimates")


def specification_curve(
    table: Table, varied: Sequence[str], keys: Sequence[str], terms: Sequence[str], ax: Any
) -> Any:
    frame = table.frame.drop_nulls("estimate")
    known = frame["term"].unique(maintain_order=True).to_list()
    for name in terms:
        if name not in known:
            raise DataError(f"term={name!r} is not in this table. {suggestion(name, known)}")
    frame = frame.filter(pl.col("term").is_in(terms or known)).with_columns(pl.col(keys).cast(pl.String))
    ordered, groups = frame.sort("estimate", maintain_order=True), {}
    for name in (*keys, *varied):
        if len(order := frame[name].drop_nulls().unique(maintain_order=True).to_list()) > 1:
            groups[name] = _lines(ordered[name], order)
    count = sum(len(lines) + 1 for lines in groups.values())
    if count > _MOST_ALTOGETHER or frame.is_empty():
        raise UnsupportedError(
            f"The curve would need {count} lines of choices, and can show 1 to {_MOST_ALTOGETHER}. Draw one "
            "term with .plot(term=...), or read .summary."
        )
    if ax is None:
        heights = [2.6, 0.3 + 0.17 * count]
        ax = style.new_figure(height=sum(heights) + 0.6).subplots(2, sharex=True, height_ratios=heights)
    top, bottom = style.panels(2, ax)
    estimate, low, high = ordered.select("estimate", "conf_low", "conf_high").to_numpy().T
    x, colours = np.arange(1, len(estimate) + 1), np.where((low > 0) | (high < 0), _CLEAR, _UNCLEAR)
    size = float(np.clip(250 / len(x), 0.4, 2.5))
    top.vlines(x, low, high, colours.tolist(), linewidth=min(size, 1.4), alpha=0.45)
    top.scatter(x, estimate, 3 + 5 * size, colours, linewidths=0, zorder=3)
    top.axhline(0, color="black", linewidth=0.7)
    top.set_ylabel(style.plain(f"{table.labels.columns['estimate']}, with {100 * table.level:g}% CI", 30))
    top.tick_params(axis="x", length=0)
    if "term" not in groups and (label := table.labels.terms.get(frame["term"][0])):
        top.set_title(style.plain(label.text, 50))
    handles = [Line2D([], [], color=colour, marker="o") for colour in (_CLEAR, _UNCLEAR)]
    top.legend(handles, ["Interval excludes 0", "Includes 0"], loc="upper left", ncols=2)
    top.margins(y=0.15)
    _choices(bottom, groups, colours, size)
    bottom.set_xlim(0.5 - len(x) / 100, len(x) * 1.01 + 0.5)
    bottom.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return top.figure
