"""Fitting the specifications of one sample, on the rows that they all share."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import polars as pl

from ogive.data.dataset import Data
from ogive.data.imputations import Imputed
from ogive.errors import DataError, OgiveError, listed
from ogive.inference.estimates import estimate_frame
from ogive.models.model import Model
from ogive.post.analysed import term_labels
from ogive.post.coefficients import coefficients, positions
from ogive.post.statistics import statistics_notes
from ogive.sources.progress import track
from ogive.tables.labels import TermLabel
from ogive.workflow.compare import comparable
from ogive.workflow.specifications.grid import FIT_COLUMNS, Specification, names_in

# These go to effects(), unless the model function has an option of that name.
_OF_EFFECTS = ("at", "means", "over", "change", "predict", "unconditional", "time")
_NO_TIME = "The estimates are coefficients. For average effects give the time that they refer to, in time=."


@dataclass(frozen=True, eq=False)
class Result:
    """What is kept of a fit. The model itself is let go."""

    error: OgiveError | None = None
    estimates: pl.DataFrame | None = None
    stats: Mapping[str, Any] = field(default_factory=dict)
    heading: str = ""
    outcome: str = ""
    terms: Mapping[str, TermLabel] = field(default_factory=dict)
    notes: Sequence[str] = ()
    heights: tuple[int, ...] = ()  # of its estimation sample in each completed set


@cache
def _own_options(function: Any) -> set[str]:
    return set(inspect.signature(function).parameters)


@dataclass(frozen=True)
class Question:
    focus: Sequence[str]
    scale: str
    level: float

    def ask(self, specification: Specification, data: Data) -> tuple[Result, Model | None]:
        given, function = specification.options, specification.function
        later = {k: v for k, v in given.items() if k in _OF_EFFECTS and k not in _own_options(function)}
        try:
            model = function(
                specification.formula, data, **{k: v for k, v in given.items() if k not in later}
            )
            if not isinstance(model, Model):
                raise DataError(
                    "The first argument must be a function that returns a model, such as og.logit."
                )
            # Restricted likelihoods of different terms cannot be compared.
            stats = comparable(model, []).stats
            result = Result(
                stats={name: stats.get(name) for name in FIT_COLUMNS},
                outcome=model.analysis.fit.outcome_title,
                notes=[model.analysis.errors.description, *statistics_notes(model)],
                heights=tuple(member.fit.sample.height for member in model.analysis.members),
            )
        except OgiveError as error:
            return Result(error.with_traceback(None)), None
        try:
            return self._answered(result, model, specification, later), model
        except OgiveError as error:
            return replace(result, error=error.with_traceback(None)), model

    def _answered(
        self, result: Result, model: Model, specification: Specification, options: Mapping[str, Any]
    ) -> Result:
        fit, texts = model.analysis.fit, specification.texts
        named = [name for each in self.focus for name in (names_in(texts[each]) if each in texts else [each])]
        known = {*fit.variables, *(name for term in fit.terms for name in term.variables)}
        if not (variables := [name for name in dict.fromkeys(named) if name in known]):
            raise DataError(
                f"{listed(self.focus)} is not in this model, whose variables are {listed(fit.variables)}."
            )
        untimed = self.scale == "response" and fit.needs_options and not options
        if self.scale == "response" and not untimed:
            table = model.effects(*variables, level=self.level, **options)
            heading = "Effect at the means" if options.get("means") else "Average effect"
            notes = [*table.notes[:1], *result.notes, *table.inferred.notes]
            return replace(
                result, estimates=table.frame, heading=heading, terms=table.labels.terms, notes=notes
            )
        if options:
            raise DataError(f'scale="link" gives coefficients, so it cannot go with {listed(options)}=.')
        places = positions(fit)
        rows = [i for t in fit.terms if not t.smooth and set(t.variables) & set(variables) for i in places[t]]
        if not rows:
            raise DataError(f'{listed(variables)} has no coefficient of its own. Leave out scale="link".')
        inferred = model.analysis.estimate(coefficients).take(rows)
        return replace(
            result,
            estimates=estimate_frame(inferred, self.level),
            heading=fit.wording.coefficient,
            terms=term_labels(model),
            notes=[*[_NO_TIME] * untimed, *result.notes, *inferred.notes],
        )


def _covering(specifications: Sequence[Specification]) -> list[int]:
    """A few that between them read all that any does."""
    reads, chosen = [each.reads for each in specifications], []
    while any(reads):
        chosen.append(best := max(range(len(reads)), key=lambda k: len(reads[k])))
        covered = reads[best]
        reads = [own - covered for own in reads]
    return chosen


def _among(data: Data, rows: Sequence[pl.Series]) -> Data:
    sets = [each.with_rows(each.rows.among(own)) for each, own in zip(data.completed, rows)]
    return Imputed(sets) if len(sets) > 1 else sets[0]


def fit_all(
    specifications: Sequence[Specification], data: Data, question: Question, what: str
) -> tuple[list[Result], int]:
    """Each specification's result, and how many rows they share.

    Only a model knows which rows it can use. So the rows shrink to those that each fit used, and earlier fits
    are made again. A few that cover every column go first, after which the rows seldom change.
    """
    results: dict[int, Result] = {}
    heights, rows = tuple(each.height for each in data.completed), None
    names = {name for each in specifications for name in each.reads if isinstance(name, str) and name in data}
    data.variables(sorted(names))  # a wide file is read once

    due = _covering(specifications)
    while due:
        before = heights
        for k in track(due, what):
            results[k], model = question.ask(specifications[k], data)
            if model is not None and results[k].heights != before:
                used = model.row_numbers()
                rows = used if rows is None else [a.filter(a.is_in(b.implode())) for a, b in zip(rows, used)]
        if rows is not None and (heights := tuple(map(len, rows))) != before:
            if not all(heights):
                error = DataError("The specifications share no rows. See data.missing_patterns().")
                return [Result(error)] * len(specifications), 0
            data, results = _among(data, rows), {k: r for k, r in results.items() if r.heights == heights}
        due = [k for k in range(len(specifications)) if k not in results]
    return [results[k] for k in range(len(specifications))], round(sum(heights) / len(heights))
