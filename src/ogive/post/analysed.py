"""What a tool is given, and the labels and notes that every table of a model carries."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ogive.fitting.model_fit import ModelFit
from ogive.inference.analysis import Analysis
from ogive.inference.estimates import Estimates
from ogive.inference.inferred import Inferred
from ogive.tables.labels import Labels, TermLabel


class Analysed(Protocol):
    @property
    def analysis(self) -> Analysis[ModelFit]: ...


def term_labels(model: Analysed) -> dict[str, TermLabel]:
    """Of the coefficients of every fit, the constant and the ancillary ones last."""
    fits = [member.fit for member in model.analysis.members]
    terms = sorted(
        (t for fit in fits for t in fit.terms if not t.smooth),
        key=lambda t: ("slope", "intercept", "ancillary").index(t.role),
    )
    return {name: label for term in terms for name, label in term.labels.items()}


def notes_of(model: Analysed) -> list[str]:
    fit = model.analysis.fit
    return [*fit.notes, *[f"Fitted by {fit.method}."] * fit.names_method, model.analysis.errors.description]


def estimates(
    model: Analysed,
    inferred: Inferred,
    title: str,
    *,
    level: float = 0.95,
    headings: Mapping[str, str] | None = None,
    terms: Mapping[str, TermLabel] | None = None,
    variables: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    **presentation: Any,
) -> Estimates:
    """A table with the model's labels, its size and its kind of standard error."""
    labels = Labels(term_labels(model) if terms is None else terms, headings or {}, variables or {})
    return Estimates.of(
        inferred,
        level=level,
        title=title,
        labels=labels,
        notes=[*notes, *notes_of(model)],
        **({"stats": model.analysis.fit.counts} | presentation),
    )


def names(given: str | Sequence[str] | None) -> list[str]:
    """One name or several."""
    return [] if given is None else [given] if isinstance(given, str) else list(given)
