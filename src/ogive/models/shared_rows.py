"""Which rows several models have in common."""

from collections.abc import Sequence
from functools import reduce

import polars as pl

from ogive.errors import DataError
from ogive.models.model import Model
from ogive.sources.source import ROW


def check_same_source(models: Sequence[Model]) -> None:
    """Rows are matched by their number in the data as it was read, which means nothing across data sets."""
    first = models[0].analysis.fit.sample
    for number, model in enumerate(models[1:], 2):
        sample = model.analysis.fit.sample
        if model.data.rows is models[0].data.rows:
            continue
        used = dict.fromkeys([*first.needs.names, *sample.needs.names])
        names = [name for name in used if name in first.data.rows.schema and name in sample.data.rows.schema]
        ours, theirs = (each.data.rows.load([ROW, *names]) for each in (first, sample))
        both = ours.join(theirs, on=ROW, suffix=ROW)
        # Some columns may have been recoded since, but not most of them.
        differ = [name for name in names if not both[name].equals(both[name + ROW])]
        if 2 * len(differ) > len(names) or not names:
            raise DataError(
                f"Models 1 and {number} were fitted to different data, so their rows cannot be matched. Fit both "
                "to one og.Data, or to filters of it; or set them side by side with og.table()."
            )


def on_shared_rows(models: Sequence[Model]) -> list[Model]:
    """The models, refitted where they have rows that another lacks."""
    check_same_source(models)
    rows = [model.row_numbers() for model in models]
    if len({len(each) for each in rows}) > 1:
        raise DataError("The models differ in their imputations. Fit them all to the same imputed data.")
    shared = [reduce(_common, each) for each in zip(*rows)]
    if any(each.is_empty() for each in shared):
        raise DataError("The models share no rows. To set them side by side use og.table().")
    refitted = [
        model if list(map(len, own)) == list(map(len, shared)) else model.on_rows(shared)
        for model, own in zip(models, rows)
    ]
    # A model may lose more: a matched set that no longer holds an event, say.
    sizes = {model.analysis.fit.sample.height for model in refitted}
    return refitted if len(sizes) == 1 else on_shared_rows(refitted)


def _common(a: pl.Series, b: pl.Series) -> pl.Series:
    return a if a.equals(b) else a.filter(a.is_in(b.implode()))
