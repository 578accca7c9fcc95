"""Models of matched sets and of choices."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from ogive.errors import DataError
from ogive.fitting import outcome
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Equation
from ogive.fitting.request import Options, Request
from ogive.formula.needs import Needs
from ogive.models.model import Model, fit_model
lazy from ogive.fitting.choices.matched import MatchedFit
lazy from ogive.fitting.choices.nested import NestedFit
lazy from ogive.fitting.choices.sets import varying_sample


def clogit(
    formula: str,
    data: Any,
    *,
    group: str | None = None,
    alternative: str | None = None,
    nests: Mapping[str, Sequence[object]] | None = None,
    event: object = None,
    **options: Unpack[Options],
) -> Model:
    """Conditional logistic regression: for matched sets, for fixed effects in a panel, and for choices.

    Rows are compared only within their set, so sets whose outcome never varies are left out, and a term that
    never varies within a set has no estimate. Weights and frequencies belong to whole sets.

    Args:
        formula: Such as `"chosen ~ mode + cost"`. No constants are added: the alternatives' are their factor's.
        data: Data, whose design is used if it has one, or a frame. A choice has a row for each alternative.
        group: The column that is the same for the rows of one set.
        alternative: The column that names each row's alternative.
        nests: The alternatives that are close substitutes: `{"public": ["train", "bus"], "other": [...]}`.
        event: As in `logit`.
        **options: See `Options`.
    """
    if not isinstance(group, str):
        raise DataError(
            'clogit needs the column that is the same for the rows of one set, as in group="person".'
        )
    if nests is not None and not (isinstance(nests, Mapping) and isinstance(alternative, str)):
        raise DataError(
            'A nested logit needs the column of alternatives and the nests of its categories: alternative="mode", '
            'nests={"public": ["train", "bus"], "other": ["air", "car"]}.'
        )

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("clogit")
        for variable in request.data.variables([group, *filter(None, [alternative])]):
            variable.check_codes()
        left = outcome.event_needs(request.outcome, request.data, event)
        needs = left | request.needs() | Needs(groups=(alternative,) if alternative else ())
        sample, dropped = varying_sample(request, needs, group, event)
        equation = Equation("main", request.formula, "floating", request.offset())
        fit = MatchedFit(sample, outcome.event(request.outcome, sample, event), [equation], group, left)
        left_out = f" The outcome never varies in {dropped:,} more, which are left out." * bool(dropped)
        fit.notes = [f"Rows are compared within groups of {request.data.variable(group).title}.{left_out}"]
        fit = fit.solved()
        return (
            NestedFit(fit, alternative, nests).solved(fit.params)
            if nests is not None and alternative
            else fit
        )

    return fit_model(estimator, formula, data, options)
