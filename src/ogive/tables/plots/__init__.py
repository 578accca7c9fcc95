"""Pictures of tables. Importing this package imports Matplotlib."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from ogive.errors import DataError, UnsupportedError, suggestion
from ogive.tables.plots import caterpillar, dots, margins, paths, style, survival
from ogive.tables.table import Table

_PICTURES: Mapping[str, Callable[..., Any]] = {
    "coefficients": dots.coefficients,
    "ratios": dots.ratios,
    "comparison": dots.comparison,
    "margins": margins.margins,
    "caterpillar": caterpillar.caterpillar,
    "paths": paths.paths,
    "survival": survival.survival,
}


def draw(table: Table, options: Mapping[str, Any]) -> Any:
    picture = table.picture or _suited(table)
    function = _PICTURES[picture] if isinstance(picture, str) else picture
    parameters = list(signature(function).parameters.values())[1:]
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        known = [parameter.name for parameter in parameters]
        for name in options:
            if name not in known:
                raise DataError(f"This picture has no option {name}=. {suggestion(name, known)}")
    with style.styled():
        return function(table, **options)


def _suited(table: Table) -> str:
    if "estimate" not in table.frame.schema or table.frame.is_empty():
        raise UnsupportedError(
            "This table has no estimates to draw. Print it, or plot columns of its .frame."
        )
    along = any(table.frame.schema[key].is_numeric() for key in table.keys)
    return "margins" if along else "coefficients"
