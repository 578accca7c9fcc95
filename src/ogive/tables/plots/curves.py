"""Smooths, each along its own variable."""

from collections.abc import Sequence
from typing import Any

from ogive.tables.plots import style
from ogive.tables.table import Table


def curves(shapes: Sequence[Table], variables: Sequence[str], ax: Any = None) -> Any:
    """A panel for each table of `x`, `estimate` and its bounds."""
    grid = style.panels(len(shapes), ax, height=3.8 if len(shapes) == 1 else 2.8, sharey=True)
    across = style.panels_across(len(shapes))
    for k, (panel, shape, variable) in enumerate(zip(grid, shapes, variables)):
        x, estimate, low, high = (
            shape.frame[c].to_numpy() for c in ("x", "estimate", "conf_low", "conf_high")
        )
        panel.fill_between(x, low, high, color=style.COLOURS[0], alpha=0.16, linewidth=0)
        panel.plot(x, estimate, color=style.COLOURS[0])
        panel.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
        named = "" if shape.title == variable else f"{shape.title}, "
        panel.set_title(style.plain(f"{named}{shape.stats['edf']:.1f} effective df", 76 // across))
        panel.set_xlabel(style.plain(variable, 76 // across))
        if k % across == 0:
            panel.set_ylabel(style.plain(f"{shape.labels.columns['estimate']}, centred", 36))
        panel.grid(axis="y")
    return style.drawn(grid)
