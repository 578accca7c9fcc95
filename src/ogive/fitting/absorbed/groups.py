"""The absorbed factors: totals within their groups, and the groups that tell nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.inference.grouping import straddler
from ogive.inference.sample import Sample
from ogive.inference.sums import Influence, unit_totals
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix, Expansion, Pack
from ogive.numerics.dummies import Dummies, cross_tables
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.sources.source import Source
from ogive.variables.block import Block, Columns

_MOST_SWEEPS = 25


@dataclass(frozen=True, eq=False)
class Factors:
    """A table of effects has the factors' categories end to end, the largest factor first."""

    names: Sequence[str]
    sizes: Sequence[int]

    @staticmethod
    def of(sample: Sample, names: Sequence[str]) -> Factors:
        names = sorted(names, key=lambda name: -len(sample.levels[name]))
        return Factors(names, [len(sample.levels[name]) for name in names])

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum(self.sizes).tolist()
        return {name: slice(end - size, end) for name, size, end in zip(self.names, self.sizes, ends)}

    def codes(self, columns: Columns) -> list[Codes]:
        return [columns.codes[name] for name in self.names]

    def look_up(self, columns: Columns, table: Matrix) -> Matrix:
        """The sum of each row's effects, from a table (categories,) or (categories, k)."""
        if columns.shares:
            return np.asarray(sum(columns.shares[k] @ table[span] for k, span in self.spans.items()))[None]
        first, *rest = (table[span].take(columns.codes[name], axis=0) for name, span in self.spans.items())
        for each in rest:
            first += each
        return first

    @cached_property
    def _expansions(self) -> list[Expansion]:
        return [Expansion.identity(size) for size in self.sizes]

    def matrix(self, columns: Columns) -> CodedMatrix:
        """The rows' dummies."""
        if columns.shares:
            return CodedMatrix.of(np.concatenate([columns.shares[name] for name in self.names])[:, None])
        packs = [
            Pack(columns.codes[name].astype(np.intp), expansion, expansion.column + span.start)
            for (name, span), expansion in zip(self.spans.items(), self._expansions)
        ]
        return CodedMatrix(columns.n, sum(self.sizes), np.empty((0, columns.n)), np.arange(0), packs)

    def totals(self, blocks: Source[Block], vectors: Influence) -> Matrix:
        """The weighted total of the rows' vectors in each group: (categories, width)."""

        def of(name: str, size: int) -> Matrix:
            return unit_totals(blocks, vectors, lambda block: block.columns.codes[name], size)

        return np.concatenate(list(map(of, self.names, self.sizes, strict=False)))

    def sums(self, sample: Sample, values: Callable[[Block], Vector | float]) -> Vector:
        """The weighted total of one value in each group."""
        return self.totals(sample.blocks, lambda b: RowVectors(1, [Piece(CodedMatrix.ones(b.n), values(b))]))[
            :, 0
        ]

    def dummies(self, blocks: Source[Block], diagonal: Vector) -> Dummies:
        """D'WD, given its diagonal."""
        if len(self.names) == 1:
            return Dummies(self.sizes, diagonal, {})
        tables = blocks.sum(lambda b: cross_tables(self.codes(b.columns), self.sizes, b.weight))
        return Dummies.of(self.sizes, diagonal, tables)

    def singletons(self, sample: Sample, counts: Vector) -> tuple[Mask, int]:
        """The groups that one row fits exactly, counting any that those leave alone; and how many such rows."""
        alone, left = np.zeros(len(counts), bool), counts
        for _ in range(_MOST_SWEEPS):
            if not np.any(lone := np.round(left) == 1):
                break
            alone = alone | lone
            left = self.sums(sample, lambda b, gone=alone: b.copies / b.weight * ~self.in_any(b, gone))  # type: ignore[misc]
        return alone, round(sample.n - left[: self.sizes[0]].sum())

    def in_any(self, block: Block, groups: Mask) -> Mask:
        """The rows that belong to one of these groups."""
        return np.asarray(self.look_up(block.columns, groups), bool)  # type: ignore[arg-type]

    def nested(self, sample: Sample, cluster: str) -> list[str]:
        """The factors whose every group lies within one cluster."""
        return [
            name
            for name in self.names
            if name == cluster or straddler(sample, name, lambda block: block.columns.codes[cluster]) is None
        ]

    def clusters_beyond(self, sample: Sample, cluster: str, groups: Mask) -> int:
        """How many clusters have a row outside these groups."""
        size = len(sample.levels[cluster])
        held = sample.blocks.sum(
            lambda b: sum_by(b.columns.codes[cluster][~self.in_any(b, groups)], None, size) > 0
        )
        return int(np.count_nonzero(held))
