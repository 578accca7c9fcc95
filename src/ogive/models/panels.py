"""Marginal models of clustered and panel data."""

from typing import Any, Unpack

from ogive.errors import DataError, check_choice
from ogive.families.glm import generalised_linear
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.request import Options, Request
from ogive.formula.needs import Needs
from ogive.inference.grouping import check_groups_nest
from ogive.models.model import Model, fit_model
from ogive.models.regression import glm_plan
lazy from ogive.fitting.gee.fit import GeeFit
lazy from ogive.fitting.gee.working import WORKING


def gee(
    formula: str,
    data: Any,
    *,
    group: str | None = None,
    time: str | None = None,
    family: str = "gaussian",
    link: str | None = None,
    corr: str = "exchangeable",
    trials: str | None = None,
    event: object = None,
    exposure: str | None = None,
    **options: Unpack[Options],
) -> Model:
    """Generalised estimating equations: a model of the population's mean for rows that come in groups.

    Errors are robust by default, so they hold even if the working correlation is wrong.

    Args:
        formula: Such as `"wheeze ~ smoke + age"`.
        data: Data, whose design is used if it has one, or a frame. Rows may be in any order.
        group: The column that names the person, household or school.
        time: The column that orders a group's rows. Each of its distinct values is a wave.
        family: As in `glm`.
        link: As in `glm`.
        corr: `"independence"`, `"exchangeable"`, or with `time` `"ar1"` or `"unstructured"`.
        trials: As in `logit`.
        event: As in `logit`.
        exposure: A column whose log is an offset.
        **options: See `Options`.
    """
    chosen = generalised_linear(family, link)
    check_choice("corr", corr, WORKING)
    if not isinstance(group, str) or not isinstance(time, str | None):
        raise DataError(
            'og.gee needs the names of the columns that place a row: group="person", time="wave".'
        )
    if WORKING[corr].timed and time is None:
        raise DataError(f'corr={corr!r} depends on the order of a group\'s rows. Name it: time="wave".')
    places = Needs(groups=(group, *filter(None, [time])))

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("A GEE")
        for variable in request.data.variables(places.groups):
            variable.check_codes()
        if time and corr == "ar1":
            _check_order(request, time)
        plan = glm_plan(request, chosen, trials=trials, event=event, exposure=exposure)
        sample = request.sample(plan.needs | places, together=[group])
        check_groups_nest(sample, group, request.options.get("cluster"))
        return GeeFit(sample, plan.learn(sample), group, time, corr).solved()

    return fit_model(estimator, formula, data, options)


def _check_order(request: Request, time: str) -> None:
    dtype = request.data.rows.schema[time]
    if not (dtype.is_numeric() or dtype.is_temporal() or request.data.variable(time).order):
        raise DataError(
            f'{time} is text, whose alphabetical order need not be that of time, and corr="ar1" depends on it. '
            f"Declare the order: data.order({time!r}, [...])."
        )
