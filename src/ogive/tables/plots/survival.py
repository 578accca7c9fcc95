"""Survival curves, as steps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ogive.errors import DataError
from ogive.tables.naming import Naming
from ogive.tables.plots import style
from ogive.tables.table import Table

_MOST_CURVES = 20
_MOST_STEPS = 3_000  # beyond which neighbours cannot be told apart in print


def survival(
    table: Table, *, ax: Axes | None = None, intervals: bool | None = None, failure: bool = False
) -> Any:
    """A curve for each group.

    Args:
        table: The curves.
        ax: Axes to draw on.
        intervals: Shade the intervals. It is the default for up to four curves.
        failure: Draw the share who have had the event, and not the share who have not.
    """
    frame, naming, by = table.frame, Naming(table), [key for key in table.keys if key != "time"]
    column = "estimate" if "estimate" in frame.schema else "survival"
    parts = frame.partition_by(by, as_dict=True) if by else {(): frame}
    if len(parts) > _MOST_CURVES:
        raise DataError(
            f"{len(parts):,} curves cannot be told apart in a plot. Merge groups, or filter the data."
        )
    shaded = "conf_low" in frame.schema and (len(parts) <= 4 if intervals is None else intervals)
    panel = style.axes(ax)
    for k, (group, rows) in enumerate(parts.items()):
        rows = rows[np.unique(np.linspace(0, rows.height - 1, _MOST_STEPS).round().astype(int))]
        names = [column, *(["conf_low", "conf_high"] if shaded else [])]
        values = np.array([np.r_[1.0, rows[name].fill_null(rows[column]).to_numpy()] for name in names])
        curve, *band = 1 - values if failure else values
        time, colour = np.r_[0, rows["time"].to_numpy()], style.series(k)["color"]
        label = style.plain(", ".join(naming.value(*pair) for pair in zip(by, group)), 30)
        panel.step(time, curve, where="post", color=colour, linestyle=style.DASHES[k % 4], label=label)
        if band:
            panel.fill_between(time, band[0], band[1], step="post", color=colour, alpha=0.16, linewidth=0)
    heading = "Share who have had the event" if failure else naming.heading(column)
    panel.set(xlabel=style.plain(naming.heading("time")), ylabel=heading, ylim=(0, 1.02))
    panel.set_xlim(left=0)
    panel.grid(axis="y")
    if by:
        panel.legend(title=style.plain(", ".join(map(naming.heading, by)), 30), alignment="left")
    return panel
