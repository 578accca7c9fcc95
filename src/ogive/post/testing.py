"""Tests of terms, and of equations between coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError, check_choice
from ogive.fitting.model_fit import ModelFit, Term
from ogive.inference.estimates import test_table
from ogive.inference.fit import Quantity
from ogive.inference.hypotheses import Names, functions, squeezed
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.linalg import gram_schmidt_in_order, invert_upper
from ogive.post.analysed import Analysed, notes_of
from ogive.post.coefficients import check_has_terms, coefficients, positions
from ogive.post.ratio import orthonormal, pooled_tests, restriction_test
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.table import Table


def named_terms(fit: ModelFit, name: str) -> list[Term]:
    """The term of that name in each equation; failing that, every term that holds the variable."""
    key = squeezed(name).replace("`", "")
    exact = [t for t in fit.terms if key in (squeezed(t.name), squeezed(f"{t.equation}:{t.name}"))]
    crossed = [t for t in fit.terms if sorted(squeezed(t.name).split(":")) == sorted(key.split(":"))]
    return exact or crossed or [t for t in fit.terms if name in t.variables]


def estimable_rows(fit: ModelFit, terms: Sequence[Term], infinite: bool = False) -> list[int]:
    """`infinite` adds those that an empty margin sends to infinity, which a refit can still hold at zero."""
    found, where = fit.coefficients(), positions(fit)
    known = np.isfinite(found.values) | (infinite and np.nan_to_num(found.jacobian).any(axis=1))
    return [i for term in dict.fromkeys(terms) for i in where[term] if known[i]]


def wald(model: Analysed, rows: Sequence[int]) -> dict[str, Any]:
    """That these coefficients are zero. They are first made uncorrelated, as year and its square are not."""
    tested = model.analysis.fit.tested(rows)
    jacobian = tested @ np.nan_to_num(model.analysis.fit.coefficients().jacobian[rows])
    _, R, kept = gram_schmidt_in_order(jacobian.T, 1e-13 * np.linalg.norm(jacobian, axis=1))
    used = np.any(tested[kept] != 0, axis=0)
    T = invert_upper(R[:, kept]).T @ tested[kept][:, used] if kept.any() else np.zeros((0, 0))
    at = np.array(rows, int)[used]

    def apart(fit: ModelFit) -> Quantity:
        quantity = fit.coefficients()
        return Quantity({}, T @ quantity.values[at], T @ quantity.jacobian[at], always_estimable=True)

    return model.analysis.estimate(apart).wald()


def _ratio(model: Analysed, L: Matrix) -> dict[str, Any]:
    """`L` combines the coefficients."""
    used = np.any(L != 0, axis=0)
    return pooled_tests(
        [
            restriction_test(member, L[:, used] @ member.fit.comparable().coefficients().jacobian[used])
            for member in model.analysis.members
        ]
    )


def _title(model: Analysed, method: str) -> str:
    check_choice("method", method, ("wald", "lr"))
    if method == "wald":
        return "Adjusted Wald test" if model.analysis.errors.kind == "design" else "Wald test"
    return (
        "Likelihood-ratio test"
        if model.analysis.errors.kind == "model"
        else "Rao–Scott likelihood-ratio test"
    )


def test(model: Analysed, *hypotheses: str, method: str = "wald") -> Table:
    """A joint test that terms are zero, or of equations such as ``"`race[Black]` = `race[Other]`"``.

    Args:
        *hypotheses: Terms, coefficients or equations. With none, every slope is tested.
        method: `"wald"`, or `"lr"` to refit without the terms (by Rao and Scott's method under a design).
    """
    fit, title = model.analysis.fit, _title(model, method)
    found = {text: named_terms(fit, text) for text in map(str, hypotheses)}
    for text in found:
        check_has_terms(fit, text)
    terms = [t for each in found.values() for t in each] if found else main_slopes(fit)
    rows = estimable_rows(fit, terms, method == "lr")
    equations = [text for text, each in found.items() if not each]
    if method == "wald" and not equations:
        stats = wald(model, rows)
    else:
        inferred = model.analysis.estimate(coefficients)
        values, jacobian = functions(equations, Names(inferred.keys, len(inferred.values)), inferred.values)
        values, L = (
            np.r_[np.nan_to_num(inferred.values[rows]), values],
            np.r_[np.eye(len(inferred.values))[rows], jacobian],
        )
        if method == "wald":
            stats = inferred.transformed({}, values, L).wald()
        elif np.allclose(values, L @ np.nan_to_num(inferred.values), rtol=1e-9, atol=0):
            stats = _ratio(model, L)
        else:
            raise UnsupportedError(
                'method="lr" tests that terms, or sums of coefficients, are zero. Use "wald".'
            )
    return test_table(stats, f"{title}: {', '.join(found) or 'all slopes are zero'}", notes_of(model))


def main_slopes(fit: ModelFit) -> list[Term]:
    return [term for term in fit.terms if term.role == "slope" and term.main]


def anova(model: Analysed, method: str = "wald") -> Table:
    """A test of each term, given all the others; after `regress`, with sums of squares.

    Args:
        method: `"wald"`, or `"lr"` to refit without each term (by Rao and Scott's method under a design).
    """
    fit, title = model.analysis.fit, _title(model, method)
    slopes = [term for term in fit.terms if term.role == "slope"]
    records, labels, count = [], {}, len(fit.coefficients().values)
    for name in dict.fromkeys(term.name for term in slopes):
        terms = [term for term in slopes if term.name == name]
        rows = estimable_rows(fit, terms, method == "lr")
        stats = wald(model, rows) if method == "wald" else _ratio(model, np.eye(count)[rows])
        squares = [_sum_of_squares(member.fit, rows) for member in model.analysis.members if fit.sums_squares]
        records.append({"term": name, **({"ss": np.mean(squares)} if squares else {}), **stats})
        labels[name] = TermLabel(terms[0].title)
    if not records:
        raise UnsupportedError("The model has no terms to test.")
    frame = pl.DataFrame(records, infer_schema_length=None)
    crossed = any(len(term.variables) > 1 for term in slopes)
    note = "A term within an interaction is tested where the other terms are at their reference or 0."
    table = Table(
        frame=frame,
        keys=["term"],
        stats=fit.counts,
        title=f"{title}s of each term: {fit.title}",
        labels=Labels(labels, {"statistic": "F" if "df_denominator" in frame else "χ²"}),
        notes=[*[note] * crossed, *notes_of(model)],
    )
    if not fit.sums_squares:
        return table
    residual = float(np.mean([-2 * member.fit.criterion for member in model.analysis.members]))
    return replace(table, stats={**table.stats, "ss_residual": residual})


def _sum_of_squares(fit: ModelFit, rows: Sequence[int]) -> float:
    L = orthonormal(fit.coefficients().jacobian[rows])
    moved: Vector = L @ fit.params
    return float(moved @ np.linalg.solve(L @ fit.bread @ L.T, moved) * fit.sample.scale)
