"""A block of rows as arrays: what estimators and tools compute on."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from ogive.numerics.arrays import Codes, Vector


@dataclass(frozen=True, eq=False)
class Columns:
    """The values of variables in n rows. A variable may be both a number and a factor."""

    n: int
    numbers: Mapping[str, Vector] = field(default_factory=dict)  # NaN where missing
    codes: Mapping[str, Codes] = field(default_factory=dict)  # positions among the levels; -1 where missing
    # For the one row "at the means": each factor's proportions, which codes cannot hold.
    shares: Mapping[str, Vector] = field(default_factory=dict)
    offsets: Mapping[int, Vector] = field(default_factory=dict)  # added to linear predictors, by position
    original: Columns | None = None  # the rows as they were, once a variable has been set
    _memo: dict[Hashable, tuple[Collection[str], Any]] = field(default_factory=dict)

    def remember[T](self, key: Hashable, uses: Collection[str], make: Callable[[], T]) -> T:
        """Make a thing once. It outlives changes to the variables that it does not use."""
        if key not in self._memo:
            self._memo[key] = (uses, make())
        value: T = self._memo[key][1]
        return value

    def look_up(self, name: str, table: Vector) -> Vector:
        """For each row, the table's entry for its category."""
        if name in self.shares:
            return np.array([self.shares[name] @ table])
        return table.take(self.codes[name])

    def with_number(self, name: str, values: Vector | float) -> Columns:
        numbers = {**self.numbers, name: np.broadcast_to(np.asarray(values, float), (self.n,))}
        return replace(self, numbers=numbers, original=self.original or self, _memo=self._unaffected(name))

    def with_category(self, name: str, position: int) -> Columns:
        if name in self.shares:
            shares = {**self.shares, name: (np.arange(len(self.shares[name])) == position).astype(float)}
            return replace(self, shares=shares, _memo=self._unaffected(name))
        codes = {**self.codes, name: np.full(self.n, position, self.codes[name].dtype)}
        return replace(self, codes=codes, original=self.original or self, _memo=self._unaffected(name))

    def take(self, rows: slice | Codes) -> Columns:
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        codes = {name: values[rows] for name, values in self.codes.items()}
        return Columns(len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows), numbers, codes)

    def _unaffected(self, name: str) -> dict[Hashable, tuple[Collection[str], Any]]:
        return {key: entry for key, entry in list(self._memo.items()) if name not in entry[0]}


@dataclass(frozen=True, eq=False)
class Block:
    frame: pl.DataFrame  # the same rows as stored, with the design's columns and ROW
    columns: Columns  # what it remembers must not depend on the weights, which replicates change
    weight: Vector  # the sampling weight times the frequency
    freq: Vector | None = None

    @property
    def n(self) -> int:
        return self.columns.n

    @property
    def copies(self) -> Vector:
        """How many respondents each row stands for."""
        return np.ones(self.n) if self.freq is None else self.freq

    def every(self, step: int) -> Block:
        """Every step-th row, without the frame: enough for starting values."""
        rows = slice(0, None, step)
        freq = None if self.freq is None else self.freq[rows]
        return Block(self.frame.clear(), self.columns.take(rows), self.weight[rows].copy(), freq)

    @staticmethod
    def joined(blocks: Sequence[Block]) -> Block:
        """Several end to end, likewise without their frames."""
        first, each = blocks[0], [block.columns for block in blocks]
        numbers = {name: np.concatenate([c.numbers[name] for c in each]) for name in first.columns.numbers}
        codes = {name: np.concatenate([c.codes[name] for c in each]) for name in first.columns.codes}
        weight = np.concatenate([block.weight for block in blocks])
        freq = None if first.freq is None else np.concatenate([block.copies for block in blocks])
        return Block(first.frame, Columns(len(weight), numbers, codes), weight, freq)
