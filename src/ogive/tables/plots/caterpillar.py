"""Groups' effects in rank order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ogive.tables.naming import Naming
from ogive.tables.plots import style
from ogive.tables.table import Table

_MOST_NAMED = 30
_MOST_DRAWN = 1_000  # beyond these, lines would only overprint


def caterpillar(table: Table, *, ax: Axes | Sequence[Axes] | None = None) -> Any:
    """Each group's effect with its interval, from lowest to highest, in a panel for each kind of effect."""
    parts = table.frame.partition_by("group", "term", maintain_order=True)
    naming = Naming(table)
    columns = 1 if len(parts) < 4 else 2
    grid = style.panels(len(parts), ax, height=3.6 if len(parts) == 1 else 2.6, columns=columns)
    for panel, whole in zip(grid, parts):
        ranks = np.linspace(0, whole.height - 1, min(whole.height, _MOST_DRAWN)).round().astype(int)
        part, crowded = whole.sort("estimate")[ranks], whole.height > 150
        lines: dict[str, Any] = (
            {"color": style.COLOURS[5], "linewidth": 0.5}
            if crowded
            else {"color": style.COLOURS[0], "linewidth": 0.9}
        )
        panel.vlines(ranks, part["conf_low"], part["conf_high"], **lines)
        panel.plot(ranks, part["estimate"], linestyle="", markersize=1 if crowded else 3, **style.series(0))
        panel.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
        group = style.plain(naming.value("group", part["group"][0]))
        if whole.height <= _MOST_NAMED // columns:
            style.categories(panel, part["level"].to_list(), 76 // columns)
            panel.set_xlabel(group)
        else:
            ticks = [
                t for t in MaxNLocator(6, integer=True).tick_values(1, whole.height) if 1 < t <= whole.height
            ]
            panel.set_xticks([t - 1 for t in (1, *ticks)], [f"{t:,.0f}" for t in (1, *ticks)])
            some = f" ({_MOST_DRAWN:,} of {whole.height:,} drawn)" * (whole.height > _MOST_DRAWN)
            panel.set_xlabel(f"Rank of {group}{some}")
        panel.set_title(style.plain(naming.value("term", part["term"][0])))
        panel.set_ylabel(style.plain(f"Effect with {naming.interval('conf')}", 30))
        panel.grid(axis="y")
    return style.drawn(grid)
