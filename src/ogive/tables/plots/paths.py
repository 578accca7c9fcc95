"""Path diagrams of a decomposition: the total effect, and its direct and indirect parts."""

from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.text import Text

from ogive.errors import check_choice
from ogive.tables.layout import text_of
from ogive.tables.naming import Naming
from ogive.tables.plots import style
from ogive.tables.rounding import Rounding
from ogive.tables.table import Table

_LINE = 0.16  # inches; the axes are drawn in inches, with the key variable and the outcome at height 0
_LEFT, _MIDDLE, _RIGHT = 0.8, style.WIDTH / 2, style.WIDTH - 0.8
_BETWEEN_MEDIATORS = 0.65
_MOST_LINES = 12
_EFFECTS = {"reduced": {"reduced": "Total"}, "full": {"full": "Direct", "difference": "Indirect"}}


def paths(
    table: Table,
    *,
    ax: Axes | Sequence[Axes] | None = None,
    model: str | None = None,
    decomposition: str | None = None,
) -> Any:
    """The key variable's effect on the outcome, without the mediators and with them.

    Args:
        table: A KHB decomposition.
        ax: Axes to draw on, one for each model.
        model: `"reduced"` or `"full"`. By default both.
        decomposition: Which of several to draw. By default the last.
    """
    check_choice("model", model, (None, *_EFFECTS))
    frame, components = table.frame, table.components.frame
    names = frame["decomposition"].unique(maintain_order=True).to_list() if "decomposition" in frame else []
    check_choice("decomposition", decomposition, (None, *names))
    if names:
        chosen = pl.col("decomposition") == (decomposition or names[-1])
        frame, components = frame.filter(chosen), components.filter(chosen)
    naming = Naming(table)
    mediators = [naming.value("mediator", m) for m in components["mediator"].unique(maintain_order=True)]
    models = [model] if model else list(_EFFECTS)
    terms = frame["term"].n_unique()
    # Beyond one effect for each of a few terms, the figures belong in the table.
    listed = terms <= _MOST_LINES and frame.height == 3 * terms
    depth = 0.75 + _LINE * terms if listed else 0.5
    tops = {"reduced": 0.45, "full": 0.8 + _BETWEEN_MEDIATORS * len(mediators)}
    heights = [depth + tops[name] for name in models]
    if ax is None:
        figure = style.new_figure(height=sum(heights) + 0.6 * (model is None))
        ax = list(figure.subplots(len(models), squeeze=False, height_ratios=heights).flat)
    grid = style.panels(len(models), ax)
    for panel, name in zip(grid, models):
        panel.set(xlim=(0, style.WIDTH), ylim=(-depth, tops[name]))
        panel.set_axis_off()
        panel.set_title("" if model else f"{name.capitalize()} model")
        _diagram(panel, naming, mediators if name == "full" else [])
        if listed:
            _figures(panel, table, frame, _EFFECTS[name])
    return style.drawn(grid)


def _diagram(ax: Axes, naming: Naming, mediators: Sequence[str]) -> None:
    direct, indirect = style.COLOURS[:2]
    key, outcome = _box(ax, _LEFT, 0, naming.variable("key")), _box(ax, _RIGHT, 0, naming.variable("outcome"))
    _arrow(ax, key, outcome, direct)
    ax.text(_MIDDLE, 0.07, "Direct effect" if mediators else "Total effect", color=direct, ha="center")
    for k, mediator in enumerate(mediators):
        box = _box(ax, _MIDDLE, 1.1 + _BETWEEN_MEDIATORS * k, mediator, 26)
        _arrow(ax, key, box, indirect)
        _arrow(ax, box, outcome, indirect)
    if mediators:
        ax.text(_MIDDLE, 0.55, "Indirect effect", color=indirect, ha="center")


def _figures(ax: Axes, table: Table, frame: pl.DataFrame, effects: Mapping[str, str]) -> None:
    """Beneath the diagram, each term's estimates in the colours of their arrows."""
    naming, records = Naming(table), frame.to_dicts()
    rounding = Rounding(records, ["estimate", "std_error"], table.style)
    start = _MIDDLE + 0.3 - 0.5 * (len(effects) - 1)
    for k, (effect, heading) in enumerate(effects.items()):
        look: dict[str, Any] = {"color": style.COLOURS[k], "ha": "right", "va": "top", "size": 8.5}
        x = start + 1.05 + 1.15 * k
        ax.text(x, -0.5, f"{heading} (SE)", **look)
        for i, record in enumerate((record for record in records if record["effect"] == effect), 1):
            y = -0.53 - _LINE * i
            if record["estimate"] is not None and record["std_error"] is not None:
                cell = (rounding.number(record, "estimate"), " (", rounding.number(record, "std_error"), ")")
                ax.text(x, y, text_of(cell, "−"), **look)
            if k == 0:
                name = style.plain(shorten(naming.term(record["term"]).text, 40, placeholder="…"))
                ax.text(start - 0.15, y, name, ha="right", va="top", size=8.5)


def _box(ax: Axes, x: float, y: float, text: str, width: int = 18) -> Text:
    frame = {"boxstyle": "square,pad=0.6", "facecolor": "white", "edgecolor": style.GREY}
    return ax.text(x, y, style.plain(text, width), ha="center", va="center", bbox=frame, zorder=2)


def _arrow(ax: Axes, start: Text, end: Text, colour: str) -> None:
    ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    look = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.3, "mutation_scale": 14, **ends}
    ax.annotate("", end.get_position(), start.get_position(), arrowprops=look, zorder=3)
