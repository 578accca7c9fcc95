"""Predictions row by row, for the model's own data or for new."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from ogive.data.dataset import Data, as_data
from ogive.errors import DataError, UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.response import Response
from ogive.formula.needs import Needs
from ogive.inference.analysis import Single
from ogive.inference.estimates import numbers
from ogive.inference.fit import Quantity
from ogive.inference.sample import as_columns, observed_rows
from ogive.numerics.arrays import Matrix
from ogive.numerics.distributions import critical_value
from ogive.post.analysed import Analysed, notes_of
from ogive.sources.source import ROW
from ogive.tables.labels import Labels
from ogive.tables.table import Table
from ogive.variables.levels import Levels, plain
from ogive.variables.lookup import distinct
from ogive.variables.variable import Variable


class WithData(Analysed, Protocol):
    @property
    def data(self) -> Data: ...


def _in_model_codes(column: pl.Series, variable: Variable, levels: Levels, own: bool) -> pl.Series:
    """New data may name a category by its label, or give that label another code."""
    column, codes = plain(column), levels.values.to_list()
    present = distinct(column.to_frame()).to_series().drop_nulls().to_list()
    if own:  # a category that the estimation sample lacks has no prediction
        known = list(set(present).intersection(codes))
        return column if len(known) == len(present) else column.replace_strict(known, known, default=None)
    relabelled = variable.value_labels and variable.value_labels != levels.variable.value_labels
    names = [variable.category_name(v) if relabelled and levels.variable.value_labels else v for v in present]
    found = [codes[levels.find(name)] for name in names]
    return column.replace_strict(present, found, return_dtype=levels.values.dtype)


def check_same_rows(sets: Sequence[Data]) -> None:
    rows = [each.rows.load([ROW]) for each in sets] if len(sets) > 1 else []
    if any(not each.equals(rows[0]) for each in rows):
        raise UnsupportedError(
            "The data was filtered on an imputed column, so its imputations hold different rows, and figures for "
            "single rows cannot be pooled. Filter on observed columns only, or use one of data.completed."
        )


def _covariance(member: Single[ModelFit], respond: Callable[[ModelFit], Response], through: Matrix) -> Matrix:
    """Of the parameters and the nuisance values, whose own error is correlated with the parameters'."""
    model_based, p = member.errors.kind == "model", len(member.fit.params)
    if not (first := respond(member.fit).row_by_row(model_based)[0].nuisance) or not first.influence:
        covariance = member.covariance if member.bias is None else member.covariance + member.bias
        found: Matrix = through @ covariance @ through.T
        return found

    def both(fit: ModelFit) -> Quantity:
        nuisance = respond(fit).row_by_row(model_based)[0].nuisance
        assert nuisance is not None
        own = nuisance.own(np.eye(len(through))[:, p:])
        return Quantity({}, np.r_[fit.params, nuisance.values], through, own, always_estimable=True)

    return member.estimate(both).vcov


def _moments(
    member: Single[ModelFit], respond: Callable[[ModelFit], Response], data: Data, own: bool
) -> Matrix:
    """Each row's predictions and their variances: (2, rows, values)."""
    fit, p = member.fit, len(member.fit.params)
    response, left_out = respond(fit).row_by_row(member.errors.kind == "model")
    needs = fit.inputs | (response.within or Needs())
    sets = response.within.groups[:1] if response.within else ()  # new data may hold new ones
    variables: Mapping[str, Variable] = dict(zip(needs.names, data.variables(needs.names)))
    for variable in variables.values():
        variable.check_codes()
    levels = {name: fit.sample.levels[name] for name in needs.coded if name not in sets}
    through = np.r_[np.eye(p), response.nuisance.jacobian] if response.nuisance else np.eye(p)
    V, null_space = _covariance(member, respond, through), fit.null_space

    def one(frame: pl.DataFrame) -> tuple[pl.Series, Matrix]:
        frame = frame.with_columns(_in_model_codes(frame[k], variables[k], v, own) for k, v in levels.items())
        usable = observed_rows(frame, needs.required)
        moments = np.full((2, frame.height, response.count), np.nan)
        at = frame[ROW].is_in(usable[ROW].implode()).arg_true().to_numpy()
        columns = as_columns(usable, needs.numbers, levels)
        columns = replace(
            columns, codes={**columns.codes, **{k: usable[k].rle_id().to_numpy() for k in sets}}
        )
        for k, (values, vectors) in enumerate(response.rows(columns) if len(at) else ()):
            unknown = np.isnan(values)
            if null_space is not None and null_space.size:
                floor = 1e-12 * vectors.quadratic(np.eye(len(V)))
                for direction in (through @ null_space).T:
                    unknown |= vectors.dot(direction) ** 2 > floor
            moments[:, at, k] = np.where(unknown, np.nan, [values, vectors.quadratic(V) + left_out(columns)])
        return frame[ROW], moments

    rows, parts = zip(*data.rows.blocks(needs.names, sets).each(one))
    moments: Matrix = np.concatenate(parts, axis=1)
    return moments[:, pl.concat(rows).arg_sort().to_numpy()] if sets else moments


def predict(
    model: WithData,
    newdata: Any = None,
    *,
    scale: str = "response",
    predict: str | None = None,
    level: float = 0.95,
    **options: Any,
) -> Table:
    """A prediction for each row, in the rows' order, and null where a predictor is missing.

    An outcome with several categories has a line for each row and category.

    Args:
        newdata: Data or a frame. It is transformed as the estimation sample was. By default the model's own.
        scale: `"link"` gives the linear predictor.
        predict: The quantity, where the model has several.
        level: Of the intervals, which are for the expected value and not for a single outcome.
        **options: The model's own, such as `time=` for survival.
    """
    members, fit = model.analysis.members, model.analysis.fit
    sets = (model.data if newdata is None else as_data(newdata)).completed
    if len(sets) not in (1, len(members)):
        raise DataError(f"newdata has {len(sets)} imputations, and the model has {len(members)}.")

    check_same_rows(sets)

    def respond(fit: ModelFit) -> Response:
        return fit.response(predict, scale, **options)

    response = respond(fit)
    each = [
        _moments(member, respond, sets[i % len(sets)], newdata is None) for i, member in enumerate(members)
    ]
    values, variances = np.mean(each, axis=0)
    if len(each) > 1:
        variances += (1 + 1 / len(each)) * np.var([moments[0] for moments in each], axis=0, ddof=1)
    errors = np.sqrt(np.maximum(variances, 0))
    reach, keys = critical_value(level, model.analysis.errors.df) * errors, response.keys
    columns = {
        "estimate": values,
        "std_error": errors,
        "conf_low": values - reach,
        "conf_high": values + reach,
    }
    position = np.tile(np.arange(values.shape[1]), len(values))
    frame = pl.DataFrame(
        [
            pl.Series("row", np.repeat(np.arange(len(values)), values.shape[1])),
            *(pl.Series(name, list(column)).gather(position) for name, column in keys.items()),
            *(numbers(name, column.ravel()) for name, column in columns.items()),
        ]
    )
    return Table(
        frame=frame,
        keys=["row", *keys],
        level=level,
        title=f"Predictions: {fit.title}",
        labels=Labels(columns={"estimate": response.heading}),
        notes=notes_of(model),
        personal=True,
    )
