"""The strata and sampling units of a design, and the variance of totals over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from ogive.errors import DesignError, listed
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.sources.source import HIDDEN, Rows, condensed
from ogive.variables.block import Block
from ogive.variables.levels import plain
from ogive.variables.lookup import Lookup
from ogive.variables.variable import as_text

COUNT = HIDDEN + "count"


@dataclass(frozen=True, eq=False)
class Stage:
    """Units drawn within parents, which are strata or the units of the stage before."""

    first: Codes  # where each parent's rows of the table start
    starts: Codes  # and each unit's
    parent: Codes  # of each unit
    sampled: Vector  # units in each parent
    fraction: Vector  # the share of each parent's units that was drawn


@dataclass(frozen=True, eq=False)
class Units:
    """Every unit sampled, so that those outside a subpopulation still count."""

    strata: tuple[str, ...]
    psu: tuple[str, ...]  # the stages that add variance; with none, each row is a unit
    fpc: tuple[str, ...]
    table: pl.DataFrame  # a sorted row for each innermost unit (or stratum), with its count of rows

    @staticmethod
    def learn(
        rows: Rows,
        strata: Sequence[str],
        psu: Sequence[str],
        fpc: Sequence[str],
        nullable: Sequence[str] = (),
    ) -> Units:
        # A stage with no fpc counts as drawn with replacement, so its variance includes that of later stages.
        psu = psu[: len(fpc) + 1]
        names = list(dict.fromkeys([*strata, *psu, *fpc]))

        def tally(frame: pl.DataFrame) -> pl.DataFrame:
            if not names:
                return pl.DataFrame({COUNT: [frame.height]})
            return frame.group_by(names).agg(pl.len().cast(pl.Int64).alias(COUNT))

        found = condensed(rows.blocks(names).each(tally), lambda frame: _added(frame, names))
        units = Units.merged(tuple(strata), tuple(psu), tuple(fpc), [found])
        table = units.table
        if not units.rows:
            raise DesignError("The data has no rows, so it can have no design. Check the filters before it.")
        for name in names:
            if table[name].has_nulls() and name not in nullable:
                raise DesignError(
                    f"{name} is missing in {table[COUNT].filter(table[name].is_null()).sum():,} rows, whose "
                    "place in the design is then unknown. Fill it in, or drop them before .survey(): "
                    f"data.complete({name!r})."
                )
        units.stages  # noqa: B018  (checks the fpc now)
        return units

    @staticmethod
    def merged(
        strata: tuple[str, ...], psu: tuple[str, ...], fpc: tuple[str, ...], tallies: Sequence[pl.DataFrame]
    ) -> Units:
        table = pl.concat(
            [pl.DataFrame(map(plain, t.get_columns())) for t in tallies], how="diagonal_relaxed"
        )
        names = list(dict.fromkeys([*strata, *psu, *fpc]))
        return Units(strata, psu, fpc, _added(table, names).sort(*names, COUNT))

    def renamed(self, names: Mapping[str, str]) -> Units:
        strata, psu, fpc = (
            tuple(names.get(n, n) for n in role) for role in (self.strata, self.psu, self.fpc)
        )
        return replace(
            self, strata=strata, psu=psu, fpc=fpc, table=self.table.rename(dict(names), strict=False)
        )

    @property
    def rows(self) -> int:
        return int(self.table[COUNT].sum())

    @property
    def sampled_share(self) -> float:
        """The rows over the population that the fpc implies."""
        if not self.fpc or not all(stage.fraction.all() for stage in self.stages[: len(self.fpc)]):
            return 0.0
        return self.rows / float(self.table[COUNT].to_numpy() @ self.inverse_fractions)

    def _starts(self, depth: int) -> Codes:
        """Where the strata (0) or the units of a stage start in the table."""
        names = [*self.strata, *self.psu[:depth]]
        changed = np.arange(self.table.height) == 0
        for name in names:
            changed |= self.table[name].ne_missing(self.table[name].shift()).to_numpy()
        return np.flatnonzero(changed)

    @cached_property
    def stages(self) -> list[Stage]:
        stages = []
        for depth in range(max(len(self.psu), 1)):
            first, starts = self._starts(depth), self._starts(depth + 1)
            parent = np.searchsorted(first, starts, side="right") - 1
            rows = np.add.reduceat(self.table[COUNT].to_numpy(), first).astype(float)
            sampled = sum_by(parent, None, len(first)) if self.psu else rows
            fraction = (
                self._fraction(depth, first, sampled) if depth < len(self.fpc) else np.zeros(len(first))
            )
            stages.append(Stage(first, starts, parent, sampled, fraction))
        return stages

    def _fraction(self, depth: int, first: Codes, sampled: Vector) -> Vector:
        name, parents = self.fpc[depth], [*self.strata, *self.psu[:depth]]
        if not self.table[name].dtype.is_numeric():
            raise DesignError(f"fpc={name!r} must hold numbers: population sizes, or sampling fractions.")
        given = self.table[name].cast(pl.Float64).to_numpy()
        if np.any(varies := np.minimum.reduceat(given, first) != np.maximum.reduceat(given, first)):
            raise DesignError(
                f"fpc={name!r} varies within {self.name(first[varies][0], parents)}. It must be the number "
                "of units that could have been sampled there, or the share that was."
            )
        fraction = given[first] if given.max() <= 1 else sampled / np.maximum(given[first], 1e-300)
        if np.any(wrong := (fraction > 1 + 1e-6) | (fraction < 0)):
            at = np.flatnonzero(wrong)[0]
            raise DesignError(
                f"fpc={name!r} is {given[first][at]:g} in {self.name(first[at], parents)}, where "
                f"{sampled[at]:,.0f} units were sampled. Give the number in the population, or the sampling "
                "fraction."
            )
        return np.asarray(np.minimum(fraction, 1.0))

    def name(self, row: int, columns: Sequence[str]) -> str:
        return " ".join(f"{name} {as_text(self.table[name][int(row)])}" for name in columns) or "the sample"

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.table.select(*dict.fromkeys([*self.strata, *self.psu])))

    def places(self, frame: pl.DataFrame) -> Codes:
        return self._lookup.find(frame) if self.strata or self.psu else np.zeros(frame.height, np.intp)

    @cached_property
    def inverse_fractions(self) -> Vector:
        """The weight that the fpc implies for each row of the table."""
        weights = np.ones(self.table.height)
        for name, stage in zip(self.fpc, self.stages):
            if not stage.fraction.all():
                raise DesignError(f"fpc={name!r} is 0 in places, so it implies no weights. Give weights=.")
            weights /= np.repeat(stage.fraction, np.diff(stage.first, append=len(weights)))
        return weights

    def find(self, block: Block) -> Codes:
        """Each row's place in the table."""
        return block.columns.remember(("units", self.strata, self.psu), (), lambda: self.places(block.frame))

    def strata_with(self, members: Mask) -> Mask:
        """The strata that hold a member, given which rows of the table do."""
        return np.logical_or.reduceat(members, self.stages[0].first)

    def degrees_of_freedom(self, members: Mask) -> float:
        """PSUs less strata, over the strata that hold a member."""
        return float((self.stages[0].sampled[self.strata_with(members)] - 1).sum())

    def multipliers(self, members: Mask, lonely: str) -> list[tuple[Vector, Mask]]:
        """For each stage, what multiplies each parent's sum of squares; and the parents with one unit."""
        result: list[tuple[Vector, Mask]] = []
        reached = np.ones(len(self.stages[0].first))
        for depth, stage in enumerate(self.stages):
            live = np.logical_or.reduceat(members, stage.first)
            alone = (stage.sampled == 1) & (stage.fraction < 1 - 1e-7) & live & (reached > 0)
            if alone.any() and (lonely == "error" or (depth == 0 and alone.sum() == live.sum() == 1)):
                where = listed(
                    self.name(row, [*self.strata, *self.psu[:depth]]) for row in stage.first[alone]
                )
                raise DesignError(
                    f"There is only one {self.psu[depth] if self.psu else 'row'} in {where}, so its variance "
                    "cannot be estimated. Merge it with a similar stratum, or declare the design with "
                    'lonely="adjust". To study a subgroup, filter after .survey(), not before.'
                )
            multiplier = reached * (1 - stage.fraction) * stage.sampled / np.maximum(stage.sampled - 1, 1)
            multiplier[(stage.sampled == 1) & ~(alone & (lonely == "adjust"))] = 0
            if lonely == "average" and alone.any():
                multiplier *= live.sum() / (live.sum() - alone.sum()) if alone.sum() < live.sum() else np.nan
            result.append((multiplier, alone))
            reached = (reached * stage.fraction)[stage.parent]
        return result

    def covariance(
        self, totals: Matrix, squares: Matrix | None, multipliers: list[tuple[Vector, Mask]]
    ) -> Matrix:
        """The covariance of a grand total, from the totals of the table's rows.

        Where each row of the data is a unit, `squares` is the sum of their outer products, each times
        its stratum's multiplier.
        """
        covariance = np.zeros((totals.shape[1],) * 2)
        for stage, (multiplier, alone) in zip(self.stages, multipliers):
            parents = _run_totals(totals, stage.first)
            centres = parents / stage.sampled[:, None]
            centres[alone] = totals.sum(axis=0) / stage.sampled.sum()
            if squares is None:
                deviations = centres[stage.parent]
                deviations -= _run_totals(totals, stage.starts)
                deviations *= np.sqrt(multiplier[stage.parent])[:, None]
                covariance += deviations.T @ deviations
            else:
                cross = (centres.T * multiplier) @ parents
                covariance += squares - cross - cross.T + (centres.T * multiplier * stage.sampled) @ centres
        return covariance


def _added(tallies: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return tallies.group_by(names).agg(pl.col(COUNT).sum()) if names else tallies.sum()


def _run_totals(totals: Matrix, starts: Codes) -> Matrix:
    """The total of each run of rows."""
    if len(starts) == len(totals):
        return totals
    if totals.shape[1] < 100:
        return np.add.reduceat(totals, starts)
    # reduceat goes down one column at a time, which is slow in a wide matrix.
    return np.array([run.sum(axis=0) for run in np.split(totals, starts[1:])])
