"""A column as its distinct values and each row's position among them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.numerics.arrays import Codes, Mask
from ogive.variables.lookup import close_integers, fingerprints, slots_of


class Factorised(NamedTuple):
    values: pl.Series  # in no order; null is one of them if any row is
    codes: Codes

    @staticmethod
    def of(column: pl.Series) -> Factorised:
        physical = column.to_physical() if isinstance(column.dtype, pl.Categorical | pl.Enum) else column
        if close := close_integers(physical, 16 * len(column) + 1_000):
            values, low, high = close
            rows, codes = _numbered(values - low, high - low + 1)
        else:
            rows, codes = _by_fingerprint(fingerprints([physical]))
        return Factorised(column[rows], codes)

    def among(self, kept: Mask) -> Factorised:
        """In some of the rows."""
        codes = self.codes[kept]
        rows, renumbered = _numbered(codes.astype(np.intp), len(self.values))
        return Factorised(self.values[codes[rows]], renumbered)


def _numbered(slots: Codes, size: int) -> tuple[Codes, Codes]:
    """A row for each slot that is used, and each row's position among those."""
    row = np.full(size, -1, np.int32)
    row[slots] = np.arange(len(slots), dtype=np.int32)
    used = np.flatnonzero(row >= 0)
    position: Codes = np.empty(size, np.int16 if len(used) < 2**14 else np.int32)
    position[used] = np.arange(len(used))
    return row[used], position.take(slots, mode="wrap")


def _by_fingerprint(marks: NDArray[np.uint64]) -> tuple[Codes, Codes]:
    bits = min(len(marks).bit_length(), 15) or 1
    rows, codes = _numbered(slots_of(marks, bits), 1 << bits)
    if not len(others := np.flatnonzero(marks[rows].take(codes) != marks)):
        return rows, codes
    # These share a slot with another value.
    _, first, which = np.unique(marks[others], return_index=True, return_inverse=True)
    codes = codes.astype(np.int32)
    codes[others] = len(rows) + which
    return np.r_[rows, others[first]], codes
