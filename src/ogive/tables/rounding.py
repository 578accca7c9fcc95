"""How many decimals a number gets."""

import math
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import Any

from ogive.tables.layout import Number
from ogive.tables.style import Style

Record = Mapping[str, Any]

_USUAL = 3
_MOST_IN_FULL = 7  # beyond this many decimals, powers of ten are easier to read
_ROUNDING_ERROR = 1e-12
# Columns in the same units get the same decimals.
_UNITS = {
    **dict.fromkeys(("std_error", "quasi_se", "conf", "comparison"), "estimate"),
    **dict.fromkeys(("sd", "median", "min", "max"), "mean"),
}
_DECIMALS = {
    **dict.fromkeys(("statistic", "f", "lr_chi2", "pearson", "g2", "deff", "edf", "odds", "log_odds"), 2),
    **dict.fromkeys(("confounding_ratio", "rescale_factor", "gvif"), 2),
    **dict.fromkeys(("loglik", "loglik_null", "deviance", "aic", "bic"), 1),
    **dict.fromkeys(("df", "df_denominator", "df_resid", "percent", "confounding_percentage"), 1),
}
# These keep their decimals even where they happen to be whole.
_MEASURED = ("estimate", "statistic", "proportion", "loglik", "aic", "bic")
_COUNTS = ("n", "count", "observed", "fitted", "missing", "events", "at_risk")
_PERCENTAGES = ("worst_error_low", "worst_error_high")


def is_missing(value: object) -> bool:
    return value is None or value != value


def _unit(name: str) -> str:
    stem = name.removesuffix("_low").removesuffix("_high")
    return _UNITS.get(stem, stem)


def _magnitude(x: float) -> int:
    return math.floor(math.log10(x))


def _written(value: float, decimals: int, comma: bool) -> str:
    if abs(value) >= 1e15:
        return f"{value:.2e}".replace("inf", "∞")
    return f"{value:z{',' if comma else ''}.{decimals}f}"


class Rounding:
    """The decimals of some records: the same down a column, but more in a row that would show only zeros."""

    def __init__(self, records: Sequence[Record], names: Sequence[str], style: Style) -> None:
        self._style = style
        self._alike = {name: [other for other in names if _unit(other) == _unit(name)] for name in names}
        self._decimals: dict[str, int | None] = {}  # None for whole numbers
        self._comma: dict[str, bool] = {}
        sizes = {name: [s for record in records if (s := _size(record.get(name)))] for name in names}
        for name, alike in self._alike.items():
            found = [size for other in alike for size in sizes[other]]
            whole = _unit(name) not in _MEASURED and all(size == round(size) for size in found)
            usual = min(_USUAL, max(0, _USUAL - _magnitude(median_low(found or [1]))))
            self._decimals[name] = None if whole else _DECIMALS.get(name, usual)
            # Without a separator a year reads as a year.
            self._comma[name] = max(found, default=0) >= 10_000 or name in _DECIMALS or _is_count(name)

    def number(self, record: Record, name: str, spec: str = "") -> Number:
        value = record[name]
        spec = spec or (".1%" if name in _PERCENTAGES else "")
        if spec:
            return Number(value, format(value, "z" + spec))
        if name == "p_value" or name.startswith("p_"):
            return self._probability(value, name)
        decimals, asked = self._decimals[name], self._asked(name)
        if decimals is None:
            decimals = (asked or 0) if isinstance(self._style.digits, Mapping) else 0
        elif asked is not None:
            decimals = asked
        elif name not in _DECIMALS:
            decimals = self._enough(record, name, decimals)
            if decimals > _MOST_IN_FULL and value:
                return Number(value, f"{value:.2e}")
        return Number(value, _written(value, decimals, self._comma[name]))

    def _asked(self, name: str) -> int | None:
        own = self._style.digits_of(name)
        return self._style.digits_of(_unit(name)) if own is None else own

    def _probability(self, value: float, name: str) -> Number:
        digits = self._style.digits
        decimals = digits.get(name, _USUAL) if isinstance(digits, Mapping) else _USUAL
        least = 10.0**-decimals
        return Number(value, f"<{least:.{decimals}f}" if value < least else f"{value:.{decimals}f}")

    def _enough(self, record: Record, name: str, decimals: int) -> int:
        largest = max(_size(record.get(other)) for other in self._alike[name])
        error = _size(record.get("std_error")) if _unit(name) == "estimate" else 0.0
        if error <= largest * _ROUNDING_ERROR:
            if largest < _ROUNDING_ERROR:
                return decimals
            error = largest
        decimals = max(decimals, min(_USUAL, 2 - _magnitude(max(largest, error))))
        return 1 - _magnitude(error) if error < 1.5 * 10.0**-decimals else decimals


def _size(value: Any) -> float:
    return abs(float(value)) if value is not None and math.isfinite(value) else 0.0


def _is_count(name: str) -> bool:
    return name in _COUNTS or name.startswith("n_")


def single(name: str, value: float, style: Style) -> Number:
    """A statistic that stands alone."""
    record = {name: value}
    return Rounding([record], [name], style).number(record, name)
