"""Models that are not linear in their parameters."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Unpack

import numpy as np

from ogive.errors import DataError, FormulaError, listed, suggestion
from ogive.fitting import outcome
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.request import Options, Request
from ogive.formula.atoms import learn_number
from ogive.formula.needs import number_needs, union
from ogive.formula.syntax import Node, parse
from ogive.formula.terms import Formula
from ogive.models.model import Model, fit_model
lazy from ogive.fitting.expression import Expression, data_parts
lazy from ogive.fitting.nonlinear import NonlinearFit

MOST_PARAMETERS = 200


def nls(
    formula: str, data: Any, *, start: Mapping[str, float] | None = None, **options: Unpack[Options]
) -> Model:
    """Non-linear least squares.

    Args:
        formula: The mean as arithmetic, such as `"wage ~ a + b * schooling**c"`. A category enters by a
            comparison: `d * (sex == "Female")`.
        data: Data, whose design is used if it has one, or a frame.
        start: Each parameter with a first guess: `{"a": 4, "b": 3, "c": 2}`. Other names are columns,
            and a parameter hides a column of its name.
        **options: See `Options`.
    """
    whole, first = parse(formula), _checked(start)
    if whole.kind != "tilde" or len(whole.args) != 2:
        raise FormulaError(f'{formula!r} needs one ~ between the outcome and its mean: "y ~ a + b * x**c".')
    stated = Formula(whole.args[0], ((Node("call", "I", whole.args[1:], text=f"I({whole.args[1].text})"),),))

    def estimator(request: Request) -> ModelFit:
        mean, data = _mean(request, first), request.data
        parts = list(dict.fromkeys(data_parts(mean, first)))
        needs = outcome.amount_needs(request.outcome, data) | union(
            number_needs(part, data) for part in parts
        )
        sample = request.sample(needs)
        if sample.n < len(first):
            raise DataError(
                f"{len(first)} parameters cannot be estimated from {sample.n:.0f} rows. Use fewer."
            )
        for part in parts:  # imputations keep the first one's centres
            if (part, "part") not in sample.learnt:
                sample.learnt[part, "part"] = learn_number(part, sample)
        expression = Expression(mean, list(first), {part: sample.learnt[part, "part"] for part in parts})
        y = outcome.amount(request.outcome, sample)
        return NonlinearFit(sample, y, expression, np.array(list(first.values()))).minimised()

    return fit_model(estimator, stated, data, options)


def _checked(start: object) -> dict[str, float]:
    if not isinstance(start, Mapping) or not 0 < len(start) <= MOST_PARAMETERS:
        raise DataError(
            f'start= names the parameters (up to {MOST_PARAMETERS}), each with a first guess: start={{"a": 4, "b": 3}}.'
        )
    for name, value in start.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise DataError(f"start= gives {name} the value {value!r}. Give it a number.")
    return {str(name): float(value) for name, value in start.items()}


def _mean(request: Request, parameters: Mapping[str, float]) -> Node:
    """The right-hand side plus any offset, once every name in it is accounted for."""
    atoms, data = request.formula.atoms, request.data
    if len(atoms) != 1 or not atoms[0].calls("I") or request.formula.random:
        raise FormulaError(
            "A non-linear model has no terms to add or remove. Call og.nls with the new formula."
        )
    mean = atoms[0].args[0]
    names = list(dict.fromkeys(part.value for part in mean.walk() if part.kind == "name"))
    for name in names:
        if name not in parameters and name not in data:
            raise FormulaError(
                f"{name} is neither a column nor a parameter. If it is a parameter, give it a value in start=. "
                + suggestion(name, [*parameters, *data.columns])
            )
    if unused := [name for name in parameters if name not in names]:
        raise FormulaError(f"start= has {listed(unused)}, which the formula does not use. Remove it.")
    offset = request.offset()
    return (
        mean if offset is None else Node("sum", ("+",), (mean, offset), text=f"{mean.text} + {offset.text}")
    )
