"""Designs derived from a declared one: replicates, post-stratification and raking."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from ogive.data.columns import Names, as_names
from ogive.errors import DataError, DesignError, check_choice, listed
from ogive.inference import derived
from ogive.inference.design import Design
from ogive.inference.replicates import MAX_REPLICATES, Replicates
from ogive.inference.spread import Spread
from ogive.inference.standard_errors import DEFAULT_SEED
from ogive.inference.supplied import METHODS, check_fay
from ogive.sources import journal
from ogive.variables.levels import Levels, plain
from ogive.variables.lookup import distinct, merge_distinct
lazy from ogive.data.dataset import Data
lazy from ogive.inference.calibration import Calibration, Cells, Margin

Totals = Mapping[Any, float]
_ROUNDING = 2e-3  # by which margins' published totals may differ
_MOST_RAKED = 3000  # categories, whose cross-products are inverted


def replicate[D: Data](
    data: D,
    method: str,
    *,
    reps: int = 500,
    fay: float | None = None,
    seed: int | None = None,
    mse: bool = True,
) -> D:
    """Take variances from replicates of the design's units, in place of linearisation.

    The fpc, later stages and the rule for lonely PSUs carry over, and each replicate is recalibrated.

    Args:
        method: "jkn" drops each PSU in turn within its stratum, and "jk1" where there are no strata.
            "bootstrap" is Rao and Wu's. "brr" and "fay" need two PSUs in every stratum.
        reps: The number of bootstrap replicates.
        fay: Fay's coefficient, such as 0.5.
        seed: For the bootstrap. Without one the draws are the same every time.
        mse: Measure deviations from the full sample's estimate, not from the replicates' mean.
    """
    check_choice("method", method, ("jk1", "jkn", "bootstrap", "brr", "fay"))
    check_fay(method, fay)
    design = data.design
    if design is None or (design.replicates and design.replicates.columns):
        raise DesignError(
            "Replicates are derived from a design's strata and PSUs, and this data has none declared. First "
            "call data.survey(weights=..., strata=..., psu=...)."
        )
    if method == "jk1" and len(design.units.stages[0].first) > 1:
        raise DesignError(f'"jk1" would ignore the strata ({listed(design.units.strata)}). Use "jkn".')
    if not (isinstance(reps, int | np.integer) and 2 <= reps <= MAX_REPLICATES):
        raise DataError(f"reps={reps!r} must be a whole number from 2 to {MAX_REPLICATES:,}.")
    calibration = design.calibration
    most = derived.MAX_DRAWS // reps if method == "bootstrap" else MAX_REPLICATES
    plan = derived.Plan.of(
        design.units, design.lonely, calibration.calibrated_rows if calibration else data.rows, most
    )
    if not any((multiplier > 0).any() for multiplier, _ in plan.multipliers):
        raise DesignError("No stratum has a sampling variance to replicate. Leave out .replicate().")
    replicates: Replicates
    if method == "bootstrap":
        seed = DEFAULT_SEED if seed is None else seed
        journal.note("seed", step="bootstrap replicates", seed=seed)
        replicates = derived.bootstrap(plan, reps, seed, mse)
    elif method in ("brr", "fay"):
        replicates = derived.half_samples(plan, METHODS[method], fay or 0.0, mse)
    else:
        replicates = derived.jackknife(plan, METHODS[method], mse)
    return data.with_design(_with_replicates(design, replicates))


def _with_replicates(design: Design, replicates: Replicates | None) -> Design:
    if replicates and (calibration := design.calibration):
        before = replace(design, calibration=None, replicates=replicates)
        blocks = before.blocks(calibration.calibrated_rows, tuple(calibration.cells.table.columns))
        replicates = calibration.recalibrated(replicates, blocks.keep())
    return replace(design, replicates=replicates)


def poststratify[D: Data](data: D, col: Names, totals: Totals) -> D:
    """Scale the weights so that each category has its known population total.

    The present rows are the ones scaled: after a filter, give the subpopulation's totals. Data with no
    design counts as a simple random sample.

    Args:
        col: The post-strata. Several columns are crossed.
        totals: `{category: total}`, by label or code. For several columns each key is a tuple.
    """
    return _calibrated(data, [(as_names(col), totals)])


def rake[D: Data](data: D, margins: Mapping[Any, Totals]) -> D:
    """Scale the weights to the known totals of several variables at once.

    Args:
        margins: `{column: {category: total}}`. A tuple of columns, with tuples of categories, is a joint
            margin. Margins may differ in their grand total by rounding, and then follow the first.
    """
    if not isinstance(margins, Mapping) or not margins:
        raise DataError('rake takes each column with its totals: rake({"sex": {"Male": 49, "Female": 51}}).')
    return _calibrated(data, [(as_names(names), totals) for names, totals in margins.items()])


def _calibrated[D: Data](data: D, given: Sequence[tuple[list[str], Totals]]) -> D:
    design = data.design or data.survey().design
    assert design is not None
    if design.calibration:
        raise DesignError(
            "These weights are calibrated already, and doing it again would undo those totals. Give all the "
            "totals in one call: .rake({column: totals, ...})."
        )
    names = as_names(*(columns for columns, _ in given))
    if not all(columns for columns, _ in given):
        raise DataError("Name the column whose categories have the totals.")
    for variable in data.variables(names):
        variable.check_codes()
    rows = data.rows.select({name: name for name in [*design.columns, *names]})
    blocks = design.blocks(rows, tuple(names)).keep()
    table = merge_distinct(blocks.each(lambda b: distinct(pl.DataFrame([plain(b.frame[n]) for n in names]))))
    for name in names:
        if table[name].has_nulls():
            raise DesignError(
                f"{name} is missing in some rows, whose weights then cannot be calibrated. Fill it in, or "
                f"keep the other rows: data.complete({name!r})."
            )
    table = table.sort(names)
    margins = _agreeing([_margin(data, table, columns, totals) for columns, totals in given])
    calibration = Calibration.of(Cells(table, margins), rows, blocks, design.units)
    design = replace(design, calibration=calibration)
    spread = design.blocks(rows).sum(lambda block: Spread.of(block.weight))
    return data.with_design(_with_replicates(replace(design, spread=spread), design.replicates))


def _margin(data: Data, table: pl.DataFrame, columns: Sequence[str], totals: Totals) -> Margin:
    title = " × ".join(columns)
    if not isinstance(totals, Mapping):
        raise DataError(f"The totals of {title} must be a mapping: {{category: total, ...}}.")
    levels = [Levels.of(data.variable(name), table[name].unique()) for name in columns]
    codes = np.array([known.code(table[name]) for known, name in zip(levels, columns)]).T
    present, category = np.unique(codes, axis=0, return_inverse=True)
    places = {tuple(row): k for k, row in enumerate(present.tolist())}
    names = [" × ".join(known.names[code] for known, code in zip(levels, row)) for row in places]
    targets = np.full(len(places), np.nan)
    for key, total in totals.items():
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) != len(columns):
            raise DataError(f"The totals of {title} need one category of each column, and {key!r} is not so.")
        if not (isinstance(total, Real) and 0 <= float(total) < np.inf):
            raise DataError(f"The total of {key!r} in {title} is {total!r}. It must be a positive number.")
        try:
            place = places.get(tuple(known.find(part) for known, part in zip(levels, parts)))
        except DataError:
            place = None
        if place is None and total > 0:
            raise DesignError(
                f"There is a total for {key!r}, but no row of {title} is in that category. It has "
                f"{listed(names)}. Correct the name, or add that total to a neighbouring category's."
            )
        if place is not None:
            if not np.isnan(targets[place]):
                raise DataError(f"{names[place]} of {title} has two totals. Give it one.")
            targets[place] = total
    if not (targets > 0).all():
        lacking = islice((name for name, target in zip(names, targets) if not target > 0), 9)
        raise DesignError(
            f"The totals of {title} lack {listed(lacking)}, which the sample holds. Give each category a "
            "positive total, or merge categories with data.recode()."
        )
    return Margin(title, names, targets, category.ravel())


def _agreeing(margins: list[Margin]) -> list[Margin]:
    if len(margins) > 1 and (count := sum(len(margin.names) for margin in margins)) > _MOST_RAKED:
        raise DataError(
            f"The margins have {count:,} categories, and {_MOST_RAKED:,} is the most. Merge some."
        )
    whole = margins[0].targets.sum()
    for margin in margins:
        if abs(margin.targets.sum() / whole - 1) > _ROUNDING:
            raise DesignError(
                f"The totals of {margins[0].title} add up to {whole:,.10g} and those of {margin.title} to "
                f"{margin.targets.sum():,.10g}. Give totals of one population."
            )
    return [replace(m, targets=m.targets * (whole / m.targets.sum())) for m in margins]
