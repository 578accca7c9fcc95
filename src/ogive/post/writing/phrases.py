"""An estimate and its interval, in words."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from ogive.tables.prose import decimals_for, figure
from ogive.tables.table import Table

type Row = dict[str, Any]


def rows_of(table: Table) -> list[Row]:
    return table.frame.to_dicts()


def is_clear(row: Row) -> bool:
    """Whether its interval leaves out zero."""
    return row["conf_low"] is not None and (row["conf_low"] > 0 or row["conf_high"] < 0)


@dataclass(frozen=True)
class Units:
    """Estimates are told as they are, as percentages, or as the ratios of which they are the logs."""

    kind: Literal["plain", "points", "ratio"]
    level: float

    @staticmethod
    def verb(quantity: str) -> str:
        return "are" if quantity.startswith("odds") else "is"

    def _written(self, row: Row, sign: float = 1.0, unit: str = "") -> tuple[str, str]:
        """The estimate, and its interval."""
        raw = [sign * row[name] for name in ("estimate", "conf_low", "conf_high") if row[name] is not None]
        value, *ends = (
            math.exp(min(x, 700)) if self.kind == "ratio" else x * (100 if self.kind == "points" else 1)
            for x in raw
        )
        ends.sort()
        decimals = decimals_for(ends[1] - ends[0] if ends else abs(value))
        decimals = max(decimals, {"plain": 0, "points": 1, "ratio": 2}[self.kind])
        if not ends:
            return figure(value, decimals) + unit, "without a standard error"
        between = " to ".join(figure(end, decimals) + unit for end in ends)
        return figure(value, decimals) + unit, f"{100 * self.level:g}% CI {between}"

    def value(self, row: Row) -> str:
        """As in "21.3% (95% CI 19.0% to 23.6%)"."""
        value, interval = self._written(row, unit="%" * (self.kind == "points"))
        return f"{value} ({interval})"

    def change(self, row: Row, brief: bool = False) -> str:
        """As in "4.1 percentage points lower (95% CI 1.0 to 7.2)"."""
        unit = (" points" if brief else " percentage points") * (self.kind == "points")
        if row["conf_low"] is not None and not is_clear(row):
            value, interval = self._written(row)
            measure = "ratio" if self.kind == "ratio" else "difference"
            return f"not clearly different ({measure} {value}{unit}, {interval})"
        if self.kind == "ratio":
            value, interval = self._written(row)
            return f"{value} times as high ({interval})"
        value, interval = self._written(row, math.copysign(1, row["estimate"]))
        return f"{value}{unit} {'lower' if row['estimate'] < 0 else 'higher'} ({interval})"
