"""From a family's plan to the estimator that its formula calls for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.mixed.building import fit_mixed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.request import Request
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.formula.needs import Needs
from ogive.formula.terms import RandomTerm
from ogive.inference.sample import Sample


@dataclass(frozen=True)
class Plan:
    """The columns that a model reads, and its likelihood once the sample is known."""

    needs: Needs
    learn: Callable[[Sample], Likelihood]
    where: pl.Expr | None = None  # the rows that it is about, if not all
    fit: type[RowwiseFit] = RowwiseFit  # where the rows are independent and nothing is penalised
    spread: Sequence[RandomTerm] = ()  # the random terms of an ordered model's scale
    precision: bool = False  # its weights are inverse variances


def fit_plan(request: Request, plan: Plan) -> ModelFit:
    if request.formula.random or plan.spread:
        return fit_mixed(request, plan.needs, plan.learn, plan.where, plan.spread, plan.precision)
    if request.options.get("absorb"):
        raise UnsupportedError("absorb= is not available for this model.")
    request.refuse_random_effects("This model")
    sample = request.sample(plan.needs, where=plan.where)
    return plan.fit(sample, plan.learn(sample)).solved()
