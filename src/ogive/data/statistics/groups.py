"""The rows that a statistic describes, split by the categories of `by`."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import polars as pl

from ogive.errors import DataError, listed
from ogive.formula.needs import Needs
from ogive.inference.analysis import Analysis, Single
from ogive.inference.fit import Fit
from ogive.inference.pooling import Pooled
from ogive.inference.sample import Sample
from ogive.inference.standard_errors import choose_errors
from ogive.inference.sums import renumbered
from ogive.numerics.arrays import Codes
from ogive.variables.block import Block
lazy from ogive.data.dataset import Data


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' categories that occur, in order. With no columns there is one."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    present: Codes  # among all the combinations
    keys: dict[str, list[str]]  # each group's category of each column

    @staticmethod
    def of(samples: Sequence[Sample], names: Sequence[str]) -> Groups:
        levels = [samples[0].levels[name] for name in names]
        sizes = tuple(map(len, levels))
        if (count := math.prod(sizes)) >= 2**62:
            raise DataError(f"{listed(names)} have too many combinations. Band numbers with data.cut().")
        if len(names) < 2:
            present: Codes = np.arange(count)
        else:
            parts = (
                s.blocks.each(lambda b: renumbered(_crossed(b, names, sizes), count)[0]) for s in samples
            )
            present = reduce(np.union1d, chain.from_iterable(parts))
        codes = np.unravel_index(present, sizes) if names else ()
        keys = {name: [known.names[k] for k in at] for name, known, at in zip(names, levels, codes)}
        return Groups(tuple(names), sizes, present, keys)

    def __len__(self) -> int:
        return len(self.present)

    def find(self, block: Block) -> Codes:
        """Each row's group."""

        def look() -> Codes:
            codes = _crossed(block, self.names, self.sizes)
            return codes if len(self) == math.prod(self.sizes) else np.searchsorted(self.present, codes)

        return block.columns.remember(("groups", self.names), self.names, look)

    def cells(self, block: Block, names: Sequence[str], sizes: Sequence[int]) -> Codes:
        """Each row's place in the table of groups by the categories of further columns."""
        return self.find(block) * math.prod(sizes) + _crossed(block, names, sizes)

    def repeated(self, each: int = 1, times: int = 1) -> dict[str, list[str]]:
        """The keys with each group on `each` rows, and the whole `times` over."""
        return {name: [v for v in column for _ in range(each)] * times for name, column in self.keys.items()}

    @property
    def labels(self) -> list[str]:
        return [", ".join(row) for row in zip(*self.keys.values())] or [""]


def _crossed(block: Block, names: Sequence[str], sizes: Sequence[int]) -> Codes:
    if not names:
        return np.zeros(block.n, np.intp)
    codes = block.columns.codes[names[0]].astype(np.intp)
    for name, size in zip(names[1:], sizes[1:]):
        codes = codes * size + block.columns.codes[name]
    return codes


@dataclass(frozen=True, eq=False)
class Described:
    """The rows that have all of some columns, in each completed data set (there is one, unless imputed)."""

    data: Data
    samples: Sequence[Sample]
    groups: Groups

    @staticmethod
    def of(data: Data, needs: Needs, by: Sequence[str] = (), freq: str | None = None) -> Described:
        for name in set(by) & set(needs.factors):
            raise DataError(f"{name} is both described and in by=. Leave it out of one.")
        needs |= Needs(groups=tuple(by))
        first = Sample(data.completed[0], needs, freq=freq)
        samples = [first, *(Sample(each, needs, freq=freq, like=first) for each in data.completed[1:])]
        return Described(data, samples, Groups.of(samples, by))

    @property
    def n(self) -> int:
        return round(sum(sample.n for sample in self.samples) / len(self.samples))

    @property
    def plain(self) -> bool:
        """Whether the textbook's formulas for a simple random sample hold."""
        return self.data.design is None and len(self.samples) == 1

    def categories(self, name: str) -> list[str]:
        return self.samples[0].levels[name].names

    def analysis[F: Fit](self, fit: Callable[[Sample], F]) -> Analysis[F]:
        members = [Single(fitted, choose_errors(fitted)) for fitted in map(fit, self.samples)]
        return Pooled(members) if len(members) > 1 else members[0]


def check_numbers(data: Data, names: Sequence[str]) -> None:
    for variable in data.variables(names):
        name, dtype = variable.name, data.rows.schema[variable.name]
        if variable.is_category() and dtype != pl.Boolean:
            way = "To use its codes" if dtype.is_numeric() else "If its text stands for numbers"
            raise DataError(
                f"{name} is a category, where a number is needed. For its shares use "
                f"data.proportion({name!r}). {way}, first call data.numeric({name!r})."
            )


def check_settled(data: Data, names: Sequence[str]) -> None:
    """Refuse columns whose codes or kind are still in doubt."""
    for variable in data.variables(names):
        variable.is_category()


def check_not_results(names: Collection[str], results: Collection[str]) -> None:
    for name in set(names) & set(results):
        raise DataError(
            f"The column {name!r} has the name of a result. Give it another: data.rename({{{name!r}: ...}})."
        )


def titles(data: Data, names: Sequence[str]) -> dict[str, str]:
    return {variable.name: variable.title for variable in data.variables(names)}


def by_clause(data: Data, by: Sequence[str], word: str = "by") -> str:
    return f", {word} {' and '.join(titles(data, by).values())}" if by else ""


def weighting_notes(data: Data) -> list[str]:
    """For tables without standard errors, whose notes would otherwise say it."""
    design = data.design
    weighted = design and (design.weights or design.calibration or design.units.fpc)
    notes = ["Figures are weighted; N is not."] if weighted else []
    count = len(data.completed)
    return [*notes, f"Averages over {count} imputations."] if count > 1 else notes
