"""Adjusted predictions and marginal effects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.errors import DataError, UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.formula.needs import Needs
from ogive.inference.estimates import Estimates
from ogive.inference.fit import Quantity
from ogive.inference.inferred import Inferred
from ogive.post.analysed import Analysed, estimates, names
from ogive.post.averages import Cell, Layout, at_means, average, under
from ogive.post.settings import Groups, Setting, at_category, check_covariate, grid, is_dummy
from ogive.tables.labels import TermLabel
from ogive.tables.prose import within_sentence

_UNCONDITIONAL = "Errors allow for the sampling of the covariates."
_AT_MEANS = "Other variables are held at their means, or at their proportions if categorical."


def is_unconditional(model: Analysed, unconditional: bool | None, means: bool = False) -> bool:
    model.analysis.fit.check_effects()
    if means and unconditional:
        raise UnsupportedError(
            "means=True holds the covariates fixed, so it cannot go with unconditional=True."
        )
    return bool(model.analysis.fit.sample.design) and not means if unconditional is None else unconditional


def _estimate(
    model: Analysed,
    cells: Sequence[Sequence[Cell]],
    over: Sequence[str],
    means: bool,
    unconditional: bool,
    options: Mapping[str, Any],
) -> Inferred:
    """`cells` has a list for each of the distinct fits."""
    analysis = model.analysis
    for name in over:
        if name in cells[0][0].keys:
            raise DataError(f"{name} is both set to values and in over=. Use it in one of the two.")
    plans = {}
    for fit, own in zip(analysis.distinct, cells):
        groups = Groups.of(fit, over)
        plans[id(fit.sample.learnt)] = groups, Layout.of(own, fit.response(**options), groups)

    def tool(fit: ModelFit) -> Quantity:
        (groups, layout), response = plans[id(fit.sample.learnt)], fit.response(**options)
        if [len(fit.sample.levels[name]) for name in over] != groups.sizes:
            raise DataError(
                f"A category of {', '.join(over)} is absent from some imputations. Merge the rarest."
            )
        rows = under(response, layout.settings)
        found = (
            at_means(fit, response, rows, groups)
            if means
            else average(fit, response, rows, groups, unconditional)
        )
        return found.combined(layout.keys, layout.L)

    return analysis.estimate(tool, Needs(groups=tuple(over)))


def _headings(fit: ModelFit, keys: Mapping[str, Any], variables: Sequence[str]) -> dict[str, str]:
    return {name: fit.sample.data.variable(name).title for name in keys if name in variables}


def margins(
    model: Analysed,
    *factors: str,
    at: Mapping[str, Any] | None = None,
    means: bool = False,
    over: str | Sequence[str] | None = None,
    scale: str = "response",
    predict: str | None = None,
    unconditional: bool | None = None,
    level: float = 0.95,
    **options: Any,
) -> Estimates:
    """Adjusted predictions: the average prediction if everyone had each of some values.

    Args:
        *factors: Variables that are set to each of their categories.
        at: Variables that are set to given values: `{"age": range(20, 81, 10)}`.
        means: Put the other variables at their means, and do not average over their values.
        over: Variables within whose groups the averages are taken. They need not be in the model.
        scale: `"link"` gives the linear predictor.
        predict: The quantity, where the model has several.
        unconditional: Allow for the sampling of the covariates. It is the default under a design.
        level: Of the intervals.
        **options: The model's own, such as `time=` for survival.
    """
    fit, options = model.analysis.fit, {"predict": predict, "scale": scale, **options}
    unconditional = is_unconditional(model, unconditional, means)
    cells = [[Cell(*cell) for cell in grid(each, factors, at)] for each in model.analysis.distinct]
    inferred = _estimate(model, cells, names(over), means, unconditional, options)
    headings = _headings(fit, inferred.keys, [*cells[0][0].keys, *names(over)])
    return estimates(
        model,
        inferred,
        f"Adjusted predictions{' at the means' * means}: {fit.outcome_title}",
        level=level,
        headings={**headings, "estimate": fit.response(**options).heading},
        notes=[_AT_MEANS] * means + [_UNCONDITIONAL] * unconditional,
        shown=["estimate", "std_error", "conf_low", "conf_high"],
        across="outcome" if "outcome" in inferred.keys and len(inferred.keys) > 1 else None,
        picture="margins",
    )


def effect_cells(
    fit: ModelFit,
    variables: Sequence[str],
    at: Mapping[str, Any] | None = None,
    change: float | str | None = None,
) -> tuple[list[Cell], dict[str, TermLabel]]:
    """What each effect compares, and its label."""
    if not (change in (None, "sd") or (isinstance(change, int | float) and np.isfinite(change))):
        raise DataError(f'change={change!r} must be a number of units, or "sd".')
    change = fit.usual_change if change is None else change
    covariates, contrasts, labels = fit.covariates, [], {}
    for name in variables or fit.variables:
        check_covariate(fit, name, Needs(covariates.numbers, covariates.factors))
        title = fit.sample.data.variable(name).title
        if name in covariates.factors:
            factor = fit.factor(name)
            for i, category in enumerate(factor.levels.names):
                labels[term := f"{name}[{category}]"] = TermLabel(category, title, i == factor.reference)
                if i != factor.reference:
                    contrasts.append(
                        Cell({"term": term}, *(at_category(fit, name, k) for k in (i, factor.reference)))
                    )
            continue
        if is_dummy(fit, name):
            settings: Sequence[Setting] = [Setting(numbers=((name, value),)) for value in (1.0, 0.0)]
        elif change is None:
            settings = [Setting(slope=name)]
        else:
            step = _sd(fit, name) if change == "sd" else float(change)
            settings, title = [Setting(shift=(name, step)), Setting()], f"{title}, {step:+.4g}"
        labels[name] = TermLabel(title)
        contrasts.append(Cell({"term": name}, *settings))
    if not contrasts:
        raise UnsupportedError(
            "The model has no variables that vary, so there are no effects. Use margins()."
        )
    cells = [
        Cell({**c.keys, **keys}, place + c.setting, None if c.less is None else place + c.less)
        for c in contrasts
        for keys, place in grid(fit, (), at)
    ]
    return cells, labels


def _sd(fit: ModelFit, name: str) -> float:
    return fit.sample.sd(lambda block: block.columns.numbers[name])


def effects(
    model: Analysed,
    *variables: str,
    at: Mapping[str, Any] | None = None,
    means: bool = False,
    over: str | Sequence[str] | None = None,
    change: float | str | None = None,
    scale: str = "response",
    predict: str | None = None,
    unconditional: bool | None = None,
    level: float = 0.95,
    **options: Any,
) -> Estimates:
    """Marginal effects: a derivative for a number, and a discrete change for a factor or a 0/1 number.

    A variable is followed through every term and equation that holds it.

    Args:
        *variables: By default every variable in the model.
        at: Variables that are set to given values first.
        means: Take the effects at the means of the variables, and do not average them.
        over: Variables within whose groups the averages are taken.
        change: For a number, the effect of so many more units, or with `"sd"` of one standard deviation.
        scale: `"link"` gives effects on the linear predictor.
        predict: The quantity, where the model has several.
        unconditional: Allow for the sampling of the covariates. It is the default under a design.
        level: Of the intervals.
        **options: The model's own, such as `time=` for survival.
    """
    fit, options = model.analysis.fit, {"predict": predict, "scale": scale, **options}
    unconditional = is_unconditional(model, unconditional, means)
    planned = [effect_cells(each, variables, at, change) for each in model.analysis.distinct]
    inferred = _estimate(model, [cells for cells, _ in planned], names(over), means, unconditional, options)
    what = fit.response(**options).heading
    return estimates(
        model,
        inferred,
        f"{'Marginal effects at the means' if means else 'Average marginal effects'}: {fit.outcome_title}",
        level=level,
        headings={**_headings(fit, inferred.keys, [*(at or ()), *names(over)]), "estimate": "Effect"},
        terms={name: label for _, labels in planned for name, label in labels.items()},
        notes=[f"Effects are changes in the {within_sentence(what)}."]
        + [_AT_MEANS] * means
        + [_UNCONDITIONAL] * unconditional,
        across=next((key for key in ("model", "outcome") if key in inferred.keys), None),
    )
