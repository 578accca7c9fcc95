"""The coefficients, and other views of them."""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive.errors import FormulaError, UnsupportedError, check_choice, suggestion
from ogive.fitting.model_fit import ModelFit, Term
from ogive.fitting.predictors import ANCILLARY, mean_gram
from ogive.inference.estimates import Estimates, numbers
from ogive.inference.fit import Quantity
from ogive.inference.hypotheses import squeezed
from ogive.inference.inferred import Inferred
from ogive.post.analysed import Analysed, estimates, term_labels
from ogive.post.multilevel import variance_components
from ogive.tables.labels import Labels
from ogive.tables.table import Table
lazy from ogive.post.smooths import smooths  # its tests are built on this module


def coefficients(fit: ModelFit) -> Quantity:
    return fit.coefficients()


def positions(fit: ModelFit) -> dict[Term, range]:
    """Where each term's coefficients stand."""
    ends = np.cumsum([len(term.coefficients) for term in fit.terms])
    return {term: range(end - len(term.coefficients), end) for term, end in zip(fit.terms, ends)}


def printable(inferred: Inferred, fit: ModelFit) -> Inferred:
    """Without the coefficients of smooths' bases."""
    if not (hidden := {name for term in fit.terms if term.smooth for name in term.labels}):
        return inferred
    return inferred.take([name not in hidden for name in inferred.keys["term"]])


def _smooths(model: Analysed) -> dict[str, Table]:
    return {"smooths": smooths(model)} if model.analysis.fit.smooths else {}


def _across(inferred: Inferred, fit: ModelFit) -> str | None:
    """Equations for the categories of an outcome stand side by side."""
    if "model" in inferred.keys:
        return "model"
    equations = {term.equation for term in fit.terms if term.main}
    return "equation" if len(equations) > 1 and "main" not in equations else None


def coef(
    model: Analysed, exp: bool = False, standardize: str | None = None, *, level: float = 0.95
) -> Estimates:
    """The coefficients, with their errors, tests and intervals.

    Args:
        exp: Give exp(b): odds, rate or hazard ratios. The test is still that b is zero.
        standardize: `"x"` gives the change for one standard deviation of each column, `"y"` gives it in
            standard deviations of the outcome (the latent one in binary and ordered models), `"xy"` both.
        level: Of the intervals.
    """
    check_choice("standardize", standardize, (None, "x", "y", "xy"))
    fit = model.analysis.fit
    inferred = model.analysis.estimate(
        coefficients if standardize is None else lambda fit: _standardized(fit, standardize)
    )
    for each in model.analysis.distinct:
        inferred = printable(inferred, each)
    heading = fit.wording.ratio if exp else fit.wording.coefficient
    notes = []
    if standardize:
        heading = f"{heading}, {standardize}-standardised"
        notes = ["Standard deviations are taken as fixed, and those of dummy variables are used too."]
    if exp and len({term.equation for term in fit.terms} - {ANCILLARY}) > 1 and not _across(inferred, fit):
        notes.append("Every equation's coefficients are exponentiated: in a logit they are odds ratios.")
    shown = _exponentiated(inferred) if exp else inferred
    table = estimates(
        model,
        shown,
        fit.title,
        level=level,
        headings={"estimate": heading},
        notes=notes,
        across=_across(inferred, fit),
        picture="ratios" if exp else "coefficients",
        parts=({"variance_components": variance_components(model, level=level)} if fit.random else {})
        | ({} if "model" in inferred.keys else _smooths(model)),
    )
    if not exp:
        return table
    tests = Estimates.of(inferred).frame.select("statistic", "p_value")
    return replace(table, frame=table.frame.with_columns(tests))


def _exponentiated(inferred: Inferred) -> Inferred:
    ratio = np.array([equation != ANCILLARY for equation in inferred.keys["equation"]])
    with np.errstate(over="ignore"):
        values = np.where(ratio, np.exp(inferred.values), inferred.values)
    changed = inferred.transformed(inferred.keys, values, np.diag(np.where(ratio, values, 1.0)))
    scales = ["log" if r else s for r, s in zip(ratio, inferred.scales or ["identity"] * len(ratio))]
    return replace(changed, scales=scales)


def _standardized(fit: ModelFit, kind: str) -> Quantity:
    spread: dict[tuple[str, str], float] = {}
    for predictor in fit.predictors if "x" in kind else ():
        gram, E, n = mean_gram(predictor.coding, fit.sample), predictor.coding.E, fit.sample.n
        variances = np.einsum("ij,ij->j", E[1:], (gram - np.outer(gram[0], gram[0]))[1:, 1:] @ E[1:])
        sds = np.sqrt(np.maximum(variances, 0) * n / (n - 1))
        spread |= {(predictor.equation.name, name): sd for name, sd in zip(predictor.coding.names, sds)}
    quantity = fit.coefficients()
    rows = [
        i for t, at in positions(fit).items() if t.role == "slope" and (t.main or kind == "x") for i in at
    ]
    keys = {name: [column[i] for i in rows] for name, column in quantity.keys.items()}
    pairs = list(zip(keys["equation"], keys["term"]))
    if "x" in kind and not set(pairs) <= set(spread):
        raise UnsupportedError("These parameters do not multiply columns, so none has a standard deviation.")
    by = np.array([spread.get(pair, 1.0) for pair in pairs]) / (fit.outcome_sd() if "y" in kind else 1.0)
    return Quantity(
        keys, quantity.values[rows] * by, quantity.jacobian[rows] * by[:, None], always_estimable=True
    )


def combine(model: Analysed, *expressions: str, level: float = 0.95) -> Estimates:
    """Any functions of the coefficients, by the delta method: ``"-age / (2 * `I(age**2)`)"``."""
    return coef(model).combine(*expressions, level=level)


def check_has_terms(fit: ModelFit, name: str) -> None:
    if name in fit.variables and not any(name in (term.name, *term.variables) for term in fit.terms):
        raise UnsupportedError(
            f"{name} has no coefficients of its own in this model ({fit.wording.model}). Work with its "
            f"predictions: effects({name!r}).test(), or margins({name!r}).pairwise()."
        )


def _by_category(fit: ModelFit, factor: str) -> Quantity:
    """A factor's coefficients, with a zero for its reference."""
    check_has_terms(fit, factor)
    factors = [term for term in fit.terms if term.categories is not None]
    terms = [term for term in factors if squeezed(term.name) == squeezed(str(factor))]
    if not terms:
        raise FormulaError(
            f"{factor!r} is not a factor with a main effect in this model. "
            f"{suggestion(factor, [term.name for term in factors])} For a number write C({factor}) in the formula."
        )
    quantity, where = fit.coefficients(), positions(fit)
    values, jacobian = np.r_[quantity.values, 0.0], np.r_[quantity.jacobian, np.zeros((1, len(fit.params)))]
    rows, keys = [], dict[str, list[str]](equation=[], level=[])
    for term in terms:
        own = iter(where[term])
        rows += [-1 if label.reference else next(own) for label in term.labels.values()]
        keys["equation"] += [term.equation] * len(term.labels)
        keys["level"] += term.categories or ()
    if len(terms) == 1:
        del keys["equation"]
    return Quantity(keys, values[rows], jacobian[rows], always_estimable=True)


def _categories(model: Analysed, factor: str) -> Estimates:
    fit = model.analysis.fit
    inferred = model.analysis.estimate(lambda fit: _by_category(fit, factor))
    term = next(term for term in fit.terms if squeezed(term.name) == squeezed(factor))
    crossed = any(term.name in other.variables and len(other.variables) > 1 for other in fit.terms)
    note = f"{term.title} is in an interaction: these hold where the other terms are at their reference or 0."
    headings = {"estimate": fit.wording.coefficient, "level": term.title}
    return estimates(model, inferred, fit.title, headings=headings, notes=[note] * crossed)


def pairwise(model: Analysed, factor: str, adjust: str | None = None, *, level: float = 0.95) -> Estimates:
    """Every contrast of a factor's coefficients. `adjust` is "bonferroni", "sidak" or "holm"."""
    return _categories(model, factor).pairwise(adjust, level=level)


def quasi_variances(
    model: Analysed, factor: str, interval: str = "conventional", *, level: float = 0.95
) -> Estimates:
    """A standard error for each category, the reference too, from which that of any contrast follows.

    Args:
        factor: The variable.
        interval: `"overlap"` scales the intervals so that their overlap is a test at 1 - level.
        level: Of the intervals.
    """
    return _categories(model, factor).quasi_variances(interval, level)


def divide_by_four(model: Analysed, *, level: float = 0.95) -> Estimates:
    """Log odds over 4: the most that a unit of each term can change the probability (Gelman and Hill 2007)."""
    fit = model.analysis.fit
    if not fit.log_odds:
        raise UnsupportedError(
            f"Dividing by four bounds the effect of log odds, which {fit.wording.model} does not give. Use effects()."
        )
    inferred = model.analysis.estimate(coefficients)
    slopes = inferred.take(
        [i for t, at in positions(fit).items() if t.role == "slope" and t.main and not t.smooth for i in at]
    )
    return estimates(
        model,
        slopes.combined(slopes.keys, np.eye(len(slopes.values)) / 4),
        fit.title,
        level=level,
        headings={"estimate": "Log odds / 4"},
        terms={k: v for k, v in term_labels(model).items() if k != "Intercept"},
        notes=["Log odds divided by 4 are upper bounds on the change in probability."],
        across=_across(slopes, fit),
    )


def odds_table() -> Table:
    """Log odds, odds and probabilities side by side."""
    p = np.array([0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99])
    columns = {"log_odds": np.log(p / (1 - p)), "odds": p / (1 - p), "probability": p}
    frame = pl.DataFrame([numbers(name, values) for name, values in columns.items()])
    return Table(frame=frame, title="Log odds, odds and probabilities", labels=Labels()).format(digits=2)
