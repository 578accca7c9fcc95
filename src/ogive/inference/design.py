"""A survey design: how rows are weighted, and how the variance of a total follows from the sampling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ogive.errors import DesignError
from ogive.inference.replicates import Replicates
from ogive.inference.spread import Spread
from ogive.inference.sums import Influence, unit_totals
from ogive.inference.units import Units
from ogive.numerics.arrays import Mask, Matrix, Vector, sum_by
from ogive.variables.block import Block

if TYPE_CHECKING:
    from ogive.inference.sample import Sample


@dataclass(frozen=True, eq=False)
class Design:
    units: Units
    weights: tuple[str, ...] = ()  # one for each stage, or one overall
    psu: tuple[str, ...] = ()  # every stage declared
    lonely: str = "error"
    df: float | None = None
    replicates: Replicates | None = None
    appended: str | None = None  # whether appended sources' strata are "apart" or "shared"
    spread: Spread | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        supplied = self.replicates.columns if self.replicates else ()
        return list(dict.fromkeys([*self.weights, *self.units.strata, *self.psu, *self.units.fpc, *supplied]))

    def renamed(self, names: Mapping[str, str]) -> Design:
        weights, psu = (tuple(names.get(name, name) for name in role) for role in (self.weights, self.psu))
        replicates = self.replicates and self.replicates.renamed(names)
        return replace(self, units=self.units.renamed(names), weights=weights, psu=psu, replicates=replicates)

    @staticmethod
    def append(designs: Mapping[str, Design], into: str, shared: bool) -> Design:
        """One design for several sources, whose strata stay apart unless they are shared."""
        first = next(iter(designs.values()))
        for name, design in designs.items():
            if design.replicates or design.columns != first.columns or design.psu != first.psu:
                raise DesignError(
                    f"The design of {name!r} uses replicates, or other columns than the first source's. "
                    "Give the columns the same names, or append the plain data and then call .survey()."
                )
        tables = [
            design.units.table if shared else design.units.table.with_columns(pl.lit(name).alias(into))
            for name, design in designs.items()
        ]
        strata = first.units.strata if shared else (into, *first.units.strata)
        return replace(first, units=Units.merged(strata, first.units.psu, first.units.fpc, tables), df=None)

    def weight(self, frame: pl.DataFrame) -> Vector:
        if self.units.fpc and not self.weights:
            return self.units.inverse_fractions[self.units.places(frame)]
        stages = [frame.get_column(name).cast(pl.Float64).to_numpy() for name in self.weights]
        return reduce(np.multiply, stages) if stages else np.ones(frame.height)

    def members(self, sample: Sample) -> Mask:
        """Which rows of the units' table hold someone in the sample."""
        if (key := ("members", self.units)) not in sample.facts:
            size = self.units.table.height
            sample.facts[key] = sample.blocks.sum(lambda b: sum_by(self.units.find(b), None, size)) > 0
        members: Mask = sample.facts[key]
        return members

    def degrees_of_freedom(self, sample: Sample) -> float:
        if self.df is not None:
            return self.df
        if self.replicates and self.replicates.df is not None:
            return self.replicates.df
        return self.units.degrees_of_freedom(self.members(sample))

    def covariance(self, sample: Sample, influence: Influence) -> Matrix:
        """The linearised covariance of the weighted total of the rows' vectors."""
        units, size = self.units, self.units.table.height
        multipliers = units.multipliers(self.members(sample), self.lonely)
        if units.psu:
            return units.covariance(
                unit_totals(sample.blocks, influence, units.find, size), None, multipliers
            )

        def moments(block: Block) -> tuple[Matrix, Matrix]:
            vectors, strata = influence(block).times(block.weight), units.find(block)
            return vectors.totals(strata, size), vectors.gram(multipliers[0][0][strata])

        return units.covariance(*sample.blocks.sum(moments), multipliers)
