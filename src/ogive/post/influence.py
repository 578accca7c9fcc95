"""How far each row, or each group of rows, moves the estimates."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from ogive.fitting.model_fit import ModelFit
from ogive.inference.estimates import numbers
from ogive.inference.sums import unit_totals
from ogive.numerics.arrays import Matrix
from ogive.post.predict import WithData
from ogive.post.residuals import Kinds, aligned, leverage_of, precision, remainder, row_table
from ogive.tables.labels import Labels
from ogive.tables.table import Table
from ogive.variables.block import Block


def influence_of(fit: ModelFit, changes: Matrix | None = None) -> Callable[[Block], Matrix]:
    """Each row's leverage and Cook's distance; then how far it moves the combinations `changes`.

    The distance is that of one Newton step from the fit without the row, or without its whole group
    where the groups are the independent units.
    """
    kinds, sample, group, scores = Kinds(fit), fit.sample, fit.grouped_by, fit.scores
    hat = None if group else leverage_of(fit)
    through = np.zeros((0, len(fit.params))) if changes is None else changes @ fit.bread
    size = sample.blocks.sum(lambda block: hat(block) @ block.copies) if hat else fit.rank
    metric = fit.bread * sample.scale / (fit.dispersion * max(size, 1))
    if group:
        totals = unit_totals(
            sample.blocks, scores, lambda b: b.columns.codes[group], len(sample.levels[group])
        )
        distances = np.einsum("gj,gj->g", totals @ metric, totals)
        table = np.vstack([distances * np.nan, distances, through @ totals.T])
        return lambda block: table[:, block.columns.codes[group]]
    # Where one predictor decides the mean, the distance follows from the residual, absorbed effects and all.
    alone = hat and (len(fit.predictors) < 2 or hat != fit.leverage)
    pearson = kinds.find("pearson") if alone and not kinds.categories else None

    def one(block: Block) -> Matrix:
        h = hat(block) if hat else np.full(block.n, np.nan)
        w = block.weight / block.copies
        step = w / remainder(h) if hat else w
        if pearson:
            weighted = pearson.values(block)[0] ** 2 * w * sample.scale / precision(fit, block)
            distance = weighted * h / (remainder(h) ** 2 * fit.dispersion * size)
        else:
            distance = scores(block).quadratic(metric) * step**2
        moved = scores(block) if len(through) else None
        return np.array([h, distance, *(moved.dot(row) * step for row in through if moved)])

    return one


def influence(model: WithData, *, dfbeta: bool = False) -> Table:
    """Each row's leverage and Cook's distance, in the rows' order, and null where the row was not used.

    Where groups are the independent units, as matched sets are, a row has its group's distance.

    Args:
        dfbeta: Add a column for each coefficient, `dfbeta[age]`: the estimate less that without the row.
    """
    fit, names = model.analysis.fit, ["leverage", "cooks_distance"]
    if dfbeta:
        keys: Mapping[str, Sequence[str]] = fit.coefficients().keys
        shown = [
            t if e in ("main", "ancillary") else f"{e}:{t}" for e, t in zip(keys["equation"], keys["term"])
        ]
        names += [f"dfbeta[{name}]" for name in shown]

    def changes(fit: ModelFit) -> Matrix:
        found = fit.coefficients()
        return np.where(np.isnan(found.values)[:, None], np.nan, found.jacobian)

    values = aligned(model, lambda fit: influence_of(fit, changes(fit) if dfbeta else None))
    frame = pl.DataFrame(
        [pl.Series("row", np.arange(values.shape[1])), *map(numbers, names, values, strict=False)]
    )
    notes = []
    if group := fit.grouped_by:
        notes.append(
            f"Each row has the figures of its whole group of {fit.sample.data.variable(group).title}."
        )
    if frame["leverage"].is_null().all():
        notes.append("A row has no leverage of its own, as its part in the fit depends on other rows.")
    labels = Labels(columns={name: name for name in names[2:]})
    return row_table(model, frame, [], "Influence", notes=notes, labels=labels)
