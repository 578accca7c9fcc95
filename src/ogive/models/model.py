"""The model that users hold: a fit, and every tool."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack, cast

import polars as pl

from ogive.data.dataset import Data, as_data
from ogive.errors import DataError, DesignError, UnsupportedError, suggestion
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.request import Options, PanelOptions, Request
from ogive.formula.terms import Formula, parse_formula
from ogive.inference.analysis import Analysis, Single
from ogive.inference.pooling import analyse
from ogive.inference.sample import Sample
from ogive.inference.standard_errors import choose_errors
from ogive.post import (
    associations,
    assumptions,
    brant,
    classification,
    coefficients,
    correlation,
    diagnose,
    enumeration,
    hazards,
    influence,
    khb,
    margins,
    multilevel,
    predict,
    report,
    residuals,
    smooths,
    statistics,
    tables,
    testing,
    trees,
)
from ogive.post.writing import findings, methods
from ogive.sources.threads import single_blas_thread
from ogive.tables.table import Table
lazy from ogive.fitting.absorbed.plan import INCONSISTENT

Estimator = Callable[[Request], ModelFit]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model. Printing it shows its coefficients."""

    analysis: Analysis[ModelFit]
    estimator: Estimator
    formula: Formula
    data: Data
    options: PanelOptions
    takes: type[Any]  # the TypedDict of the options that it may have

    coef = coefficients.coef
    combine = coefficients.combine
    pairwise = coefficients.pairwise
    quasi_variances = coefficients.quasi_variances
    divide_by_four = coefficients.divide_by_four
    fit_stats = statistics.fit_stats
    test = testing.test
    anova = testing.anova
    effects = margins.effects
    margins = margins.margins
    enumeration = enumeration.enumeration
    khb = khb.khb
    predict = predict.predict
    report = report.report
    interpret = findings.interpret
    methods = methods.methods
    variance_components = multilevel.variance_components
    icc = multilevel.icc
    random_effects = multilevel.random_effects
    influence = influence.influence
    residuals = residuals.residuals
    diagnose = diagnose.diagnose
    baseline = hazards.baseline
    proportional_hazards = hazards.proportional_hazards
    brant = brant.brant
    fitted = tables.fitted
    odds_ratios = tables.odds_ratios
    layers = associations.layers
    scores = associations.scores
    smooths = smooths.smooths
    working_correlation = correlation.working_correlation
    nodes = trees.nodes
    pruning = trees.pruning
    vif = assumptions.vif
    breusch_pagan = assumptions.breusch_pagan
    hosmer_lemeshow = classification.hosmer_lemeshow

    @cached_property
    def stats(self) -> Mapping[str, Any]:
        """The statistics of fit by name, such as `n`, `loglik` and `bic`."""
        return statistics.Statistics(self)

    def update(self, change: str = "+ 1", **options: Unpack[PanelOptions]) -> Model:
        """The model with terms added or removed (`"+ owner - age"`), or other options. It never gains rows."""
        formula = self.formula if change == "+ 1" else self.formula.updated(change)
        return replace(self, formula=formula, options=self.options | options).on_rows(self.row_numbers())

    def on_rows(self, rows: Sequence[pl.Series]) -> Model:
        """The model fitted again, to those of these rows that it can use."""
        return fit_model(self.estimator, self.formula, self.data, self.options, self.takes, rows)

    def row_numbers(self) -> list[pl.Series]:
        """The rows of the estimation sample, in each completed data set."""
        return [member.fit.sample.row_numbers() for member in self.analysis.members]

    def plot(self, **options: Any) -> Any:
        """Draw a tree, or the smooths if there are any, or else the coefficients. `ax=` draws on your own axes."""
        return (self.smooths() if self.analysis.fit.smooths else self._printed()).plot(**options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table that printing it shows. See `Table.save`."""
        self._printed().save(path)

    def __repr__(self) -> str:
        return repr(self._printed())

    def _repr_html_(self) -> str:
        return self._printed()._repr_html_()

    def _printed(self) -> Table:
        table = self.nodes() if self.analysis.fit.tree else self.coef()
        headline = {name: self.stats[name] for name in self.analysis.fit.headline if name in self.stats}
        return replace(table, stats={**table.stats, **headline}) if headline else table


def fit_model(
    estimator: Estimator,
    formula: str | Formula,
    data: Any,
    options: Mapping[str, Any],
    takes: type[Any] = Options,
    rows: Sequence[pl.Series] | None = None,
) -> Model:
    """Fit to the data, or to each of its imputations, and choose the errors. `rows` keeps only some rows."""
    parsed, whole = formula if isinstance(formula, Formula) else parse_formula(formula), as_data(data)
    chosen = checked_options(options, takes, parsed, whole)
    wanted = iter(rows or ())

    def one(completed: Data, like: Sample | None) -> Single[ModelFit]:
        kept = completed if rows is None else completed.with_rows(completed.rows.among(next(wanted)))
        request = Request(parsed, kept, chosen, like)
        request.fetch()
        fit = estimator(request)
        vce = options.get("vce") or fit.usual_errors
        return Single(
            fit,
            choose_errors(fit, vce, options.get("cluster"), options.get("reps", 500), options.get("seed")),
        )

    with single_blas_thread():
        return Model(analyse(whole, one), estimator, parsed, whole, chosen, takes)


def checked_options(
    options: Mapping[str, Any], takes: type[Any], formula: Formula, data: Data
) -> PanelOptions:
    known = takes.__annotations__
    for name, value in options.items():
        if name == "absorb" and name not in known:
            raise UnsupportedError(INCONSISTENT)
        if name not in known:
            raise DataError(f"This model has no option {name}=. {suggestion(name, known)}")
        if name not in Options.__annotations__:
            continue
        kind = int if name in ("reps", "seed") else str
        if value is not None and (not isinstance(value, kind) or (isinstance(value, int) and value < 0)):
            wanted = "a whole number" if kind is int else "text, such as the name of a column"
            raise DataError(f"{name}= must be {wanted}, and not a {type(value).__name__}.")
        if data.design and value is not None and name in ("weights", "freq", "cluster", "vce"):
            raise DesignError(
                f"The data has a survey design, which sets the weights and the errors, so {name}= cannot be added. "
                "Leave it out, or declare it in .survey(); for replicate errors use .replicate()."
            )
    return cast(PanelOptions, {name: value for name, value in options.items() if value is not None})
