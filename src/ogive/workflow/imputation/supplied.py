"""og.imputed: imputations made elsewhere, and plausible values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from ogive.data.columns import Names, as_names, check_free, check_known, distinct_values, quoted
from ogive.data.dataset import Data, as_data
from ogive.data.imputations import Imputed
from ogive.data.pooling import check_labels_agree, sort_of
from ogive.errors import DataError, DesignError, UnsupportedError, listed
from ogive.sources import journal
from ogive.sources.memory import MemoryRows
from ogive.tables import prose

MAX_IMPUTATIONS = 1000


def imputed(data: Any, plausible: Mapping[str, Names] | None = None, *, by: str | None = None) -> Imputed:
    """Take imputations made elsewhere, or plausible values. Every model and estimate then pools over them.

    Args:
        data: A list of completed data sets; or one data set, with `plausible` or `by`.
        plausible: Each new column's name, and a regular expression or a list for the columns that hold its
            plausible values: `{"maths": "^PV[0-9]+MATH$"}`. Several names pair their columns in order.
        by: The column that numbers the sets in a file that holds them end to end. Set 0, where Stata, SPSS
            and mice keep the incomplete data, is left out. Declare any design afterwards.
    """
    is_list = isinstance(data, list | tuple)
    if is_list == (by is not None) and (is_list or plausible is None):
        raise DataError(
            "og.imputed takes a list of completed data sets, or one data set with plausible={name: pattern}, "
            'or one that holds them end to end with by="imputation".'
        )
    sets = [as_data(each) for each in data] if is_list else [as_data(data)]
    if by is not None:
        sets = _unstacked(sets[0], by)
    if is_list or by is not None:
        _check_alike(sets := [own for each in sets for own in each.completed])
    else:
        sets = list(sets[0].completed)
    return Imputed(sets) if plausible is None else _with_plausible(sets, plausible)


def _check_count(count: int, what: str) -> None:
    if not 2 <= count <= MAX_IMPUTATIONS:
        raise DataError(f"Pooling takes 2 to {MAX_IMPUTATIONS:,} imputations, and {what} {count:,}.")


def _unstacked(data: Data, by: str) -> list[Data]:
    check_known(data, [by])
    if data.design is not None:
        raise DesignError(
            "A design on stacked imputations counts each respondent several times. Declare it afterwards: "
            f"og.imputed(data, by={by!r}).survey(...)."
        )
    numbers = [value for value in distinct_values(data.rows, by) if value not in (0, "0")]
    _check_count(len(numbers), f"{by} numbers")
    with journal.listening(None):
        return [data.filter(pl.col(by) == number).drop(by) for number in numbers]


def _check_alike(sets: Sequence[Data]) -> None:
    _check_count(len(sets), "this has")
    first, names = sets[0], sets[0].columns
    for number, other in enumerate(sets[1:], 2):
        pair = f"Imputations 1 and {number}"
        if odd := sorted(set(names) ^ set(other.columns)):
            raise DataError(f"{pair} do not both have {listed(odd)}. Keep the same columns with .select().")
        if other.height != first.height:
            raise DataError(
                f"{pair} have {first.height:,} and {other.height:,} rows, but each must hold the same "
                "respondents. Give the whole data sets, and filter afterwards."
            )
        if len({each.design and tuple(each.design.columns) for each in (first, other)}) > 1:
            raise DesignError(f"{pair} differ in their design. Declare it once: og.imputed(...).survey(...).")
        for name in names:
            sorts = [sort_of(each.rows.schema[name]) for each in (first, other)]
            if sorts[0] != sorts[1]:
                raise DataError(f"{pair} hold {sorts[0]} and {sorts[1]} in {name}. Make them alike first.")
            if first.value_labels[name] != other.value_labels[name]:
                both = {"imputation 1": first.variable(name), f"imputation {number}": other.variable(name)}
                check_labels_agree(name, both)
    if len(sets) > 2 and all(isinstance(each.rows, MemoryRows) for each in sets):
        _check_all_completed(sets)


def _check_all_completed(sets: Sequence[Data]) -> None:
    """The incomplete data often comes first or last in the list."""
    for end in (0, len(sets) - 1):
        gaps = [column.name for column in sets[end].frame if column.has_nulls()]
        others = [each for k, each in enumerate(sets) if k != end]
        for name in gaps:
            if not any(each[name].has_nulls() for each in others):
                raise DataError(
                    f"{name} has missing values in data set {end + 1} alone, which looks like the data before "
                    "imputation. Leave that one out of the list."
                )


@dataclass(frozen=True)
class _Plausible:
    titles: Mapping[str, str]
    count: int

    @property
    def summary(self) -> str:
        return f"plausible values of {listed(self.titles)}"

    @property
    def methods(self) -> str:
        titles = prose.in_words([prose.quoted(title) for title in self.titles.values()])
        return f"The analysis is run once with each of the {self.count} plausible values of {titles}."

    def plot(self, kind: str, columns: Sequence[str]) -> Any:
        raise UnsupportedError(
            "Plausible values have no chains and no observed values. For their pooled distribution use "
            f"data.plot({next(iter(self.titles))!r})."
        )


def _matching(data: Data, name: str, given: Names) -> list[str]:
    if isinstance(given, str):
        try:
            pattern = re.compile(given)
        except re.error as error:
            raise DataError(
                f"The pattern {given!r} for {name} is not a regular expression: {error}. Or give a list."
            ) from None
        columns = [column for column in data.columns if pattern.search(column)]
    else:
        check_known(data, columns := as_names(given))
    if len(columns) < 2:
        raise DataError(
            f"{quoted(given)} matches {'only ' + columns[0] if columns else 'no column'}, and {name} needs "
            f'several plausible values. Give a list, or a pattern such as "^PV[0-9]+MATH$". The columns are '
            f"{listed(data.columns, 12)}."
        )
    stems = {re.sub(r"\d+", "", column).casefold() for column in columns}
    if isinstance(given, str) and len(stems) > 1 and len(stems) < len(columns):
        raise DataError(
            f"{given!r} matches {listed(columns, 30)}, which look like the plausible values of several things. "
            f"Anchor the pattern with ^ and $, or list the columns of {name}."
        )
    return columns


def _with_plausible(sets: Sequence[Data], plausible: Mapping[str, Names]) -> Imputed:
    if not isinstance(plausible, Mapping) or not plausible:
        raise DataError('plausible= names each score and its columns, as in {"maths": "^PV[0-9]+MATH$"}.')
    check_free(sets[0], as_names(list(plausible)))
    columns = {name: _matching(sets[0], name, given) for name, given in plausible.items()}
    counts = {name: len(own) for name, own in columns.items()}
    counts |= {"the data's imputations": len(sets)} if len(sets) > 1 else {}
    if len(set(counts.values())) > 1:
        raise DataError(
            "Plausible values are paired in order, so there must be as many of each: "
            f"{listed(f'{name} {count}' for name, count in counts.items())}. List the columns to use."
        )
    _check_count(count := max(counts.values()), "there are")
    # A label such as "Plausible value 1 in mathematics" belongs to one column alone.
    labels = {name: {sets[0].labels[column] for column in own} for name, own in columns.items()}
    completed = []
    for k in range(count):
        each = sets[k % len(sets)].with_columns(**{name: pl.col(own[k]) for name, own in columns.items()})
        unlabelled = {n: replace(each.variable(n), label=None) for n in columns if len(labels[n]) > 1}
        completed.append(each.with_variables(unlabelled))
    return Imputed(
        completed, _Plausible({name: completed[0].variable(name).title for name in columns}, count)
    )
