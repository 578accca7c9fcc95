"""Names for array types. Arrays of row values put the rows last: a block's columns are (k, n)."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Codes: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def sum_by(codes: Codes, values: Vector | None, size: int) -> Vector:
    """The total of the values (or the count of rows) for each code from 0 to size - 1."""
    return np.bincount(codes, values, size).astype(np.float64, copy=False)
