"""Saying what a column's values mean: labels, order, kind, and which codes are missing."""

from collections.abc import Iterable, Mapping, Sequence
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
    design_columns,
    distinct_values,
    is_text,
    judged,
    quoted,
    reasons,
    reasons_of,
    telling_values,
)
from ogive.errors import DataError, listed, suggestion
from ogive.sources.memory import MemoryRows
from ogive.variables.levels import Levels
from ogive.variables.variable import Variable, as_text
lazy from ogive.data.dataset import Data


def as_code(value: Any) -> Any:
    """NumPy's scalars as Python's, which is what Polars gives for a column's values."""
    return value.item() if isinstance(value, np.generic) else value


class Categories:
    """The codes that a column holds or declares, in order, found by label or by code."""

    def __init__(self, data: Data, name: str) -> None:
        self.variable = data.variable(name)
        values = distinct_values(data.rows, name)
        self.observed: list[Any] = values.to_list()
        declared = codes_as([*self.variable.value_labels, *(self.variable.order or ())], values.dtype)
        self.codes: list[Any] = Levels.of(self.variable, values.append(declared).unique()).values.to_list()
        self._by_code = {code: code for code in self.codes}
        self._by_name: dict[str, list[Any]] = {}
        for code in self.codes:
            self._by_name.setdefault(self.variable.category_name(code), []).append(code)

    def matching(self, category: Any) -> list[Any]:
        """The codes that have this label, else the code that it is."""
        category = as_code(category)
        if isinstance(category, str) and category in self._by_name:
            return self._by_name[category]
        return [self._by_code[category]] if category in self._by_code else []

    def find(self, category: Any) -> list[Any]:
        if found := self.matching(category):
            return found
        hint = f"Its values are {listed(map(self.describe, self.codes), 12)}."
        if isinstance(category, str):
            hint = suggestion(category, self._by_name)
        raise DataError(f"{self.variable.name} has no value or label {quoted(category)}. {hint}")

    def describe(self, code: Any) -> str:
        text = self.variable.value_labels.get(code)
        return f'{quoted(code)} "{text}"' if text else quoted(code)


def label[D: Data](
    data: D, column: str, text: str | None = None, values: Mapping[Any, str] | None = None
) -> D:
    """Give a column a label, and its codes labels: `values={1: "Owns", 2: "Rents"}`.

    The value labels join those that it has. Labelling every value makes the column a category.
    """
    variable = data.variable(column)
    if not isinstance(text, str | None) or not isinstance(values, Mapping | None):
        raise DataError(f'Label {column} as in data.label({column!r}, "Text", values={{1: "Yes", 2: "No"}}).')
    if text is not None:
        variable = replace(variable, label=text)
    if values is not None:
        dtype = data.rows.schema[column]
        labels = {as_code(code): str(name) for code, name in values.items()}
        for code in labels:
            if not len(codes_as([code], dtype)):
                raise DataError(
                    f"{column} holds {'text' if is_text(dtype) else dtype}, so {quoted(code)} cannot be one "
                    "of its codes. Give values={code: label}, with the code first."
                )
        variable = replace(variable, value_labels={**variable.value_labels, **labels})
        observed = telling_values(data.rows, column, variable.value_labels)
        if all(code in variable.value_labels for code in observed):
            variable = replace(variable, kind="category")
        variable = judged(variable, observed)
    return data.with_variables({column: variable})


def order[D: Data](data: D, column: str, levels: Sequence[Any]) -> D:
    """Put a column's categories, given by label or code, in this order. The first is the reference."""
    if isinstance(levels, str | set | frozenset):
        raise DataError(f"The order of {column} must be a list of its categories, from first to last.")
    categories = Categories(data, column)
    place: dict[Any, None] = {}
    for level in levels:
        for code in categories.find(level):
            if code in place:
                raise DataError(f"The order of {column} has {quoted(level)} twice. List each category once.")
            place[code] = None
    if omitted := [code for code in categories.observed if code not in place]:
        raise DataError(
            f"The order of {column} leaves out {listed(map(categories.describe, omitted))}. List every "
            f"category, or first make those missing with data.set_missing([...], columns=[{column!r}])."
        )
    variable = replace(categories.variable, kind="category", kind_declared=True, order=tuple(place), stray=())
    return data.with_variables({column: variable})


def categorical[D: Data](data: D, *columns: Names) -> D:
    """Treat these columns as categories from now on."""
    found = data.variables(as_names(*columns))
    return data.with_variables(
        {v.name: replace(v, kind="category", kind_declared=True, stray=()) for v in found}
    )


def numeric[D: Data](data: D, *columns: Names) -> D:
    """Treat these columns as numbers from now on: a category's codes, or text that spells numbers."""
    for variable in data.variables(as_names(*columns)):
        name, dtype = variable.name, data.rows.schema[variable.name]
        labels = variable.value_labels
        if is_text(dtype) or dtype == pl.Boolean:
            check_changeable(data, [name])
            number = pl.col(name).cast(pl.Int64) if dtype == pl.Boolean else _spelt_numbers(data, name)
            data, labels = data.with_rows(data.rows.with_columns([number])), {}
            variable = replace(variable, observed=())
        variable = replace(
            variable, kind="number", kind_declared=True, value_labels=labels, order=None, stray=()
        )
        data = data.with_variables({name: variable})
    return data


def _spelt_numbers(data: Data, name: str) -> pl.Expr:
    texts = distinct_values(data.rows, name)
    numbers = texts.str.strip_chars().cast(pl.Float64, strict=False)
    if len(words := texts.filter(~numbers.is_finite().fill_null(False))):
        raise DataError(
            f"{name} holds text that is not a number: {listed(map(repr, words))}. Give each a number with "
            f"data.recode({name!r}, {{{words[0]!r}: 1, ...}}), or make it missing with data.set_missing."
        )
    whole = texts.str.strip_chars().cast(pl.Int64, strict=False)
    return pl.col(name).cast(pl.String).str.strip_chars().cast(pl.Float64 if whole.has_nulls() else pl.Int64)


def set_missing[D: Data](data: D, codes: Any, columns: Names | None = None) -> D:
    """Declare codes missing, in these columns or in all but the design's. A label stands for its code.

    Each code and its label stay as the reason, which the codebook counts and `write` keeps.
    """
    several = isinstance(codes, Iterable) and not isinstance(codes, str)
    wanted = [as_code(code) for code in (codes if several else [codes])]
    fixed = {*design_columns(data), *data.sources}
    names = [name for name in data.columns if name not in fixed] if columns is None else as_names(columns)
    check_known(data, names)
    check_changeable(data, names)
    words = {code for code in wanted if isinstance(code, str)}
    expressions: dict[str, pl.Expr] = {}
    variables, unused = {}, set(words)
    for name in names:
        dtype = data.rows.schema[name]
        labelled = {code: text for code, text in data.value_labels[name].items() if text in words}
        unused -= words if is_text(dtype) else set(labelled.values())
        held = codes_as([*wanted, *labelled], dtype).unique()
        # In a sweep of every column, the codes 0 and 1 do not mean false and true.
        if len(held) and not (dtype == pl.Boolean and columns is None):
            value = comparable(name, dtype)
            reason = value.replace_strict(held, [as_text(code) for code in held], default=None)
            expressions[name] = pl.when(~value.is_in(held.to_list())).then(pl.col(name))
            expressions[reasons_of(name)] = pl.coalesce(reason, reasons(data.rows, name))
            variables[name] = data.declared(name).without(held.to_list())
    for word in unused:
        known = [text for name in names for text in data.value_labels[name].values()]
        raise DataError(f"No code of {listed(names)} has the label {word!r}. {suggestion(word, known)}")
    if columns is not None and wanted and not expressions:
        raise DataError(
            f"{listed(names)} cannot hold {listed(map(quoted, wanted))}. Put the codes of text in quotes."
        )
    if isinstance(data.rows, MemoryRows):  # a sweep of a wide file must not read every column
        return data.with_rows(data.rows.with_columns_later(expressions)).with_variables(variables)
    rows = data.rows.with_columns([item.alias(name) for name, item in expressions.items()])
    return data.with_rows(rows).with_variables(variables)


def keep_codes[D: Data](data: D, columns: Names) -> D:
    """Declare that these columns' labelled negative codes are real answers."""
    found: list[Variable] = data.variables(as_names(columns))
    kept = [replace(variable, codes_kept=True, doubtful=(), computed_from=None) for variable in found]
    return data.with_variables({v.name: v.judged(v.observed) if v.observed else v for v in kept})
