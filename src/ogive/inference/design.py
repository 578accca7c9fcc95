"""A survey design: how rows are weighted, and how the variance of a total follows from the sampling."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from ogive.errors import DesignError, listed
from ogive.inference.replicates import Replicates
from ogive.inference.spread import Spread
from ogive.inference.sums import Influence, unit_totals
from ogive.inference.supplied import Supplied
from ogive.inference.units import Units
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.sources.source import Rows, Source
from ogive.variables.block import Block, Columns
lazy from ogive.inference.calibration import Calibration
lazy from ogive.inference.sample import Sample


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    units: Units
    weights: tuple[str, ...] = ()  # one for each stage, or one overall
    psu: tuple[str, ...] = ()  # every stage declared
    lonely: str = "error"
    df: float | None = None
    replicates: Replicates | None = None
    calibration: Calibration | None = None
    appended: str | None = None  # whether appended sources' strata are "apart" or "shared"
    spread: Spread | None = None  # of the weights of all the rows, before any filter

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        units, supplied = self.units, self.replicates.columns if self.replicates else ()
        margins = self.calibration.cells.table.columns if self.calibration else ()
        return list(dict.fromkeys([*self.weights, *units.strata, *self.psu, *units.fpc, *margins, *supplied]))

    def renamed(self, names: Mapping[str, str]) -> Design:
        weights, psu = (tuple(names.get(name, name) for name in role) for role in (self.weights, self.psu))
        return replace(
            self,
            units=self.units.renamed(names),
            weights=weights,
            psu=psu,
            replicates=self.replicates and self.replicates.renamed(names),
            calibration=self.calibration and self.calibration.renamed(names),
        )

    @staticmethod
    def append(designs: Mapping[str, Design], into: str, shared: bool) -> Design:
        """One design for several sources, whose strata stay apart unless they are shared."""
        (first_name, first), every = next(iter(designs.items())), designs.values()
        for name, design in designs.items():
            if design.calibration or (design.replicates and not design.replicates.columns):
                raise DesignError(
                    f"The design of {name!r} is calibrated or has derived replicates, which cannot be "
                    f"appended. Append first, and take that step afterwards: .poststratify([{into!r}, ...], "
                    "totals)."
                )
            if not first._matches(design):
                raise DesignError(
                    f"The design of {name!r} has other columns or options than that of {first_name!r}. "
                    "Declare them alike, or append the plain data and then call .survey()."
                )
        # Independent sources' replicates can stand side by side: the products of their deviations average 0.
        apart = not shared and not first.replicates
        tables = [
            design.units.table.with_columns(pl.lit(name).alias(into)) if apart else design.units.table
            for name, design in designs.items()
        ]
        strata = (into, *first.units.strata) if apart else first.units.strata
        df = None
        if any(design.df is not None for design in every):
            df = sum(d.whole_df for d in every) if apart else min(d.whole_df for d in every)
        return replace(
            first,
            units=Units.merged(strata, first.units.psu, first.units.fpc, tables),
            df=df,
            appended="apart" if apart else "shared",
            spread=reduce(Spread.__add__, [design.spread for design in every if design.spread]),
        )

    def _matches(self, other: Design) -> bool:
        a, b = ((d.weights, d.units.strata, d.psu, d.units.fpc, d.lonely) for d in (self, other))
        if isinstance(self.replicates, Supplied):
            return a == b and self.replicates.same_as(other.replicates)
        return a == b and other.replicates is None

    def weight(self, frame: pl.DataFrame) -> Vector:
        stages = [frame.get_column(name).cast(pl.Float64).to_numpy() for name in self.weights]
        if self.units.fpc and not self.weights:
            stages.append(self.units.inverse_fractions[self.units.places(frame)])
        if calibration := self.calibration:
            stages.append(calibration.factors[calibration.cells.lookup.find(frame)])
        return reduce(np.multiply, stages) if stages else np.ones(frame.height)

    def blocks(self, rows: Rows, more: tuple[str, ...] = ()) -> Source[Block]:
        """The rows that have some weight, with the design's columns."""

        def weighted(frame: pl.DataFrame) -> Block:
            weight = self.weight(frame)
            if not (used := weight > 0).all():
                frame, weight = frame.filter(used), weight[used]
            return Block(frame, Columns(frame.height), weight)

        return rows.blocks(list(dict.fromkeys([*self.columns, *more]))).map(weighted)

    def members(self, sample: Sample) -> Mask:
        """Which rows of the units' table hold someone in the sample."""
        units = self.units

        def held(block: Block) -> Mask:
            found = np.zeros(units.table.height, bool)
            found[units.find(block)] = True
            return found

        if (key := ("members", units)) not in sample.facts:
            sample.facts[key] = sample.blocks.sum(held)
        members: Mask = sample.facts[key]
        return members

    @property
    def _stated_df(self) -> float | None:
        return self.df or (self.replicates.df if self.replicates else None)

    @property
    def whole_df(self) -> float:
        return self._stated_df or self.units.degrees_of_freedom(np.ones(self.units.table.height, bool))

    def degrees_of_freedom(self, sample: Sample) -> float:
        return self._stated_df or self.units.degrees_of_freedom(self.members(sample))

    def covariance(self, sample: Sample, influence: Influence) -> Matrix:
        """The linearised covariance of the weighted total of the rows' vectors."""
        units, size, calibration = self.units, self.units.table.height, self.calibration
        members = calibration.members if calibration else self.members(sample)
        multipliers = units.multipliers(members, self.lonely)
        multiplier, squares = multipliers[0][0], None

        def moments(block: Block) -> tuple[Matrix, Matrix]:
            vectors, strata = influence(block).times(block.weight), units.find(block)
            return vectors.totals(strata, size), vectors.gram(multiplier[strata])

        def on_margins(block: Block) -> list[Matrix]:
            assert calibration is not None
            vectors, weight = influence(block), block.weight
            weights = [weight / calibration.factors[calibration.cells.find(block)]]
            weights += [] if units.psu else [weight**2 * multiplier[units.find(block)]]
            return [calibration.cross(block, vectors, each) for each in weights]

        if units.psu:
            totals = unit_totals(sample.blocks, influence, units.find, size)
        else:
            totals, squares = sample.blocks.sum(moments)
        if calibration:
            crosses = sample.blocks.sum(lambda block: np.array(on_margins(block)))
            B = calibration.inverse @ crosses[0]
            totals = totals - calibration.by_unit @ B
            if squares is not None:
                cross = crosses[1].T @ B
                squares = squares - cross - cross.T + B.T @ (calibration.gram(multiplier) @ B)
        return units.covariance(totals, squares, multipliers)

    def __repr__(self) -> str:
        units, first, replicates = self.units, self.units.stages[0], self.replicates
        source = " × ".join(self.weights) or ("from the fpc" if units.fpc else "equal")
        source += ", calibrated" if self.calibration else ""
        lines = [("Weights", source if source == "equal" else f"{source}: {self.spread}")]
        if self.spread and not self.calibration and (unused := units.rows - self.spread.n):
            lines.append(("Rows of no weight", f"{unused:,} (missing or zero), left out of estimates"))
        if not (replicates and replicates.columns):
            how = {
                "apart": "; each appended source has its own",
                "shared": "; shared by the appended sources",
            }
            strata = f"{len(first.first):,} ({', '.join(units.strata)})" if units.strata else "none"
            lines.append(("Strata", strata + how.get(self.appended or "", "")))
            low, high = int(first.sampled.min()), int(first.sampled.max())
            each = f"; {low:,}{f' to {high:,}' * (high > low)} in a stratum" if units.strata else ""
            lines.append(("PSUs", f"{first.sampled.sum():,.0f} ({(*self.psu, 'the rows')[0]}){each}"))
            for k, stage in enumerate(units.stages[1:], 1):
                lines.append((f"Stage {k + 1}", f"{len(stage.parent):,} units ({units.psu[k]})"))
            if units.fpc:
                lines.append(("Finite population", ", ".join(units.fpc)))
            if lonely := int(((first.sampled == 1) & (first.fraction < 1)).sum()):
                lines.append(("Strata with one PSU", f"{lonely:,} (lonely={self.lonely!r})"))
        if self.calibration:
            margins = self.calibration.cells.margins
            step = "Raked to" if len(margins) > 1 else "Post-stratified by"
            lines.append((step, listed(f"{m.title} ({len(m.names):,} categories)" for m in margins)))
        variance = "linearisation"
        if replicates:
            variance = f"{len(replicates.scales):,} {replicates.name} replicates"
            if columns := replicates.columns:
                variance += f" ({columns[0]} to {columns[-1]})"
                variance += ", shared by the appended sources" if self.appended else ""
        lines += [("Variance", variance), ("Degrees of freedom", f"{self.whole_df:,.10g}")]
        return "\n".join(["Survey design", *(f"  {name:<21}{text}" for name, text in lines)])
