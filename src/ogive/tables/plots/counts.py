"""Pictures of models of tables: residuals as a heat map or a mosaic, and row and column scores."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap

from ogive.errors import DataError, check_choice, suggestion
from ogive.numerics.arrays import Matrix
from ogive.tables.naming import Naming
from ogive.tables.plots import style
from ogive.tables.table import Table

# Friendly's (1994) cut-offs: a residual beyond 2 is unusual in one cell, and beyond 4 in any table.
_SHADES = ListedColormap([style.COLOURS[1], "#F2C4A0", "#F2F2F2", "#A9D0E8", style.COLOURS[0]])
_CUTS = BoundaryNorm([-4, -2, 2, 4], 5, extend="both")
_GAP = 0.015


def residuals(
    table: Table,
    pair: Sequence[str],
    order: Mapping[str, Sequence[str]],
    *,
    kind: str = "heatmap",
    row: str | None = None,
    column: str | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    **unknown: Any,
) -> Any:
    """Adjusted residuals, with a panel for each category of any further variables. `at` chooses some."""
    for name in unknown:
        raise DataError(
            f"This picture has no option {name}=. {suggestion(name, ['kind', 'row', 'column', 'at', 'ax'])}"
        )
    check_choice("kind", kind, ("heatmap", "mosaic"))
    naming, frame = Naming(table), table.frame
    for name in filter(None, (row, column, *(at or ()))):
        check_choice("variable", name, order)
    for name, wanted in (at or {}).items():
        chosen = [str(each) for each in (wanted if isinstance(wanted, list | tuple) else [wanted])]
        for category in chosen:
            check_choice(name, category, order[name])
        frame = frame.filter(pl.col(name).is_in(chosen))
    spare = (
        name for name in dict.fromkeys([*pair, *_likely_pair(order), *order]) if name not in (row, column)
    )
    row, column = row or next(spare, None), column or next(spare, None)
    if row is None or column is None or row == column:
        raise DataError("A picture of residuals needs two different variables, for its rows and its columns.")
    others = [name for name in order if name not in (row, column)]
    parts = frame.partition_by(others) if others else [frame]
    if len(parts) > style.MOST_PANELS:
        raise DataError(
            f"This picture would have {len(parts):,} panels, and {style.MOST_PANELS} is the most. Choose some: "
            f"plot(at={{{others[0]!r}: [{order[others[0]][0]!r}]}})."
        )
    rows, columns, across = order[row], order[column], style.panels_across(len(parts))
    height = 4.2 if len(parts) == 1 else 1.7 + 1.3 / np.ceil(len(parts) / across)
    grid = style.panels(len(parts), ax, height=height)
    for k, (panel, part) in enumerate(zip(grid, parts)):
        place = tuple(part[n].cast(pl.Enum(order[n])).to_physical().to_numpy() for n in (row, column))
        counts, shade = np.zeros((len(rows), len(columns))), np.full((len(rows), len(columns)), np.nan)
        counts[place], shade[place] = part["observed"].to_numpy(), part["adjusted_residual"].to_numpy()
        xs, ys = _mosaic(panel, counts, shade) if kind == "mosaic" else _heat(panel, shade, across)
        # A mosaic's columns can be narrow, which leaves no room for level labels.
        style.categories(panel, columns, (30 if kind == "mosaic" else 60) // across)
        panel.set_xticks(xs, [label.get_text() for label in panel.get_xticklabels()])
        panel.set_yticks(
            ys, [style.plain(name, 20) if k % across == 0 or ax is not None else "" for name in rows]
        )
        panel.set(xlim=(0, 1), ylim=(1, 0))
        panel.tick_params(length=0, labelbottom=ax is not None or k >= len(parts) - across)
        panel.spines[:].set_visible(False)
        panel.set_title(style.plain(", ".join(part[name][0] for name in others), 54 // across))
    style.label_axes(grid, naming.heading(column), naming.heading(row), own=ax is None)
    bar = grid[0].figure.colorbar(
        ScalarMappable(_CUTS, _SHADES), ax=grid, extendfrac="auto", extendrect=True, aspect=25
    )
    bar.set_label(naming.heading("adjusted_residual"))
    return style.drawn(grid)


def _likely_pair(order: Mapping[str, Sequence[str]]) -> list[str]:
    """Two variables with the same categories, or else the two with the most."""
    largest = sorted(order, key=lambda name: -len(order[name]))
    square = next(
        (pair for pair in combinations(largest, 2) if order[pair[0]] == order[pair[1]]), largest[:2]
    )
    return [name for name in order if name in square]


def _tiles(ax: Axes, left: Matrix, top: Matrix, width: Matrix, height: Matrix, shade: Matrix) -> None:
    """A cell with no residual is left white."""
    left, top, width, height = (a.ravel() for a in np.broadcast_arrays(left, top, width, height))
    corners = [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]
    colours = np.where(np.isnan(shade).reshape(-1, 1), 1.0, _SHADES(_CUTS(np.nan_to_num(shade).ravel())))
    tiles = list(np.array(corners).transpose(2, 0, 1))
    ax.add_collection(
        PolyCollection(tiles, facecolors=colours, edgecolors="#BBBBBB", linewidths=0.4, clip_on=False)
    )


def _heat(ax: Axes, shade: Matrix, across: int) -> tuple[Matrix, Matrix]:
    rows, columns = shade.shape
    ys, xs = (np.arange(rows) + 0.5) / rows, (np.arange(columns) + 0.5) / columns
    _tiles(ax, xs - 0.5 / columns, ys[:, None] - 0.5 / rows, np.array(1 / columns), np.array(1 / rows), shade)
    if columns * across <= 15 and rows <= 20:
        for i, j in np.argwhere(np.isfinite(shade)):
            text = f"{shade[i, j]:z.{int(across == 1 or abs(shade[i, j]) < 9.95)}f}".replace("-", "−")
            colour = "white" if abs(shade[i, j]) >= 4 else "black"
            ax.text(
                xs[j], ys[i], text, ha="center", va="center", color=colour, fontsize=8 if across == 1 else 6
            )
    return xs, ys


def _mosaic(ax: Axes, counts: Matrix, shade: Matrix) -> tuple[Matrix, Matrix]:
    """Each tile's area is its observed count."""

    def split(sizes: Matrix) -> tuple[Matrix, Matrix]:
        count = sizes.shape[-1]
        gap = min(_GAP, 0.3 / count)
        lengths = sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300) * (1 - gap * (count - 1))
        return np.cumsum(lengths + gap, axis=-1) - lengths - gap, lengths

    (top, height), (left, width) = split(counts.sum(axis=1)), split(counts)
    _tiles(ax, left, top[:, None], width, height[:, None], shade)
    start, length = split(counts.sum(axis=0))
    return start + length / 2, top + height / 2


def scores(table: Table, ax: Axes | Sequence[Axes] | None = None) -> Any:
    """Each category's score with its interval: a panel for each dimension, and a colour for each variable."""
    naming, frame = Naming(table), table.frame
    keys = [key for key in ("equation", "dimension") if key in frame and frame[key].n_unique() > 1]
    parts = frame.partition_by(keys) if keys else [frame]
    names = frame["level"].unique(maintain_order=True).to_list()
    variables = frame["variable"].unique(maintain_order=True).to_list()
    # Rows and columns with the same categories share their lines; otherwise each has its own.
    shared = len(names) < frame.select("variable", "level").n_unique()
    grid, handles = style.panels(len(parts), ax, height=1.2 + 0.3 * len(names), sharey=True), {}
    for panel, part in zip(grid, parts):
        for k, variable in enumerate(variables):
            own, look = part.filter(pl.col("variable") == variable), style.series(k)
            at = np.array([names.index(name) for name in own["level"]]) + (0.24 * k - 0.12) * shared
            panel.hlines(at, own["conf_low"].to_numpy(), own["conf_high"].to_numpy(), color=look["color"])
            handles[variable] = panel.plot(own["estimate"].to_numpy(), at, linestyle="", **look)[0]
        panel.axvline(0, color=style.GREY, linewidth=0.8, zorder=1)
        panel.set_yticks(range(len(names)), [style.plain(name, 30) for name in names])
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.grid(axis="x")
        panel.set_title(style.plain("; ".join(naming.setting(key, part[key][0]) for key in keys), 30))
    style.label_axes(grid, f"{naming.heading('estimate')} with {naming.interval('conf')}", "", own=ax is None)
    labels = [style.plain(naming.variable(name)) for name in handles]
    if ax is None:
        grid[0].figure.legend(list(handles.values()), labels, loc="outside upper right", ncols=2)
    else:
        style.legend_above(grid[-1], list(handles.values()), labels)
    return style.drawn(grid)
