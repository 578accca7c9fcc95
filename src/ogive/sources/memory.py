"""Rows held in a Polars frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import polars as pl

from ogive.sources.source import HIDDEN, ROW, B, Rows, Source
from ogive.sources.threads import in_order

T = TypeVar("T")
BLOCK_ROWS = 64_000


@dataclass(frozen=True, eq=False)
class ListSource(Source[B]):
    """Blocks in a list, perhaps with a change still to be made to each."""

    items: list[Any]
    change: Callable[[Any], B] = lambda item: item

    def each(self, function: Callable[[B], T]) -> Iterator[T]:
        return in_order(lambda item: function(self.change(item)), self.items)

    def map(self, function: Callable[[B], T]) -> ListSource[T]:
        return ListSource(self.items, lambda item: function(self.change(item)))

    def keep(self) -> ListSource[B]:
        return ListSource(list(self.each(lambda block: block)))

    def pilot(self) -> ListSource[B] | None:
        count = len(self.items)
        return (
            ListSource([self.items[count // 4], self.items[3 * count // 4]], self.change)
            if count > 7
            else None
        )


def split(frame: pl.DataFrame, together: Sequence[str] = ()) -> list[pl.DataFrame]:
    """Cut a frame into blocks. Where they fall depends on the rows alone, never on the machine."""
    count = max(-(-frame.height // BLOCK_ROWS), 1 + (frame.height > BLOCK_ROWS // 2))
    edges = np.linspace(0, frame.height, count + count % 2 * (count > 1) + 1).astype(int)
    if together and frame.height:
        frame = frame.sort(together, maintain_order=True)
        changed = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in together)
        starts = np.union1d(frame.select(changed).to_series().arg_true().to_numpy(), [0, frame.height])
        edges = np.unique(starts[np.searchsorted(starts, edges)]).astype(int)
    return [frame.slice(start, stop - start) for start, stop in pairwise(edges.tolist())]


@dataclass(frozen=True, eq=False)
class MemoryRows(Rows):
    frame: pl.DataFrame  # with ROW

    @staticmethod
    def of(frame: pl.DataFrame) -> MemoryRows:
        """Number the rows afresh."""
        return MemoryRows(frame.drop(ROW, strict=False).with_row_index(ROW))

    @cached_property
    def schema(self) -> Mapping[str, pl.DataType]:
        return {name: dtype for name, dtype in self.frame.schema.items() if name != ROW}

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame([self.frame.get_column(name) for name in dict.fromkeys(columns)])

    def blocks(self, columns: Sequence[str], together: Sequence[str] = ()) -> Source[pl.DataFrame]:
        return ListSource(split(self.load([*columns, *together, ROW]), together))

    def _visible(self) -> pl.DataFrame:
        return self.frame.drop(name for name in self.frame.columns if name.startswith(HIDDEN))

    def filter(self, condition: pl.Expr) -> MemoryRows:
        return MemoryRows(self.frame.filter(self._visible().with_columns(condition.alias(ROW))[ROW]))

    def with_columns(self, expressions: Sequence[pl.Expr]) -> MemoryRows:
        made = self._visible().with_columns(expressions)
        return MemoryRows(self.frame.with_columns(made[name] for name in self.outputs(expressions)))

    def select(self, names: Mapping[str, str]) -> MemoryRows:
        return MemoryRows(self.load([*names, ROW]).rename(dict(names)))

    def among(self, rows: pl.Series) -> MemoryRows:
        return MemoryRows(self.frame.filter(self.frame[ROW].is_in(rows.implode())))
