"""Matched sets: runs of adjacent rows that share a group."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.errors import DataError
from ogive.fitting import outcome
from ogive.fitting.request import Request
from ogive.formula.needs import Needs
from ogive.inference.grouping import check_groups_nest
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Vector
from ogive.sources import journal
from ogive.variables.block import Block, Columns


@dataclass(frozen=True, eq=False)
class Sets:
    starts: Codes
    sizes: Codes
    of_row: Codes

    @staticmethod
    def of(columns: Columns, group: str) -> Sets:
        def find() -> Sets:
            starts = np.flatnonzero(np.diff(columns.codes[group].astype(np.int64), prepend=-1))
            sizes = np.diff(starts, append=columns.n)
            return Sets(starts, sizes, np.repeat(np.arange(len(starts)), sizes))

        return columns.remember(("sets", group), (), find)

    def __len__(self) -> int:
        return len(self.starts)

    def total(self, values: Vector) -> Vector:
        return np.add.reduceat(values, self.starts) if len(self) else values


def varying_sample(request: Request, needs: Needs, group: str, event: object) -> tuple[Sample, int]:
    """The sets that hold both outcomes, and the number of the others, which say nothing."""
    needs |= Needs(groups=(group,))
    whole = replace(request, like=None).sample(needs, together=(group,))
    y = outcome.event(request.outcome, whole, event)

    def varying(block: Block) -> Codes:
        sets = Sets.of(block.columns, group)
        events = sets.total(y.values(block.columns)[0])
        return block.columns.codes[group][sets.starts[(events > 0) & (events < sets.sizes)]]

    levels, kept = whole.levels[group], np.concatenate(list(whole.blocks.each(varying)))
    if not len(kept):
        raise DataError(
            f"{y.name} never varies within {group}, so the rows of a set cannot be compared. Give in group= the "
            "column that is the same for the rows of one matched set, person or choice."
        )
    sample, where = whole, None
    if len(kept) < len(levels):
        where = pl.col(group).cast(levels.values.dtype).is_in(levels.values.gather(kept).implode())
    if where is not None or request.like:
        like = copy.copy(request.like)
        if like:  # each imputation keeps its own sets
            like.levels = {name: known for name, known in like.levels.items() if name != group}
        with journal.listening(None):
            sample = replace(request, like=like).sample(needs, where=where, together=(group,))
        reason = f"{y.name} does not vary within {group}"
        journal.note("rows", step="clogit", reason=reason, before=whole.height, after=sample.height)
    _check_whole_sets(sample, group, request.options.get("cluster"))
    return sample, len(levels) - len(kept)


def _check_whole_sets(sample: Sample, group: str, cluster: str | None) -> None:
    """A set is one term of the likelihood, so it has one weight and lies in one sampling unit."""
    check_groups_nest(sample, group, cluster)
    levels = sample.levels[group]

    def check(block: Block) -> None:
        sets = Sets.of(block.columns, group)

        def broken(values: Vector) -> str | None:
            rows = np.flatnonzero(~np.isclose(values, values[sets.starts][sets.of_row], rtol=1e-9, atol=0))
            return levels.names[block.columns.codes[group][rows[0]]] if len(rows) else None

        if name := broken(block.weight) or broken(block.copies):
            raise DataError(
                f"{' × '.join(sample.weight_columns) or 'The weight'} varies within {group} {name}, and a weight or "
                "frequency here belongs to the whole set. Give its rows one value, as with "
                f"og.col(...).mean().over({group!r})."
            )

    sample.blocks.sum(check)
