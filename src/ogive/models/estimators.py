"""From a family's plan to the estimator that its formula calls for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from ogive.fitting.model_fit import ModelFit
from ogive.fitting.request import Request
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.formula.needs import Needs
from ogive.formula.terms import RandomTerm
from ogive.inference.sample import Sample
lazy from ogive.fitting.absorbed.plan import fit_absorbed
lazy from ogive.fitting.mixed.building import fit_mixed
lazy from ogive.fitting.smooth import SmoothFit


@dataclass(frozen=True)
class Plan:
    """The columns that a model reads, and its likelihood once the sample is known."""

    needs: Needs
    learn: Callable[[Sample], Likelihood]
    where: pl.Expr | None = None  # the rows that it is about, if not all
    fit: type[RowwiseFit] = RowwiseFit  # where the rows are independent
    spread: Sequence[RandomTerm] = ()  # the random terms of an ordered model's scale
    precision: bool = False  # its weights are inverse variances


@cache
def _smoothed(kind: type[RowwiseFit]) -> type[RowwiseFit]:
    """The fit with a penalty beneath what it adds. One that cannot have that is left to refuse the smooth."""
    if kind is RowwiseFit:
        return SmoothFit
    return type(kind.__name__, (kind, SmoothFit), {}) if kind.takes_penalty else kind


def fit_plan(request: Request, plan: Plan) -> ModelFit:
    if request.formula.random or plan.spread:
        return fit_mixed(request, plan.needs, plan.learn, plan.where, plan.spread, plan.precision)
    request.refuse_random_effects("This model")  # and their options
    if request.options.get("absorb"):
        return fit_absorbed(request, plan.needs, plan.learn, plan.where)
    sample = request.sample(plan.needs, where=plan.where)
    likelihood = plan.learn(sample)
    smooth = any(atom.calls("s") for equation in likelihood.equations for atom in equation.formula.atoms)
    return (_smoothed(plan.fit) if smooth else plan.fit)(sample, likelihood).solved()
