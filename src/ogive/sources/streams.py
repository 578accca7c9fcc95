"""Rows that are read a part at a time, with the steps that prepare them replayed on each part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl
lazy from polars.io.plugins import register_io_source

from ogive.errors import DataError, OgiveError, UnsupportedError, listed
from ogive.sources.memory import ListSource, MemoryRows, inputs, split
from ogive.sources.source import HIDDEN, ROW, Rows, Source
from ogive.sources.stores import FrameStore, wide_type, widen

MOST_LOADED = 250_000_000  # values, or about 2 GB
type Schema = Mapping[str, pl.DataType]
type Cut = Callable[[pl.DataFrame], list[pl.DataFrame]]


class Origin(ABC):
    """Stored rows, in parts whose edges are the same whichever columns are read."""

    schema: Schema

    @property
    @abstractmethod
    def height(self) -> int: ...

    @abstractmethod
    def blocks(self, columns: Sequence[str], cut: Cut) -> Source[pl.DataFrame]:
        """What `cut` makes of each part: these columns in the schema's types, and ROW."""


def numbered(columns: Sequence[pl.Series], start: int, height: int) -> pl.DataFrame:
    """A part, given how many rows come before it."""
    return pl.DataFrame([*columns, pl.int_range(start, start + height, eager=True).alias(ROW)])


@dataclass(frozen=True, eq=False)
class _Made:
    """Columns that are made together from some others."""

    names: Sequence[str]
    uses: Sequence[str]
    expression: pl.Expr

    def on(self, frame: pl.DataFrame) -> list[pl.Series]:
        try:
            made = frame.select(_named(self.uses or [ROW])).with_columns(self.expression)
        except pl.exceptions.PolarsError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise DataError(
                f"An earlier filter or with_columns cannot work out its expression on {_shown(self.uses)}: "
                f"{cause}. Steps on scanned or Dask data run only when their rows are used."
            ) from error
        return [widen(made.get_column(name)) for name in self.names]


@dataclass(frozen=True, eq=False)
class _Step:
    """A filter, new columns, or new names."""

    condition: _Made | None = None
    made: Sequence[_Made] = ()
    old_names: Mapping[str, str] | None = None  # by new name

    def narrowed(self, wanted: set[str]) -> tuple[_Step, set[str]]:
        """The step with only the work that the wanted columns need, and the columns that it reads."""
        if self.old_names is not None:
            old_names = {name: self.old_names[name] for name in wanted if name != ROW}
            return _Step(old_names=old_names), set(old_names.values())
        made = [item for item in self.made if wanted.intersection(item.names)]
        passed_on = wanted.difference(*(item.names for item in made))
        return replace(self, made=made), passed_on.union(*(i.uses for i in [*made, self.condition] if i))

    def on(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.old_names is not None:
            return pl.DataFrame({ROW: frame[ROW]} | {new: frame[old] for new, old in self.old_names.items()})
        if self.condition is not None:
            return frame.filter(self.condition.on(frame)[0])
        made = [column for item in self.made for column in item.on(frame)]
        return frame.with_columns(made) if made else frame


def _named(names: Sequence[str]) -> pl.Expr:
    return pl.selectors.by_name(names)


def _shown(names: Sequence[str]) -> str:
    return listed(name for name in names if not name.startswith(HIDDEN)) or "the rows"


def _prepared(steps: Sequence[_Step], columns: Sequence[str], frame: pl.DataFrame) -> list[pl.DataFrame]:
    for step in steps:
        frame = step.on(frame)
    return split(pl.DataFrame([frame.get_column(name) for name in columns]))


@dataclass(frozen=True, eq=False)
class StreamRows(Rows):
    """An origin and the steps since. A pass reads only the columns that it needs."""

    origin: Origin
    types: Schema
    steps: tuple[_Step, ...] = ()

    @staticmethod
    def of(origin: Origin) -> StreamRows:
        return StreamRows(origin, origin.schema)

    @property
    def schema(self) -> Schema:
        return self.types

    @cached_property
    def height(self) -> int:
        filtered = any(step.condition for step in self.steps)
        return self.blocks([]).sum(len) if filtered else self.origin.height

    def blocks(self, columns: Sequence[str], together: Sequence[str] = ()) -> Source[pl.DataFrame]:
        columns = list(dict.fromkeys([*columns, *together, ROW]))
        if together:  # a group's rows may be in any part
            return ListSource(split(self.load(columns), together))
        wanted, steps = set(columns), []
        for step in reversed(self.steps):
            step, wanted = step.narrowed(wanted)
            steps.append(step)
        stored = [name for name in self.origin.schema if name in wanted]
        return self.origin.blocks(stored, partial(_prepared, steps[::-1], columns))

    def check_room(self, columns: Sequence[str]) -> None:
        if self.origin.height * len(columns) > MOST_LOADED and self.height * len(columns) > MOST_LOADED:
            raise UnsupportedError(
                f"This cannot be done a block at a time: it needs {_shown(columns)} in memory, and "
                f"{self.height:,} rows of {len(columns)} columns are past the limit of {MOST_LOADED:,} "
                "values for scanned or Dask data. Take a subset with data.filter(...); or, if the machine "
                "has the room, bring the columns into memory with data.select(...).load()."
            )

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        self.check_room(columns := list(dict.fromkeys(columns)))
        return pl.concat(self._only(columns), rechunk=False)

    def in_memory(self) -> MemoryRows:
        """Every column, whatever their size. Rows keep their numbers."""
        frame = pl.concat(self._only([*self.schema, ROW]), rechunk=False)
        store = FrameStore(frame.drop(ROW), frame[ROW])
        return MemoryRows(frame[ROW], {name: (store, name) for name in store.schema})

    @contextmanager
    def lazy(self, columns: Sequence[str]) -> Iterator[pl.LazyFrame]:
        faults: list[OgiveError] = []
        # Polars calls from a thread of its own, which would not know this one's Dask client.
        blocks, context = self._only(columns), copy_context()

        def batches(*_: object) -> Iterator[pl.DataFrame]:
            try:
                while (block := context.run(next, blocks, None)) is not None:
                    yield block
            except OgiveError as error:  # Polars would wrap it in one of its own
                faults.append(error)

        yield register_io_source(batches, schema={name: self.schema[name] for name in columns})
        for fault in faults:
            raise fault

    def _only(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self.blocks(columns).each(lambda block: pl.DataFrame([block[name] for name in columns]))

    def _made(self, expression: pl.Expr) -> tuple[_Made, Schema]:
        uses = inputs([expression], self.schema)
        types = {name: pl.Int64() if name == ROW else self.schema[name] for name in uses}
        made = pl.LazyFrame(schema=types).select(expression).collect_schema()
        meta = expression.meta
        keeps_rows = meta.is_length_preserving(schema=types) or meta.is_scalar(schema=types)
        if not (keeps_rows and meta.is_row_separable(schema=types)):
            raise UnsupportedError(
                f"The expression on {_shown(uses)} looks at other rows, as mean, over and shift do, but "
                "scanned or Dask data is prepared a block at a time. Work the figure out first, with "
                "data.mean(...) or data.collapse(...) and a join; give is_in a list, not a Series; or bring "
                "the rows into memory with data.load()."
            )
        return _Made(made.names(), uses, expression), {name: wide_type(t) for name, t in made.items()}

    def _then(self, step: _Step, schema: Schema) -> StreamRows:
        return StreamRows(self.origin, schema, (*self.steps, step))

    def filter(self, condition: pl.Expr) -> StreamRows:
        return self._then(_Step(condition=self._made(condition)[0]), self.schema)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> StreamRows:
        made = [self._made(expression) for expression in expressions]
        names = [name for item, _ in made for name in item.names]
        if len(set(names)) < len(names):
            raise DataError(f"Several of the new columns {_shown(names)} have one name. Give each its own.")
        types = {name: dtype for _, schema in made for name, dtype in schema.items()}
        return self._then(_Step(made=[item for item, _ in made]), {**self.schema, **types})

    def select(self, names: Mapping[str, str]) -> StreamRows:
        old_names = {new: old for old, new in names.items()}
        return self._then(_Step(old_names=old_names), {new: self.schema[old] for old, new in names.items()})

    def among(self, rows: pl.Series) -> StreamRows:
        ordered = rows.cast(pl.Int64).sort()

        def is_listed(row: pl.Series) -> pl.Series:
            low, high = ordered.search_sorted(pl.Series([row[0], row[-1] + 1])) if len(row) else (0, 0)
            return row.is_in(ordered[low:high].implode())

        return self.filter(pl.col(ROW).map_batches(is_listed, pl.Boolean, is_elementwise=True))
