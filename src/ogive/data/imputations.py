"""Data that stands for several completed data sets, whose estimates are pooled by Rubin's rules."""

import annotationlib
import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import polars as pl

from ogive.data.appending import append
from ogive.data.columns import as_names, check_in_memory, design_columns
from ogive.data.dataset import Data
from ogive.errors import DataError, UnsupportedError, listed
from ogive.sources import journal
from ogive.sources.source import ROW, Rows, Source
from ogive.tables.table import Table
from ogive.variables.levels import plain
from ogive.variables.variable import Variable


class Origin(Protocol):
    """How the completed sets came about."""

    @property
    def summary(self) -> str: ...

    @property
    def methods(self) -> str:
        """Sentences for a paper."""

    def plot(self, kind: str, columns: Sequence[str]) -> Any: ...


def _digest(rows: Rows, name: str) -> list[bytes]:
    def of(frame: pl.DataFrame) -> bytes:
        return hashlib.blake2b(plain(frame[name]).hash().to_numpy().tobytes()).digest()

    return list(rows.blocks([name]).each(of))


@dataclass(frozen=True, eq=False)
class AgreedRows(Rows):
    """The rows of every set, of which only what all agree on can be read.

    So code that knows nothing of imputations is refused, and never takes one set for the whole.
    """

    sets: Sequence[Rows]

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return self.sets[0].schema

    @property
    def height(self) -> int:
        """The mean over the sets, which differ after a filter on an imputed column."""
        return round(sum(rows.height for rows in self.sets) / len(self.sets))

    def _agreed(self, columns: Sequence[str]) -> Rows:
        first, *rest = self.sets
        for name in columns:
            if name != ROW and (own := _digest(first, name)) and any(_digest(r, name) != own for r in rest):
                raise UnsupportedError(
                    f"{name} differs between the {len(self.sets)} imputations, and this needs one value for "
                    "each row. Use data.stacked() for all of them end to end, or data.completed[0] to look "
                    "at one. Models and estimates take imputed data as it is."
                )
        return first

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._agreed(columns).load(columns)

    def blocks(self, columns: Sequence[str], together: Sequence[str] = ()) -> Source[pl.DataFrame]:
        return self._agreed([*columns, *together]).blocks(columns, together)

    def filter(self, condition: pl.Expr) -> Rows:
        return AgreedRows([rows.filter(condition) for rows in self.sets])

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Rows:
        return AgreedRows([rows.with_columns(expressions) for rows in self.sets])

    def select(self, names: Mapping[str, str]) -> Rows:
        return AgreedRows([rows.select(names) for rows in self.sets])

    def among(self, rows: pl.Series) -> Rows:
        return AgreedRows([each.among(rows) for each in self.sets])


class Imputed(Data):
    """Several completed data sets that act as one. `og.impute` and `og.imputed` make them.

    Every step applies to each set, and every model and estimate is pooled over them.
    """

    def __init__(self, sets: Sequence[Data], origin: Origin | None = None) -> None:
        self.__dict__.update(vars(sets[0]))
        self.rows = AgreedRows([each.rows for each in sets])
        self._sets, self.origin = tuple(sets), origin

    @property
    def completed(self) -> tuple[Data, ...]:
        """Each completed data set, as plain data."""
        return self._sets

    def variables(self, names: Sequence[str]) -> list[Variable]:
        return self._sets[0].variables(names)

    def with_rows(self, rows: Rows) -> Self:
        each = rows.sets if isinstance(rows, AgreedRows) else [rows] * len(self._sets)
        return type(self)([data.with_rows(own) for data, own in zip(self._sets, each)], self.origin)

    def stacked(self, into: str = "imputation") -> Data:
        """The sets end to end, numbered from 1 in the column `into`, to write to a file or to look at.

        It has no design, and holds each respondent several times: analyse it only after
        `og.imputed(stacked, by=into)`.
        """
        check_in_memory(self._sets[0], "Stacking imputations")
        sets = {k: each.with_design(None) for k, each in enumerate(self._sets, 1)}
        return append(sets, into, strata="shared").numeric(into)

    def plot_trace(self, *columns: str) -> Any:
        """The mean and spread of the imputed values in each chain, pass by pass. They should show no trend."""
        return self._diagnosed("trace", columns)

    def plot_distributions(self, *columns: str) -> Any:
        """Each column's imputed values beside its observed ones."""
        return self._diagnosed("distributions", columns)

    def _diagnosed(self, kind: str, columns: Sequence[str]) -> Any:
        if self.origin is None:
            raise UnsupportedError(
                "These plots need the record that og.impute keeps. For the pooled distribution of a column "
                "use data.plot(column)."
            )
        return self.origin.plot(kind, as_names(*columns))

    def __repr__(self) -> str:
        about = f", from {self.origin.summary}" if self.origin else ""
        first, *rest = repr(self._sets[0]).split("\n")
        return "\n".join([first, f"Imputations: {len(self._sets)}{about}", *rest])


def over_sets(step: Callable[..., Data], *arguments: Any, **options: Any) -> Imputed:
    """Take a step once for each completed set. Imputed arguments are paired, set by set."""
    imputed = [each for each in (*arguments, *options.values()) if isinstance(each, Imputed)]
    counts = sorted({len(each.completed) for each in imputed})
    if len(counts) > 1:
        raise DataError(
            f"The data sets have {listed(counts)} imputations, so they cannot be paired. Impute them with "
            "the same m=, or keep as many of each: og.imputed(data.completed[:5])."
        )

    def one(k: int) -> Data:
        def own(value: Any) -> Any:
            return value.completed[k] if isinstance(value, Imputed) else value

        return step(*map(own, arguments), **{name: own(value) for name, value in options.items()})

    first = one(0)
    with journal.listening(None):  # the record needs each step once
        rest = [one(k) for k in range(1, counts[0])]
    origin = imputed[0].origin if len({id(each.origin) for each in imputed}) == 1 else None
    return Imputed([first, *rest], origin)


def _on_every_set(step: Callable[..., Data]) -> Callable[..., Imputed]:
    return functools.wraps(step)(lambda *arguments, **options: over_sets(step, *arguments, **options))


def _averaged(count: Callable[..., Table]) -> Callable[..., Table]:
    """A table of counts of rows, as the average over the sets."""

    @functools.wraps(count)
    def method(data: Imputed, *columns: Any) -> Table:
        m, names, into = len(data.completed), as_names(*columns), "imputation"
        while into in data:
            into += "_"
        bare = data.with_design(None)
        stack = (bare.select(names) if names else bare).stacked(into)
        own = design_columns(data) if count.__name__ == "missing_patterns" else []
        table = count(stack, names or [name for name in data.columns if name not in own])
        each = (pl.selectors.integer() / m).round().cast(pl.Int64)
        notes = ["Counts are of rows, without weights."] if data.design else []
        return replace(
            table,
            frame=table.frame.with_columns(each),
            printed=None if table.printed is None else table.printed.with_columns(each),
            stats={name: round(value / m) for name, value in table.stats.items()},
            notes=[*notes, *table.notes, f"Averages over {m} imputations."],
        )

    return method


# Whatever turns data into data is a step, so a new method of Data needs nothing here.
for _name, _method in inspect.getmembers(Data, inspect.isfunction):
    _returns = annotationlib.get_annotations(_method, format=annotationlib.Format.STRING).get("return")
    if _name not in vars(Imputed) and _returns in ("D", "Data", "Self"):
        setattr(Imputed, _name, _on_every_set(_method))
for _name in ("codebook", "describe", "missing_patterns"):
    setattr(Imputed, _name, _averaged(getattr(Data, _name)))
