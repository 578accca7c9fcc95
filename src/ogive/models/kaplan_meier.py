"""Survival curves that rest on no model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from ogive.data.dataset import as_data
from ogive.data.statistics.groups import Groups, by_clause, check_not_results, titles
from ogive.errors import DataError, FormulaError, check_choice
from ogive.fitting.request import Options, Request
from ogive.formula.needs import Needs
from ogive.formula.terms import Formula, atom_name, parse_formula
from ogive.inference.analysis import Analysis, Single
from ogive.inference.estimates import Estimates, numbers
from ogive.inference.fit import Fit
from ogive.inference.inferred import Inferred
from ogive.inference.pooling import Pooled
from ogive.inference.sample import Sample
from ogive.inference.standard_errors import choose_errors
from ogive.models.model import checked_options
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.distributions import critical_value
from ogive.post.analysed import names
from ogive.sources.threads import single_blas_thread
from ogive.tables.labels import Labels
from ogive.tables.table import Table
lazy from ogive.fitting.durations.product_limit import LogRank, ProductLimit
lazy from ogive.fitting.durations.spells import chosen_times, spell_needs, spells, tidied, time_title

MAX_GROUPS = 200
MAX_POINTS = 2_000  # whose errors each need a look at the rows
_TOGETHER = 250  # points whose covariance is found at once
_COUNTS = ("n_at_risk", "n_events", "n_censored")
_TESTS = {"logrank": "Log-rank", "wilcoxon": "Wilcoxon–Breslow"}


def kaplan_meier(
    formula: str,
    data: Any,
    *,
    times: Any = None,
    test: str = "logrank",
    strata: str | Sequence[str] | None = None,
    event: object = None,
    level: float = 0.95,
    **options: Unpack[Options],
) -> Table:
    """The share who have not yet had the event, over time, with a test that the groups' curves are the same.

    The test is in `.stats`, `.summary` has each group's median, and `.plot()` draws the curves. Errors are
    Greenwood's, or follow the weights, clusters or design. Intervals are on the log-log scale.

    Args:
        formula: `"Surv(time, event) ~ group"`, or `~ 1` for one curve. `Surv(start, stop, event)` allows late entry.
        data: Data, whose design is used if it has one, or a frame.
        times: Give the curves at these times only. The table then has `.pairwise(within="time")` and `.test()`.
        test: `"logrank"`, or `"wilcoxon"`, which counts early differences for more.
        strata: Columns within whose categories the test compares the groups.
        event: As in `cox`.
        level: Of the intervals.
        **options: See `Options`.
    """
    check_choice("test", test, _TESTS)
    parsed, whole, layers = parse_formula(formula), as_data(data), names(strata)
    chosen, by = checked_options(options, Options, parsed, whole), _grouping(parsed)
    if "offset" in chosen:
        raise DataError("A Kaplan–Meier curve has no linear predictor, so it takes no offset=.")
    samples: list[Sample] = []
    for completed in whole.completed:
        request = Request(parsed, completed, chosen, next(iter(samples), None))
        request.fetch()
        for variable in completed.variables([*by, *layers]):
            variable.check_codes()
        samples.append(
            request.sample(spell_needs(request.outcome, completed, event) | Needs(groups=(*by, *layers)))
        )
    node, groups, each_stratum = request.outcome, Groups.of(samples, by), Groups.of(samples, layers)
    if len(groups) > MAX_GROUPS:
        raise DataError(
            f"{' and '.join(by)} would give {len(groups):,} curves, and {MAX_GROUPS} is the most. Band numbers with "
            "data.cut(), or use og.cox."
        )

    def analysed[F: Fit](make: Callable[[Sample], F]) -> Analysis[F]:
        how = options.get("vce"), options.get("cluster"), options.get("reps", 500), options.get("seed")
        members = [Single(fit, choose_errors(fit, *how)) for fit in map(make, samples)]
        return Pooled(members) if len(members) > 1 else members[0]

    with single_blas_thread():
        curves = analysed(lambda sample: ProductLimit(sample, spells(node, sample, event), groups))
        table = _curves(curves, None if times is None else chosen_times("times", times), level)
        stats, notes, plain = dict(table.stats), list(table.notes), curves.errors.kind == "model"
        if len(groups) > 1:
            ranks = analysed(
                lambda sample: LogRank(sample, spells(node, sample, event), groups, each_stratum, test)
            )
            stats |= ranks.estimate(lambda fit: fit.differences(plain)).wald()
            notes.insert(0, f"{_TESTS[test]} test of equal curves{by_clause(whole, layers, 'within')}.")
    headings = {"estimate": "Survival", "time": time_title(node, samples[0]), **titles(whole, by)}
    headings |= {"statistic": f"{_TESTS[test]} {'F' if 'df_denominator' in stats else 'χ²'}"}
    parts = {} if times is not None else {"summary": _summary(table, curves.fit, titles(whole, by))}
    return replace(
        table,
        title=f"Kaplan–Meier estimates of {curves.fit.spells.title}",
        stats=stats,
        notes=notes,
        labels=Labels(columns=headings),
        parts=parts,
    )


def _grouping(formula: Formula) -> list[str]:
    by = list(dict.fromkeys(map(atom_name, formula.atoms)))
    if formula.random or any(atom.kind != "name" and not atom.calls("C") for atom in formula.atoms):
        raise FormulaError(
            f"The right of {formula} must name columns whose categories make the groups. Band a number with "
            "data.cut(), or adjust for it with og.cox."
        )
    results = ("time", "estimate", "std_error", "conf_low", "conf_high", "median", "n", *_COUNTS)
    check_not_results(by, results)
    return by


def _points(analysis: Analysis[ProductLimit], times: Sequence[float] | None) -> tuple[Vector, Codes]:
    """The times to report, with their groups."""
    count, every = len(analysis.fit.groups), [member.fit.sets for member in analysis.members]
    if times is not None:
        return np.tile(np.sort(tidied(np.array(times, float))), count), np.repeat(
            np.arange(count), len(times)
        )
    if len(every) == 1:
        return every[0].time, every[0].stratum
    both = pl.concat([pl.DataFrame({"group": sets.stratum, "time": sets.time}) for sets in every])
    both = both.unique().sort("group", "time")
    return both["time"].to_numpy(), both["group"].to_numpy()


def _curves(analysis: Analysis[ProductLimit], wanted: Sequence[float] | None, level: float) -> Table:
    fit, errors, (times, groups) = analysis.fit, analysis.errors, _points(analysis, wanted)
    plain, notes = errors.kind == "model", []
    direct = plain and len(analysis.members) == 1 and wanted is None
    if wanted is not None and len(times) > MAX_POINTS:
        raise DataError(
            f"times= asks for {len(times):,} points, and {MAX_POINTS:,} is the most. Ask for fewer."
        )
    if not direct and len(times) > MAX_POINTS:
        step = -(-len(times) // MAX_POINTS)
        kept = (np.arange(len(times)) % step == 0) | (np.diff(groups, append=-1) != 0)
        times, groups = times[kept], groups[kept]
        notes.append(f"One time in every {step:,} is listed. Choose others with times=.")
    keys = {name: pl.Series(column).gather(groups) for name, column in fit.groups.keys.items()}
    keys["time"] = pl.Series(times.astype(np.int64) if np.array_equal(times, np.floor(times)) else times)
    if direct:
        slots, df, parts = fit.sets.slot(times, groups), np.inf, []
        values, spread = fit.survival[slots], fit.plain_errors(slots)
    else:
        size = _TOGETHER if wanted is None else len(times)
        runs = [slice(start, start + size) for start in range(0, len(times), size)]
        parts = [
            _inferred(analysis, {k: v[run].to_list() for k, v in keys.items()}, times[run], groups[run])
            for run in runs
        ]
        values, spread, df = np.hstack([[part.values, part.std_errors, part.df] for part in parts])
        notes += dict.fromkeys(note for part in parts for note in part.notes)
    counts = np.mean([_counts(member.fit, times, groups) for member in analysis.members], axis=0)
    with np.errstate(all="ignore"):
        spread = np.where(values > 0, spread, np.nan)
        power = np.exp(critical_value(level, df) * spread / (values * -np.log(values)))
        bounds = np.where(values < 1, [values**power, values ** (1 / power)], np.nan)
    frame = pl.DataFrame(keys).with_columns(
        *(pl.Series(name, np.round(row).astype(np.int64)) for name, row in zip(_COUNTS, counts)),
        *map(
            numbers,
            ("estimate", "std_error", "conf_low", "conf_high"),
            (values, spread, *bounds),
            strict=False,
        ),
    )
    events = np.mean(
        [member.fit.sets.tally(member.fit.sample, False)[1].sum() for member in analysis.members]
    )
    notes.append("Greenwood's standard errors." if plain else errors.description)
    notes += ["The curves are weighted; the counts are not."] * bool(fit.sample.design or fit.sample.weights)
    fields: dict[str, Any] = {
        "frame": frame,
        "keys": list(keys),
        "level": level,
        "notes": notes,
        "picture": "survival",
    }
    fields["stats"] = {"n": round(fit.sample.n), "n_events": round(events)}
    return Table(**fields) if wanted is None else Estimates(inferred=parts[0], **fields)


def _inferred(
    analysis: Analysis[ProductLimit], keys: dict[str, Any], times: Vector, groups: Codes
) -> Inferred:
    plain = analysis.errors.kind == "model"
    return analysis.estimate(lambda fit: fit.at(keys, times, groups, plain))


def _counts(fit: ProductLimit, times: Vector, groups: Codes) -> Matrix:
    """Those at risk at each point; and the events and censored spells since the point before."""
    sets, slots = fit.sets, fit.sets.slot(times, groups)
    gone = sets.cumulative(np.array(sets.tally(fit.sample, weighted=False)[1:]).T)[slots].T
    since = np.diff(gone, prepend=0)
    first = np.diff(groups, prepend=-1) != 0
    since[:, first] = gone[:, first]
    return np.vstack([sets.at(times, groups).tally(fit.sample, weighted=False)[0], since])


def _summary(table: Table, fit: ProductLimit, headings: dict[str, str]) -> Table:
    """The median's interval holds the times at which survival's holds 1/2 (Brookmeyer and Crowley 1982)."""
    by, groups = list(fit.groups.names), fit.groups

    def halved(column: str) -> pl.Expr:
        return pl.col("time").filter(pl.col(column).fill_null(pl.col("estimate")) <= 0.5 + 1e-12).min()

    columns = [pl.col("n_events").sum(), halved("estimate").alias("median")]
    columns += [halved(name).alias(name) for name in ("conf_low", "conf_high")]
    frame = table.frame.group_by(by, maintain_order=True).agg(columns) if by else table.frame.select(columns)
    sizes = fit.sample.blocks.sum(lambda block: sum_by(groups.find(block), block.freq, len(groups)))
    return Table(
        frame=frame.insert_column(len(by), pl.Series("n", sizes.astype(np.int64))),
        keys=by,
        level=table.level,
        title="Median duration",
        labels=Labels(columns=headings),
        notes=["No figure is given where the curve, or that end of its interval, stays above one half."]
        * any(frame.null_count().row(0)),
    )
