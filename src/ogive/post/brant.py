"""Brant's (1990) test that the slopes of an ordered model are the same at every cut."""

from dataclasses import dataclass, replace

import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.inference.analysis import Analysis, Single
from ogive.inference.estimates import test_table
from ogive.inference.pooling import Pooled
from ogive.post.analysed import Analysed, notes_of
from ogive.post.testing import estimable_rows, wald
from ogive.sources.threads import single_blas_thread
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.table import Table


@dataclass(frozen=True)
class _Separate:
    analysis: Analysis[ModelFit]


def brant(model: Analysed) -> Table:
    """Whether the slopes are the same at every cut of an ordered outcome: for all terms, and for each.

    A binary model is fitted at each cut, and their slopes are compared with the model's kind of standard
    error, so the test holds under weights, clusters and designs. Terms in `nonparallel=` are not tested.
    `.stats` has the test of all terms.
    """
    fit = model.analysis.fit
    with single_blas_thread():
        members = [Single(member.fit.separate_cuts(), member.errors) for member in model.analysis.members]
    separate, first = _Separate(Pooled(members) if len(members) > 1 else members[0]), members[0].fit
    titles = {t.name: t.title for t in fit.terms if t.equation == "main" and t.role == "slope"}
    if not titles:
        raise UnsupportedError(
            "The model has no term with one slope for all cuts, so there is nothing to test."
        )
    finite = [all(each) for each in zip(*(m.fit.estimable(m.fit.coefficients().jacobian) for m in members))]
    rows = {
        name: estimable_rows(first, [t for t in first.terms if t.name == name and not t.main])
        for name in titles
    }
    usable = {name: [i for i in own if finite[i]] for name, own in rows.items()}
    notes = ["A small p-value says that the slopes differ between cuts. See nonparallel= and scale=."]
    if lost := [titles[name] for name in titles if usable[name] != rows[name]]:
        notes.append(
            f"Slopes that rest on an empty cell, or are infinite, are left out of the tests of {', '.join(lost)}."
        )
    stats = wald(separate, [i for own in usable.values() for i in own])
    table = test_table(stats, f"Brant's test of parallel slopes: {fit.title}", [*notes, *notes_of(model)])
    records = [
        {"term": "All terms", **stats},
        *({"term": k, **wald(separate, own)} for k, own in usable.items()),
    ]
    labels = {name: TermLabel(title) for name, title in {"All terms": "All terms", **titles}.items()}
    return replace(
        table,
        frame=pl.DataFrame(records, infer_schema_length=None),
        keys=["term"],
        labels=Labels(labels, {"statistic": "F" if "df_denominator" in stats else "χ²"}),
    )
