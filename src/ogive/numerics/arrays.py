"""Names for array types. Arrays of row values put the rows last: a block's columns are (k, n)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Codes = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

# glibc hands freed memory back to the system until it has seen a larger array freed (mallopt(3),
# M_MMAP_THRESHOLD), so each block's temporaries would be mapped and zeroed afresh: a third of a large
# fit's time. Freeing one untouched array now stops that, and costs nothing elsewhere.
np.empty(30_000_000, np.uint8)


def sum_by(codes: Codes, values: Vector | None, size: int) -> Vector:
    """The total of the values (or the count of rows) for each code from 0 to size - 1, or with 0 to the highest."""
    if values is None or not size or len(codes) < 1_000 or values.dtype != np.float64:
        return np.bincount(codes, values, size).astype(np.float64, copy=False)
    totals = np.zeros(size)
    np.add.at(totals, codes, values)  # bincount would first scan the codes for their range
    return totals


def ascending[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    """The distinct values in order. np.unique hashes integers first, which is slower if many differ."""
    ordered = np.sort(values)
    new = np.ones(len(ordered), bool)
    new[1:] = ordered[1:] != ordered[:-1]
    return ordered[new]


def count_up_to[T: np.generic](ordered: NDArray[T], values: NDArray[T]) -> Codes:
    """How many of the ordered values are at most each of the others. A long search is quicker done in order."""
    if len(ordered) < 100:
        return np.searchsorted(ordered, values, side="right")
    order, counts = np.argsort(values), np.empty(len(values), np.intp)
    counts[order] = np.searchsorted(ordered, values.take(order), side="right")
    return counts
