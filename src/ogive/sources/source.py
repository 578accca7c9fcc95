"""The two protocols that hide where rows live, and how results from blocks are added."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import polars as pl

# Columns whose names start with this travel with the rows, unseen by users and their expressions.
HIDDEN = "\x1f"
# Each row's number when the data was read or made. It survives filters, and rises with the row order.
ROW = HIDDEN + "row"
_TALLY_ROWS = 500_000


def add(a: Any, b: Any) -> Any:
    """Add two blocks' results: tuples and dicts entry by entry, lists end to end, the rest with +."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, tuple):
        return tuple(map(add, a, b, strict=False))
    if isinstance(a, dict):
        return {key: add(a.get(key), b.get(key)) for key in {**a, **b}}
    return a + b


def condensed(parts: Iterable[pl.DataFrame], merge: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Merge blocks' tallies as they come, so that memory follows the number of keys and not of blocks."""
    held: list[pl.DataFrame] = []
    rows = 0
    for part in parts:
        held.append(part)
        if (rows := rows + part.height) > 2 * held[0].height + _TALLY_ROWS:
            held = [merge(pl.concat(held))]
            rows = held[0].height
    return held[0] if len(held) == 1 else merge(pl.concat(held))


class Source[B](ABC):
    """Blocks of rows in a fixed order. There is at least one. Functions given to it must be pure."""

    in_memory = False  # so that a pass costs only its arithmetic

    @abstractmethod
    def each[T](self, function: Callable[[B], T]) -> Iterator[T]:
        """The function's result on each block, in order."""

    @abstractmethod
    def map[T](self, function: Callable[[B], T]) -> Source[T]:
        """The blocks changed by the function, which may run again on every pass."""

    def keep(self) -> Source[B]:
        """The same blocks, held for later passes if there is room for them."""
        return self

    def pilot(self) -> Source[B] | None:
        """A few of the blocks, spread evenly, to find starting values; None if there are not many."""
        return None

    def joined(self, join: Callable[[Sequence[B]], B], count: int) -> Source[B]:
        """Runs of `count` small blocks as one, where that moves no rows."""
        return self

    def sum[T](self, function: Callable[[B], T]) -> T:
        total: T = reduce(add, self.each(function))
        return total


class Rows(ABC):
    """An immutable frame, wherever it lives. Expressions see no hidden column."""

    @property
    @abstractmethod
    def schema(self) -> Mapping[str, pl.DataType]:
        """The type of each column, hidden ones too (but not ROW)."""

    @property
    @abstractmethod
    def height(self) -> int:
        """The number of rows. Streamed rows that were filtered are read to find it."""

    @abstractmethod
    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns, which may include ROW, whole and in memory."""

    @abstractmethod
    def blocks(self, columns: Sequence[str], together: Sequence[str] = ()) -> Source[pl.DataFrame]:
        """These columns and ROW. Rows that agree on `together` are adjacent, in one block."""

    @abstractmethod
    def filter(self, condition: pl.Expr) -> Rows: ...

    @abstractmethod
    def with_columns(self, expressions: Sequence[pl.Expr]) -> Rows: ...

    @abstractmethod
    def select(self, names: Mapping[str, str]) -> Rows:
        """Only the columns that are keys, in that order, each renamed to its value."""

    @abstractmethod
    def among(self, rows: pl.Series) -> Rows:
        """Only the rows whose ROW is listed."""

    @property
    def memo(self) -> dict[Any, Any] | None:
        """Where to keep what was worked out from all these rows, if they are held in memory."""
        return None

    def check_room(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Refuse work that would hold these columns whole, if the rows are streamed and too many."""

    @contextmanager
    def lazy(self, columns: Sequence[str]) -> Iterator[pl.LazyFrame]:
        """These columns for Polars to write."""
        yield self.load(columns).lazy()

    def outputs(self, expressions: Sequence[pl.Expr]) -> list[str]:
        """The names of the columns that the expressions make."""
        visible = {name: dtype for name, dtype in self.schema.items() if not name.startswith(HIDDEN)}
        return pl.LazyFrame(schema=visible).select(expressions).collect_schema().names()
