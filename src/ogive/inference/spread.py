"""How unequal some weights are."""

from dataclasses import dataclass

import numpy as np

from ogive.numerics.arrays import Vector


@dataclass(frozen=True)
class Spread:
    """Of the positive weights. Those of two sets of rows add."""

    n: int
    total: float
    squares: float
    low: float
    high: float

    @staticmethod
    def of(weights: Vector) -> Spread:
        if not (low := weights.min(initial=np.inf)) > 0:
            return Spread.of(weights[weights > 0])
        return Spread(len(weights), weights.sum(), float(weights @ weights), low, weights.max(initial=0))

    def __add__(self, other: Spread) -> Spread:
        sums = self.n + other.n, self.total + other.total, self.squares + other.squares
        return Spread(*sums, min(self.low, other.low), max(self.high, other.high))

    def __str__(self) -> str:
        kish = self.n * self.squares / self.total**2  # Kish (1965, section 11.7)
        low, high, mean, total = (
            f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
            for value in (self.low, self.high, self.total / self.n, self.total)
        )
        return (
            f"{low} to {high}, mean {mean}, total {total}; "
            f"CV {max(kish - 1, 0) ** 0.5:.2f}, Kish's design effect {kish:.2f}"
        )
