"""Models of the time until an event."""

from collections.abc import Sequence
from typing import Any, Unpack

from ogive.errors import check_choice
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Equation, ancillary
from ogive.fitting.request import Options, Request
from ogive.fitting.rowwise import Likelihood
from ogive.formula.needs import Needs
from ogive.models.model import Model, fit_model
from ogive.post.analysed import names
lazy from ogive.families.durations import DISTRIBUTIONS
lazy from ogive.fitting.durations.cox import CoxFit
lazy from ogive.fitting.durations.parametric import ParametricFit
lazy from ogive.fitting.durations.spells import STOP, spell_needs, spells


def cox(
    formula: str,
    data: Any,
    *,
    ties: str = "efron",
    strata: str | Sequence[str] | None = None,
    event: object = None,
    **options: Unpack[Options],
) -> Model:
    """Cox's regression: the terms multiply a baseline hazard, whose shape is left free.

    Args:
        formula: Such as `"Surv(weeks, arrested) ~ aid + age"`. With `Surv(start, stop, event)` a row is at risk
            after `start` and up to `stop`, which allows late entry and covariates that change.
        data: Data, whose design is used if it has one, or a frame.
        ties: `"efron"` or `"breslow"`, for events at the same time.
        strata: Columns each combination of whose categories has a baseline of its own.
        event: The code or category that is the event; all others are censored. By default 1, true or yes.
        **options: See `Options`.
    """
    check_choice("ties", ties, ("efron", "breslow"))
    layers = list(dict.fromkeys(names(strata)))

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("A Cox model")
        for variable in request.data.variables(layers):
            variable.check_codes()
        left = spell_needs(request.outcome, request.data, event)
        sample = request.sample(left | request.needs() | Needs(groups=tuple(layers)))
        equation = Equation("main", request.formula, "floating", request.offset())
        return CoxFit(sample, spells(request.outcome, sample, event), equation, ties, layers).solved()

    return fit_model(estimator, formula, data, options)


def survreg(
    formula: str, data: Any, *, dist: str = "weibull", event: object = None, **options: Unpack[Options]
) -> Model:
    """A parametric model of durations.

    `predict=` is `"median"` (the default), `"mean"`, or with `time=` `"survival"` (then the default) or `"hazard"`.

    Args:
        formula: As in `cox`.
        data: Data, whose design is used if it has one, or a frame.
        dist: `"weibull"`, `"exponential"`, `"lognormal"` or `"loglogistic"`, whose coefficients are effects on
            log time; or `"gompertz"`, whose coefficients are effects on the log hazard.
        event: As in `cox`.
        **options: See `Options`.
    """
    check_choice("dist", dist, DISTRIBUTIONS)

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("survreg")
        sample = request.sample(spell_needs(request.outcome, request.data, event) | request.needs())
        outcome = spells(request.outcome, sample, event, positive=True)
        unit = sample.learnt.setdefault("duration", sample.mean(lambda b: outcome.values(b.columns)[STOP]))
        family = DISTRIBUTIONS[dist](unit)
        equations = [Equation("main", request.formula, offset=request.offset())]
        equations += [ancillary(*family.ancillary)] if family.ancillary else []
        return ParametricFit(sample, Likelihood(family, outcome, equations)).solved()

    return fit_model(estimator, formula, data, options)
