"""Declaring a survey design, and deriving others from it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ogive.data.columns import Names, as_names
from ogive.errors import DataError, DesignError, check_choice, listed
from ogive.inference.design import Design
from ogive.inference.spread import Spread
from ogive.inference.supplied import METHODS, Supplied, replicate_df, replicate_scales
from ogive.inference.units import Units
from ogive.variables.variable import as_text
lazy from ogive.data.dataset import Data


def survey[D: Data](
    data: D,
    weights: Names | None = None,
    strata: Names | None = None,
    psu: Names | None = None,
    fpc: Names | None = None,
    lonely: str = "error",
    df: float | None = None,
    *,
    replicates: Names | None = None,
    method: str | None = None,
    fay: float | None = None,
    scale: float | None = None,
    rscales: Sequence[float] | None = None,
    mse: bool = True,
    multipliers: bool = False,
) -> D:
    """Declare how the rows were sampled. Every estimate and model then uses the design.

    Declare it on the whole sample: a later `.filter` is a subpopulation, whose variance still counts the
    PSUs that it leaves out.

    Args:
        weights: The sampling weight, or a list of each stage's conditional weight. With `fpc` and no
            weights, each row weighs the inverse of its sampling fractions.
        strata: The first stage's strata; several columns are crossed.
        psu: The primary sampling units, or a list of each stage's units. Ids nest in strata.
        fpc: For each stage, the number of units in the population, or (up to 1) the share sampled.
        lonely: What a stratum with one PSU adds to the variance. "error" refuses it, "adjust" centres it
            on the mean PSU, "average" gives it the other strata's mean, and "certainty" nothing.
        df: The degrees of freedom, in place of PSUs less strata, or replicates less one.
        replicates: The columns of replicate weights, as a list or a regular expression.
        method: How they were made: "brr", "fay", "jk1", "jkn", "sdr" or "bootstrap".
        fay: Fay's coefficient.
        scale: Replaces the method's multiplier of the squared deviations.
        rscales: A further multiplier for each replicate, which "jkn" needs.
        mse: Measure deviations from the full sample's estimate, not from the replicates' mean.
        multipliers: The replicate columns multiply the weight, and are not whole weights.
    """
    check_choice("lonely", lonely, ("error", "adjust", "average", "certainty"))
    weights, strata, psu = as_names(weights), as_names(strata), as_names(psu)
    fpc = [name for stage in ([fpc] if isinstance(fpc, str) else fpc or ()) for name in as_names(stage)]
    if df is not None and not (isinstance(df, int | float) and df > 0):
        raise DesignError(f"df={df!r} must be a positive number of degrees of freedom.")
    supplied = None
    if replicates is not None:
        if strata or psu or fpc or not weights:
            raise DesignError(
                "Replicate weights stand in for strata, PSUs and fpc, and need the full sample's weight. "
                "Give weights= with replicates=, or else weights= with strata= and psu=."
            )
        columns = _replicate_columns(data, replicates, weights)
        scales = replicate_scales(method, len(columns), fay, scale, rscales)
        supplied = Supplied(
            name=METHODS[str(method)],
            scales=scales,
            mse=mse,
            df=replicate_df(method, scales),
            columns=columns,
            factor_of=tuple(weights) if multipliers else (),
        )
    elif multipliers or any(option is not None for option in (method, fay, scale, rscales)):
        raise DesignError(
            "method=, fay=, scale=, rscales= and multipliers= describe replicate weights. Name their "
            "columns in replicates=, or derive some from the design with .survey(...).replicate(method)."
        )
    elif len(fpc) > max(len(psu), 1) or len(weights) > len(psu) + 1:
        raise DesignError(
            f"There are more stages in {'fpc' if len(fpc) > max(len(psu), 1) else 'weights'}= than in psu=. "
            'Name the units of each stage, as in psu=["school", "pupil"].'
        )
    _check_columns(data, [*weights, *(supplied.columns if supplied else ())], [*strata, *psu, *fpc])
    apart = () if supplied else data.sources
    units = Units.learn(data.rows, as_names(apart, strata), psu, fpc, nullable=apart)
    appended = "apart" if apart else "shared" if data.appended else None
    design = Design(units, tuple(weights), tuple(psu), lonely, df, supplied, appended=appended)
    design = replace(design, spread=_spread(data, design))
    if supplied:
        supplied.check(data.rows, weights)
    elif len(weights) > 1:
        for stage, name in enumerate(weights[: len(psu)], 1):
            _check_constant(data, name, as_names(units.strata, psu[:stage]))
    return data.with_design(design)


def _replicate_columns(data: Data, replicates: Names, weights: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(replicates, str):
        names = as_names(replicates)
    else:
        try:
            pattern = re.compile(replicates)
        except re.error as error:
            raise DesignError(
                f"replicates={replicates!r} is not a regular expression: {error}. Or give a list of columns."
            ) from None
        # A pattern such as "PWGTP" also fits the full sample's weight.
        names = [name for name in data.columns if pattern.search(name) and name not in weights]
    if len(names) < 2:
        raise DesignError(
            f"replicates={replicates!r} matches {'only ' + names[0] if names else 'no column'}. Give a list "
            f'of columns, or a pattern such as "^repwt[0-9]+$". The columns are {listed(data.columns, 12)}.'
        )
    return tuple(names)


def _check_columns(data: Data, weights: Sequence[str], others: Sequence[str]) -> None:
    for variable in data.variables([*weights, *others]):
        variable.check_codes()
    for name in weights:
        if not (dtype := data.rows.schema[name]).is_numeric():
            raise DataError(
                f"The weight {name} holds {dtype} values, not numbers. Convert it with "
                f"data.numeric({name!r})."
            )
    for name in others:
        if (dtype := data.rows.schema[name]).is_nested() or dtype == pl.Object:
            raise DataError(f"{name} holds {dtype} values, which cannot identify strata or units.")


def _spread(data: Data, design: Design) -> Spread:
    def one(frame: pl.DataFrame) -> Spread:
        for name in design.weights:
            if (low := frame.get_column(name).min()) is not None and low < 0:  # type: ignore[operator]
                raise DataError(
                    f"The weight {name} is {as_text(low)} in some rows, and cannot be negative. If that code "
                    f"means no weight, declare it: data.set_missing([{as_text(low)}], columns=[{name!r}])."
                )
        return Spread.of(design.weight(frame))

    spread = data.rows.blocks(design.weights or design.columns).sum(one)
    if not 0 < spread.total < float("inf"):
        fault = "is infinite in some rows" if spread.n else "is missing or zero in every row"
        raise DataError(f"The weight {' times '.join(design.weights)} {fault}. Check data.describe().")
    return spread


def _check_constant(data: Data, weight: str, unit: Sequence[str]) -> None:
    parts = data.rows.blocks([*unit, weight]).each(lambda frame: frame.select(*unit, weight).unique())
    ends = pl.col(weight).min().alias(weight), pl.col(weight).max().alias(f"{weight} max")
    found = pl.concat(parts).group_by(unit).agg(ends).sort(unit)
    varying = found.filter(pl.nth(-1) > pl.col(weight) * (1 + 1e-6))
    if varying.height:
        where = " ".join(f"{name} {as_text(varying[name][0])}" for name in unit)
        raise DesignError(
            f"The weight {weight} varies within {where}, but a stage's weight belongs to its unit. List the "
            "weights in the order of psu=, outermost first, or give one overall weight."
        )
