"""Replicates derived from a design's strata and stages. For a total, each gives the linearised variance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ogive.errors import DesignError, listed
from ogive.inference.replicates import MAX_REPLICATES, Replicates, Weights
from ogive.inference.units import COUNT, Stage, Units
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector
from ogive.sources.source import ROW, Rows
from ogive.variables.block import Block

MAX_DRAWS = 200_000_000  # replicates times units, a byte each


@dataclass(frozen=True, eq=False)
class Plan:
    """The design's stages with every unit listed, rows too where they are the units."""

    units: Units
    stages: list[Stage]
    multipliers: list[tuple[Vector, Mask]]
    rows: tuple[Codes, Codes] | None = None  # the sorted ROWs, and the unit that each is

    @staticmethod
    def of(units: Units, lonely: str, rows: Rows, most: int) -> Plan:
        multipliers = units.multipliers(np.ones(units.table.height, bool), lonely)
        if units.psu:
            return Plan(units, units.stages, multipliers)
        counts = units.table[COUNT].to_numpy()
        if counts.sum() > most:
            raise too_many(counts.sum(), most)
        parts = rows.blocks(units.strata).each(lambda frame: (frame[ROW].to_numpy(), units.places(frame)))
        number, stratum = map(np.concatenate, zip(*parts))
        # Rows that a filter has removed take the last places in their stratum.
        order, first = np.lexsort((number, stratum)), np.cumsum(counts) - counts
        rank = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
        by_number = np.argsort(number[order])
        parent = np.repeat(np.arange(len(counts)), counts)
        stage = replace(units.stages[0], first=first, starts=np.arange(len(parent)), parent=parent)
        return Plan(units, [stage], multipliers, (np.sort(number), (first[stratum[order]] + rank)[by_number]))

    def find(self, block: Block) -> list[Codes]:
        """Each row's unit at each stage."""

        def look() -> list[Codes]:
            if self.rows is not None:
                return [self.rows[1][np.searchsorted(self.rows[0], block.frame[ROW].to_numpy())]]
            place = self.units.find(block)
            return [np.searchsorted(stage.starts, place, side="right") - 1 for stage in self.stages]

        return block.columns.remember(("stages", self.units.strata, self.units.psu), (), look)


def too_many(units: int, most: int) -> DesignError:
    return DesignError(
        f"The design has {units:,} sampling units, and these replicates can take {most:,}. With so many, the "
        "design itself gives the same errors, by linearisation: leave out .replicate()."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Replicates):
    plan: Plan

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, plan=replace(self.plan, units=self.plan.units.renamed(names)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Jackknife(Derived):
    """Each replicate drops one unit, and gives its weight to the others of its parent."""

    dropped: list[tuple[int, int]]  # the stage and the unit

    def weights(self, which: range) -> Weights:
        plan, dropped = self.plan, self.dropped

        def rows(block: Block, run: slice) -> Matrix:
            units = plan.find(block)
            parents = [stage.parent[unit] for stage, unit in zip(plan.stages, units)]
            weights = np.tile(block.weight, (len(which[run]), 1))
            for row, r in zip(weights, which[run]):
                depth, unit = dropped[r]
                stage = plan.stages[depth]
                family = np.flatnonzero(parents[depth] == stage.parent[unit])
                if (n := stage.sampled[stage.parent[unit]]) > 1:
                    row[family] *= (units[depth][family] != unit) * (n / (n - 1))
                else:  # a lonely unit is set against the mean unit
                    row[family] = 0
                    row += block.weight / len(stage.parent)
            return weights

        return Weights(rows)


def jackknife(plan: Plan, name: str, mse: bool) -> Jackknife:
    dropped, scales = [], []
    for depth, (stage, (multiplier, _)) in enumerate(zip(plan.stages, plan.multipliers)):
        scale = (multiplier * (np.maximum(stage.sampled - 1, 1) / stage.sampled) ** 2)[stage.parent]
        dropped += [(depth, unit) for unit in np.flatnonzero(scale > 0).tolist()]
        scales.append(scale[scale > 0])
    if len(dropped) > MAX_REPLICATES:
        raise too_many(len(dropped), MAX_REPLICATES)
    return Jackknife(name=name, scales=np.concatenate(scales), mse=mse, plan=plan, dropped=dropped)


class Draws(NamedTuple):
    """At one stage, a unit's weight is multiplied by `base` plus `slope` times how often it was drawn."""

    base: Vector
    slope: Vector
    counts: NDArray[np.uint8]  # (replicates, units)


@dataclass(frozen=True, eq=False, kw_only=True)
class Redrawn(Derived):
    """Each replicate draws n - 1 of a parent's n units: at random, or in balanced half-samples."""

    draws: list[Draws]

    def weights(self, which: range) -> Weights:
        def rows(block: Block, run: slice) -> Matrix:
            chosen = slice(which[run].start, which[run].stop)
            weights: Any = block.weight
            for (base, slope, counts), unit in zip(self.draws, self.plan.find(block)):
                drawn = counts[chosen].take(unit, axis=1) * (slope[unit] * weights)
                drawn += base[unit] * weights
                weights = drawn
            return np.asarray(weights)

        return Weights(rows)


def _rescaled(stage: Stage, variance: Vector, counts: NDArray[np.uint8]) -> Draws:
    """Factors of mean 1 and the given variance in each parent (Rao, Wu and Yue 1992)."""
    n, root = stage.sampled[stage.parent], np.sqrt(variance)[stage.parent]
    return Draws(1 - root, root * np.where(n > 1, n / np.maximum(n - 1, 1), 2), counts)


def _variance(stage: Stage, multiplier: Vector) -> Vector:
    return multiplier * np.maximum(stage.sampled - 1, 1) / stage.sampled


def bootstrap(plan: Plan, reps: int, seed: int, mse: bool) -> Redrawn:
    random, draws = np.random.default_rng(seed), []
    square = np.ones(len(plan.stages[0].first))  # the mean square of the earlier stages' factors
    if (total := sum(len(stage.parent) for stage in plan.stages)) * reps > MAX_DRAWS:
        raise too_many(total, MAX_DRAWS // reps)
    for stage, (multiplier, _) in zip(plan.stages, plan.multipliers):
        size, first = len(stage.parent), np.searchsorted(stage.parent, np.arange(len(stage.first)))
        parent = np.delete(stage.parent, first)  # of each draw
        low, span = first[parent], stage.sampled[parent]
        lonely = first[stage.sampled == 1]
        counts = np.empty((reps, size), np.uint8)
        for row in counts:
            row[:] = np.bincount(low + (random.random(len(low)) * span).astype(np.intp), minlength=size)
            row[lonely] = random.integers(2, size=len(lonely))
        variance = _variance(stage, multiplier) / square
        draws.append(_rescaled(stage, variance, counts))
        square = (square * (1 + variance))[stage.parent]
    scales = np.full(reps, 1 / (reps if mse else reps - 1))
    return Redrawn(name="bootstrap", scales=scales, mse=mse, plan=plan, draws=draws)


def half_samples(plan: Plan, name: str, fay: float, mse: bool) -> Redrawn:
    (stage, *_), ((multiplier, _), *later), units = plan.stages, plan.multipliers, plan.units
    if any(each.any() for each, _ in later):
        raise DesignError(f'{name} cannot carry the variance of later stages. Use .replicate("jkn").')
    live = np.flatnonzero(multiplier > 0)
    if len(odd := live[stage.sampled[live] != 2]):
        where = listed(units.name(row, units.strata) for row in units.stages[0].first[odd])
        raise DesignError(
            f"{name} needs two PSUs in every stratum, which is not so in {where}. "
            'Use .replicate("jkn") or .replicate("bootstrap").'
        )
    reps = 1 << len(live).bit_length()
    if reps > MAX_REPLICATES or reps * len(stage.parent) > MAX_DRAWS:
        raise too_many(len(stage.parent), 2 * 8191)
    # Sylvester's Hadamard matrix, without its constant column: the parity of the bits that two numbers share.
    bits = np.arange(reps, dtype=np.uint16)[:, None] & np.arange(1, len(live) + 1, dtype=np.uint16)
    signs, first = np.bitwise_count(bits) % 2, np.searchsorted(stage.parent, live)
    counts = np.zeros((reps, len(stage.parent)), np.uint8)
    counts[:, first], counts[:, first + 1] = signs, 1 - signs
    draws = _rescaled(stage, _variance(stage, multiplier) * (1 - fay) ** 2, counts)
    scales = np.full(reps, 1 / (reps * (1 - fay) ** 2))
    return Redrawn(name=name, scales=scales, mse=mse, plan=replace(plan, stages=[stage]), draws=[draws])
