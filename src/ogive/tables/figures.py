"""A table's figures as plain values, for JSON."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

lazy from ogive.tables.table import Table


def plain(value: Any) -> Any:
    """What strict JSON can hold: NaN is null, and an infinity or a date is text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | str) else str(value)


def every_row(table: Table) -> dict[str, Any]:
    return {"keys": list(table.keys), "rows": plain(table.frame.to_dicts())}


def figures(table: Table, body: Callable[[Table], dict[str, Any]] = every_row) -> dict[str, Any]:
    """The title, rows, statistics and parts of a table, at full precision."""
    found = {"title": table.title, **body(table), "stats": plain(table.stats)}
    if table.parts:
        found["parts"] = {name: figures(part, body) for name, part in table.parts.items()}
    return found
