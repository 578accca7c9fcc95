"""Steps that take a user's Polars expressions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.data.columns import (
    Names,
    as_names,
    check_changeable,
    check_known,
    codes_as,
    comparable,
    is_text,
    quoted,
    reasons_of,
)
from ogive.errors import DataError, listed
from ogive.sources import journal
from ogive.sources.memory import inputs
from ogive.sources.source import HIDDEN, Rows
from ogive.variables.variable import Variable
lazy from ogive.data.dataset import Data


def as_expressions(data: Data, given: Iterable[Any], named: Mapping[str, Any]) -> list[pl.Expr]:
    """Arguments as Polars reads them: text names a column, and anything else is a value."""

    def expression(item: Any) -> pl.Expr:
        if isinstance(item, pl.Expr):
            return item
        if isinstance(item, str):
            return pl.col(item)
        is_column = isinstance(item, list | tuple | range) or np.ndim(item) == 1
        return pl.lit(pl.Series(item) if is_column else item)

    flat = [item for group in given for item in (group if isinstance(group, list | tuple) else [group])]
    made = [*map(expression, flat), *(expression(item).alias(name) for name, item in named.items())]
    check_known(data, (name for item in made for name in item.meta.root_names()))
    return made


@contextmanager
def explained(data: Data, step: str, expressions: Sequence[pl.Expr]) -> Iterator[None]:
    """Turn Polars' complaint about an expression into ours."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        names = list(dict.fromkeys(name for item in expressions for name in item.meta.root_names()))
        hints = [
            f" {name} holds codes, not their labels: "
            + listed(f'{quoted(code)} "{text}"' for code, text in data.value_labels[name].items())
            + "."
            for name in names[:3]
            if data.value_labels[name]
        ]
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        about = f" on {listed(names)}" if names else ""
        raise DataError(f"{step} cannot work out its expression{about}: {cause}.{''.join(hints)}") from error


def filter[D: Data](data: D, *conditions: pl.Expr) -> D:
    """Keep the rows where every condition is true, as in `data.filter(og.col("age") >= 18)`.

    A row whose condition is missing is left out. Under a design the result is a subpopulation: the strata
    and PSUs of the rows left out still count in the variance.
    """
    if not conditions or any(isinstance(item, str | bool) for item in conditions):
        raise DataError('filter takes a condition on columns, such as data.filter(og.col("age") >= 18).')
    expressions = as_expressions(data, conditions, {})
    with explained(data, "filter", expressions):
        names = inputs(expressions, data.rows.schema)
        types = pl.LazyFrame(schema={name: data.rows.schema[name] for name in names})
        for item in expressions:
            if any(dtype != pl.Boolean for dtype in types.select(item).collect_schema().dtypes()):
                raise DataError(
                    f"filter needs a condition that is true or false, and the one on {listed(names)} is not. "
                    'Compare it with a value, as in og.col("age") >= 18.'
                )
        # A condition may quote a respondent's id, so the record names only its columns.
        return _kept(data, pl.all_horizontal(expressions), "filter", f"a condition on {listed(names)}")


def complete[D: Data](data: D, *columns: Names) -> D:
    """Keep the rows where all these columns are observed; with no names, every column."""
    names = as_names(*columns) or data.columns
    check_known(data, names)
    observed = pl.all_horizontal(pl.col(name).is_not_null() for name in names)
    return _kept(data, observed, "complete", f"missing values in {listed(names)}")


def _kept[D: Data](data: D, condition: pl.Expr, step: str, reason: str) -> D:
    rows = data.rows.filter(condition)
    if journal.active():
        journal.note("rows", step=step, reason=reason, before=data.rows.height, after=rows.height)
    return data.with_rows(rows)


def with_columns[D: Data](data: D, *expressions: Any, **named: Any) -> D:
    """Add or overwrite columns, as in `data.with_columns(log_pay=og.col("pay").log())`.

    A computed column has no value labels, but a plain copy keeps them. A labelled category can be
    overwritten only if each value stays or becomes null: change its codes with `recode`.
    """
    given = as_expressions(data, expressions, named)
    with explained(data, "with_columns", given):
        made = [(name, item) for item in given for name in _outputs(data.rows, item)]
        check_changeable(data, (name for name, _ in made))
        copies = {name: source for name, item in made if (source := _copied(item))}
        overwritten = [name for name, _ in made if name in data.rows.schema]
        sources = {name: inputs([item], data.rows.schema) for name, item in made}
        used = list(dict.fromkeys([*overwritten, *(name for names in sources.values() for name in names)]))
        before = dict(zip(used, data.variables(used)))
        # The old values stay at hand, hidden, to see what became of them.
        both = data.rows.with_columns([pl.col(name).alias(_old(name)) for name in used] or [])
        both = both.with_columns(given)
        variables = {
            name: replace(before[copies[name]], name=name)
            if name in copies and not (name in before and _is_labelled_category(before[name]))
            else _computed(both, name, before.get(name), [before[source] for source in sources[name]])
            for name, _ in made
        }
    shadows = [
        pl.col(reasons_of(source)).alias(reasons_of(name))
        for name, source in copies.items()
        if reasons_of(source) in both.schema
    ]
    stale = [reasons_of(name) for name, source in copies.items() if reasons_of(source) not in both.schema]
    rows = both.with_columns(shadows) if shadows else both
    gone = {*map(_old, used), *stale}
    return data.with_rows(rows.select({n: n for n in rows.schema if n not in gone})).with_variables(variables)


def _old(name: str) -> str:
    return f"{HIDDEN}old:{name}"


def _outputs(rows: Rows, expression: pl.Expr) -> list[str]:
    if expression.meta.has_multiple_outputs():
        return rows.outputs([expression])
    return [expression.meta.output_name()]


def _copied(expression: pl.Expr) -> str | None:
    """The column of which the expression is a plain copy."""
    bare = expression.meta.undo_aliases()
    return bare.meta.output_name() if bare.meta.is_column() else None


def _is_labelled_category(variable: Variable) -> bool:
    return bool(variable.value_labels) and variable.kind != "number"


def _any(rows: Rows, condition: pl.Expr) -> bool:
    return bool(rows.blocks(condition.meta.root_names()).sum(lambda b: b.select(condition.sum()).item()))


def _stayed(rows: Rows, name: str) -> bool:
    """Whether each value of an overwritten column is the same as before, or null."""
    old, new = rows.schema[_old(name)], rows.schema[name]
    if not (old == new or (is_text(old) and is_text(new)) or (old.is_numeric() and new.is_numeric())):
        return not _any(rows, pl.col(name).is_not_null())
    changed = comparable(name, new).ne_missing(comparable(_old(name), old))
    return not _any(rows, pl.col(name).is_not_null() & changed)


def _holds_doubts(rows: Rows, name: str, source: Variable) -> bool:
    """Whether a computed column has values where its source had doubtful codes."""
    if source.computed_from:
        return True
    codes = codes_as(source.doubtful, rows.schema[_old(source.name)])
    return len(codes) > 0 and _any(
        rows, pl.col(_old(source.name)).is_in(codes.implode()) & pl.col(name).is_not_null()
    )


def _computed(rows: Rows, name: str, old: Variable | None, sources: Sequence[Variable]) -> Variable:
    dtype = rows.schema[name]
    if (
        old
        and old != Variable(name, label=old.label)
        and not isinstance(dtype, pl.Enum)
        and _stayed(rows, name)
    ):
        return old.without(old.doubtful) if old.doubtful and not _holds_doubts(rows, name, old) else old
    if old and _is_labelled_category(old) and not _stayed(rows, name):
        raise DataError(
            f"{name} is a labelled category, and its labels would not fit the new values. Change its codes "
            f"with data.recode({name!r}, {{...}}), make it a number first with data.numeric({name!r}), or "
            "give the result another name."
        )
    variable = Variable.of_type(name, dtype)
    if old:
        variable = replace(variable, label=old.label, missing_labels=old.missing_labels)
    # A comparison such as pay == -9 is how a user looks for the codes; arithmetic would hide them.
    if dtype.is_numeric():
        for source in sources:
            if _holds_doubts(rows, name, source):
                return replace(variable, computed_from=source.computed_from or source)
    return variable
