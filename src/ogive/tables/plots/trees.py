"""A tree, with its root on the left so that rules have room; and the error of its prunings."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from ogive.errors import DataError
from ogive.tables.plots import style
from ogive.tables.table import Table

MOST_LEAVES = 64


def tree(table: Table, rules: Sequence[str], ax: Any = None) -> Any:
    """The table has a tree's nodes from the root down, for each outcome in turn. `rules` label their branches."""
    nodes = table.frame.head(len(rules))
    depth, leaf = nodes["depth"].to_numpy(), nodes["leaf"].to_numpy()
    means = table.frame["estimate"].to_numpy().reshape(-1, len(rules))
    if (leaves := int(leaf.sum())) > MOST_LEAVES:
        raise DataError(
            f"The tree has {leaves} leaves, and {MOST_LEAVES} can be drawn. Print it, or lower max_depth=."
        )
    parents = [max((j for j in range(i) if depth[j] < depth[i]), default=-1) for i in range(len(rules))]
    y = np.cumsum(leaf) - 1.0
    for i in np.flatnonzero(~leaf)[::-1].tolist():
        y[i] = np.mean([y[j] for j, parent in enumerate(parents) if parent == i])
    deepest = max(int(depth.max()), 1)
    width, ends = max(style.WIDTH, 1.4 * deepest + 2.4), np.where(leaf, deepest, depth)
    room = 15 * (width - 2.4) / deepest * (ends - depth[parents])
    texts = [style.plain(shorten(rule, 80, placeholder="…"), max(int(k), 1)) for rule, k in zip(rules, room)]
    ax = style.axes(ax, width, 0.9 + leaves * (0.3 + 0.15 * max(text.count("\n") for text in texts)))
    for i, parent in list(enumerate(parents))[1:]:
        thickness = 0.8 + 4 * nodes["share"][i]
        ax.plot(
            [depth[parent]] * 2 + [ends[i]], [y[parent], y[i], y[i]], color="#BBBBBB", linewidth=thickness
        )
        ax.annotate(
            texts[i], (depth[parent], y[i]), xytext=(4, 3), textcoords="offset points", va="bottom", size=8
        )
    names = table.frame["outcome"].unique(maintain_order=True).to_list() if len(means) > 1 else []
    digits = max(0, 2 - int(np.floor(np.log10(max(np.nanmax(np.abs(means)), 1e-9))))) if not names else 0
    for i in np.flatnonzero(leaf).tolist():
        top = int(np.nan_to_num(means[:, i]).argmax())
        value = f"{names[top]} {means[top, i]:.0%}" if names else f"{means[0, i]:,.{min(digits, 9)}f}"
        ax.plot(deepest, y[i], "o", color=style.series(top)["color"], markersize=7)
        text = f"{style.plain(value, 24)}  (n = {nodes['n'][i]:,})"
        ax.annotate(text, (deepest, y[i]), xytext=(8, 0), textcoords="offset points", va="center")
    ax.set(xlim=(-0.05, deepest * (1 + 1.9 / (width - 2.4))), ylim=(leaves - 0.5, -0.9))
    heading = "Likeliest category" if names else table.labels.columns["estimate"]
    ax.annotate(heading, (deepest, -0.6), xytext=(8, 0), textcoords="offset points", color=style.GREY)
    ax.set_title(style.plain(table.title, 80))
    ax.set_axis_off()
    return ax


def pruning(table: Table, ax: Any = None) -> Any:
    ax, frame = style.axes(ax), table.frame
    leaves, error, spread = (frame[name].to_numpy() for name in ("leaves", "error", "std_error"))
    ax.fill_between(
        leaves, error - 2 * spread, error + 2 * spread, color=style.COLOURS[0], alpha=0.16, linewidth=0
    )
    ax.plot(leaves, error, **style.series(0))
    ax.axhline(error.min(), color=style.GREY, linewidth=0.8, zorder=1)
    chosen = frame.filter(pl.col("chosen"))
    ax.plot(chosen["leaves"], chosen["error"], linestyle="", markersize=8, label="Chosen", **style.series(1))
    ax.set(xscale="log", xlabel="Leaves", ylabel=table.labels.columns["error"])
    ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    ax.legend()
    return ax
