"""Every hierarchical log-linear model of a table, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, Unpack

import polars as pl

from ogive.data.dataset import as_data
from ogive.errors import DataError
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.request import Options
from ogive.inference.analysis import Single
from ogive.inference.pooling import Pooled
from ogive.models.tables import table_model
from ogive.sources.progress import track
from ogive.sources.threads import single_blas_thread
from ogive.tables.labels import Labels
from ogive.tables.table import Table
lazy from ogive.fitting.tables.spec import hierarchical
lazy from ogive.fitting.tables.table_fit import fit_table

MAX_VARIABLES = 5  # 6,894 models; six would give 7,785,062
_STATS = (
    "deviance",
    "pearson",
    "df_resid",
    "statistic",
    "df",
    "df_denominator",
    "p_value",
    "bic",
    "dissimilarity",
)
Margin = tuple[str, ...]


def generating_classes(names: Sequence[str]) -> Iterator[list[Margin]]:
    """Each set of margins, none within another, that holds every variable."""
    margins = [m for size in range(len(names), 0, -1) for m in combinations(names, size)]

    def extend(chosen: list[Margin], rest: list[Margin]) -> Iterator[list[Margin]]:
        if not rest:
            yield chosen
            return
        margin, later = rest[0], rest[1:]
        if len(margin) > 1:
            yield from extend(chosen, later)
        yield from extend([*chosen, margin], [m for m in later if not set(m) <= set(margin)])

    return extend([], margins)


def loglinear_models(
    data: Any,
    variables: Sequence[str] | Mapping[str, str],
    *,
    structural_zeros: pl.Expr | None = None,
    **options: Unpack[Options],
) -> Table:
    """Fit every hierarchical model that has all the main effects: 9 for three variables, 114 for four.

    Args:
        data: Respondents, or with `freq=` cells and their counts.
        variables: Two to five columns; or each one's letter, `{"P": "parent", ...}`, for shorter names.
        structural_zeros: As in `loglinear`.
        **options: See `Options`.

    Returns:
        A row for each model, from the simplest. `model` is its bracket notation, which `loglinear` takes.
    """
    names = [variables] if isinstance(variables, str) else list(variables)
    names = list(variables.values()) if isinstance(variables, Mapping) else names
    if len(set(names)) < len(names) or not 2 <= len(names) <= MAX_VARIABLES:
        raise DataError(
            f"loglinear_models takes from 2 to {MAX_VARIABLES} different variables, and was given {len(names)}. "
            "Six already have 7,785,062 models: fit chosen ones with og.loglinear and use og.compare."
        )
    spelt = {name: name if name.isidentifier() else f"`{name}`" for name in names}
    spelt = {name: letter for letter, name in variables.items()} if isinstance(variables, Mapping) else spelt
    space = "" if isinstance(variables, Mapping) and all(len(letter) == 1 for letter in variables) else " "
    # The largest goes first, so that a table past the limits is refused at once.
    saturated = table_model(hierarchical([names]), as_data(data), structural_zeros, options)
    rows, emptied = [], False
    with single_blas_thread():
        for margins in track(list(generating_classes(names)), "Models"):
            formula, members = hierarchical(margins), list[Single[ModelFit]]()
            for member in saturated.analysis.members:
                table = member.fit.table
                assert table is not None
                fit = fit_table(formula, member.fit.sample, table.structure.cells, table.counts)
                emptied |= bool((table.structure.cells.possible & ~fit.table.point.live).any())
                members.append(Single(fit, member.errors))
            stats = replace(saturated, analysis=Pooled(members) if len(members) > 1 else members[0]).stats
            ordered = sorted(
                margins, key=lambda margin: (-len(margin), [names.index(name) for name in margin])
            )
            text = "".join(f"[{space.join(spelt[name] for name in margin)}]" for margin in ordered)
            rows.append((len(formula.terms), {"model": text, **{s: stats[s] for s in _STATS if s in stats}}))
    rows.sort(key=lambda row: (row[0], -row[1]["df_resid"]))
    frame = pl.DataFrame([row for _, row in rows], infer_schema_length=None)
    notes = ["The degrees of freedom allow for empty margins."] * emptied
    notes += [f"Figures are means over {len(members)} imputations, and tests are pooled."] * (
        len(members) > 1
    )
    notes += ["Tests of fit have Rao and Scott's correction."] * (saturated.analysis.errors.kind != "model")
    return Table(
        frame=frame,
        keys=["model"],
        stats=saturated.analysis.fit.counts,
        title=f"Hierarchical log-linear models of {' × '.join(saturated.data.variable(name).title for name in names)}",
        labels=Labels(columns={"deviance": "G²", "statistic": "F" if "df_denominator" in frame else "χ²"}),
        notes=notes,
    )
