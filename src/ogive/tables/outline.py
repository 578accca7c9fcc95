"""The order of a table's rows, with their panels, group headings and reference categories.

Printed tables and plots of coefficients both follow it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

import polars as pl

from ogive.tables.naming import Naming, variable_of
from ogive.tables.rounding import Record, is_missing
lazy from ogive.tables.table import Table

# A row's records, by the value of the key `across`: None where the table has no such key.
Records = Mapping[Any, Record]
_Keyed = tuple[Mapping[str, Any], Records]


class Line(NamedTuple):
    kind: Literal["data", "group", "panel"]
    stub: Sequence[str]
    records: Records = frozendict()
    indent: int = 0
    reference: frozenset[Any] = frozenset()  # the values of `across` for which this is the reference


@dataclass(frozen=True)
class Outline:
    keys: Sequence[str]  # one for each text of a line's stub
    across: Sequence[Any]
    lines: Sequence[Line]


def names_of(table: Table, term: str) -> set[str]:
    """What a user may call a row's term or variable."""
    label = table.labels.terms.get(term)
    words = {label.text, label.group or label.text} if label else set()
    return {term, variable_of(term), table.labels.variables.get(term, term), *words}


def leading_key(table: Table) -> str | None:
    """The key whose values `keep=` chooses among."""
    keys = [key for key in table.keys if key not in ("equation", table.across)]
    return "term" if "term" in keys else next(iter(keys), None)


def outline(table: Table) -> Outline:
    naming = Naming(table)
    keys = [key for key in table.keys if key != table.across]
    across, rows = _pivoted(table, keys)
    if table.across == "equation":
        keys = ["equation", *keys]
    panel_keys = _panel_keys(table, keys)
    keys = [key for key in keys if key not in panel_keys]
    panels: dict[tuple[Any, ...], list[_Keyed]] = {}
    for row in _kept(table, rows):
        panels.setdefault(tuple(row[0][key] for key in panel_keys), []).append(row)
    if panel_keys[:1] == ["equation"]:
        panels = dict(sorted(panels.items(), key=lambda panel: panel[0][0] == "ancillary"))

    nested = keys[:2] == ["variable", "level"]
    lines = []
    for values, members in panels.items():
        named = [pair for pair in zip(panel_keys, values) if pair != ("equation", "main")]
        if heading := "; ".join(filter(None, (naming.setting(*pair) for pair in named))):
            lines.append(Line("panel", [heading]))
        if keys[:1] == ["term"] and table.frame.schema["term"] == pl.String:
            lines += _by_term(table, naming, keys[1:], members)
        elif nested:
            lines += _by_variable(naming, keys[2:], members)
        else:
            lines += [Line("data", stub, records) for stub, records in _stubs(naming, keys, members)]
    return Outline([keys[0], *keys[2:]] if nested else keys, across, lines)


def _pivoted(table: Table, keys: Sequence[str]) -> tuple[list[Any], list[_Keyed]]:
    records = table.frame.iter_rows(named=True)
    if table.across is None:
        return [None], [(record, {None: record}) for record in records]
    by_equation = table.across == "equation"
    values = table.frame[table.across].unique(maintain_order=True).to_list()
    across = [value for value in values if not (by_equation and value == "ancillary")] or values
    rows: dict[tuple[Any, ...], tuple[Record, dict[Any, Record]]] = {}
    repeats: dict[tuple[Any, ...], int] = {}
    for record in records:
        column = record[table.across]
        beneath = column not in across
        name = (beneath, *(record[key] for key in keys))
        # Rows with the same name in one column stay apart, so that none hides another.
        repeat = repeats[(column, *name)] = repeats.get((column, *name), 0) + 1
        named = record | {"equation": "ancillary" if beneath else "main"} if by_equation else record
        rows.setdefault((repeat, *name), (named, {}))[1][across[0] if beneath else column] = record
    found = list(rows.values())
    if table.across == "model" and len(keys) > 1:
        # A row that only a later model has joins the others of its first key.
        places = {value: k for k, value in enumerate(dict.fromkeys(named[keys[0]] for named, _ in found))}
        found.sort(key=lambda row: places[row[0][keys[0]]])
    return across, [*found]


def _panel_keys(table: Table, keys: Sequence[str]) -> list[str]:
    """The equation, and the keys before the term where terms have headings of their own."""
    panels = ["equation"] if "equation" in keys else []
    if "term" in keys:
        labels = (table.labels.terms.get(term) for term in table.frame["term"].unique())
        if any(label and label.group is not None for label in labels):
            panels += [key for key in keys[: keys.index("term")] if key != "equation"]
    return panels


def _place_in_keep(table: Table, value: object) -> int | None:
    names = names_of(table, str(value))
    return next((k for k, name in enumerate(table.style.keep or ()) if name in names), None)


def _kept(table: Table, rows: list[_Keyed]) -> list[_Keyed]:
    key = leading_key(table)
    if table.style.keep is None or key is None:
        return rows
    places = {value: _place_in_keep(table, value) for value in table.frame[key].unique()}
    kept = [(place, row) for row in rows if (place := places[row[0][key]]) is not None]
    return [row for _, row in sorted(kept, key=lambda pair: pair[0])]


def _stubs(
    naming: Naming, keys: Sequence[str], rows: Iterable[_Keyed]
) -> Iterator[tuple[list[str], Records]]:
    """Each row's keys in words, blank where they repeat the row above."""
    above: list[Any] = []
    for named, records in rows:
        values = [named[key] for key in keys]
        same = 0
        while same < len(above) - 1 and values[same] == above[same]:
            same += 1
        texts = [naming.value(key, named[key]) for key in keys[same:]]
        if any(texts) and not texts[0]:  # it has no value, which a blank would say it shares
            texts[0] = "–"
        yield [""] * same + texts, records
        above = values


def _by_variable(naming: Naming, keys: Sequence[str], rows: Sequence[_Keyed]) -> Iterator[Line]:
    """A number on one line; a categorical variable as a heading above its categories."""
    by_variable: dict[Any, list[_Keyed]] = {}
    for row in rows:
        by_variable.setdefault(row[0]["variable"], []).append(row)
    for variable, members in by_variable.items():
        name = naming.value("variable", variable)
        if members[0][0]["level"] is not None:
            yield Line("group", [name])
        for (named, _), (stub, records) in zip(members, _stubs(naming, ["level", *keys], members)):
            if named["level"] is None:
                yield Line("data", [name, *stub[1:]], records)
            else:
                yield Line("data", stub, records, indent=1)


def _by_term(table: Table, naming: Naming, keys: Sequence[str], rows: Sequence[_Keyed]) -> Iterator[Line]:
    by_term: dict[str, list[_Keyed]] = {}
    for row in rows:
        by_term.setdefault(row[0]["term"] or "", []).append(row)
    # A factor is known by its name as well as its heading, since two variables can share a label.
    labels = {term: naming.term(term) for term in (*table.labels.terms, *by_term)}
    factor = {term: (variable_of(term), label.group) for term, label in labels.items()}
    columns_with: dict[tuple[str, str | None], set[Any]] = {}
    for term, members in by_term.items():
        columns_with.setdefault(factor[term], set()).update(c for _, records in members for c in records)
    terms = [t for t in labels if t in by_term or (labels[t].reference and factor[t] in columns_with)]
    if table.style.keep is not None:
        first: dict[tuple[str, str | None], int] = {}
        places = {term: _place_in_keep(table, term) or 0 for term in by_term}
        for term, place in places.items():
            first.setdefault(factor[term], place)
        terms.sort(key=lambda term: places[term] if term in places else first[factor[term]])

    for group, run in groupby(terms, lambda term: labels[term].group):
        if group is not None:
            yield Line("group", [group])
        for term in run:
            stubs = list(_stubs(naming, keys, by_term.get(term, ()))) or [([""] * len(keys), {})]
            for k, (stub, records) in enumerate(stubs):
                columns = columns_with[factor[term]] if labels[term].reference else ()
                reference = frozenset(c for c in columns if c not in records or _is_fixed(records[c]))
                text = "" if k else labels[term].text
                yield Line("data", [text, *stub], records, int(group is not None), reference)


def _is_fixed(record: Record) -> bool:
    """Whether a reference category's own row only says that its coefficient is 0, or its ratio 1."""
    error = record.get("std_error")
    return (
        record.get("estimate") in (0, 1, None)
        and not record.get("note")
        and (is_missing(error) or error == 0)
    )
