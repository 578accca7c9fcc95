"""The correlation that a marginal model works with."""

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError
from ogive.post.analysed import Analysed
from ogive.tables.labels import Labels
from ogive.tables.table import Table


def working_correlation(model: Analysed) -> Table:
    """After `gee`, the estimated correlation of each pair of a group's rows: `a`, `b` and `estimate`."""
    fit, each = model.analysis.fit, [member.fit.working_correlation() for member in model.analysis.members]
    if (first := each[0]) is None:
        raise UnsupportedError(f"{fit.wording.model} has no working correlation. og.gee estimates one.")
    names, matrix = first[0], np.mean([found[1] for found in each if found], axis=0)
    a, b = (side.tolist() for side in np.tril_indices(len(names)))
    frame = pl.DataFrame({"a": [names[i] for i in a], "b": [names[i] for i in b], "estimate": matrix[a, b]})
    return Table(
        frame=frame,
        keys=["a", "b"],
        across="b",
        stats=fit.counts,
        title=f"Working correlation: {fit.title}",
        labels=Labels(columns={"estimate": "Correlation"}),
        notes=fit.notes,
    )
