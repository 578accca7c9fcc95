"""Models of amounts that are censored, truncated, banded, often zero, or seen only for some."""

from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np
import polars as pl

from ogive.errors import DataError, FormulaError, check_choice
from ogive.families.glm import generalised_linear
from ogive.fitting import partial_outcome as partial
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.outcome import amount, event, event_needs
from ogive.fitting.predictors import Equation, ancillary
from ogive.fitting.request import Options, Request
from ogive.fitting.rowwise import Likelihood
from ogive.formula.needs import Needs, formula_needs, number_needs
from ogive.formula.terms import parse_formula
from ogive.inference.sample import Sample
from ogive.models.estimators import Plan, fit_plan
from ogive.models.model import Model, fit_model
from ogive.numerics.arrays import Mask
from ogive.numerics.jet import Jet
from ogive.variables.block import Columns
lazy from ogive.families.censored import Intervals, Selection, Tobit, TruncatedNormal
lazy from ogive.families.two_part import TwoPart
lazy from ogive.fitting.limited import LatentFit, SelectionFit, TobitFit, TwoPartFit

SIGMA = replace(
    ancillary("sigma", "Residual SD (sigma)", "log"),
    if_endless="the terms may fit it exactly, or its spread may be nothing like a normal curve's. Drop a term "
    "that determines it, or transform it, as by log().",
)


def _main(request: Request, unit: float, **more: Any) -> Equation:
    return Equation("main", request.formula, offset=request.offset(), unit=unit, **more)


def _fitted(request: Request, plan: Plan) -> ModelFit:
    request.refuse_random_effects("A model of a limited outcome")
    return fit_plan(request, replace(plan, needs=plan.needs | request.needs()))


def _limits(left: float | None, right: float | None) -> tuple[float, float]:
    for name, limit in (("left", left), ("right", right)):
        if limit is not None and (not isinstance(limit, Real) or np.isnan(float(limit))):
            raise DataError(
                f"{name}={limit!r} must be a number. For limits that vary from row to row use og.intreg."
            )
    low, high = -np.inf if left is None else float(left), np.inf if right is None else float(right)
    if low >= high:
        raise DataError(f"left={low:g} must be below right={high:g}.")
    if np.isinf([low, high]).all():
        raise DataError(
            "Give the outcome's limit, such as left=0 or right=100. With none, the model is og.regress."
        )
    return low, high


def tobit(
    formula: str,
    data: Any,
    *,
    left: float | None = None,
    right: float | None = None,
    **options: Unpack[Options],
) -> Model:
    """Regression of a normal outcome that is recorded as the limit wherever it lies beyond one.

    Coefficients are for the latent outcome. Margins are for the outcome as censored, or with `predict=` for
    `"conditional"` (its mean if not censored), `"uncensored"` (that probability) or `"latent"`.

    Args:
        formula: Such as `"hours ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        left: Values at or below it are censored. It is on the scale of the formula's left side.
        right: Values at or above it are censored.
        **options: See `Options`.
    """
    low, high = _limits(left, right)

    def estimator(request: Request) -> ModelFit:
        def learn(sample: Sample) -> Likelihood:
            y = partial.censored(amount(request.outcome, sample), low, high)
            below, above = partial.tally(sample, y, lambda y: y[0] == low, lambda y: y[0] == high)
            if below + above == sample.n:
                raise DataError(
                    f"{y.name} is censored in every row used. Check left= and right= against its range."
                )
            piles = [
                f"at {end:g} in {n:,.0f}" for n, end in ((below, low), (above, high)) if np.isfinite(end)
            ]
            spread = partial.centre_and_spread(sample, y)[1]
            equations = [_main(request, spread), SIGMA]
            return Likelihood(
                Tobit(spread, low, high),
                y,
                equations,
                [f"The outcome is censored {' and '.join(piles)} observations."],
            )

        return _fitted(request, Plan(number_needs(request.outcome, request.data), learn, fit=TobitFit))

    return fit_model(estimator, formula, data, options)


def truncreg(
    formula: str,
    data: Any,
    *,
    left: float | None = None,
    right: float | None = None,
    **options: Unpack[Options],
) -> Model:
    """Regression of a normal outcome in a sample that lacks everyone beyond a limit.

    Margins are for the whole population, or with `predict=` for `"conditional"` (the mean within the limits)
    or `"inside"` (the probability of lying within them).

    Args:
        formula: Such as `"income ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        left: Rows at or below it are left out. It is on the scale of the formula's left side.
        right: Rows at or above it are left out.
        **options: See `Options`.
    """
    low, high = _limits(left, right)
    bounds = [f"{word} {end:g}" for word, end in (("above", low), ("below", high)) if np.isfinite(end)]

    def estimator(request: Request) -> ModelFit:
        def learn(sample: Sample) -> Likelihood:
            y = replace(amount(request.outcome, sample), logged=False)
            spread = partial.centre_and_spread(sample, y)[1]
            note = f"Only rows with {y.name} {' and '.join(bounds)} are used."
            return Likelihood(TruncatedNormal(spread, low, high), y, [_main(request, spread), SIGMA], [note])

        needs = number_needs(request.outcome, request.data)
        inside = partial.within(request.outcome, needs, low, high)
        if not request.data.rows.blocks(needs.names).sum(lambda f: f.drop_nulls().filter(inside).height):
            raise DataError(
                f"{request.outcome.text} is never {' and '.join(bounds)}. Check left= and right=."
            )
        return _fitted(request, Plan(needs, learn, inside, fit=LatentFit))

    return fit_model(estimator, formula, data, options)


def intreg(formula: str, data: Any, **options: Unpack[Options]) -> Model:
    """Regression of a normal outcome that is known to lie in an interval, as income in bands is.

    Args:
        formula: Such as `"Interval(low, high) ~ educ + age"`. A missing end is open, equal ends are an exact
            value, and a row with neither end is left out.
        data: Data, whose design is used if it has one, or a frame.
        **options: See `Options`.
    """

    def estimator(request: Request) -> ModelFit:
        def learn(sample: Sample) -> Likelihood:
            y = partial.interval(request.outcome, sample)
            spread = partial.centre_and_spread(sample, y)[1]
            exact, below, above = partial.tally(
                sample, y, lambda y: y[1] == y[2], lambda y: np.isinf(y[1]), lambda y: np.isinf(y[2])
            )
            note = f"Of the intervals, {exact:,.0f} are points, {below:,.0f} open below and {above:,.0f} open above."
            return Likelihood(Intervals(spread), y, [_main(request, spread), SIGMA], [note])

        low, high = (number_needs(end, request.data) for end in partial.interval_ends(request.outcome))
        has = [
            pl.all_horizontal(True, *(pl.col(name).is_not_null() for name in end.names))
            for end in (low, high)
        ]
        return _fitted(request, Plan((low | high).if_present(), learn, has[0] | has[1], fit=LatentFit))

    return fit_model(estimator, formula, data, options)


def twopart(
    formula: str,
    data: Any,
    *,
    family: str = "gamma",
    link: str | None = None,
    hurdle: str | None = None,
    **options: Unpack[Options],
) -> Model:
    """A logit of any amount at all (equation `hurdle`), and a generalised linear model of the positive amounts.

    Margins are for the mean with its zeros, or with `predict=` for `"conditional"` (the mean if positive) or
    `"positive"` (that probability).

    Args:
        formula: Such as `"spending ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        family: Of the positive amounts: `"gamma"`, `"gaussian"` or `"inverse_gaussian"`.
        link: As in `glm`. By default `"log"`, or `"identity"` for `"gaussian"`.
        hurdle: A formula such as `"~ age"` for the logit. By default it has the same terms.
        **options: See `Options`. An offset is added to the amounts' predictor.
    """
    if family in ("poisson", "quasipoisson"):
        raise DataError('A two-part model of counts is a hurdle model: og.poisson(..., hurdle="~ x").')
    check_choice("family", family, ("gamma", "gaussian", "inverse_gaussian"))
    check_choice("link", link, (None, "log", "identity", "sqrt", "inverse", "inverse_square"))
    size = generalised_linear(family, link or ("identity" if family == "gaussian" else "log"))

    def estimator(request: Request) -> ModelFit:
        first = request.formula if hurdle is None else request.side("hurdle", hurdle)

        def learn(sample: Sample) -> Likelihood:
            y = amount(request.outcome, sample, 0.0)
            y = replace(y, logged=False, kinds={f"{y.name} = 0": lambda y: y[0] == 0})
            if (zeros := partial.tally(sample, y, *y.kinds.values())[0]) in (0, sample.n):
                raise DataError(
                    f"{y.name} is {'always' if zeros else 'never'} 0, and a two-part model needs both zeros and "
                    "positive amounts. For amounts that are all positive use og.glm."
                )
            mean, spread = partial.centre_and_spread(sample, y, lambda y: y[0] > 0)
            slope = size.link.mean(*Jet.variables([size.link.predictor(mean)])).gradient[0]
            equations = [
                _main(
                    request, spread / abs(slope), bears_on=lambda columns: 1.0 * (y.values(columns)[0] > 0)
                ),
                Equation("hurdle", first, main=False),
            ]
            note = f"The outcome is zero in {zeros:,.0f} observations."
            return Likelihood(TwoPart(size, spread**2 / size.variance_function(mean)), y, equations, [note])

        needs = number_needs(request.outcome, request.data) | formula_needs(first, request.data)
        return _fitted(request, Plan(needs, learn, fit=TwoPartFit))

    return fit_model(estimator, formula, data, options)


def heckman(formula: str, data: Any, *, select: str, **options: Unpack[Options]) -> Model:
    """Regression of an outcome that is seen only for those whom a probit selects, by maximum likelihood.

    Margins are for everyone, selected or not, or with `predict=` for `"conditional"` (the mean if selected)
    or `"selected"` (that probability).

    Args:
        formula: Such as `"log(wage) ~ educ + age"`. The outcome of the unselected is ignored.
        data: Data, whose design is used if it has one, or a frame.
        select: Such as `"worked ~ educ + age + children"`. With nothing before the `~`, those whose outcome
            is not missing are the selected. It should hold a variable that does not affect the outcome.
        **options: See `Options`. An offset is added to the outcome's equation.
    """
    if not isinstance(select, str) or "~" not in select:
        raise FormulaError(f'select={select!r} must be a formula, such as "worked ~ age + children".')
    node = parse_formula(select).outcome if select.partition("~")[0].strip() else None

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("A selection model")
        terms, own = (
            request.side("select", select[select.index("~") :]),
            number_needs(request.outcome, request.data),
        )
        flag = event_needs(node, request.data) if node else Needs()
        needs = own.if_present() | flag | request.needs() | formula_needs(terms, request.data)
        sample = request.sample(needs)
        chosen = event(node, sample) if node else None

        def known(columns: Columns) -> Mask:
            absent = [np.isnan(columns.numbers[k]) for k in own.numbers] + [
                columns.codes[k] < 0 for k in own.coded
            ]
            return np.asarray(~np.any(absent, axis=0))

        def seen(columns: Columns) -> Mask:
            return np.asarray(chosen.values(columns)[0] == 1) if chosen else known(columns)

        if sample.blocks.sum(lambda block: int(np.sum(seen(block.columns) & ~known(block.columns)))):
            read = own | flag
            levels = {name: sample.levels[name] for name in read.coded}
            complete = partial.rows_where(
                lambda columns: known(columns) | ~seen(columns), read.numbers, levels
            )
            sample = request.sample(needs, where=complete)
        y = partial.selected(request.outcome, sample, seen)
        if (count := partial.tally(sample, y, lambda y: y[1] == 1)[0]) in (0, sample.n):
            raise DataError(
                f"{y.name} is seen in {'every' if count else 'no'} row that has all the predictors, and a selection "
                "model needs rows of both kinds. Check select=, and leave out predictors that only one kind has."
            )
        spread = partial.centre_and_spread(sample, y, lambda y: y[1] == 1)[1]
        equations = [
            _main(request, spread, bears_on=lambda columns: y.values(columns)[1]),
            Equation("select", terms, main=False),
            ancillary("rho", "Correlation of the errors (rho)", "atanh"),
            SIGMA,
        ]
        notes = [
            f"The select equation is a probit{f' of {chosen.title}' if chosen else ''}, and {count:,.0f} are selected."
        ]
        if set(formula_needs(terms, request.data).names) <= set(request.needs().names):
            notes.append(
                "No variable affects selection alone, so rho rests wholly on the assumption of normality."
            )
        return SelectionFit(sample, Likelihood(Selection(spread), y, equations, notes)).solved()

    return fit_model(estimator, formula, data, options)
