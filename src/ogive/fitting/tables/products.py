"""A sum of products of linear forms in the parameters, with its first and second derivatives."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ogive.fitting.tables.slots import Slots
from ogive.numerics.arrays import Matrix, Vector, sum_by

# Two or three factors, each a constant plus some columns times the parameters.
type Product = Sequence[tuple[float, Slots]]


class Products:
    """All the factors are held in one array, as a small table's cost is in the number of calls to NumPy."""

    def __init__(self, products: Sequence[Product]) -> None:
        factors = [factor for product in products for factor in [*product, (1.0, None)][:3]]
        self.slots = Slots.added([slots for _, slots in factors if slots])
        self._constants = np.array([[constant] for constant, _ in factors])
        owner = np.repeat(np.arange(len(factors)), [len(slots.index) if slots else 0 for _, slots in factors])
        self._members = (owner == np.arange(len(factors))[:, None]).astype(float)
        first = owner - owner % 3
        self._others = first + (owner + 1) % 3, first + (owner + 2) % 3
        pairs = [
            (s, t)
            for s, t in combinations(range(len(owner)), 2)
            if first[s] == first[t] and owner[s] != owner[t]
        ]
        s, t = np.array(pairs, np.intp).reshape(-1, 2).T
        index, value = self.slots.index, self.slots.value
        self._third = 3 * first[s] + 3 - owner[s] - owner[t]
        self._pair_index, self._pair_value = (
            (index[s] * self.slots.width + index[t]).ravel(),
            value[s] * value[t],
        )

    def _factors(self, params: Vector) -> Matrix:
        found: Matrix = self._members @ (self.slots.value * params[self.slots.index]) + self._constants
        return found

    def value(self, params: Vector) -> Vector:
        factors = self._factors(params)
        found: Vector = (factors[::3] * factors[1::3] * factors[2::3]).sum(axis=0)
        return found

    def jacobian(self, params: Vector) -> Slots:
        factors = self._factors(params)
        return self.slots.times(factors[self._others[0]] * factors[self._others[1]])

    def curvature(self, params: Vector, w: Vector) -> Matrix:
        """The weighted total of the cells' Hessians."""
        width, entries = self.slots.width, self._pair_value * self._factors(params)[self._third] * w
        half = sum_by(self._pair_index, entries.ravel(), width * width).reshape(width, width)
        return half + half.T
