"""The one look of every picture, and the axes to draw it on."""

import io
import math
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from ogive.errors import DataError
from ogive.tables.layout import printable

# Okabe and Ito's palette for colour-blind readers. Markers and dashes tell series apart in grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")
GREY = "#666666"
WIDTH = 6.2  # inches: the text of a page
MOST_PANELS = 36

_SETTINGS: Any = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "figure.labelsize": 9,
    "figure.titlesize": 10,
    "font.size": 9,
    "axes.labelsize": 9,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


@contextmanager
def styled() -> Iterator[None]:
    """Ogive's look for what is drawn inside the block. `Table.plot` applies it to every picture."""
    with mpl.rc_context(_SETTINGS):
        yield


def plain(text: object, width: int = 60) -> str:
    """A user's text, wrapped, with no dollar sign read as the start of mathematics."""
    return textwrap.fill(printable(text), width).replace("$", r"\$")


def series(k: int) -> dict[str, Any]:
    """The colour and marker of the k-th series."""
    return {"color": COLOURS[k % len(COLOURS)], "marker": MARKERS[k % len(MARKERS)]}


def new_figure(width: float = WIDTH, height: float = 3.8) -> Figure:
    """A figure that pyplot manages where it could be shown. Elsewhere it needs no display and no closing."""
    if "matplotlib.pyplot" in sys.modules or "ipykernel" in sys.modules or hasattr(sys, "ps1"):
        return pyplot.figure(figsize=(width, height), layout="constrained")
    return Figure(figsize=(width, height), layout="constrained")


def axes(ax: Axes | None = None, width: float = WIDTH, height: float = 3.8) -> Axes:
    """The user's axes, or new ones."""
    return panels(1, ax, width=width, height=height)[0]


def panels(
    count: int,
    ax: Axes | Sequence[Axes] | None = None,
    *,
    width: float = WIDTH,
    height: float = 2.7,
    columns: int | None = None,
    sharex: bool = False,
    sharey: bool = False,
) -> list[Axes]:
    """Axes for each of `count` panels, of `height` inches each: the user's, or a new grid."""
    if ax is not None:
        given = list(getattr(ax, "flat", ax if isinstance(ax, Sequence) else [ax]))
        if len(given) != count or not all(isinstance(one, Axes) for one in given):
            raise DataError(f"This picture needs {count} Matplotlib Axes in ax=. Give that many, or none.")
        return given
    if count > MOST_PANELS:
        raise DataError(
            f"This picture would have {count} panels, and {MOST_PANELS} is the most. Ask for fewer."
        )
    columns = columns or panels_across(count)
    rows = math.ceil(count / columns)
    figure = new_figure(width, height * rows)
    grid = list(figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey).flat)
    for k in range(count, len(grid)):
        grid[k].remove()
        grid[k - columns].tick_params(labelbottom=True)
    return grid[:count]


def panels_across(count: int) -> int:
    return 2 if count == 4 else min(count, 3)


def drawn(grid: Sequence[Axes]) -> Any:
    """What `.plot()` returns: the axes, or the figure that holds several."""
    return grid[0] if len(grid) == 1 else grid[0].figure


def categories(ax: Axes, names: Sequence[str], characters: int = 76) -> None:
    """Name the places 0, 1, ... of an x axis with room for so many characters: wrapped, or else slanted."""
    each = characters // max(1, len(names))
    if all(len(word) <= each for name in names for word in name.replace("-", "- ").split()):
        ax.set_xticks(range(len(names)), [plain(name, max(1, each)) for name in names])
    else:
        slanted = [plain(name, 30) for name in names]
        ax.set_xticks(range(len(names)), slanted, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(names) - 0.5)


def label_axes(grid: Sequence[Axes], x: str, y: str, own: bool = True) -> None:
    """Label the panels' axes: once for them all, if the figure is our own."""
    if own and len(grid) > 1:
        grid[0].figure.supxlabel(plain(x))
        grid[0].figure.supylabel(plain(y, 45))
    else:
        for panel in grid:
            panel.set(xlabel=plain(x), ylabel=plain(y, 45))


def legend_above(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = max(1, 70 // (max(map(len, labels)) + 6))
    ax.legend(handles, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, borderaxespad=0.2)


def png(figure: Figure) -> bytes:
    """The figure at a resolution fit for print."""
    out = io.BytesIO()
    with mpl.rc_context({"savefig.bbox": None}):
        figure.savefig(out, format="png", dpi=300)
    return out.getvalue()
