"""The panels of a model's diagnostics."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from ogive.errors import UnsupportedError
from ogive.tables.panel import Panel
from ogive.tables.plots import style


def draw(panels: Sequence[Panel], ax: Axes | Sequence[Axes] | None = None) -> Any:
    if not panels:
        raise UnsupportedError("This model has no figures for single rows to draw. Print the table.")
    grid = style.panels(len(panels), ax, height=2.3 if len(panels) > 1 else 3.4, columns=min(len(panels), 2))
    for one, panel in zip(grid, panels):
        if panel.points is not None:
            faint = panel.means is not None
            look: dict[str, Any] = {
                "color": "#BBBBBB" if faint else style.COLOURS[0],
                "alpha": 0.6,
                "linewidths": 0,
            }
            one.scatter(*panel.points, s=5 if faint else 8, rasterized=True, **look)
        if panel.means is not None:
            x, y, low, high = panel.means
            one.vlines(x, low, high, color=style.COLOURS[0], linewidth=1)
            one.plot(x, y, linestyle="", markersize=3.5, **style.series(0))
        line: dict[str, Any] = {"color": style.COLOURS[1], "linewidth": 0.9}
        if panel.level is not None:
            one.axhline(panel.level, **line)
        if panel.diagonal:
            one.axline((0, 0), slope=1, **line)
        for left, up, text in panel.named:
            one.annotate(text, (left, up), (3, 0), textcoords="offset points", va="center", fontsize=7)
        one.locator_params(nbins=5)
        one.set_title(style.plain(panel.title, 38))
        one.set(xlabel=style.plain(panel.x, 40), ylabel=style.plain(panel.y, 26))
    return style.drawn(grid)
