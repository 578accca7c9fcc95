"""Replicate weights: the protocol, and the bootstrap and jackknife of rows or clusters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ogive.errors import DataError
from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.variables.block import Block

MAX_REPLICATES = 20_000


@dataclass(frozen=True)
class Weights:
    """Some of the replicates' whole weights."""

    rows: Callable[[Block, slice], Matrix]  # for a run of them, as (replicates, n)

    def __call__(self, block: Block) -> Matrix:
        return self.rows(block, slice(None))

    def single(self, r: int) -> Callable[[Block], Vector]:
        return lambda block: self.rows(block, slice(r, r + 1))[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Replicates(ABC):
    name: str  # "bootstrap"
    scales: Vector  # what multiplies each replicate's squared deviation
    mse: bool  # deviations are from the full sample's estimate, not from the replicates' mean
    df: float | None = None  # None leaves it to the strata and PSUs
    columns: tuple[str, ...] = ()  # that hold the weights, if they were supplied

    def __post_init__(self) -> None:
        if not 2 <= len(self.scales) <= MAX_REPLICATES:
            raise DataError(
                f"The {self.name} would have {len(self.scales):,} replicates, and the limits are 2 and "
                f'{MAX_REPLICATES:,}. With so many rows or clusters, vce="robust" gives the same errors.'
            )

    @abstractmethod
    def weights(self, which: range) -> Weights: ...

    def renamed(self, names: Mapping[str, str]) -> Replicates:
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class Resampling(Replicates):
    """Replicates that take each row or cluster some number of times."""

    unit: Callable[[Block], Codes]
    copies: Vector  # of each unit in the sample
    seed: int | None = None  # None is the jackknife

    def weights(self, which: range) -> Weights:
        drawn: dict[int, Vector] = {}  # only the latest few, as a row bootstrap's are each n long

        def factors(r: int) -> Vector:
            if self.seed is None:
                return np.asarray(1 - (np.arange(len(self.copies)) == r) / self.copies)
            if (found := drawn.get(r)) is None:
                if len(drawn) * len(self.copies) > 20_000_000:
                    drawn.clear()
                total, random = self.copies.sum(), np.random.default_rng([self.seed, r])
                found = drawn[r] = random.multinomial(int(total), self.copies / total) / self.copies
            return found

        def rows(block: Block, run: slice) -> Matrix:
            unit = self.unit(block)
            return np.array([factors(r)[unit] for r in which[run]]) * block.weight

        return Weights(rows)


def jackknife(unit: Callable[[Block], Codes], copies: Vector) -> Resampling:
    count = copies.sum()
    scales = copies * (count - 1) / count
    return Resampling(name="jackknife", scales=scales, mse=False, df=count - 1, unit=unit, copies=copies)


def bootstrap(unit: Callable[[Block], Codes], copies: Vector, reps: int, seed: int) -> Resampling:
    scales = np.broadcast_to(1 / max(reps - 1, 1), (max(reps, 0),))
    return Resampling(
        name="bootstrap", scales=scales, mse=False, df=np.inf, unit=unit, copies=copies, seed=seed
    )
