"""The variances of a model's random effects, and the effects themselves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.errors import DataError, UnsupportedError, suggestion
from ogive.fitting.model_fit import ModelFit, RandomEffects
from ogive.inference.estimates import Estimates
from ogive.inference.fit import Quantity
from ogive.inference.inferred import Inferred
from ogive.numerics.distributions import critical_value
from ogive.post.analysed import Analysed, estimates
from ogive.tables.table import Table

_SHOWN = ["estimate", "std_error", "conf_low", "conf_high"]


def _random(fit: ModelFit) -> RandomEffects:
    if fit.random is None:
        raise UnsupportedError(
            f"{fit.wording.model} has no random effects. They are written in the formula, as (1 | group)."
        )
    return fit.random


def _bounded(model: Analysed, tool: Callable[[RandomEffects], Quantity]) -> Inferred:
    """A value that is at the end of its range in any imputation cannot be pooled on an unbounded scale."""
    each = [tool(_random(member.fit)) for member in model.analysis.members]
    edge = np.any([np.isnan(quantity.jacobian).any(axis=1) for quantity in each], axis=0)
    scales = ["identity" if at_edge else scale for at_edge, scale in zip(edge, each[0].scales or ())]
    return model.analysis.estimate(lambda fit: replace(tool(_random(fit)), scales=scales))


def _table(model: Analysed, inferred: Inferred, title: str, notes: list[str], level: float) -> Estimates:
    """Without Wald tests, which are void at the edge of a range."""
    if np.isnan(inferred.std_errors).any():
        notes = [
            *notes,
            "An estimate at the end of its range, such as a variance of zero, has no standard error.",
        ]
    labels = _random(model.analysis.fit).labels()
    table = estimates(
        model,
        inferred,
        title,
        level=level,
        terms=labels.terms,
        variables=labels.variables,
        notes=notes,
        shown=_SHOWN,
    )
    blank = [pl.lit(None, pl.Float64).alias(name) for name in ("statistic", "p_value")]
    if "note" in table.frame.schema:
        blank.append(
            pl.when(pl.col("estimate").is_null()).then(pl.lit("Undefined: an sd is zero.")).alias("note")
        )
    return replace(table, frame=table.frame.with_columns(blank))


def variance_components(model: Analysed, *, level: float = 0.95) -> Estimates:
    """The standard deviations and correlations of the random effects, and a linear model's residual sd.

    Intervals are symmetric in the log of an sd and the inverse tanh of a correlation. To test that a variance
    is zero, set the model against one without it in `og.compare`.
    """
    inferred = _bounded(model, lambda random: random.components())
    return _table(model, inferred, "Variance components", [], level)


def icc(model: Analysed, *, level: float = 0.95) -> Estimates:
    """The intraclass correlation at each level: that of two rows in one group, given the covariates.

    In binary and ordered models it is that of the latent outcome. An inner group's includes the levels above it.
    """
    fit, inferred = model.analysis.fit, _bounded(model, lambda random: random.intraclass())
    notes = ["These are correlations of the latent outcome."] * (fit.latent_variance is not None)
    notes += ["With random slopes, each variance is averaged over the rows."] * _random(fit).has_slopes
    return _table(model, inferred, f"Intraclass correlation: {fit.outcome_title}", notes, level)


def random_effects(model: Analysed, group: str | None = None, *, level: float = 0.95) -> Table:
    """Each group's most likely effects given its rows (conditional modes). `.plot()` draws a caterpillar plot.

    The errors are conditional standard deviations, which take the model's parameters as known.

    Args:
        group: One grouping, such as `"school"` or `"school:class"`. By default all.
        level: Of the intervals.
    """
    fit, keys = model.analysis.fit, ["group", "level", "term"]
    each = [_random(member.fit).effects() for member in model.analysis.members]
    frame = pl.concat(each)
    if group is not None:
        if group not in (known := frame["group"].unique(maintain_order=True).to_list()):
            raise DataError(f"The model has no random effects for {group!r}. {suggestion(group, known)}")
        frame = frame.filter(pl.col("group") == group)
    if len(each) > 1:
        between = pl.col("estimate").var().fill_null(0) * (1 + 1 / len(each))
        frame = frame.group_by(keys, maintain_order=True).agg(
            pl.col("estimate").mean(), variance=pl.col("variance").mean() + between
        )
    error = pl.col("variance").sqrt()
    reach = float(critical_value(level, np.inf)) * error
    return Table(
        frame=frame.select(
            *keys,
            "estimate",
            std_error=error,
            conf_low=pl.col("estimate") - reach,
            conf_high=pl.col("estimate") + reach,
        ),
        keys=keys,
        level=level,
        title=f"Random effects: {fit.title}",
        labels=replace(_random(fit).labels(), columns={"estimate": "Effect", "level": ""}),
        notes=["Conditional modes and standard deviations, given the estimated parameters.", *fit.notes],
        picture="caterpillar",
        personal=True,
    )
