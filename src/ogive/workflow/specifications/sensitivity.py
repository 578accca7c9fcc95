"""og.sensitivity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from ogive.data.columns import Names, as_names, check_known
from ogive.data.dataset import as_data
from ogive.errors import DataError, DesignError, check_choice
from ogive.inference.estimates import ESTIMATE_COLUMNS
from ogive.inference.standard_errors import DEFAULT_SEED
from ogive.numerics.distributions import critical_value
from ogive.sources import journal
from ogive.sources.threads import single_blas_thread
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.table import Table
from ogive.workflow.specifications.grid import FIT_COLUMNS, filled, names_in, placeholders, specifications
from ogive.workflow.specifications.running import Question, Result, fit_all
lazy from ogive.workflow.specifications.curve import specification_curve

Function = Callable[..., Any]
Labelled = tuple[Mapping[str, str], Result]


def sensitivity(
    model: Function | Sequence[Function] | Mapping[str, Function],
    formula: str,
    data: Any,
    choices: Mapping[str, Sequence[str] | Mapping[str, str]] | None = None,
    focus: Names | None = None,
    samples: Mapping[str, pl.Expr | None] | None = None,
    weights: Sequence[str | None] | str | None = None,
    *,
    scale: str = "response",
    level: float = 0.95,
    **options: Any,
) -> Table:
    """Fit every combination of some choices, and tabulate the effect in focus and the fit of each.

    Within a sample all are fitted to the rows that all share. One that fails keeps its row, with the reason
    in `note`. `.summary` condenses the table, and `.plot()` draws the specification curve.

    Args:
        model: A model function such as `og.logit`, or several, in a list or by name.
        formula: With placeholders: `"vote ~ {class} + {controls}"`. Text options may hold them too.
        data: Data, whose design and imputations are used, or a frame.
        choices: For each placeholder its pieces of formula, in a list or by name. `""` is no terms.
        focus: The variable or placeholder whose effects are wanted, or several. By default the first.
        samples: Conditions by name. `None` is every row.
        weights: Columns of sampling weights to try. `None` is no weights.
        scale: The estimates are average effects, which can be compared across models. `"link"` gives
            coefficients.
        level: Of the intervals.
        **options: For the model function, such as `cluster=`; or for `effects`, such as `time=` or `change=`.
    """
    data, choices = as_data(data), {} if choices is None else choices
    check_choice("scale", scale, ("response", "link"))
    critical_value(level, 1.0)  # refuses a level that is none
    if samples is not None and not (
        isinstance(samples, Mapping)
        and samples
        and all(isinstance(c, pl.Expr | None) for c in samples.values())
    ):
        raise DataError('samples= names conditions, as in {"All": None, "Women": og.col("sex") == 2}.')
    if data.design is not None and weights is not None:
        raise DesignError(
            "The data has a survey design, which sets the weights, so weights= cannot vary them. Run "
            "og.sensitivity once for each design, or on the data without one."
        )
    grid = specifications(model, formula, choices, weights, options, len(samples or ()))
    question = Question(as_names(focus) or _first_variable(formula, data.columns), scale, level)
    check_known(data, [name for name in question.focus if name not in choices])
    subsets = {
        name: data if keep is None else data.filter(keep) for name, keep in (samples or {"": None}).items()
    }
    found: list[Labelled] = []
    lost = []
    for name, subset in subsets.items():
        with journal.listening(None), single_blas_thread():
            results, shared = fit_all(grid, subset, question, f"Specifications {name}".strip())
        reason = "not shared by all the specifications"
        journal.note("rows", step="sensitivity", reason=reason, before=subset.height, after=shared)
        label = {"sample": str(name)} if samples else {}
        found += [({**label, **each.labels}, result) for each, result in zip(grid, results)]
        lost += [f"{subset.height - shared:,} of {subset.height:,}{f' in {name}' * bool(samples)}"] * (
            shared < subset.height
        )
    if options.get("vce") == "bootstrap" or "seed" in options:
        journal.note("seed", step="sensitivity", seed=options.get("seed", DEFAULT_SEED))
    if all(result.error for _, result in found):
        raise found[0][1].error  # type: ignore[misc]
    note = f"All{' in a sample' * bool(samples)} are fitted to the same rows"
    return _tabled(found, level, f"{note}, which leaves out {'; '.join(lost)}." if lost else f"{note}.")


def _first_variable(formula: str, columns: Sequence[str]) -> list[str]:
    own, right = placeholders(formula), formula.partition("~")[2]
    names = [
        n for n in names_in(filled(right, {name: f"`{name}`" for name in own})) if n in own or n in columns
    ]
    if not names:
        raise DataError('Name the variable whose effect is wanted, as in focus="educ".')
    return names[:1]


def _frame(found: Sequence[Labelled]) -> pl.DataFrame:
    rows = []
    for labels, result in found:
        failed = [{"term": None, "note": str(result.error)}]
        for row in failed if result.estimates is None else result.estimates.iter_rows(named=True):
            # A placeholder may be called {outcome}, which also names an outcome's categories.
            own = {f"{name}_category" if name in labels else name: value for name, value in row.items()}
            rows.append({**labels, **own, **result.stats})
    names = dict.fromkeys(name for row in rows for name in row)
    figures = [name for name in (*ESTIMATE_COLUMNS, "df", "fmi", *FIT_COLUMNS) if name in names]
    keys = [name for name in names if name not in (*figures, "note")]
    frame = pl.DataFrame(
        [
            *(pl.Series(name, [row.get(name) for row in rows], strict=False) for name in keys),
            *(pl.Series(name, [row.get(name) for row in rows], pl.Float64) for name in figures),
            pl.Series("note", [row.get("note") for row in rows], pl.String),
        ]
    ).with_columns(pl.col("n").round().cast(pl.Int64))
    only_main = "equation" in keys and set(frame["equation"].drop_nulls()) == {"main"}
    return frame.drop("equation") if only_main else frame


def _tabled(found: Sequence[Labelled], level: float, rows_note: str) -> Table:
    frame, varied = _frame(found), list(found[0][0])
    results = [result for _, result in found if not result.error]
    keys = frame.columns[: frame.columns.index("estimate")]
    headings, outcomes = ({getattr(r, what): None for r in results} for what in ("heading", "outcome"))
    # Without headings above a factor's categories, each estimate takes one line.
    known = {name: label for result in results for name, label in result.terms.items()}
    terms = {
        name: TermLabel(": ".join(filter(None, (known[name].group, known[name].text))))
        for name in frame["term"].drop_nulls().unique(maintain_order=True)
    }
    about = [next(iter(outcomes))] if len(outcomes) == 1 else []
    about += [label.text for label in terms.values()] if len(terms) == 1 and varied else []
    heading = next(iter(headings)) if len(headings) == 1 else "Estimate"
    labels = Labels(
        terms, {"estimate": heading, "term": "Term", "specifications": "Specifications", "failed": "Failed"}
    )
    notes = [rows_note, *dict.fromkeys(note for result in results for note in result.notes)]
    if len(outcomes) > 1 or {"sample", "weights"} & set(varied):
        notes.append("Compare AIC and BIC only between rows with the same sample, weights and outcome.")
    shown = ["estimate", "std_error", "conf_low", "conf_high", "n"]
    shown += [name for name in ("aic", "bic") if frame[name].count()]
    stats = {"specifications": len(found), "failed": len(found) - len(results)}
    estimated = [key for key in keys if key not in varied]
    return Table(
        frame=frame,
        keys=[key for key in keys if key != "term" or len(terms) > 1 or not varied],
        level=level,
        title=": ".join(filter(None, ("Sensitivity analysis", ", by ".join(about)))),
        stats=stats,
        footer=[name for name, count in stats.items() if count],
        shown=shown + ["note"] * bool(frame["note"].count()),
        notes=notes,
        labels=labels,
        parts={"summary": _summary(frame, estimated, level, labels)},
        picture=partial(_curve, varied, estimated),
    )


def _summary(frame: pl.DataFrame, keys: Sequence[str], level: float, labels: Labels) -> Table:
    estimate = pl.col("estimate")
    summary = (
        frame.drop_nulls("estimate")
        .group_by(keys, maintain_order=True)
        .agg(
            specifications=pl.len().cast(pl.Int64),
            median=estimate.median(),
            min=estimate.min(),
            max=estimate.max(),
            above_zero=(pl.col("conf_low") > 0).sum().cast(pl.Int64),
            below_zero=(pl.col("conf_high") < 0).sum().cast(pl.Int64),
        )
    )
    columns = {"median": "Median", "above_zero": "Above 0", "below_zero": "Below 0"}
    return Table(
        frame=summary,
        keys=keys,
        title="The estimates over all specifications",
        labels=replace(labels, columns={**labels.columns, **columns}),
        notes=[f"Above 0 and Below 0 count the {100 * level:g}% intervals that lie wholly on that side."],
    )


def _curve(
    varied: Sequence[str], keys: Sequence[str], table: Table, term: Names | None = None, ax: Any = None
) -> Any:
    return specification_curve(table, varied, keys, as_names(term), ax)
