"""The tables of a KHB decomposition."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError, UnsupportedError, listed
from ogive.fitting.model_fit import ModelFit
from ogive.formula.needs import Needs
from ogive.inference.estimates import Estimates, numbers
from ogive.inference.fit import Quantity, stacked
from ogive.inference.inferred import Inferred
from ogive.numerics.arrays import Vector
from ogive.post.analysed import Analysed, estimates, names, term_labels
from ogive.post.averages import Layout, average, under
from ogive.post.margins import effect_cells
from ogive.post.settings import Groups, check_covariate, is_dummy
from ogive.tables.table import Table
lazy from ogive.post.mediation import Decomposition


def khb(
    model: Analysed,
    key: str | Sequence[str],
    mediators: str | Sequence[str] | Mapping[str, str | Sequence[str]],
    *,
    ape: bool = False,
    unconditional: bool = True,
    level: float = 0.95,
    **options: Any,
) -> Estimates:
    """Split a variable's total effect into its direct part and the part that passes through mediators.

    The three are on one scale, which coefficients of nested non-linear models are not. `.summary` has the
    confounding ratio and percentage, `.components` each mediator's share, and `.plot()` draws the paths.

    Args:
        key: The variable whose effect is decomposed.
        mediators: Variables of this model. `{name: [...]}` sets several decompositions side by side; in each,
            the model's other variables are controls.
        ape: Decompose average partial effects, and not coefficients.
        unconditional: `False` gives Stata's errors, which take the mediators' residuals as fixed.
        level: Of the intervals.
        **options: For `ape=True`: `predict=`, and the model's own.
    """
    analysis, fit, keys = model.analysis, model.analysis.fit, names(key)
    fit.check_effects()
    sets = (
        {k: names(v) for k, v in mediators.items()}
        if isinstance(mediators, Mapping)
        else {"": names(mediators)}
    )
    if not keys or not sets or not all(sets.values()) or (options and not ape):
        raise DataError(
            'khb() takes a key variable and its mediators: m.khb("class", mediators=["education"]).'
        )
    every = list(dict.fromkeys(name for each in sets.values() for name in each))
    if absent := [
        name for name in every if name in fit.sample.data.rows.schema and name not in fit.variables
    ]:
        raise DataError(
            f"khb starts from the full model, which lacks {listed(absent)}. Add the mediators first: "
            f"m.update({'+ ' + ' + '.join(absent)!r}).khb(...)."
        )
    for name in (*keys, *every):
        check_covariate(fit, name, Needs(fit.covariates.numbers, fit.covariates.factors))
    cells, labels = effect_cells(fit, keys) if ape else ([], term_labels(model))

    def decompositions(fit: ModelFit) -> dict[str, Decomposition]:
        def classical(each: Sequence[str]) -> bool:
            return not any(name in fit.covariates.factors or is_dummy(fit, name) for name in each)

        return {
            k: Decomposition.of(fit, keys, each, unconditional, classical(each)) for k, each in sets.items()
        }

    def estimate(part: Callable[[str, Decomposition], Quantity]) -> Inferred:
        def tool(fit: ModelFit) -> Quantity:
            parts = {name: part(name, one) for name, one in decompositions(fit).items()}
            return stacked(parts, "decomposition") if isinstance(mediators, Mapping) else parts[""]

        return analysis.estimate(tool)

    inferred = estimate(lambda _, one: one.partial_effects(cells, options) if ape else one.coefficients())
    wanted = {name for term in fit.terms if set(keys) & set(term.variables) for name in term.labels}
    terms = {name: label for name, label in labels.items() if ape or name in wanted}
    titles = {name: fit.sample.data.variable(name).title for name in (*keys, *every)}
    variables = {**titles, "key": ", ".join(titles[name] for name in keys), "outcome": fit.outcome_title}

    def table(found: Inferred, title: str, headings: Mapping[str, str], **more: Any) -> Estimates:
        return estimates(
            model, found, title, level=level, headings=headings, terms=terms, variables=variables, **more
        )

    def naive(one: Decomposition) -> Vector:
        try:
            without = one.without_mediators()
        except UnsupportedError:
            return np.full(len(inferred.values) // (3 * len(sets)), np.nan)
        if not ape:
            result: Vector = np.vstack([paths.full for paths in one.paths]) @ without.params
            return result
        response, groups = without.response(**options), Groups.of(without, ())
        layout = Layout.of(cells, response, groups)
        found: Vector = (
            layout.L @ average(without, response, under(response, layout.settings), groups, False).values
        )
        return found

    each = [np.concatenate([naive(one) for one in decompositions(m.fit).values()]) for m in analysis.members]
    parts: dict[str, Table] = {
        "summary": _summary(inferred, np.mean(each, axis=0), table),
        "components": table(
            estimate(lambda name, one: one.components(sets[name])),
            "Each mediator's share of the difference",
            {"estimate": fit.wording.coefficient},
            shown=["estimate", "std_error", "p_value"],
            notes=["These are shares of the difference in coefficients, not in average effects."] * ape,
        ),
    }
    if isinstance(mediators, Mapping):
        parts = {name: replace(part, across="decomposition") for name, part in parts.items()}
    through = "; ".join(f"{k}{': ' * bool(k)}{', '.join(titles[n] for n in v)}" for k, v in sets.items())
    return table(
        inferred,
        f"KHB decomposition of the effect of {variables['key']} on {fit.outcome_title}",
        {"estimate": "Average effect" if ape else fit.wording.coefficient},
        notes=[
            "Reduced is the total effect, full the direct effect, and difference the indirect effect.",
            f"Mediators: {through}.",
        ],
        parts=parts,
        across="decomposition" if isinstance(mediators, Mapping) else "effect",
        shown=["estimate", "std_error", "p_value"],
        picture="paths",
    )


def _summary(inferred: Inferred, naive: Vector, table: Callable[..., Estimates]) -> Table:
    reduced, full, difference = inferred.values.reshape(-1, 3).T
    keys = {name: list(column[::3]) for name, column in inferred.keys.items() if name != "effect"}
    jacobian, rows = np.zeros((len(full), len(inferred.values))), np.arange(len(full))
    with np.errstate(all="ignore"):
        # In terms of the full effect and the difference, whose errors are right under either method.
        jacobian[rows, 3 * rows + 1], jacobian[rows, 3 * rows + 2] = (
            -difference / reduced**2,
            full / reduced**2,
        )
        percentage = inferred.transformed(keys, 100 * difference / reduced, 100 * jacobian)
        columns = numbers("confounding_ratio", reduced / full), numbers("rescale_factor", reduced / naive)
    summary = table(
        percentage,
        "Confounding and rescaling",
        {"std_error": "SE of percentage"},
        notes=[
            "The ratio is the reduced effect over the full. The percentage is the difference as a share of the "
            "reduced effect. The rescaling factor is the reduced effect over that of a model without the mediators."
        ],
        shown=["confounding_ratio", "confounding_percentage", "conf_low", "conf_high", "rescale_factor"],
    )
    return replace(
        summary, frame=summary.frame.with_columns(*columns, confounding_percentage=pl.col("estimate"))
    ).format(digits={"conf_low": 1, "conf_high": 1})
