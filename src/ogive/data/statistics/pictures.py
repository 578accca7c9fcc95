"""Weighted pictures of columns. Imputations are stacked, which averages them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ogive.data.statistics import estimating
from ogive.data.statistics.groups import Described, titles
from ogive.data.statistics.quantiles import Distribution, distributions
from ogive.errors import DataError, listed
from ogive.numerics.arrays import Matrix, Vector
from ogive.sources import journal
from ogive.tables.plots import style
lazy from ogive.data.dataset import Data

_MOST_LINES = 100  # categories or groups down an axis
_MOST_SERIES = 14
_MOST_POINTS = 20_000  # beyond this a scatter plot is drawn as shaded cells
_GRID = 1024


def _check(count: int, most: int, names: Sequence[str]) -> None:
    if count > most:
        raise DataError(
            f"{listed(names)} has {count:,} categories, and this picture can show {most}. Merge some with "
            "data.recode(), or band a number with data.cut()."
        )


def _percent(share: float, _: float) -> str:
    return f"{100 * share:z.6g}%"


def _look(k: int) -> dict[str, Any]:
    return {"color": style.series(k)["color"]}


def _lines(ax: Axes | None, names: Sequence[str], title: str, pitch: float, legend: bool = False) -> Axes:
    """Axes with a name on each line, from the top down."""
    labels = [style.plain(name, 30) for name in names]
    pitch = max(pitch, *(0.16 * (label.count("\n") + 1) for label in labels))
    ax = style.axes(ax, height=0.9 + 0.4 * legend + pitch * max(len(names), 2))
    ax.set_yticks(range(len(names)), labels)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.set_title(style.plain(title))
    ax.grid(axis="x")
    return ax


def _legend(ax: Axes, data: Data, by: Sequence[str], handles: Sequence[Any], labels: Sequence[str]) -> None:
    if by:
        title = style.plain(", ".join(titles(data, by).values()), 22)
        texts = [style.plain(label, 22) for label in labels]
        ax.legend(handles, texts, title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left")


def _estimates(data: Data, name: str, by: Sequence[str], ax: Axes | None, level: float, bars: bool) -> Axes:
    """A category's shares with a series for each group, or a number's mean with a line for each group."""
    title, is_category = data.variable(name).title, data.variable(name).is_category()
    with journal.listening(None):
        frame = (estimating.proportion if is_category else estimating.mean)(data, name, by, level=level).frame
    groups = (
        [", ".join(row) for row in frame.select(by).unique(maintain_order=True).iter_rows()] if by else [""]
    )
    lines, series = (
        (frame[name].unique(maintain_order=True).to_list(), groups) if is_category else (groups, [""])
    )
    _check(len(lines), _MOST_LINES, [name] if is_category else by)
    _check(len(series), _MOST_SERIES // 2 if bars else _MOST_SERIES, by)
    figures = frame.select("estimate", "conf_low", "conf_high").to_numpy().T.reshape(3, len(series), -1)
    heading = title if is_category else ", ".join(titles(data, by).values())
    ax, handles = _lines(ax, lines, heading, max(0.3, (0.17 if bars else 0.12) * len(series))), list[Any]()
    for k, (estimate, low, high) in enumerate(zip(*figures)):
        height = (0.8 if bars else 0.6) / len(series)
        y = np.arange(len(lines)) + height * (k - (len(series) - 1) / 2)
        if bars:
            handles.append(ax.barh(y, estimate, height * 0.92, **_look(k)))
        else:
            handles += ax.plot(estimate, y, linestyle="", **style.series(k))
        ax.hlines(y, low, high, **({"color": "#222222", "linewidth": 1} if bars else _look(k)))
    if is_category:
        ax.xaxis.set_major_formatter(_percent)
        ax.set_xlim(left=0)
        _legend(ax, data, by, handles, series)
    what = f"Share{' of each group' * bool(by)}" if is_category else f"Mean of {title}"
    ax.set_xlabel(style.plain(f"{what}{' (weighted)' * bool(data.design)}, with {100 * level:g}% CI", 70))
    return ax


def bar(data: Data, name: str, by: Sequence[str], *, ax: Axes | None = None, level: float = 0.95) -> Axes:
    return _estimates(data, name, by, ax, level, bars=True)


def dot(data: Data, name: str, by: Sequence[str], *, ax: Axes | None = None, level: float = 0.95) -> Axes:
    return _estimates(data, name, by, ax, level, bars=False)


def _spread(data: Data, name: str, by: Sequence[str], most: int) -> tuple[Described, list[Distribution]]:
    rows = estimating.described_numbers(data, [name], by)
    _check(len(rows.groups), most, by)
    return rows, distributions(rows.samples, rows.groups, name)


def _scale(rows: Described, each: Distribution) -> tuple[float, float]:
    """A robust standard deviation, and Kish's effective number of rows."""
    w, (low, high) = each.weights / each.weights.sum(), each.quantiles([0.25, 0.75])
    sd = float(np.sqrt(w @ (each.values - w @ each.values) ** 2))
    return min(sd, (high - low) / 1.34) or sd, float(1 / (w @ w)) / len(rows.samples)


def _edges(rows: Described, groups: Sequence[Distribution], bins: int | Sequence[float] | None) -> Vector:
    low, high = min(g.values[0] for g in groups), max(g.values[-1] for g in groups)
    if bins is not None:
        given = np.asarray(bins)
        if given.ndim == 0 and given.dtype.kind == "i" and 0 < given <= 10_000:
            return np.histogram_bin_edges([low, high], int(given))
        if given.ndim == 1 and given.dtype.kind in "if" and len(given) > 1 and np.all(np.diff(given) > 0):
            return given.astype(float)
        raise DataError(f"bins={bins!r} must be a number of bins up to 10,000, or a rising list of edges.")
    # Freedman and Diaconis's (1981) width, made a round number.
    width = np.median([2.7 * sd / n ** (1 / 3) for sd, n in (_scale(rows, g) for g in groups)])
    count = int(np.clip((high - low) / width, 5, 60)) if width > 0 else 10
    whole = all(np.all(g.values == np.round(g.values)) for g in groups)
    if high == low or (whole and high - low < 40):
        return np.arange(low - 0.5, high + 1)
    # Bins of whole numbers must be equally many numbers wide, or they would alternate in height.
    edges = np.asarray(MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high), float)
    return np.r_[edges, 2 * edges[-1] - edges[-2]] if whole and edges[-1] == high else edges


def _finished(rows: Described, grid: Sequence[Axes], x: str, y: str, own: bool) -> Any:
    style.label_axes(grid, x, y, own=own)
    if own and rows.groups.names:
        grid[0].figure.suptitle(style.plain(", ".join(titles(rows.data, rows.groups.names).values())))
    return style.drawn(grid)


def histogram(
    data: Data, name: str, by: Sequence[str], *, ax: Any = None, bins: int | Sequence[float] | None = None
) -> Any:
    rows, groups = _spread(data, name, by, style.MOST_PANELS)
    edges = _edges(rows, groups, bins)
    widths = np.diff(edges)
    even = np.allclose(widths, widths[0])
    grid = style.panels(len(groups), ax, height=2.4 if by else 3.4, sharex=True, sharey=True)
    for panel, group, label in zip(grid, groups, rows.groups.labels):
        shares = np.histogram(group.values, edges, weights=group.weights)[0] / group.weights.sum()
        look = {"edgecolor": "white", "linewidth": 0.4 * (len(widths) < 100), **_look(0)}
        panel.bar(edges[:-1], shares if even else shares / widths, widths, align="edge", **look)
        panel.set_title(style.plain(label, 28))
        panel.grid(axis="y")
        if even:
            panel.yaxis.set_major_formatter(_percent)
    what = ("Share" if even else "Density") + " (weighted)" * bool(data.design)
    return _finished(rows, grid, data.variable(name).title, what, own=ax is None)


def density(
    data: Data, name: str, by: Sequence[str], *, ax: Axes | None = None, bandwidth: float | None = None
) -> Axes:
    if bandwidth is not None and not (isinstance(bandwidth, int | float) and 0 < bandwidth < np.inf):
        raise DataError(f"bandwidth={bandwidth!r} must be a positive number, in the units of {name}.")
    rows, groups = _spread(data, name, by, _MOST_SERIES)
    ax, handles = style.axes(ax, height=3.4), []
    for k, (group, label) in enumerate(zip(groups, rows.groups.labels)):
        sd, n = _scale(rows, group)
        if group.values[0] == group.values[-1]:
            where = f" in the group {label}" if by else ""
            raise DataError(f'{name} has one value{where}, so it has no density. Use kind="histogram".')
        x, y = _smoothed(group, bandwidth or 0.9 * sd * n**-0.2)  # Silverman (1986, equation 3.31)
        handles += ax.plot(x, y, linestyle=style.DASHES[k % len(style.DASHES)], **_look(k))
    ax.set(
        xlabel=style.plain(data.variable(name).title), ylabel="Density" + " (weighted)" * bool(data.design)
    )
    ax.set_ylim(bottom=0)
    _legend(ax, data, by, handles, rows.groups.labels)
    return ax


def _smoothed(group: Distribution, bandwidth: float) -> tuple[Vector, Vector]:
    """A normal kernel on fine bins, reflected at the ends so that no mass lies where no value can."""
    low, high = group.values[0], group.values[-1]
    size = int(np.clip(8 * (high - low) / bandwidth, _GRID, 16 * _GRID))
    mass, edges = np.histogram(group.values, size, weights=group.weights / group.weights.sum())
    step = edges[1] - edges[0]
    reach = int(np.clip(5 * bandwidth / step, 1, 2 * size))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / bandwidth) ** 2)
    smooth = np.convolve(np.pad(mass, reach, "symmetric"), kernel / kernel.sum(), "valid")
    return edges[:-1] + step / 2, smooth / step


def box(data: Data, name: str, by: Sequence[str], *, ax: Axes | None = None) -> Axes:
    rows, groups = _spread(data, name, by, _MOST_LINES)
    ax, look = _lines(ax, rows.groups.labels, ", ".join(titles(data, by).values()), 0.42), _look(0)
    for y, group in enumerate(groups):
        first, median, third = group.quantiles([0.25, 0.5, 0.75])
        inside = np.abs(group.values - (first + third) / 2) <= 2 * (third - first)  # Tukey's fences
        ax.hlines([y, y], [group.values[inside][0], third], [first, group.values[inside][-1]], **look)
        ax.barh(
            y, third - first, 0.5, left=first, facecolor="#CCE3F0", edgecolor=look["color"], linewidth=1.2
        )
        ax.vlines(median, y - 0.25, y + 0.25, linewidth=2.2, **look)
        outside = np.unique(group.values[~inside])
        ax.plot(outside, np.full(len(outside), y), "o", markersize=2.5, alpha=0.4, markeredgewidth=0, **look)
    ax.use_sticky_edges = False
    ax.set_xlabel(style.plain(data.variable(name).title + " (weighted quartiles)" * bool(data.design)))
    return ax


def scatter(data: Data, x: str, y: str, by: Sequence[str], *, ax: Any = None) -> Any:
    rows = estimating.described_numbers(data, [x, y], by)
    groups = rows.groups
    data.rows.check_room([x, y, "weights", "groups"])
    grid = style.panels(len(groups), ax, height=2.6 if by else 4, sharex=True, sharey=True)
    parts = [
        part
        for sample in rows.samples
        for part in sample.blocks.each(
            lambda b: (*map(b.columns.numbers.get, (x, y)), b.weight, groups.find(b))
        )
    ]
    points: Matrix = np.hstack([np.array(part) for part in parts])
    extent = (points[0].min(), points[0].max(), points[1].min(), points[1].max())
    for k, (panel, label) in enumerate(zip(grid, groups.labels)):
        across, up, weight, _ = points[:, points[3] == k]
        if len(weight) > _MOST_POINTS:
            panel.hexbin(
                across,
                up,
                weight,
                gridsize=50,
                extent=extent,
                reduce_C_function=np.sum,
                cmap="Blues",
                bins="log",
                mincnt=1,
            )
        else:
            area = weight / points[2].mean() * (16 if points.shape[1] < 1000 else 6)
            alpha = np.clip(12 / np.sqrt(len(weight)), 0.15, 0.8) / len(rows.samples) ** 0.5
            panel.scatter(
                across, up, area, alpha=alpha, linewidths=0, rasterized=len(weight) > 2000, **_look(0)
            )
        panel.set_title(style.plain(label, 28))
    return _finished(rows, grid, data.variable(x).title, data.variable(y).title, own=ax is None)
