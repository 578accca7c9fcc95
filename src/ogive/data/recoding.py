"""Changing a column's values: merging categories, scoring them, and cutting a number into bands."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import Any

import polars as pl

from ogive.data.columns import (
    check_changeable,
    check_free,
    comparable,
    distinct_values,
    judged,
    quoted,
    reasons,
    reasons_of,
)
from ogive.data.labelling import Categories, as_code
from ogive.errors import DataError, listed
from ogive.variables.variable import Variable, as_text
lazy from ogive.data.dataset import Data


def recode[D: Data](data: D, column: str, mapping: Mapping[Any, Any], into: str | None = None) -> D:
    """Change values, all at once: `{"Separated": "Divorced", (7, 8): "Other", 9: None}`.

    A key is a label, a code, or a tuple or range of them; the key None stands for missing values. A target
    is a label, a code, or None for missing. Values that are not listed stay.

    A merged category takes its target's place, or if it is new its first member's. A label moves with its
    code, but where a target is a fraction the result is a score, with no labels.
    """
    name = _destination(data, column, into)
    categories, dtype = Categories(data, column), data.rows.schema[column]
    moves = _moves(categories, mapping)
    if dtype.is_numeric():
        codes, variable = _among_numbers(categories, moves)
    else:
        codes, variable = _among_texts(categories, moves)
    targets = [code for code in codes.values() if code is not None]
    fill = codes.pop(None, None)
    if any(isinstance(code, str) for code in targets):
        new_type: pl.DataType = pl.String()
    else:
        new_type = pl.Float64() if any(isinstance(code, float) for code in targets) else pl.Int64()
    old = comparable(column, dtype)
    keys = pl.Series(list(codes), dtype=pl.String if isinstance(dtype, pl.Enum | pl.Categorical) else dtype)
    value = old.replace_strict(keys, pl.Series(list(codes.values()), dtype=new_type), default=None)
    if fill is not None:
        value = pl.when(old.is_null()).then(pl.lit(fill, new_type)).otherwise(value)
    why = reasons(data.rows, column)
    if gone := [code for code, target in codes.items() if target is None]:
        why = old.replace_strict(pl.Series(gone, dtype=keys.dtype), list(map(as_text, gone)), default=why)
    rows = data.rows.with_columns([value.alias(name), why.alias(reasons_of(name))])
    variable = replace(variable, name=name, missing_labels=categories.variable.without(gone).missing_labels)
    if variable.value_labels:
        variable = judged(variable, distinct_values(rows, name))
    return data.with_rows(rows).with_variables({name: variable})


def _destination(data: Data, column: str, into: str | None) -> str:
    if into is None or into == column:
        check_changeable(data, [column])
        return column
    check_free(data, [into])
    return into


def _moves(categories: Categories, mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    """The target, as it was given, of each code that the mapping names."""
    name = categories.variable.name
    if not isinstance(mapping, Mapping):
        raise DataError(f"recode takes old and new values, as in data.recode({name!r}, {{4: 3, 9: None}}).")
    moves: dict[Any, Any] = {}
    for key, given in mapping.items():
        target = as_code(given)
        if isinstance(target, float) and not math.isinf(target):
            target = None if math.isnan(target) else int(target) if target.is_integer() else target
        if not isinstance(target, str | int | float | None):
            raise DataError(
                f"{name} cannot be recoded to {given!r}. Give the old values first and one new value after "
                'them: {(1, 2): "Low", 3: "High"}.'
            )
        if isinstance(key, range):
            codes: list[Any] = [
                c for c in categories.codes if isinstance(c, int | float) and c % 1 == 0 and int(c) in key
            ]
            codes = codes or categories.find(key)
        else:
            members = key if isinstance(key, tuple | frozenset) else [key]
            codes = [code for m in members for code in ([None] if m is None else categories.find(m))]
        for code in codes:
            if moves.setdefault(code, int(target) if isinstance(target, bool) else target) != target:
                raise DataError(f"The mapping gives {categories.describe(code)} of {name} two new values.")
    return moves


def _members(categories: Categories, codes: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """The old codes that each new one gathers, in their order."""
    members: dict[Any, list[Any]] = {}
    for code in [*categories.codes, None]:
        if codes.get(code) is not None:
            members.setdefault(codes[code], []).append(code)
    return members


def _in_place(
    categories: Categories, members: Mapping[Any, list[Any]], named: Mapping[Any, Any]
) -> list[Any]:
    """The new codes in order: each where the category that it was `named` after was, or its first member."""
    place = {code: i for i, code in enumerate([*categories.codes, None])}
    return sorted(members, key=lambda new: place[named.get(new, members[new][0])])


def _among_numbers(categories: Categories, moves: Mapping[Any, Any]) -> tuple[dict[Any, Any], Variable]:
    """Each code's new code, and the labels that go with them."""
    old = categories.variable
    codes = {code: code for code in categories.codes} | dict(moves)
    texts = list(dict.fromkeys(codes[c] for c in [*categories.codes, None] if isinstance(codes.get(c), str)))
    known = {text: found[0] for text in texts if (found := categories.matching(text))}
    staying = {code for code, target in codes.items() if code == target}
    numbers = {target for target in codes.values() if isinstance(target, int | float)}
    # A label that exists keeps its code, unless that code now stands for something else.
    given = {text: code for text, code in known.items() if code in staying or code not in numbers}
    taken = numbers | set(given.values())
    fresh = count(int(max(n for n in [0, *taken, *categories.codes] if math.isfinite(n))) + 1)
    first = {target: code for code, target in reversed(codes.items()) if isinstance(target, str)}
    for text in texts:
        if text not in given:
            is_free = first[text] is not None and first[text] not in taken and first[text] not in old.doubtful
            given[text] = first[text] if is_free else next(fresh)
    codes = {code: given.get(target, target) for code, target in codes.items()}
    members = _members(categories, codes)
    if not texts and any(isinstance(target, float) for target in moves.values()):
        doubtful = tuple(code for code in old.doubtful if code in staying)
        labels = {code: old.value_labels[code] for code in doubtful}
        return codes, Variable(old.name, label=old.label, value_labels=labels, kind_declared=bool(labels))
    labels = {}
    for new, gathered in members.items():
        kept = [new] if new in staying else gathered
        if all(code in old.value_labels for code in kept):
            labels[new] = " / ".join(dict.fromkeys(old.value_labels[code] for code in kept))
    labels |= {code: text for text, code in given.items()}
    named = {code: code for code in staying} | {given[text]: code for text, code in known.items()}
    order = _in_place(categories, members, named)
    # New numeric codes set the order themselves: {2: 0} must put 0 before 1.
    by_code = old.order is None and (order == sorted(order) or not texts)
    is_category = old.kind == "category" and any(code not in labels for code in members)
    return codes, replace(
        old,
        value_labels=dict(sorted(labels.items())),
        order=None if by_code else tuple(order),
        kind_declared=(old.kind_declared and not texts) or is_category,
        codes_kept=old.codes_kept or not old.doubtful,
        doubtful=(),
        kind=old.kind if old.kind_declared or is_category else "number",
    )


def _among_texts(categories: Categories, moves: Mapping[Any, Any]) -> tuple[dict[Any, Any], Variable]:
    old = categories.variable
    if any(isinstance(target, int | float) for target in moves.values()):
        if old.stray:  # the other values spell numbers already
            moves = {code: as_text(t) if isinstance(t, int | float) else t for code, t in moves.items()}
        elif left := [c for c in categories.observed if isinstance(moves.get(c, ""), str)]:
            raise DataError(
                f"Recoding {old.name} would mix numbers with text. Give a number, or None, for each of "
                f"{listed(map(quoted, left))} too."
            )
        else:
            numbers = {code: target for code, target in moves.items() if not isinstance(target, str)}
            return numbers, Variable(old.name, label=old.label)
    known = {text: found[0] for text in set(moves.values()) if text and (found := categories.matching(text))}
    codes = {code: as_text(code) for code in categories.codes}
    codes |= {code: as_text(known[target]) if target in known else target for code, target in moves.items()}
    members = _members(categories, codes)
    order = _in_place(categories, members, {as_text(code): code for code in categories.codes})
    return codes, replace(
        old,
        value_labels={code: text for code, text in old.value_labels.items() if code in members},
        order=None if old.stray or (old.order is None and order == sorted(order)) else tuple(order),
        kind="unclear" if old.stray else "category",
    )


def cut[D: Data](
    data: D,
    column: str,
    breaks: Sequence[float],
    labels: Sequence[str] | None = None,
    into: str | None = None,
) -> D:
    """Cut a number into bands, coded 1, 2, ... Each holds its lower break and not its upper one.

    `data.cut("age", [18, 40, 65, float("inf")], labels=["Young", "Middle", "Old"], into="band")`.
    A value outside the breaks is an error.
    """
    name = _destination(data, column, into)
    variable = data.variable(column)
    if not data.rows.schema[column].is_numeric():
        raise DataError(
            f"{column} is not a number, so it cannot be cut. Use data.recode, or data.numeric first."
        )
    variable.check_codes()
    edges = [as_code(edge) for edge in breaks] if hasattr(breaks, "__iter__") else []
    if (
        len(edges) < 2
        or not all(isinstance(e, int | float) for e in edges)
        or not all(a < b for a, b in pairwise(edges))
    ):
        raise DataError(
            f"The breaks of {column} must be two or more rising numbers, such as [18, 40, 65, 120]."
        )
    names = [_band(*ends) for ends in pairwise(edges)] if labels is None else [str(text) for text in labels]
    if not len(names) == len(set(names)) == len(edges) - 1:
        raise DataError(
            f"{len(edges)} breaks cut {column} into {len(edges) - 1} bands. Give each its own label."
        )
    value = pl.col(column)
    outside = value.filter(~value.is_between(edges[0], edges[-1], closed="left")).unique().sort().head(9)
    found = data.rows.blocks([column]).sum(lambda block: block.select(outside).to_series().to_list())
    if found:
        raise DataError(
            f"{column} holds {listed(map(as_text, sorted(set(found))))}, outside the breaks. A band holds "
            'its lower break and not its upper one: widen them, with float("inf") for an open end.'
        )
    band = pl.when(value.is_not_null()).then(pl.sum_horizontal(value >= edge for edge in edges[:-1]))
    why = reasons(data.rows, column).alias(reasons_of(name))
    rows = data.rows.with_columns([band.cast(pl.Int64).alias(name), why])
    banded = Variable(
        name, "category", variable.label, dict(enumerate(names, 1)), missing_labels=variable.missing_labels
    )
    return data.with_rows(rows).with_variables({name: banded})


def _band(low: float, high: float) -> str:
    if math.isinf(high):
        return "All" if math.isinf(low) else f"{as_text(low)} or more"
    return f"Under {as_text(high)}" if math.isinf(low) else f"{as_text(low)} to under {as_text(high)}"
