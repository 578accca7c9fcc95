"""Models side by side on the rows that all share, each tested against the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError, DesignError, suggestion
from ogive.fitting.model_fit import ModelFit
from ogive.inference.analysis import Single
from ogive.inference.fit import Quantity
from ogive.inference.pooling import Pooled
from ogive.models.model import Model
from ogive.models.shared_rows import on_shared_rows
from ogive.numerics.arrays import Matrix
from ogive.post.ratio import design_effects, likelihood_ratio, pooled_tests
from ogive.post.statistics import is_pseudo_likelihood, statistics_notes
from ogive.tables.beside import side_by_side
from ogive.tables.labels import Labels
from ogive.tables.table import Table

_SHARED = ("n", "loglik", "aic", "bic")  # that `.tests` has too
_USUAL = ("n", "r2", "r2_mcfadden")


def compare(
    *models: Model | Mapping[str, Model], exp: bool = False, stats: Sequence[str] | None = None
) -> Table:
    """Set models side by side, refitted on the rows that they all share.

    `.tests` has each model's fit, and its test against the model before where one nests in the other.

    Args:
        *models: The models, or one mapping from headings to models.
        exp: Show exp(b).
        stats: The statistics beneath each column.
    """
    named: Mapping[str, Any] = {str(k): model for k, model in enumerate(models, 1)}
    named = models[0] if len(models) == 1 and isinstance(models[0], Mapping) else named
    if not named or not all(isinstance(model, Model) for model in named.values()):
        raise DataError("og.compare takes fitted models: og.compare(m1, m2).")
    samples = [model.analysis.fit.sample for model in named.values()]
    if len({(s.design and tuple(s.design.columns), s.weights, s.freq) for s in samples}) > 1:
        raise DesignError(
            "The models differ in their weights or design, so their fit cannot be compared. Use og.table()."
        )
    refitted = on_shared_rows(list(named.values()))
    fitted = dict(zip(map(str, named), [comparable(model, refitted) for model in refitted]))
    known = {name: None for model in fitted.values() for name in model.stats}
    usual = dict.fromkeys([*_USUAL, *(name for m in refitted for name in m.analysis.fit.headline)])
    wanted = [name for name in usual if name in known] if stats is None else list(stats)
    for name in wanted:
        if name not in known:
            raise DataError(f"No model has the statistic {name!r}. {suggestion(name, known)}")
    tests = _tests(fitted)
    tables = {
        heading: replace(
            m.coef(exp), stats={k: row[k] if k in _SHARED else m.stats[k] for k in wanted if k in m.stats}
        )
        for (heading, m), row in zip(fitted.items(), tests.frame.iter_rows(named=True))
    }
    table = side_by_side(tables, wanted)
    lost = max(s.n for s in samples) - refitted[0].analysis.fit.sample.n
    note = [
        f"All are fitted to the same rows, which leaves out up to {lost:,.0f} that a model could use."
    ] * (lost > 0)
    return replace(table, parts={**table.parts, "tests": tests}, notes=[*note, *table.notes])


def comparable(model: Model, among: Sequence[Model]) -> Model:
    members = [
        Single(fit, m.errors)
        if (fit := m.fit.comparable([o.analysis.members[i].fit for o in among])) is not m.fit
        else m
        for i, m in enumerate(model.analysis.members)
    ]
    return replace(model, analysis=Pooled(members) if len(members) > 1 else members[0])


def _step(before: Single[ModelFit], after: Single[ModelFit]) -> dict[str, Any] | None:
    """The test of whichever is the smaller against the other."""
    for small, large in ((before, after), (after, before)):
        if (nesting := large.fit.nesting(small.fit)) is None:
            continue
        if large.fit.has_criterion:
            return likelihood_ratio(large, small.fit, nesting)
        return _wald(large, nesting.constraints)
    return None


def _wald(member: Single[ModelFit], L: Matrix) -> dict[str, Any]:
    return member.estimate(lambda fit: Quantity({}, L @ fit.params, L, always_estimable=True)).wald()


def _design_bic(members: Sequence[Single[ModelFit]]) -> list[float]:
    """Lumley and Scott (2015): each model is judged within the largest."""
    largest = max(members, key=lambda member: member.fit.rank)
    nestings = [largest.fit.nesting(member.fit) for member in members]
    if not largest.fit.has_likelihood or any(nesting is None for nesting in nestings):
        return [np.nan] * len(members)
    found, n = [], largest.fit.sample.n
    for member, nesting in zip(members, filter(None, nestings)):
        effects, wald = design_effects(largest, nesting.constraints, nesting.origin)
        with np.errstate(all="ignore"):
            cost = np.log(effects / largest.fit.likelihood_dispersion).sum()
        found.append(float(-2 * largest.fit.loglik + member.fit.rank * np.log(n) + wald + cost))
    return found


def _tests(models: Mapping[str, Model]) -> Table:
    every, notes = list(models.values()), []
    rows = [{"model": k, **{s: m.stats.get(s) for s in _SHARED}} for k, m in models.items()]
    for row, before, after in zip(rows[1:], every, every[1:]):
        steps = [_step(*pair) for pair in zip(before.analysis.members, after.analysis.members)]
        if None in steps:
            notes.append("There is no test where neither model is known to be a special case of the other.")
        else:
            row |= pooled_tests([step for step in steps if step])
    first = every[0].analysis.members[0]
    if is_pseudo_likelihood(first):
        bic = np.mean([_design_bic(members) for members in zip(*(m.analysis.members for m in every))], axis=0)
        for row, value in zip(rows, bic):
            row["bic"] = float(value) if np.isfinite(value) else None
        notes += ["A design-based BIC needs every model to nest in the largest, and enough PSUs."] * bool(
            np.isnan(bic).any()
        )
    if len({model.analysis.fit.outcome_title for model in every}) > 1:
        notes.append("The outcomes differ, so likelihoods, AIC and BIC cannot be compared.")
    columns = ["loglik", "aic", "bic", "statistic", "df", "df_denominator", "p_value"]
    schema = {"model": pl.String, "n": pl.Int64, **dict.fromkeys(columns, pl.Float64)}
    frame = pl.DataFrame([{name: row.get(name) for name in schema} for row in rows], schema, strict=False)
    uses_f = frame["df_denominator"].is_not_null().any()
    kind = "likelihood ratio" if first.errors.kind == "model" else "Rao–Scott likelihood ratio"
    kind = kind if first.fit.has_criterion else "Wald's method"
    return Table(
        frame=frame if uses_f else frame.drop("df_denominator"),
        keys=["model"],
        title="Fit, and each model against the one before",
        labels=Labels(columns={"statistic": "F" if uses_f else "χ²"}),
        notes=[f"Tests are by {kind}.", *dict.fromkeys(notes), *statistics_notes(every[0])],
    )
