"""Keeping, dropping and renaming columns."""

from collections import Counter
from collections.abc import Mapping

from ogive.data.columns import Names, as_names, check_changeable, check_known, design_columns, reasons_of
from ogive.errors import DataError, DesignError
from ogive.sources.source import HIDDEN
lazy from ogive.data.dataset import Data


def select[D: Data](data: D, *columns: Names) -> D:
    """Keep these columns, in this order, and after them those that the design needs."""
    names = as_names(*columns)
    if not names:
        raise DataError('select needs the columns to keep, as in data.select("age", "sex").')
    check_known(data, names)
    return _only(data, {name: name for name in [*names, *design_columns(data), *data.sources]})


def drop[D: Data](data: D, *columns: Names) -> D:
    """Leave these columns out. Those of the design cannot be dropped."""
    names = set(as_names(*columns))
    check_known(data, names)
    check_changeable(data, names, "dropped")
    for name in names.intersection(data.sources):
        raise DesignError(
            f"{name} keeps the strata of the appended sources apart, so it cannot be dropped. If they share "
            'their strata, or have no design, write og.append(..., strata="shared").'
        )
    return _only(data, {name: name for name in data.columns if name not in names})


def rename[D: Data](data: D, names: Mapping[str, str]) -> D:
    """Rename columns, `{old: new}`, all at once. Labels and the design follow."""
    if not isinstance(names, Mapping):
        raise DataError('rename takes the old and new names, as in data.rename({"v12": "age"}).')
    check_known(data, names)
    as_names(list(names.values()))
    renamed = {name: names.get(name, name) for name in data.columns}
    for name, uses in Counter(renamed.values()).items():
        if uses > 1:
            raise DataError(
                f"The name {name!r} would belong to {uses} columns. Choose another, or first drop the "
                "column that has it."
            )
    return _only(data, renamed).with_design(data.design and data.design.renamed(names))


def _only[D: Data](data: D, names: Mapping[str, str]) -> D:
    """The columns that are keys, each renamed to its value, with the hidden ones that go with them."""
    shadows = {reasons_of(name) for name in data.columns}
    hidden = {name: name for name in data.rows.schema if name.startswith(HIDDEN) and name not in shadows}
    hidden |= {
        reasons_of(old): reasons_of(new) for old, new in names.items() if reasons_of(old) in data.rows.schema
    }
    changed = data.with_rows(data.rows.select({**names, **hidden}))
    changed._variables = {new: data._variables[old] for old, new in names.items() if old in data._variables}
    changed.sources = tuple(names[name] for name in data.sources)
    return changed
