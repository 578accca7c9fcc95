"""Statistics of fit. Each is computed when it is first asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import DataError, suggestion
from ogive.fitting.model_fit import Measures, ModelFit
from ogive.inference.analysis import Single
from ogive.post.analysed import Analysed, notes_of
from ogive.post.classification import classification
from ogive.post.ratio import design_effects, pooled_tests
from ogive.post.testing import estimable_rows, main_slopes, wald
from ogive.tables.table import Table

PSEUDO = ("r2_mcfadden", "r2_mcfadden_adjusted", "r2_cox_snell", "r2_nagelkerke")


class Statistics(Mapping[str, Any]):
    """A model's statistics by name. With imputed data each is the mean over the imputations."""

    def __init__(self, model: Analysed) -> None:
        members = model.analysis.members
        each = [_by_name(_measures(member)) for member in members]
        self._known: dict[str, Callable[[], Any]] = {name: _mean([m[name] for m in each]) for name in each[0]}
        fit = model.analysis.fit
        if (fit.least_squares or fit.sample.design) and fit.df_model:
            self._known["f"] = cache(lambda: _overall_f(model))
        if fit.tests_fit:
            self._known |= _by_name(_lack_of_fit(members))
        for name in fit.without_statistics:
            self._known.pop(name, None)

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            raise _NoSuchStatistic(f"This model has no statistic {name!r}. {suggestion(name, self._known)}")
        return self._known[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._known

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def __repr__(self) -> str:
        return repr(dict(self))


class _NoSuchStatistic(DataError, KeyError):
    """A KeyError too, as `.get` expects of a mapping."""

    __str__ = DataError.__str__


def _by_name(measures: Measures) -> dict[str, Callable[[], Any]]:
    def entry(compute: Callable[[], Sequence[Any]], i: int) -> Callable[[], Any]:
        return lambda: compute()[i]

    cached = {names: cache(compute) for names, compute in measures.items()}
    return {name: entry(compute, i) for names, compute in cached.items() for i, name in enumerate(names)}


def _mean(each: Sequence[Callable[[], Any]]) -> Callable[[], Any]:
    def compute() -> Any:
        with np.errstate(all="ignore"):
            values = [one() for one in each]
        if any(value is None or not np.isfinite(value) for value in values):
            return None
        return values[0] if isinstance(values[0], int) and len(set(values)) == 1 else float(np.mean(values))

    return compute


def _overall_f(model: Analysed) -> float | None:
    fit = model.analysis.fit
    # Where dummies stand in for the constant, the test is that they are equal, and not that they are zero.
    rows = estimable_rows(fit, main_slopes(fit))
    stats = wald(model, rows) if len(rows) == fit.df_model else {}
    return stats.get("statistic") if "df_denominator" in stats else None


def _lack_of_fit(members: Sequence[Single[ModelFit]]) -> Measures:
    """The test against the saturated model. Its statistic is named only where it is not the deviance."""
    errors = members[0].errors
    names: tuple[str, ...] = ("statistic", "df") if len(members) > 1 or errors.kind != "model" else ()
    names = (*names, *["df_denominator"] * (len(members) > 1 or bool(np.isfinite(errors.df))), "p_value")

    def compute() -> Sequence[float | None]:
        test = pooled_tests([member.fit.lack_of_fit(member.errors) for member in members])
        return [test.get(name) for name in names]

    return {names: compute}


def is_pseudo_likelihood(member: Single[ModelFit]) -> bool:
    sample = member.fit.sample
    return member.errors.kind != "model" and bool(sample.design or sample.weights)


def _measures(member: Single[ModelFit]) -> Measures:
    fit, n = member.fit, member.fit.sample.n
    found: dict[tuple[str, ...], Callable[[], Sequence[float | None]]] = {
        tuple(fit.counts): lambda: list(fit.counts.values()),
        ("df_model", "df_resid"): lambda: (fit.df_model, round(fit.df_resid)),
    }
    if fit.sample.design:
        found["df_design",] = lambda: [member.errors.df]
    if fit.has_likelihood:
        null = cache(lambda: fit.comparable().null_model().loglik)
        gain = cache(lambda: 2 * (fit.comparable().loglik - null()))
        found["loglik",] = lambda: [fit.loglik]
        found["loglik_null",] = lambda: [null()]
        found["aic",] = lambda: [aic(member)]
        found["bic",] = lambda: [-2 * fit.loglik + fit.rank * np.log(n)]
        if not is_pseudo_likelihood(member):
            found["lr_chi2",] = lambda: [gain()]
        if fit.has_pseudo_r2 and not fit.least_squares:
            found[PSEUDO] = lambda: _pseudo(null() + gain() / 2, null(), fit.rank, n)
    if fit.latent_variance is not None:
        found["r2_mckelvey_zavoina",] = lambda: [1 - (fit.latent_variance or 0.0) / fit.outcome_sd() ** 2]
    if fit.binary:
        found["r2_efron", "r2_tjur", "r2_count", "r2_count_adjusted", "auc"] = lambda: classification(fit)
    return {**found, **fit.measures()}


def _pseudo(loglik: float, null: float, k: int, n: float) -> Sequence[float | None]:
    cox_snell = -np.expm1(2 * (null - loglik) / n)
    if null >= 0:  # a density can exceed 1, and then the ratios mean nothing
        return None, None, cox_snell, None
    return 1 - loglik / null, 1 - (loglik - k) / null, cox_snell, cox_snell / -np.expm1(2 * null / n)


def aic(member: Single[ModelFit]) -> float:
    """Under a design each slope costs its design effect (Lumley and Scott 2015)."""
    fit = member.fit
    if not is_pseudo_likelihood(member):
        return -2 * fit.loglik + 2 * fit.rank
    rows = estimable_rows(fit, [term for term in fit.terms if term.role == "slope"])
    slopes = np.r_[fit.coefficients().jacobian[rows], np.eye(len(fit.params))[list(fit.unlisted)]]
    effects = design_effects(member, slopes)[0]
    return float(-2 * fit.loglik + 2 * effects.sum() / fit.likelihood_dispersion)


def statistics_notes(model: Analysed) -> list[str]:
    members, notes = model.analysis.members, []
    if is_pseudo_likelihood(members[0]) and members[0].fit.has_likelihood:
        notes.append("The likelihood is weighted, and AIC, BIC and any pseudo-R² are design-based.")
    if members[0].fit.tests_fit and members[0].errors.kind != "model":
        notes.append("The test of fit against the saturated model has Rao and Scott's correction.")
    if len(members) > 1:
        notes.append(f"Statistics of fit are means over {len(members)} imputations.")
    return notes


def fit_stats(model: Analysed) -> Table:
    """Every statistic of fit, as a table. `.stats` has them by name."""
    stats = dict(Statistics(model))
    values = pl.Series("value", [None if v is None else float(v) for v in stats.values()], pl.Float64)
    return Table(
        frame=pl.DataFrame([pl.Series("stat", list(stats)), values]),
        stats=stats,
        keys=["stat"],
        footer=(),
        title=f"Fit: {model.analysis.fit.title}",
        notes=[*statistics_notes(model), *notes_of(model)],
    )
