"""One table with all that a reader needs of a model (Connelly, Gayle and Lambert 2016)."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import polars as pl

from ogive.errors import UnsupportedError, check_choice
from ogive.post import margins
from ogive.post.analysed import Analysed
from ogive.post.associations import association_tables
from ogive.post.coefficients import coef, quasi_variances
from ogive.post.statistics import statistics_notes
from ogive.tables.table import Table

_FIT = ["loglik", "bic", "r2", "r2_adjusted", "r2_mcfadden", "r2_mcfadden_adjusted", "r2_cox_snell"]
_FIT += ["r2_nagelkerke", "r2_mckelvey_zavoina", "r2_tjur", "concordance"]
_QUASI = {"quasi_se": "quasi_se", "conf_low": "comparison_low", "conf_high": "comparison_high"}
_EFFECT = {"estimate": "effect", "conf_low": "effect_low", "conf_high": "effect_high"}


class WithStatistics(Analysed, Protocol):
    @property
    def stats(self) -> Mapping[str, Any]: ...


def report(
    model: WithStatistics, effects: str | None = "average", *, level: float = 0.95, **options: Any
) -> Table:
    """Coefficients, errors, quasi errors, comparison intervals, marginal effects and fit, in one table.

    Args:
        effects: `"average"`, `"means"` for effects at the means, or `None`.
        level: Of the intervals.
        **options: For the effects: `predict=`, and the model's own.
    """
    check_choice("effects", effects, ("average", "means", None))
    fit, table = model.analysis.fit, coef(model, level=level)
    rows: dict[tuple[str, str], dict[str, Any]] = {
        (term.equation, name): {"equation": term.equation, "term": name, "estimate": 0.0}
        for term in fit.terms
        for name in term.labels
        if not term.smooth
    }
    for row in table.frame.iter_rows(named=True):
        rows[row["equation"], row["term"]] |= row
    notes, labels, parts = [], dict(table.labels.terms), {}
    for name in dict.fromkeys(term.name for term in fit.terms if len(term.categories or ()) > 2):
        with suppress(UnsupportedError):
            quasi = quasi_variances(model, name, level=level).frame.iter_rows(named=True)
            own = [(term.equation, label) for term in fit.terms if term.name == name for label in term.labels]
            for key, row in zip(own, quasi):
                rows[key] |= {new: row[old] for old, new in _QUASI.items()}
            notes = ["Comparison intervals use the quasi errors, and serve to compare any two categories."]
    if effects and fit.variables and (options or not fit.needs_options):
        found = margins.effects(model, means=effects == "means", level=level, **options)
        notes += [note for note in found.notes if note not in table.notes]
        if list(found.keys) != ["term"]:
            parts["effects"] = found
        for row in found.frame.iter_rows(named=True) if not parts else ():
            # The effect of a variable that enters only transformed is not that of any one coefficient.
            key = next((key for key in rows if key[1] == row["term"]), (fit.terms[0].equation, row["term"]))
            labels.setdefault(row["term"], found.labels.terms[row["term"]])
            rows.setdefault(key, {"equation": key[0], "term": key[1]})
            rows[key] |= {new: row[old] for old, new in _EFFECT.items()}
    frame = pl.DataFrame(list(rows.values()), infer_schema_length=None)
    stats = {
        name: model.stats[name] for name in (*fit.counts, *(fit.headline or _FIT)) if name in model.stats
    }
    headings = {"effect": "Average effect" if effects == "average" else "Effect at means"}
    headings["effect_low"] = f"{100 * level:g}% CI of effect"
    return Table(
        frame=frame,
        keys=["equation", "term"],
        shown=[
            c for c in ("estimate", "std_error", "p_value", *_QUASI.values(), *_EFFECT.values()) if c in frame
        ],
        stats=stats,
        level=level,
        title=fit.title,
        labels=replace(table.labels, terms=labels, columns={**table.labels.columns, **headings}),
        notes=[*notes, *statistics_notes(model), *table.notes],
        parts={**table.parts, **parts, **association_tables(model, level)},
    )
