"""A weight for each level (Rabe-Hesketh and Skrondal 2006), and the rows of a block under them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from ogive.errors import DesignError, check_choice
from ogive.fitting.mixed.grouping import Grouping, Index
from ogive.fitting.mixed.structure import Structure
from ogive.inference.design import Design
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Vector
from ogive.variables.block import Block

Column = Callable[[pl.DataFrame], Vector]


@dataclass(frozen=True, eq=False)
class Grouped:
    """A block, with its groups and their weights."""

    block: Block
    cell: Index  # of each row
    groups: Sequence[Index]  # of each row, at each level
    grouping: Grouping
    within: Vector  # each row's weight in one copy of its cell
    counted: Vector  # the same as a number of observations, which a precision is not

    @cached_property
    def copies(self) -> Vector:
        """Of each row's cell."""
        return self.cell.spread(self.grouping.cell_copies)

    @cached_property
    def weight(self) -> Vector:
        return self.within * self.copies


@dataclass(frozen=True, eq=False)
class Weighting:
    structure: Structure
    factors: Sequence[Column]  # whose product is a row's weight in the full sample
    stages: Sequence[tuple[int, Column]] = ()  # those that belong to a level
    scaling: str | None = None
    precision: bool = False
    unit: float = 1.0  # what gives the weights a mean of 1

    @staticmethod
    def learn(sample: Sample, structure: Structure, scaling: str | None, precision: bool) -> Weighting:
        check_choice("weight_scaling", scaling, (None, "size", "effective"))
        design, group = sample.design, structure.levels[-1].name
        factors: list[Column] = [partial(_column, name) for name in (sample.weights, sample.freq) if name]
        if design:
            factors.append(design.weight)
        weighting = Weighting(structure, factors, precision=precision)
        if precision:
            return replace(weighting, unit=sample.scale)
        stages = _stage_weights(design) if design else []
        if not (stages or sample.weights or (design and design.calibration)):
            return weighting
        if structure.crossed:
            raise DesignError(
                "Sampling weights need groups that nest as the stages of sampling do, and "
                f"{' and '.join(level.name for level in structure.levels)} are crossed. Keep the grouping that was "
                "sampled, and make the others fixed effects: C(group)."
            )
        if scaling is None and len(stages) < 2 and not (design and stages and not design.weights):
            name = sample.weights or (
                design.weights[0] if design and design.weights else "The calibrated weight"
            )
            raise DesignError(
                f"{name} is one overall weight, and a model with random effects needs one for each level: "
                f'data.survey(psu=["{group}", "respondent"], weights=["group_weight", "weight_within_group"]). '
                'If the groups had equal chances, pass weight_scaling="size": the weight then acts only within them.'
            )
        if design and (len(stages) > 1 or not design.weights):
            weighting = replace(weighting, stages=_by_level(sample, structure, design, stages))
        weighting = replace(weighting, scaling=scaling or "size")
        return replace(weighting, unit=sample.n / sample.blocks.sum(lambda b: weighting.on(b).weight.sum()))

    def full(self, block: Block) -> Vector:
        """The rows' weights before any replicate's factors."""
        weight = np.ones(block.n)
        for factor in self.factors:
            weight *= factor(block.frame)
        return weight

    def on(self, block: Block) -> Grouped:
        structure, frame = self.structure, block.frame
        cell, groups, rows = structure.indices(block.columns)
        weights, within = [np.ones(index.size) for index in groups], self.full(block)
        if not np.array_equal(within, block.weight):
            # A replicate redraws whole groups. Only what recalibration adds to that acts within them.
            for level in range(len(rows) if structure.crossed else 1):
                weights[level] = rows[level].total(block.weight) / rows[level].total(within)
            drawn = rows[0].spread(weights[0])
            within = np.divide(block.weight, drawn, out=within, where=drawn > 0)
        for level, stage in self.stages:
            values = stage(frame)
            weights[level], within = weights[level] * rows[level].pick(values), within / values
        if self.scaling:
            total = cell.total(within)
            size = (
                cell.total(block.copies)
                if self.scaling == "size"
                else total**2 / cell.total(within**2 / block.copies)
            )
            within = within * cell.spread(np.divide(size, total, out=np.zeros(cell.size), where=total > 0))
            weights[0] = weights[0] * self.unit
        grouping = Grouping(groups, structure.spans, weights, structure.crossed)
        if self.precision:
            return Grouped(block, cell, rows, grouping, within * self.unit, block.copies)
        return Grouped(block, cell, rows, grouping, within, within)


def _column(name: str, frame: pl.DataFrame) -> Vector:
    return frame[name].cast(pl.Float64).to_numpy()


def _stage_weights(design: Design) -> list[Column]:
    """As declared, or as the sampling fractions imply."""
    if design.weights:
        return [partial(_column, name) for name in design.weights]
    units = design.units

    def implied(depth: int, frame: pl.DataFrame) -> Vector:
        stage = units.stages[depth]
        return 1 / stage.fraction[np.searchsorted(stage.first, units.places(frame), side="right") - 1]

    return [partial(implied, depth) for depth in range(min(len(units.fpc), len(units.stages)))]


def cut_by(sample: Sample, structure: Structure, columns: Sequence[str]) -> list[bool]:
    """For each level, whether any of its groups has rows that differ on these columns."""

    def one(block: Block) -> Vector:
        series = [block.frame[name] for name in columns]
        leaders = [index.leaders() for index in structure.indices(block.columns)[2]]
        return np.array([sum(s.ne_missing(s.gather(at)).any() for s in series) for at in leaders], float)

    return [bool(count) for count in sample.blocks.sum(one)]


def _by_level(
    sample: Sample, structure: Structure, design: Design, stages: Sequence[Column]
) -> list[tuple[int, Column]]:
    """A stage's weight goes to the outermost level whose groups lie within its units, or else to the rows."""
    found = []
    for depth, stage in enumerate(stages[: len(design.psu)], 1):
        cut = cut_by(sample, structure, [*design.units.strata, *design.psu[:depth]])
        if not all(cut):
            found.append((cut.index(False), stage))
    return found
