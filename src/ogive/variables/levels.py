"""The categories of a variable that a sample holds, in order."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError, listed, suggestion
from ogive.numerics.arrays import Codes
from ogive.variables.distinct import Factorised
from ogive.variables.lookup import Lookup
from ogive.variables.variable import Variable, as_text


def plain(column: pl.Series) -> pl.Series:
    """Polars' own category types as text, whose hashes do not depend on a frame's dictionary."""
    return column.cast(pl.String) if isinstance(column.dtype, pl.Categorical | pl.Enum) else column


@dataclass(frozen=True, eq=False)
class Levels:
    variable: Variable
    values: pl.Series  # the codes, in order

    @staticmethod
    def of(variable: Variable, observed: pl.Series) -> Levels:
        """Order distinct values as declared, else by code or as sorted text."""
        values = (plain(observed).drop_nulls() if observed.has_nulls() else plain(observed)).sort()
        if variable.order is not None:
            rank = {code: i for i, code in enumerate(variable.order)}
            values = values.gather(np.argsort([rank.get(v, len(rank)) for v in values], kind="stable"))
        return Levels(variable, values.alias(variable.name))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _listed(self) -> list[Any]:
        return self.values.to_list()

    @cached_property
    def names(self) -> list[str]:
        """Each category's label, else its value. Codes that share a label show their code too."""
        names = [self.variable.category_name(code) for code in self._listed]
        uses = Counter(names)
        return [
            f"{name} ({as_text(code)})" if uses[name] > 1 else name for name, code in zip(names, self._listed)
        ]

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.values.to_frame())

    def code(self, column: pl.Series) -> Codes:
        """Each value's position, or -1 where it is null. A value that is not a level is an error."""
        column = plain(column).alias(self.values.name)
        codes = self._lookup.find(column.to_frame())
        if column.dtype.is_float() and not self.values.dtype.is_float():
            codes[(column != column.floor()).fill_null(False).to_numpy()] = -1
        if len(codes) and codes.min() < 0:
            unseen = column.filter((codes < 0) & column.is_not_null().to_numpy()).unique().sort()
            if len(unseen):
                raise DataError(
                    f"{self.variable.name} holds {listed(map(self.variable.category_name, unseen))}, which the "
                    f"model has not seen. Its categories are {listed(self.names)}."
                )
        return codes

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {None: -1} | {value: i for i, value in enumerate(self._listed)}

    def recoded(self, column: Factorised) -> Codes:
        """As `code`, in few bytes. For a few values a dictionary is quicker than any call to Polars."""
        found = (
            [self._positions.get(value) for value in column.values.to_list()] if len(self) < 500 else [None]
        )
        table = self.code(column.values) if None in found else found
        narrow: Codes = np.array(table, np.int16 if len(self) < 2**15 else np.int32)
        return narrow.take(column.codes, mode="wrap")

    def find(self, category: object) -> int:
        """The position of a category given by its label or its code."""
        codes = self._listed
        by_name: list[object] = [*self.names] if isinstance(category, str) else []
        for known in (by_name, codes):
            if category in known:
                return known.index(category)
        if as_text(category) in (texts := [as_text(code) for code in codes]):
            return texts.index(as_text(category))
        raise DataError(
            f"{self.variable.name} has no category {category!r} among the rows used. "
            + suggestion(category, self.names)
        )
