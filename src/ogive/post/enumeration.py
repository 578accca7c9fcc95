"""Sample enumeration (Davies 1992): how much of a gap between groups remains when they are moved to one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError
from ogive.fitting.model_fit import ModelFit
from ogive.formula.needs import Needs
from ogive.inference.estimates import Estimates
from ogive.inference.fit import Quantity
from ogive.numerics.arrays import Vector
from ogive.numerics.row_vectors import RowVectors
from ogive.post.analysed import Analysed, estimates
from ogive.post.averages import average
from ogive.post.margins import is_unconditional
from ogive.post.settings import Groups, Setting, at_category, check_covariate, is_dummy
from ogive.variables.block import Columns


def enumeration(
    model: Analysed,
    factor: str,
    to: object,
    *,
    predict: str | None = None,
    unconditional: bool | None = None,
    level: float = 0.95,
    **options: Any,
) -> Estimates:
    """Split each group's shortfall against one group into the part due to the factor itself, and the rest.

    Args:
        factor: The variable that makes the groups.
        to: The category to which everyone is moved, keeping their other characteristics.
        predict: The quantity, where the model has several.
        unconditional: Allow for the sampling of the covariates. It is the default under a design.
        level: Of the intervals, which are for `direct`.
        **options: The model's own, such as `time=` for survival.
    """
    first, unconditional = model.analysis.fit, is_unconditional(model, unconditional)
    check_covariate(first, factor)
    if factor not in first.inputs.coded and not is_dummy(first, factor):
        raise DataError(
            f"{factor} is a number, and enumeration compares groups. Write C({factor}) in the formula."
        )
    needs, groups = Needs(groups=(factor,)), Groups.of(first, [factor])
    levels = first.sample.including(needs).levels[factor]
    target = levels.find(to)
    if factor in first.inputs.coded:
        moved = at_category(first, factor, target)
    else:
        moved = Setting(numbers=((factor, float(levels.values[target])),))

    def tool(fit: ModelFit) -> Quantity:
        response = fit.response(predict, **options)

        def rows(columns: Columns) -> Iterator[tuple[Vector, RowVectors]]:
            yield from response.rows(moved.applied(columns))
            fitted = response.rows(columns)
            seen = response.observed(columns) if response.observed else None
            # With fixed covariates the observed rate varies as the fitted one does.
            for k, (values, vectors) in enumerate(fitted):
                yield (
                    (values, vectors) if seen is None else (seen[k], vectors.times(float(not unconditional)))
                )

        found = average(fit, response, rows, groups, unconditional)
        enumerated, observed = found.values.reshape(2, response.count, len(groups))
        shortfall, direct = observed[:, [target]] - observed, enumerated - observed
        keys = {name: list(np.repeat(column, len(groups)).tolist()) for name, column in response.keys.items()}
        keys["level"] = levels.names * response.count
        parts = {"observed": observed, "enumerated": enumerated, "shortfall": shortfall}
        parts |= {"direct": direct, "other": shortfall - direct}
        quantity = found.combined(keys, np.kron([[1.0, -1.0]], np.eye(direct.size)))
        return replace(quantity, extras={name: part.ravel() for name, part in parts.items()})

    name = levels.names[target]
    table = estimates(
        model,
        model.analysis.estimate(tool, needs),
        f"Sample enumeration: {first.outcome_title}",
        level=level,
        headings={"level": levels.variable.title, "other": "Other variables", "std_error": "SE of direct"},
        notes=[
            f"Enumerated is the group's mean prediction if it were “{name}” and otherwise the same. Shortfall is "
            f"the observed figure of “{name}” less the group's. Direct is enumerated less observed."
        ],
        shown=["observed", "enumerated", "shortfall", "direct", "std_error", "other"],
    )
    # The target group is not moved, so its row is zero but for the model's misfit.
    tests = [
        pl.when(pl.col("level") != name).then(c).alias(c)
        for c in ("statistic", "p_value", "df", "fmi")
        if c in table.frame
    ]
    gone = [
        pl.when(pl.col("estimate").is_not_null()).then(c).alias(c) for c in ("enumerated", "direct", "other")
    ]
    return replace(table, frame=table.frame.with_columns(*tests, *gone))
