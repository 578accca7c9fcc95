"""The baseline hazard of a Cox model, and whether its hazards are proportional."""

from typing import Any

import numpy as np
import polars as pl

from ogive.data.statistics.groups import Groups, check_not_results, titles
from ogive.errors import DataError, UnsupportedError, check_choice
from ogive.fitting.model_fit import ModelFit
from ogive.inference.analysis import Single
from ogive.inference.estimates import numbers
from ogive.inference.fit import Own, Quantity
from ogive.inference.inferred import Inferred
from ogive.inference.pooling import pool
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.distributions import critical_value
from ogive.post.analysed import Analysed, notes_of, term_labels
from ogive.post.ratio import orthonormal
from ogive.post.testing import estimable_rows, main_slopes
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.panel import Panel, draw_panels
from ogive.tables.table import Table
from ogive.variables.block import Block
lazy from ogive.fitting.durations.partial import Partial
lazy from ogive.fitting.durations.product_limit import ProductLimit

_TIMES = {"km": "Kaplan–Meier time", "identity": "time", "log": "log time", "rank": "the rank of time"}
_BANDS = 8


def _risk_sets(fit: ModelFit, what: str = "") -> Partial:
    if fit.risk_sets is None:
        raise UnsupportedError(
            f"{what} belongs to Cox's model, whose terms multiply a baseline hazard of any shape. Fit og.cox; or "
            "after og.survreg use margins(time=...) and diagnose()."
        )
    return fit.risk_sets


def baseline(model: Analysed, *, centered: bool = False) -> Table:
    """The baseline cumulative hazard and survival after `cox`, at each time of an event in each stratum.

    It is that of a row whose numbers are 0 and whose factors are at their reference. For curves of real
    people, with intervals, use `margins(time=...)`.

    Args:
        centered: Give it for a row whose linear predictor is the sample's mean.
    """
    fits, first = [member.fit for member in model.analysis.members], model.analysis.fit
    strata = _risk_sets(first, "baseline()").sets.strata
    check_not_results(strata.names, ("time", "cumulative_hazard", "survival"))
    every = [_risk_sets(fit).sets for fit in fits]
    points = (
        pl.concat([pl.DataFrame({"stratum": s.stratum, "time": s.time}) for s in every])
        .unique()
        .sort(pl.all())
    )
    stratum, time = (column.to_numpy() for column in points)

    def cumulative(fit: ModelFit) -> Vector:
        partial, predictor = _risk_sets(fit), fit.predictors[0]
        # The fitted predictor is centred, so a row of zeros has this value of it.
        shift = (
            fit.sample.mean(partial.eta) if centered else predictor.identified.coefficients[0] @ fit.params
        )
        if abs(shift) > 300:
            raise DataError(
                "A row whose numbers are all 0 is so far from the data that its hazard cannot be written down. "
                "Use baseline(centered=True), or center() the numbers in the formula."
            )
        return np.asarray(
            partial.sets.cumulative(partial.hazard)[partial.sets.slot(time, stratum)] * np.exp(shift)
        )

    hazard = np.mean([cumulative(fit) for fit in fits], axis=0)
    keys = {name: pl.Series(column).gather(stratum) for name, column in strata.keys.items()}
    keys["time"] = pl.Series(time.astype(np.int64) if np.array_equal(time, np.floor(time)) else time)
    where = (
        "whose linear predictor is the mean"
        if centered
        else "with numbers at 0 and factors at their reference"
    )
    return Table(
        frame=pl.DataFrame(keys).with_columns(
            numbers("cumulative_hazard", hazard), numbers("survival", np.exp(-hazard))
        ),
        keys=list(keys),
        stats=first.counts,
        title=f"Baseline: {first.title}",
        labels=Labels(columns=titles(first.sample.data, strata.names)),  # type: ignore[arg-type]
        notes=[
            f"For a row {where}.",
            *first.notes,
            *[f"Means over {len(fits)} imputations."] * (len(fits) > 1),
        ],
        picture="survival",
    )


def _clock(fit: ModelFit, time: str, among_events: bool) -> Vector:
    """The function of time with which effects may change, in each slot. Over the events it has mean 0 and sd 1."""
    partial = _risk_sets(fit)
    sets, t = partial.sets, partial.sets.time
    if time == "log" and not t.min():
        raise DataError('time="log" cannot be used where an event happens at time 0. Use "km" or "rank".')
    g = np.log(t) if time == "log" else t
    if time in ("km", "rank"):
        curve = ProductLimit(fit.sample, sets.spells, Groups.of([fit.sample], ()))
        slots, (_, events, others) = np.searchsorted(curve.sets.time, t), curve.sets.tally(fit.sample)
        ranked = events if among_events else events + others
        g = 1 - curve.survival[slots - 1] if time == "km" else (np.cumsum(ranked) - ranked / 2)[slots]
    share = partial.failures.weight / partial.failures.weight.sum()
    if not np.ptp(g[share > 0]):
        raise UnsupportedError(
            "All the events happen at one time, so no effect can be seen to change with time."
        )
    return np.asarray((g - share @ g) / np.sqrt(share @ (g - share @ g) ** 2))


def _trends(member: Single[ModelFit], time: str, approximate: bool) -> Inferred:
    """The score for adding each column times the clock, with its covariance given the fitted coefficients."""
    fit, size = member.fit, len(member.fit.params)
    keys = {"column": list(range(size))}

    def tool(fit: ModelFit) -> Quantity:
        partial, g, total = _risk_sets(fit), _clock(fit, time, approximate), fit.sample.total_weight
        _, score, cross = partial.derivatives(g)
        # The approximation gives every risk set the same covariance, so the score is apart from the coefficients.
        own = Own(partial.scores(g), np.eye(size) / total)
        return Quantity(keys, score / total, -cross / total * (not approximate), own, always_estimable=True)

    if member.errors.kind != "model":
        return member.estimate(tool)
    partial, g = _risk_sets(fit), _clock(fit, time, approximate)
    _, score, cross = partial.derivatives(g)
    spread = (
        partial.derivatives()[2] if approximate else partial.derivatives(g * g)[2] - cross @ fit.bread @ cross
    )
    total = fit.sample.total_weight
    return Inferred(keys, score / total, spread / (total**2 * fit.sample.scale), lambda _: np.inf)


def proportional_hazards(model: Analysed, method: str = "score", time: str = "km") -> Table:
    """Whether each term's effect changes with time, after `cox` (Grambsch and Therneau 1994).

    The test of all the terms together is in `.stats`, and `.plot()` draws each coefficient over time. With
    weights, clusters or a design the scores' covariance follows them.

    Args:
        method: `"score"` is the exact score test. `"approximate"` gives every time the average information.
        time: The scale on which effects may change: `"km"`, `"identity"`, `"log"` or `"rank"`.
    """
    check_choice("method", method, ("score", "approximate"))
    check_choice("time", time, _TIMES)
    analysis, fit, approximate = model.analysis, model.analysis.fit, method == "approximate"
    _risk_sets(fit, "The test of proportional hazards")
    if not fit.rank:
        raise UnsupportedError("The model has no terms whose effects could change with time.")
    each = [_trends(member, time, approximate) for member in analysis.members]
    scores, first = pool(each) if len(each) > 1 else each[0], fit.predictors[0]
    coefficients, records, labels = fit.coefficients().jacobian, [], {}

    def test(rows: Matrix) -> dict[str, Any]:
        return scores.combined({}, orthonormal(rows)).wald()

    for term in main_slopes(fit):
        own = estimable_rows(fit, [term])
        rows = (
            coefficients[own] @ fit.bread
            if approximate
            else np.c_[np.zeros(len(own)), first.coding.E[1:, 1:].T[own]]
        )
        records.append({"term": term.name, **test(rows)})
        labels[term.name] = TermLabel(term.title)
    stats = test(fit.predictors.axes.T)
    return Table(
        frame=pl.DataFrame(records, infer_schema_length=None),
        keys=["term"],
        stats=stats,
        title=f"Tests of proportional hazards: {fit.title}",
        labels=Labels(labels, {"statistic": "F" if "df_denominator" in stats else "χ²"}),
        notes=[
            f"{'Approximate score' if approximate else 'Score'} tests that effects do not change with {_TIMES[time]}. "
            "The test beneath is of all the terms together.",
            *notes_of(model),
        ],
        picture=lambda _, ax=None: draw_panels(effects_over_time(model), ax),
    )


def effects_over_time(model: Analysed) -> list[Panel]:
    """Each coefficient within bands of time that hold equal shares of the events: mean scaled Schoenfeld residuals."""
    member = model.analysis.members[0]
    fit, partial = member.fit, _risk_sets(member.fit)
    sets, W, matrix, quantity = partial.sets, partial.failures.weight, partial.matrix, fit.coefficients()
    order = np.argsort(sets.time, kind="stable")
    edges = sets.time[order][np.searchsorted(np.cumsum(W[order]), W.sum() * np.arange(1, _BANDS) / _BANDS)]
    band = np.r_[np.unique(np.searchsorted(edges, sets.time), return_inverse=True)[1], 0]
    size = int(band.max()) + 1

    def observed(block: Block) -> Matrix:
        places = sets.places(block)
        return matrix(block).totals(block.weight * places.event, band[places.last], size)

    residuals = fit.sample.blocks.sum(observed) - CodedMatrix.of(partial.means.T).totals(W, band[:-1], size)
    share, J = sum_by(band[:-1], W, size) / W.sum(), quantity.jacobian
    values = quantity.values[:, None] + J @ fit.bread @ residuals.T / share
    variances = np.outer(np.diag(J @ member.covariance @ J.T), 1 / share)
    reach = critical_value(0.95, member.errors.df) * np.sqrt(variances)
    middle, labels = sum_by(band[:-1], W * sets.time, size) / (share * W.sum()), term_labels(model)
    return [
        Panel(
            ": ".join(filter(None, (labels[name].group, labels[name].text))),
            "Time",
            fit.wording.coefficient,
            means=(middle, row, row - half, row + half),
            level=value,
        )
        for name, value, row, half in zip(quantity.keys["term"], quantity.values, values, reach)
        if np.isfinite(value)
    ]
