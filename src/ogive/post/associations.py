"""The multipliers and scores of log-multiplicative models."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.inference.estimates import Estimates
from ogive.inference.fit import Quantity
from ogive.numerics.arrays import Matrix, Vector
from ogive.post.analysed import Analysed, estimates
from ogive.post.tables import table_of
from ogive.tables.table import Table
lazy from ogive.fitting.tables.multiplicative import Multiplicative
lazy from ogive.tables.plots import counts

_SHOWN = ["estimate", "std_error", "conf_low", "conf_high"]


def _parts(
    fit: ModelFit, wanted: str, has: Callable[[Multiplicative], Any], terms: str
) -> list[tuple[Multiplicative, slice]]:
    found = [p for p in table_of(fit, wanted, f"og.loglinear with {terms}").structure.parts if has(p[0])]
    if not found:
        raise UnsupportedError(f"This model has no term with {wanted}. They come from {terms}.")
    return found


def _layered(fit: ModelFit) -> list[tuple[Multiplicative, slice]]:
    return _parts(
        fit, "layer multipliers", lambda part: part.by, "unidiff(a, b, layer) or rc(a, b, layer=...)"
    )


def _scored(fit: ModelFit) -> list[tuple[Multiplicative, slice]]:
    return _parts(fit, "estimated scores", lambda part: part.scored(), "rc(a, b)")


def _columns(rows: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """`equation` tells terms apart, and is left out where there is one."""
    keys = {name: [row[name] for row in rows] for name in rows[0]}
    return {name: column for name, column in keys.items() if name != "equation" or len(set(column)) > 1}


def _multipliers(fit: ModelFit) -> Quantity:
    rows, ratios, gradients = [], list[Vector](), list[Matrix]()
    for part, at in _layered(fit):
        constant, matrices = part.strengths()
        for d, matrix in enumerate(matrices, 1):
            strength = constant + matrix @ fit.params[at]
            name = part.site.name + f", dimension {d}" * (len(matrices) > 1)
            rows += [{"equation": name, "level": layer} for layer in part.layers]
            with np.errstate(all="ignore"):
                ratios.append(strength / strength[0])
                slopes = matrix / strength[:, None] - matrix[0] / strength[0]
            gradients.append(np.pad(slopes, ((0, 0), (at.start, len(fit.params) - at.stop))))
    ratio, jacobian = np.concatenate(ratios), np.vstack(gradients)
    extras = {"multiplier": np.where(fit.estimable(np.nan_to_num(jacobian)), ratio, np.nan)}
    return Quantity(_columns(rows), np.log(np.where(ratio > 0, ratio, np.nan)), jacobian, extras=extras)


def layers(model: Analysed, *, level: float = 0.95) -> Estimates:
    """The strength of the association in each layer, as the log of its ratio to the first layer's.

    It follows a model with `unidiff()` or `rc(..., layer=)`. `.quasi_variances()` compares any two layers,
    and `.plot()` draws those comparison intervals.
    """
    fit = model.analysis.fit
    parts, inferred = [part for part, _ in _layered(fit)], model.analysis.estimate(_multipliers)
    reverse = "A multiplier below zero reverses the association and has no log. coef() has it with its error."
    table = estimates(
        model,
        inferred,
        f"Strength of association by layer: {fit.title}",
        level=level,
        headings={
            "level": parts[0].site.cells.title(*parts[0].by),
            "estimate": "Log multiplier",
            "equation": "Term",
        },
        notes=[reverse] * bool((inferred.extras["multiplier"] <= 0).any()),
        shown=["multiplier", *_SHOWN],
        picture=_compared if all(part.free_layers for part in parts) else "margins",
    )
    blanked = [pl.when(pl.col("std_error") != 0).then(name).alias(name) for name in _SHOWN[1:]]
    return replace(table, printed=table.frame.with_columns(blanked))


def _compared(table: Estimates, *, ax: Any = None, interval: str = "conventional") -> Any:
    return table.quasi_variances(interval).plot(ax=ax)


def _scores(fit: ModelFit) -> Quantity:
    rows, places = [], []
    for part, at in _scored(fit):
        for name, own in part.scored().items():
            for d, dimension in enumerate(own, 1):
                keys = {"equation": part.site.name, "variable": name, "dimension": str(d)}
                rows += [{**keys, "level": category} for category in part.site.cells.levels[name].names]
                places += list(at.start + dimension)
    return Quantity(_columns(rows), fit.params[places], np.eye(len(fit.params))[places])


def scores(model: Analysed, *, level: float = 0.95) -> Estimates:
    """The row and column scores of `rc()`, with mean 0 and variance 1 under the table's margins.

    The last row's score is above the first's, and `phi`, in the stats, is positive. Where there are several
    dimensions, layers or terms it is a list, in the order of `coef()`, which has its errors.
    """
    fit = model.analysis.fit
    parts = _scored(fit)
    places = np.concatenate([at.start + part.listed for part, at in parts])
    phi = model.analysis.estimate(
        lambda fit: Quantity({}, fit.params[places], np.eye(len(fit.params))[places])
    )
    values = [None if np.isnan(value) else float(value) for value in phi.values]
    labels = [label for part, _ in parts for term in part.terms for label in term.labels.values()]
    each = {f"phi_{k}": value for k, value in enumerate(values, 1)} if len(values) > 1 else {}
    headings = {
        name: ", ".join(filter(None, [label.group, label.text])).removeprefix("Intrinsic association, ")
        for name, label in zip(each or ["phi"], labels)
    }
    cells = parts[0][0].site.cells
    return estimates(
        model,
        model.analysis.estimate(_scores),
        f"Scores: {fit.title}",
        level=level,
        headings={**headings, "estimate": "Score", "equation": "Term"},
        variables={name: cells.title(name) for name in cells.levels},
        notes=["Scores have mean 0 and variance 1 under the margins, which their errors take as fixed."],
        stats={**fit.counts, "phi": values if each else values[0], **each},
        footer=[*fit.counts, *(each or ["phi"])],
        shown=_SHOWN,
        picture=_drawn,
    )


def _drawn(table: Table, *, ax: Any = None) -> Any:
    return counts.scores(table, ax)


def association_tables(model: Analysed, level: float) -> dict[str, Table]:
    """Those that the model has, for its report."""
    found: dict[str, Table] = {}
    for tool in (layers, scores):
        with suppress(UnsupportedError):
            found[tool.__name__] = tool(model, level=level)
    return found
