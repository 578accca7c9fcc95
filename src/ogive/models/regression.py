"""Linear and generalised linear models."""

from dataclasses import replace
from typing import Any, Unpack

from ogive.errors import DataError, DesignError
from ogive.families.glm import Binomial, Gaussian, GeneralisedLinear, generalised_linear
from ogive.fitting import outcome
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Equation
from ogive.fitting.request import MixedOptions, PanelOptions, Request
from ogive.fitting.rowwise import Likelihood
from ogive.inference.sample import Sample
from ogive.models.estimators import Plan, fit_plan
from ogive.models.model import Model, fit_model
lazy from ogive.fitting.firth import FirthFit


def glm_plan(
    request: Request,
    family: GeneralisedLinear,
    *,
    trials: str | None = None,
    event: object = None,
    exposure: str | None = None,
) -> Plan:
    """One equation, for an amount or for an event."""
    node, data = request.outcome, request.data
    if not family.binary and (trials is not None or event is not None):
        raise DataError('trials= and event= are for a binary outcome. Use family="binomial".')

    def learn(sample: Sample) -> Likelihood:
        y = (
            outcome.event(node, sample, event, trials, shares=not family.has_likelihood)
            if family.binary
            else outcome.amount(node, sample, family.least, family.reaches_least)
        )
        return Likelihood(family, y, [Equation("main", request.formula, offset=request.offset(exposure))])

    left = (
        outcome.event_needs(node, data, event, trials) if family.binary else outcome.amount_needs(node, data)
    )
    return Plan(left | request.needs(exposure), learn)


def regress(
    formula: str, data: Any, *, precision: str | None = None, **options: Unpack[PanelOptions]
) -> Model:
    """Linear regression. An outcome with two labelled categories gives a linear probability model.

    Args:
        formula: Such as `"log(wage) ~ educ + age + I(age**2)"`.
        data: Data, whose design is used if it has one, or a frame.
        precision: A column of analytic weights, inversely proportional to each row's variance.
        **options: See `Options`, `MixedOptions` and `PanelOptions`.
    """

    def estimator(request: Request) -> ModelFit:
        if precision is None:
            return fit_plan(request, glm_plan(request, Gaussian(least_squares=True)))
        if request.data.design or request.options.get("weights"):
            raise DesignError(
                "precision= cannot go with sampling weights or a design, whose errors need no help."
            )
        request = replace(request, options=request.options | {"weights": precision})
        fit = fit_plan(request, replace(glm_plan(request, Gaussian(least_squares=True)), precision=True))
        usual = fit.usual_errors if request.options.get("cluster") else "model"
        return fit.changed(usual_errors=usual, precision_weights=True)

    return fit_model(estimator, formula, data, options, PanelOptions)


def _binary(
    link: str, formula: str, data: Any, trials: str | None, firth: bool, event: object, options: MixedOptions
) -> Model:
    def estimator(request: Request) -> ModelFit:
        plan = glm_plan(request, Binomial(link), trials=trials, event=event)
        if not firth:
            return fit_plan(request, plan)
        request.refuse_random_effects("A model with firth=True")
        sample = request.sample(plan.needs)
        return FirthFit(sample, plan.learn(sample)).solved()

    return fit_model(estimator, formula, data, options, MixedOptions)


def logit(
    formula: str,
    data: Any,
    *,
    trials: str | None = None,
    firth: bool = False,
    event: object = None,
    **options: Unpack[MixedOptions],
) -> Model:
    """Logistic regression.

    Args:
        formula: Such as `"voted ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        trials: A column of the number of trials, when the outcome counts successes.
        firth: Use Firth's penalty, which gives finite estimates under separation.
        event: The category that is modelled. By default 1 or true; of two categories the one called yes,
            else the later.
        **options: See `Options` and `MixedOptions`.
    """
    return _binary("logit", formula, data, trials, firth, event, options)


def probit(
    formula: str,
    data: Any,
    *,
    trials: str | None = None,
    firth: bool = False,
    event: object = None,
    **options: Unpack[MixedOptions],
) -> Model:
    """Probit regression. Its options are those of `logit`."""
    return _binary("probit", formula, data, trials, firth, event, options)


def cloglog(
    formula: str,
    data: Any,
    *,
    trials: str | None = None,
    firth: bool = False,
    event: object = None,
    **options: Unpack[MixedOptions],
) -> Model:
    """Complementary log-log regression: proportional hazards in discrete time. Its options are those of `logit`."""
    return _binary("cloglog", formula, data, trials, firth, event, options)


def glm(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    trials: str | None = None,
    event: object = None,
    exposure: str | None = None,
    **options: Unpack[PanelOptions],
) -> Model:
    """A generalised linear model.

    Args:
        formula: Such as `"spending ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        family: `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"inverse_gaussian"`, `"quasipoisson"`,
            or `"quasibinomial"`, which also takes proportions.
        link: `"identity"`, `"log"`, `"logit"`, `"probit"`, `"cloglog"`, `"loglog"`, `"inverse"`,
            `"inverse_square"` or `"sqrt"`. By default the family's canonical link.
        trials: As in `logit`.
        event: As in `logit`.
        exposure: A column whose log is an offset.
        **options: See `Options`, `MixedOptions` and `PanelOptions`.
    """
    chosen = generalised_linear(family, link)

    def estimator(request: Request) -> ModelFit:
        return fit_plan(request, glm_plan(request, chosen, trials=trials, event=event, exposure=exposure))

    return fit_model(estimator, formula, data, options, PanelOptions)
