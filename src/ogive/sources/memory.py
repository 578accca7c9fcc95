"""Rows held in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from ogive.sources.source import HIDDEN, ROW, Rows, Source
from ogive.sources.stores import FrameStore, Store, wide_type, widen
from ogive.sources.threads import in_order

BLOCK_ROWS = 128_000  # with fewer, threads spend their time passing the interpreter lock


@dataclass(frozen=True, eq=False)
class ListSource[B](Source[B]):
    """Blocks in a list, perhaps with a change still to be made to each."""

    items: list[Any]
    change: Callable[[Any], B] = lambda item: item
    in_memory = True

    def each[T](self, function: Callable[[B], T]) -> Iterator[T]:
        return in_order(lambda item: function(self.change(item)), self.items)

    def map[T](self, function: Callable[[B], T]) -> ListSource[T]:
        return ListSource(self.items, lambda item: function(self.change(item)))

    def keep(self) -> ListSource[B]:
        return ListSource(list(self.each(lambda block: block)))

    def joined(self, join: Callable[[Sequence[B]], B], count: int) -> ListSource[B]:
        runs = [self.items[start : start + count] for start in range(0, len(self.items), count)]
        return ListSource(runs, lambda run: join([self.change(item) for item in run]))

    def pilot(self) -> ListSource[B] | None:
        count = len(self.items)
        return (
            ListSource([self.items[count // 4], self.items[3 * count // 4]], self.change)
            if count > 7
            else None
        )


def split(frame: pl.DataFrame, together: Sequence[str] = ()) -> list[pl.DataFrame]:
    """Cut a frame into blocks. Where they fall depends on the rows alone, never on the machine."""
    count = max(-(-frame.height // BLOCK_ROWS), 1 + (frame.height > BLOCK_ROWS // 4))
    edges = np.linspace(0, frame.height, count + count % 2 * (count > 1) + 1).astype(int)
    if together and frame.height:
        frame = frame.sort(together, maintain_order=True)
        changed = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in together)
        starts = np.union1d(frame.select(changed).to_series().arg_true().to_numpy(), [0, frame.height])
        edges = np.unique(starts[np.searchsorted(starts, edges)]).astype(int)
    return [frame.slice(start, stop - start) for start, stop in pairwise(edges.tolist())]


def _selectors(expression: pl.Expr) -> list[pl.Expr]:
    """The parts of an expression that stand for several columns."""
    if not expression.meta.has_multiple_outputs():
        return []
    parts = expression.meta.pop()
    return [selector for part in parts for selector in _selectors(part)] if parts else [expression]


def inputs(expressions: Sequence[pl.Expr], schema: Mapping[str, pl.DataType]) -> list[str]:
    """The columns that expressions need. A hidden one is among them only if it is named outright."""
    used = dict.fromkeys(name for expression in expressions for name in expression.meta.root_names())
    selectors = [selector for expression in expressions for selector in _selectors(expression)]
    if not selectors:
        return list(used)
    visible = [name for name in schema if not name.startswith(HIDDEN)]

    def chosen(names: Sequence[str]) -> list[list[str]]:
        frame = pl.LazyFrame(schema={name: schema[name] for name in names})
        return [frame.select(selector).collect_schema().names() for selector in selectors]

    choices = chosen(visible)
    needed = set(used).union(*choices)
    fewer = [name for name in visible if name in needed]
    with suppress(pl.exceptions.PolarsError):
        if chosen(fewer) == choices:
            return list(dict.fromkeys([*fewer, *used]))
    return visible  # columns are chosen by their position, so all must be in place


Place = tuple[Store, str]  # where a column is kept, and its name there


@dataclass(frozen=True, eq=False)
class MemoryRows(Rows):
    """Some rows of some stores. A step touches only the columns that it uses, however many there are."""

    row: pl.Series  # ROW
    places: Mapping[str, Place]
    _gathered: dict[Place, pl.Series] = field(default_factory=dict)

    @staticmethod
    def of(frame: pl.DataFrame | Store) -> MemoryRows:
        """Number the rows afresh."""
        store = frame if isinstance(frame, Store) else FrameStore(frame)
        row = pl.int_range(store.height, dtype=pl.get_index_type(), eager=True).alias(ROW)
        return MemoryRows(row, {name: (store, name) for name in store.schema if name != ROW})

    @cached_property
    def schema(self) -> Mapping[str, pl.DataType]:
        return {name: store.schema[key] for name, (store, key) in self.places.items()}

    @cached_property
    def memo(self) -> dict[Any, Any]:
        return {}

    @property
    def height(self) -> int:
        return len(self.row)

    def fetch(self, columns: Iterable[str]) -> None:
        """Get these columns ready, with one request to each store, so that a file is read once."""
        wanted: dict[Store, list[str]] = {}
        for name in columns:
            if name != ROW and self.places[name] not in self._gathered:
                store, key = self.places[name]
                wanted.setdefault(store, []).append(key)
        for store, keys in wanted.items():
            fetched = store.fetch(keys)
            # Rows only ever leave, so a store of the same height has the same rows.
            if store.height != len(self.row):
                positions = self.row if store.rows is None else store.rows.search_sorted(self.row)
                fetched = [column.gather(positions) for column in fetched]
            self._gathered.update({(store, key): column for key, column in zip(keys, fetched)})

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        self.fetch(columns)
        return pl.DataFrame(
            {name: self.row if name == ROW else self._gathered[self.places[name]] for name in columns}
        )

    def blocks(self, columns: Sequence[str], together: Sequence[str] = ()) -> Source[pl.DataFrame]:
        return ListSource(split(self.load([*columns, *together, ROW]), together))

    def evaluate(self, expressions: Sequence[pl.Expr]) -> pl.DataFrame:
        """The columns that the expressions make, each with a value for every row."""
        frame = self.load(inputs(expressions, self.schema) or [ROW])
        names = frame.lazy().select(expressions).collect_schema().names()
        made = frame.with_columns(expressions)
        return pl.DataFrame([made.get_column(name) for name in names])

    def filter(self, condition: pl.Expr) -> MemoryRows:
        return MemoryRows(self.row.filter(self.evaluate([condition]).to_series()), self.places)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> MemoryRows:
        return self._with_store(FrameStore(self.evaluate(expressions), self.row))

    def with_columns_later(self, expressions: Mapping[str, pl.Expr]) -> MemoryRows:
        """As with_columns, but each is computed when it is first used. For expressions that cannot fail."""
        return self._with_store(_ComputedStore(self, expressions))

    def _with_store(self, store: Store) -> MemoryRows:
        places = {**self.places, **{name: (store, name) for name in store.schema}}
        # Columns that were overwritten are let go.
        kept = {place: self._gathered[place] for place in places.values() if place in self._gathered}
        return MemoryRows(self.row, places, kept)

    def select(self, names: Mapping[str, str]) -> MemoryRows:
        return replace(self, places={new: self.places[old] for old, new in names.items()})

    def among(self, rows: pl.Series) -> MemoryRows:
        return MemoryRows(self.row.filter(self.row.is_in(rows.cast(self.row.dtype).implode())), self.places)


class _ComputedStore(Store):
    def __init__(self, source: MemoryRows, expressions: Mapping[str, pl.Expr]) -> None:
        types = pl.LazyFrame(schema=source.schema).select(**expressions).collect_schema()
        super().__init__(
            {name: wide_type(dtype) for name, dtype in types.items()}, len(source.row), source.row
        )
        self._source, self._expressions = source, expressions

    def make(self, names: Sequence[str]) -> Iterable[pl.Series]:
        return map(widen, self._source.evaluate([self._expressions[name].alias(name) for name in names]))
