"""Diagnostic pictures of an imputation. Importing this imports Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ogive.tables.plots import style
from ogive.variables.variable import as_text
from ogive.workflow.imputation.account import Filled

_OBSERVED, _IMPUTED = style.COLOURS[:2]


def trace(filled: Sequence[Filled]) -> Any:
    grid = style.panels(2 * len(filled), columns=2, height=1.9, sharex=True)
    for k, each in enumerate(filled):
        chains, of = np.array(each.traces), " category number" * (each.item.values is None)
        turns = np.arange(1, chains.shape[1] + 1)
        for j, (ax, what) in enumerate(zip(grid[2 * k :], ("mean", "SD of" if of else "SD"))):
            ax.plot(turns, chains[..., j].T, ".-", color=_IMPUTED, alpha=0.35, linewidth=0.8, markersize=2)
            ax.plot(turns, chains[..., j].mean(axis=0), ".-", color="black")
            ax.set_title(style.plain(f"{each.item.variable.title}: {what}{of}", 32))
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.label_axes(grid, "Pass (a line for each chain; their average in black)", "Imputed values")
    return style.drawn(grid)


def _shares(ax: Axes, each: Filled) -> None:
    item = each.item
    places = np.arange(item.size)
    observed, *imputed = (
        np.bincount(own[own >= 0], minlength=item.size) / max((own >= 0).sum(), 1)
        for own in (item.codes, *each.draws)
    )
    ax.barh(places, observed, 0.7, color=_OBSERVED, alpha=0.45)
    for own, shift in zip(imputed, np.linspace(-0.25, 0.25, len(imputed))):
        ax.plot(own, places + shift, ".", color=_IMPUTED, markersize=3)
    names = item.names if item.values is None else [as_text(value) for value in item.values.tolist()]
    ax.set_yticks(places, [style.plain(name, 20) for name in names])
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _cumulative(ax: Axes, each: Filled) -> None:
    """Cumulative shares need no bandwidth, and show heaps and bounds as they are."""
    assert each.item.values is not None
    shares = np.linspace(0, 1, 401)
    faint: dict[str, Any] = {"color": _IMPUTED, "alpha": 0.4, "linewidth": 0.7}
    looks = [faint] * len(each.draws) + [{"color": _OBSERVED}]
    for own, look in zip((*each.draws, each.item.codes), looks):
        if len(values := each.item.values[own[own >= 0]]):
            ax.plot(np.quantile(values, shares, method="inverted_cdf"), shares, **look)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_ylabel("At or below")


def distributions(filled: Sequence[Filled]) -> Any:
    few = [each.item.values is None or each.item.size <= 7 for each in filled]
    lines = max((each.item.size for each, listed in zip(filled, few) if listed), default=0)
    grid = style.panels(len(filled), columns=min(len(filled), 2), height=max(2.7, 0.8 + 0.28 * lines))
    for ax, each, listed in zip(grid, filled, few):
        (_shares if listed else _cumulative)(ax, each)
        ax.set_title(
            style.plain(f"{each.item.variable.title} ({each.count:,} imputed)", 26 if few[1:] else 60)
        )
    handles = [Line2D([], [], color=colour) for colour in (_OBSERVED, _IMPUTED)]
    grid[0].figure.legend(handles, ["Observed", "Imputed, in each set"], loc="outside upper right", ncols=2)
    return style.drawn(grid)
