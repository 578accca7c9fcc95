"""What one panel of a diagnostic picture holds. Making one does not import Matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ogive.numerics.arrays import Vector
lazy from ogive.tables.plots import checks


@dataclass(frozen=True)
class Panel:
    title: str
    x: str
    y: str
    points: tuple[Vector, Vector] | None = None
    means: tuple[Vector, Vector, Vector, Vector] | None = None  # x, y, and the ends of y's interval
    level: float | None = None  # of a horizontal line
    diagonal: bool = False
    named: Sequence[tuple[float, float, str]] = ()


def draw_panels(panels: Sequence[Panel], ax: Any = None) -> Any:
    return checks.draw(panels, ax)
