"""The cells of a cross-classification, and the summing of rows into them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ogive.errors import DataError, listed
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Mask, Vector, sum_by
from ogive.variables.block import Columns
from ogive.variables.levels import Levels

MAX_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Cells:
    """Every combination of the variables' categories. The last variable runs fastest."""

    levels: Mapping[str, Levels]
    places: Mapping[str, Codes]  # of each of the sample's categories among the table's
    possible: Mask  # false in a structural zero

    @staticmethod
    def of(
        sample: Sample,
        names: Sequence[str],
        squares: Collection[tuple[str, str]] = (),
        impossible: pl.Expr | None = None,
    ) -> Cells:
        """`squares` are the pairs of variables that need the same categories."""
        levels = {name: sample.levels[name] for name in names}
        for a, b in squares:
            levels[a], levels[b] = _widened(levels[a], levels[b]), _widened(levels[b], levels[a])
        if (count := math.prod(map(len, levels.values()))) > MAX_CELLS:
            sizes = " × ".join(f"{name} ({len(each):,})" for name, each in levels.items())
            raise DataError(
                f"The table {sizes} has {count:,} cells, and the limit is {MAX_CELLS:,}. Name fewer variables, "
                "merge categories with data.recode(), or put a number in bands with data.cut()."
            )
        places = {name: levels[name].code(sample.levels[name].values) for name in names}
        cells = Cells(levels, places, np.ones(count, bool))
        if impossible is None:
            return cells
        schema = sample.data.rows.schema
        grid = pl.DataFrame([v.values.cast(schema[k]).gather(cells.codes[k]) for k, v in levels.items()])
        return Cells(levels, places, ~grid.select(impossible).to_series().to_numpy())

    def __len__(self) -> int:
        return len(self.possible)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))

    @cached_property
    def codes(self) -> dict[str, Codes]:
        """Each cell's category on each variable."""
        return dict(zip(self.levels, np.unravel_index(np.arange(len(self)), self.shape)))

    def title(self, *names: str) -> str:
        return " × ".join(self.levels[name].variable.title for name in names)

    def combined(self, names: Sequence[str]) -> tuple[Codes, int]:
        """Each cell's place in the margin of some variables, and that margin's size."""
        place, size = np.zeros(len(self), np.intp), 1
        for name in names:
            place, size = place * len(self.levels[name]) + self.codes[name], size * len(self.levels[name])
        return place, size

    def find(self, columns: Columns) -> Codes:
        """Each row's cell."""
        cell = np.zeros(columns.n, np.intp)
        for name, size in zip(self.levels, self.shape):
            cell = cell * size + self.places[name].take(columns.codes[name])
        return cell

    def counts(self, sample: Sample) -> Vector:
        """The table, under weights of mean 1."""
        total = sample.blocks.sum(lambda block: sum_by(self.find(block.columns), block.weight, len(self)))
        return total * sample.scale

    def among(self, other: Cells) -> Codes | None:
        """Each cell's place in another table of the same variables, if they are all in it."""
        if set(self.levels) != set(other.levels):
            return None
        places = [
            matched(self.levels[name], theirs)[self.codes[name]] for name, theirs in other.levels.items()
        ]
        if any(place.min() < 0 for place in places):
            return None
        return np.asarray(np.ravel_multi_index(places, other.shape))


def matched(levels: Levels, other: Levels) -> Codes:
    """The place of each category among the other variable's, by name; -1 where it has none."""
    position = {name: i for i, name in enumerate(other.names)}
    return np.array([position.get(name, -1) for name in levels.names])


def check_overlap(what: str, a: Levels, b: Levels) -> None:
    if not set(a.names) & set(b.names):
        raise DataError(
            f"{what} matches categories by name, but {a.variable.name} ({listed(a.names, 4)}) and {b.variable.name} "
            f"({listed(b.names, 4)}) share none. Give them the same labels with data.recode()."
        )


def declared(levels: Levels) -> list[object]:
    """The codes that the variable declares, whether or not anyone has them."""
    return list(levels.variable.order or sorted(levels.variable.value_labels))


def _widened(levels: Levels, other: Levels) -> Levels:
    """With the other's categories too: one that is declared but that nobody has is a line of zeros."""
    variable, codes = levels.variable, {levels.variable.category_name(c): c for c in declared(levels)}
    lacking = [name for name in other.names if name not in levels.names]
    if unknown := [name for name in lacking if name not in codes]:
        raise DataError(
            f"A term for square tables needs {variable.name} and {other.variable.name} to have the same categories, "
            f"but {variable.name} lacks {listed(map(repr, unknown))}. Match them with data.recode(); or if they are "
            f"possible and merely empty, declare them: data.order({variable.name!r}, [...])."
        )
    if not lacking:
        return levels
    more = pl.Series([codes[name] for name in lacking]).cast(levels.values.dtype)
    return Levels.of(variable, pl.concat([levels.values, more]))
