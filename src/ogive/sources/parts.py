"""Blocks that are read from files again on every pass, on this machine's threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from ogive.sources.memory import ListSource
from ogive.sources.progress import track
from ogive.sources.source import Source
from ogive.sources.threads import in_order

# Blocks up to this size are held between passes. What a model then derives from them is about twice as much.
KEPT_BYTES = 128 << 20
PILOT_PARTS = 4


def footprint(item: Any) -> int:
    """Roughly how many bytes of arrays a block holds."""
    if isinstance(item, np.ndarray):
        return item.nbytes
    if isinstance(item, pl.DataFrame):  # a text value takes 16 bytes, however short it is
        return int(item.estimated_size()) + 16 * item.height * item.dtypes.count(pl.String())
    if is_dataclass(item):
        item = vars(item)
    if isinstance(item, Mapping):
        item = list(item.values())
    return sum(map(footprint, item)) if isinstance(item, list | tuple) else 0


def spread(count: int) -> list[int] | None:
    """The positions of a pilot's parts among so many."""
    if count < 4 * PILOT_PARTS:
        return None
    return [(2 * i + 1) * count // (2 * PILOT_PARTS) for i in range(PILOT_PARTS)]


@dataclass(frozen=True, eq=False)
class PartSource[B](Source[B]):
    parts: Sequence[Any]
    read: Callable[[Any], list[Any]]  # a part's blocks
    change: Callable[[Any], B] = lambda block: block
    too_large: bool = False  # to keep, as an earlier attempt found

    def each[T](self, function: Callable[[B], T]) -> Iterator[T]:
        def one(part: Any) -> list[T]:
            return [function(self.change(block)) for block in self.read(part)]

        for results in track(in_order(one, self.parts), "Reading the rows", len(self.parts)):
            yield from results

    def map[T](self, function: Callable[[B], T]) -> PartSource[T]:
        return PartSource(self.parts, self.read, lambda block: function(self.change(block)), self.too_large)

    def keep(self) -> Source[B]:
        if self.too_large:
            return self
        blocks, size = [], 0
        for block in self.each(lambda block: block):
            blocks.append(block)
            if (size := size + footprint(block)) > KEPT_BYTES:
                return replace(self, too_large=True)
        return ListSource(blocks)

    def pilot(self) -> Source[B] | None:
        if (positions := spread(len(self.parts))) is None:
            return None
        read = in_order(self.read, [self.parts[i] for i in positions])
        return ListSource(list(chain.from_iterable(read)), self.change).keep()
