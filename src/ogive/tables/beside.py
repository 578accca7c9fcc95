"""Several tables or models in one table, a column each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import polars as pl

from ogive.errors import DataError, suggestion
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.naming import Naming, variable_of
from ogive.tables.style import Style
from ogive.tables.table import Table

_NOT_VARIABLES = ("equation", "outcome", "model", "contrast", "effect")


class Fitted(Protocol):
    """A model, as far as a table needs to know."""

    @property
    def stats(self) -> Mapping[str, Any]: ...

    def coef(self) -> Table: ...


Entry = Table | Fitted


def as_table(item: object) -> Table | None:
    """A table as it is, or the one that a model prints: its coefficients, unless it declares another."""
    if isinstance(item, Table):
        return item
    coef = getattr(item, "_printed", None) or getattr(item, "coef", None)
    return found if callable(coef) and isinstance(found := coef(), Table) else None


def table(
    columns: Mapping[str, Entry | Sequence[Entry]] | Sequence[Entry], stats: Sequence[str] = ("n",)
) -> Table:
    """Set tables or models side by side, with their rows matched by term.

    Args:
        columns: Each column's heading and its table or model, or a list of them, which are numbered.
            A table keyed by a factor, such as `m.margins("educ")`, lines up with that factor's
            coefficients. A list under one heading is stacked in that column.
        stats: The statistics to print beneath each column, such as `["n", "bic"]`.

    Returns:
        A table whose `.frame` has the column `model`, and whose `.stats` give each statistic by model.
    """
    if isinstance(columns, list | tuple):
        columns = {str(k): entry for k, entry in enumerate(columns, 1)}
    if not isinstance(columns, Mapping) or not columns:
        raise DataError('og.table needs tables or models under headings: og.table({"Men": m1, "Women": m2}).')
    names = [stats] if isinstance(stats, str) else list(stats)
    stacks, known, of_models = {}, {"n": None}, []
    for heading, given in columns.items():
        entries = list(given) if isinstance(given, Sequence) else [given]
        tables = [found for entry in entries if (found := as_table(entry)) is not None]
        if not tables or len(tables) < len(entries):
            raise DataError(
                f"The column {heading!r} is a {type(given).__name__}, not a table or a model. "
                "Give a model, or a result such as m.coef() or m.effects()."
            )
        own = entries[0].stats
        known |= dict.fromkeys(own)
        tables[0] = replace(tables[0], stats={name: own[name] for name in names if name in own})
        stacks[str(heading)] = tables
        if not isinstance(entries[0], Table):
            of_models.append(str(heading))
    for name in names:
        if name not in known:
            raise DataError(f"No column has the statistic {name!r}. {suggestion(name, known)}")
    # A model's title names its outcome, which must not be lost where the columns have no title in common.
    if len({one.title for stack in stacks.values() for one in stack}) > 1:
        for heading in of_models:
            first = stacks[heading][0]
            stacks[heading][0] = replace(first, notes=[first.title, *first.notes])
    return _joined(stacks, names)


def side_by_side(tables: Mapping[str, Table], stats: Sequence[str] = ("n",)) -> Table:
    """The tables under their headings, each above those of the named statistics that it has."""
    return _joined({heading: [one] for heading, one in tables.items()}, stats)


def _joined(stacks: Mapping[str, Sequence[Table]], stats: Sequence[str]) -> Table:
    everyone = [one for stack in stacks.values() for one in stack]
    if any("term" in one.keys for one in everyone) or len({tuple(one.keys) for one in everyone}) > 1:
        terms = _merged_terms(everyone)
        stacks = {name: [_keyed_by_term(one, terms) for one in stack] for name, stack in stacks.items()}
        everyone = [one for stack in stacks.values() for one in stack]
    if len({one.level for one in everyone}) > 1:
        raise DataError("The tables have intervals at different levels. Give each the same level=.")
    keys = sorted(
        dict.fromkeys(key for one in everyone for key in one.keys if key != "model"),
        key=lambda key: key != "equation",
    )
    frames = {name: [_frame(name, one, keys) for one in stack] for name, stack in stacks.items()}
    frame = pl.concat([f for stack in frames.values() for f in stack], how="diagonal_relaxed")
    shown = {name: _shown(stack[0]) for name, stack in stacks.items()}
    by_model = {
        stat: {name: stack[0].stats[stat] for name, stack in stacks.items() if stat in stack[0].stats}
        for stat in stats
    }
    titles = {one.title for one in everyone}
    notes: dict[str, list[str]] = {}
    for name, stack in stacks.items():
        for column, texts in (pair for one in stack for pair in _notes(name, one).items()):
            notes.setdefault(column, []).extend(texts)
    digits = [one.style.digits for one in everyone]
    parts = {
        part: side_by_side({n: s[0].parts[part] for n, s in stacks.items() if part in s[0].parts}, ())
        for part in dict.fromkeys(part for stack in stacks.values() for part in stack[0].parts)
    }
    return Table(
        frame=frame.select("model", *keys, pl.exclude("model", *keys)),
        stats={stat: values for stat, values in by_model.items() if values},
        title=titles.pop() if len(titles) == 1 else "",
        **_attributed(notes),
        keys=["model", *keys],
        shown=list(dict.fromkeys(name for names in shown.values() for name in names)),
        across="model",
        level=everyone[0].level,
        labels=_merged_labels(everyone),
        parts=parts,
        personal=any(one.personal for one in everyone),
        picture="ratios" if all(one.picture == "ratios" for one in everyone) else None,
        style=Style(
            digits=digits[0] if all(own == digits[0] for own in digits) else None,
            rename={old: new for one in everyone for old, new in one.style.rename.items()},
            untested=[name for name, names in shown.items() if "p_value" not in names],
        ),
    )


def _shown(one: Table) -> list[str]:
    return list(one.frame.columns if one.shown is None else one.shown)


def _frame(name: str, one: Table, keys: Sequence[str]) -> pl.DataFrame:
    model = pl.lit(name)
    if "model" in one.frame.schema:
        model = pl.concat_str(model, pl.col("model"), separator=": ")
    frame = one.frame.with_columns(pl.col(pl.Enum, pl.Categorical).cast(pl.String)).with_columns(model=model)
    if "equation" in keys and "equation" not in frame.schema:
        frame = frame.with_columns(equation=pl.lit("main"))
    return frame


def _attributed(notes: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Each column's notes, parted into those that hold for the whole table and footnotes."""
    owners: dict[str, dict[str, None]] = {}
    for name, texts in notes.items():
        for text in filter(None, texts):
            owners.setdefault(text.rstrip(".") + ".", {})[name] = None
    return {
        "notes": [text for text, names in owners.items() if len(names) == len(notes)],
        "footnotes": {text: list(names) for text, names in owners.items() if len(names) < len(notes)},
    }


def _notes(name: str, one: Table) -> dict[str, list[str]]:
    """The notes of each column that a table becomes."""
    if "model" not in one.frame.schema:
        return {name: list(one.notes)}
    return {
        f"{name}: {inner}": [*one.notes, *(text for text, names in one.footnotes.items() if inner in names)]
        for inner in one.frame["model"].unique(maintain_order=True)
    }


def _keyed_by_term(one: Table, terms: Mapping[str, TermLabel]) -> Table:
    """A table with a row for each category of one factor, renamed as that factor's terms."""
    candidates = [key for key in one.keys if key not in _NOT_VARIABLES]
    if "term" in one.keys or len(candidates) != 1:
        return one
    key, naming = candidates[0], Naming(one)
    levels = [
        naming.value(key, value) if isinstance(value, float) else str(value) for value in one.frame[key]
    ]
    variable = key
    if key == "level":
        factors = dict.fromkeys(map(variable_of, terms))
        fitting = [name for name in factors if all(f"{name}[{level}]" in terms for level in levels)]
        variable = fitting[0] if len(fitting) == 1 else key
    named = [f"{variable}[{level}]" for level in levels]
    own = {term: terms.get(term, TermLabel(level, naming.heading(key))) for term, level in zip(named, levels)}
    return replace(
        one,
        frame=one.frame.drop(key).with_columns(pl.Series("term", named, pl.String)),
        keys=["term" if name == key else name for name in one.keys],
        labels=replace(one.labels, terms=own),
    )


def _merged_terms(tables: Sequence[Table]) -> dict[str, TermLabel]:
    """Every table's terms. A new one joins its variable, else goes last, but before a closing intercept."""
    merged: dict[str, TermLabel] = {}
    for one in tables:
        for term, label in one.labels.terms.items():
            if term not in merged or label.reference:
                merged[term] = label
    closing = any(list(one.labels.terms)[1:][-1:] == ["Intercept"] for one in tables)
    places = {name: k for k, name in enumerate(dict.fromkeys(map(variable_of, merged)))}
    order = sorted(merged, key=lambda term: (closing and term == "Intercept", places[variable_of(term)]))
    return {term: merged[term] for term in order}


def _merged_labels(tables: Sequence[Table]) -> Labels:
    headings = {name: text for one in tables for name, text in one.labels.columns.items()}
    agreed = {
        name: text
        for name, text in headings.items()
        if all(one.labels.columns.get(name) == text for one in tables if name in one.frame.schema)
    }
    variables = {name: text for one in tables for name, text in one.labels.variables.items()}
    return Labels(_merged_terms(tables), agreed, variables)
