"""A Dask frame as the origin of streamed rows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import polars as pl
lazy import pandas as pd

from ogive.data.frames import PandasStore
from ogive.data.pooling import pooled_order
from ogive.errors import DataError
from ogive.sources.cluster import ClusterSource, run_on
from ogive.sources.source import Source
from ogive.sources.streams import Cut, Origin, numbered
from ogive.variables.levels import plain
from ogive.variables.variable import Variable

_BYTES_KEPT = 24  # for each value: as stored, as coded, and in the model matrix


class DaskOrigin(Origin):
    def __init__(self, frame: Any) -> None:
        self._frame = frame.copy()  # a column that the owner assigns later stays theirs
        self._delayed: dict[tuple[str, ...], list[tuple[int, Any]]] = {}
        described = PandasStore(self._with_categories(frame._meta.copy()))
        self.schema, self.variables = described.schema, described.variables

    def __getstate__(self) -> dict[str, Any]:
        """A function that captures the data must not carry its rows to the workers."""
        return {"schema": self.schema}

    def _with_categories(self, empty: Any) -> Any:
        """Partitions can have categories of their own, where Dask does not know them."""
        frame = self._frame
        names = [n for n, dtype in empty.dtypes.items() if dtype == "category" and not frame[n].cat.known]
        if not names:
            return empty
        parts = self._parts([str(name) for name in names])
        found = list(run_on(parts, lambda _, part: [tuple(part[name].cat.categories) for name in names]))
        for name, orders in zip(names, zip(*found)):
            if all(list(order) == sorted(order) for order in orders):
                categories = sorted(set().union(*orders))
            else:
                variables = {f"partition {i}": Variable(name, order=order) for i, order in enumerate(orders)}
                try:
                    categories = list(pooled_order(name, variables) or ())
                except DataError:  # in order of appearance, as Arrow stores them, which declares nothing
                    categories = sorted(set().union(*orders))
            empty[name] = pd.Categorical([], categories)
        return empty

    def _parts(self, columns: Sequence[str]) -> list[tuple[int, Any]]:
        """The partitions, with at least these columns."""
        if (key := tuple(columns)) not in self._delayed:
            frame = self._frame
            names = [name for name in frame.columns if str(name) in key] or list(frame.columns[:1])
            # Simplifying reads only these columns. A full optimisation would also merge partitions, by a
            # rule that depends on the columns, and rows would then change their blocks.
            parts = frame[names].simplify().to_delayed(optimize_graph=False)
            if len(parts) != frame.npartitions:
                parts = frame.to_delayed(optimize_graph=False)
            self._delayed[key] = list(enumerate(parts))
        return self._delayed[key]

    @cached_property
    def _starts(self) -> list[int]:
        """How many rows come before each partition, and after the last."""
        return [0, *accumulate(run_on(self._parts([]), lambda _, part: len(part)))]

    @property
    def height(self) -> int:
        return self._starts[-1]

    def blocks(self, columns: Sequence[str], cut: Cut) -> Source[pl.DataFrame]:
        starts, schema = self._starts, {name: self.schema[name] for name in columns}

        def read(position: int, part: Any) -> Iterator[pl.DataFrame]:
            if len(part) != starts[position + 1] - starts[position]:
                raise DataError(
                    f"Partition {position} of the Dask frame has changed its number of rows since it was "
                    "first read. Make the frame again, and wrap it in og.Data."
                )
            return iter(cut(numbered(_converted(part, position, schema), starts[position], len(part))))

        return ClusterSource(self._parts(columns), read, _BYTES_KEPT * self.height * (len(columns) + 2))


def _converted(part: Any, position: int, schema: Mapping[str, pl.DataType]) -> list[pl.Series]:
    """Dask only declares its types: a partition may hold others."""
    store, columns = PandasStore(part), []
    for name, dtype in schema.items():
        if name not in store.schema:
            raise DataError(f"Partition {position} of the Dask frame has no column {name!r}, as others have.")
        column = store.fetch([name])[0]
        if column.dtype != dtype:
            held = plain(column)
            column = held.cast(dtype, strict=False)
            if column.cast(held.dtype, strict=False).ne_missing(held).any():
                raise DataError(
                    f"{name} holds {held.dtype} values in partition {position} that do not fit the type that "
                    "the Dask frame declares. Give it one type, with dtype= when reading or with .astype."
                )
        columns.append(column)
    return columns
