"""A model's findings in plain sentences. They speak of association, and never of cause."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.post.analysed import Analysed
from ogive.post.coefficients import coef
from ogive.post.margins import effects, margins
from ogive.post.settings import check_covariate, is_dummy
from ogive.post.testing import test
from ogive.post.writing.parameters import of_parameters, of_table, of_tree
from ogive.post.writing.phrases import Row, Units, rows_of
from ogive.tables.labels import TermLabel
from ogive.tables.prose import (
    Text,
    decimals_for,
    in_words,
    quoted,
    test_in_words,
    with_article,
    within_sentence,
)
from ogive.variables.block import Block

_MOST_COMPARISONS = 12  # in the sentence about one variable; with more, only the extremes are told


def interpret(model: Analysed, *variables: str, level: float = 0.95, **options: Any) -> Text:
    """The findings in plain sentences, in the variables' labels and with their uncertainty.

    The figures are those of `effects` and `margins`. A number is compared over a round step near its standard
    deviation, or at three values if its terms make a curve.

    Args:
        *variables: Those to speak of. By default all.
        level: Of the intervals, and so of what is called clear.
        **options: For the effects: `predict=`, and the model's own, such as `time=`.
    """
    fit = model.analysis.fit
    name = with_article(within_sentence(fit.wording.model))
    opening = f"These findings come from {name} of {fit.subject} (N = {fit.counts['n']:,.0f})."
    for variable in variables:
        check_covariate(fit, variable)
    if fit.table:
        return Text("\n\n".join([opening, *of_table(model, level)]))
    if fit.tree and not variables:
        return Text("\n\n".join([opening, *of_tree(model, level)]))
    teller, names = _Teller.of(model, level, options), variables or fit.variables
    paragraphs = [" ".join([opening, *teller.preface(len(fit.variables))])]
    paragraphs += teller.paragraphs(names)
    paragraphs += [] if variables else [" ".join(of_parameters(model, level))]
    return Text("\n\n".join(filter(None, paragraphs)))


@dataclass(frozen=True)
class _Teller:
    model: Analysed
    options: Mapping[str, Any]  # for effects and margins
    quantity: str  # "probability"
    units: Units

    @staticmethod
    def of(model: Analysed, level: float, options: Mapping[str, Any]) -> _Teller:
        fit = model.analysis.fit
        if fit.wording.ratio_of and not options:
            return _Teller(
                model, {"scale": "link", "level": level}, fit.wording.ratio_of, Units("ratio", level)
            )
        heading = fit.response(**options).heading
        units = Units("points" if heading.startswith("Probability") else "plain", level)
        return _Teller(model, {**options, "level": level}, within_sentence(heading).split(",")[0], units)

    @property
    def fit(self) -> ModelFit:
        return self.model.analysis.fit

    def preface(self, variables: int) -> Iterator[str]:
        if not variables:
            row = rows_of(margins(self.model, **self.options))
            yield f"{in_words([f'The {self._of(r)} is {self.units.value(r)}' for r in row])}."
            return
        averaged = " and are averaged over the sample" * (self.units.kind != "ratio")
        if variables > 1:
            yield f"Comparisons hold the model's other variables constant{averaged}."
        yield (
            "They describe associations, which need not be causal."
            if variables > 1
            else ("They describe an association, which need not be causal.")
        )

    def _title(self, name: str) -> str:
        return quoted(self.fit.sample.data.variable(name).title)

    def _of(self, row: Row) -> str:
        """The quantity in this row: "probability of 'Left'"."""
        of = f" of {quoted(row['outcome'])}" if "outcome" in row else ""
        return self.quantity + of + (f" to time {row['time']:g}" if "time" in row else "")

    def paragraphs(self, names: Sequence[str]) -> Iterator[str]:
        # Contestants' abilities are one factor that two variables share.
        shared = [
            t for t in self.fit.terms if t.categories and len(t.variables) > 1 and self.units.kind == "ratio"
        ]
        for term in shared:
            table = coef(self.model, level=self.units.level)
            rows = [row for row in rows_of(table) if row["term"] in term.labels]
            yield " ".join(self._categories(quoted(term.title), term.labels, rows))
        for name in names:
            if not any(name in term.variables for term in shared):
                yield " ".join(filter(None, self._variable(name)))

    def _variable(self, name: str) -> Iterator[str]:
        fit, title = self.fit, self._title(name)
        own = [term for term in fit.terms if name in term.variables]
        alone = [term for term in own if term.variables == (name,)]
        widths = Counter(term.equation for term in alone for _ in term.coefficients)
        if name in fit.covariates.factors:
            table = effects(self.model, name, **self.options)
            yield from self._categories(title, table.labels.terms, rows_of(table))
        elif is_dummy(fit, name):
            rows = rows_of(effects(self.model, name, **self.options))
            yield self._changes(title, f"Where {title} is 1 rather than 0", rows)
        elif max(widths.values(), default=0) > 1:
            yield from self._curve(name)
        else:
            rows = rows_of(effects(self.model, name, change=(step := _step(fit, name)), **self.options))
            yield self._changes(title, f"Where {title} is higher by {step:,.10g}", rows)
        crossed = [term for term in own if term.categories is None]
        if others := dict.fromkeys(n for term in crossed for n in term.variables if n != name):
            others = dict.fromkeys(map(self._title, others))
            yield f"The model lets this vary with {in_words(list(others))}, over which these are averages."
        if sum(len(term.coefficients) for term in own if term in alone or term in crossed) > 1:
            yield from self._jointly(name, [f"{t.equation}:{t.name}" for t in own])

    def _jointly(self, name: str, terms: Sequence[str]) -> Iterator[str]:
        with suppress(UnsupportedError):
            stats = test(self.model, *terms).stats
            if stats.get("p_value") is not None:
                clear = stats["p_value"] < 1 - self.units.level
                verdict = "is clear" if clear else "cannot be told from chance"
                yield f"Overall, the association with {self._title(name)} {verdict}: {test_in_words(stats)}."

    def _categories(self, title: str, labels: Mapping[str, TermLabel], rows: list[Row]) -> Iterator[str]:
        base = quoted(next(label.text for label in labels.values() if label.reference))
        for row in rows:
            row["category"] = quoted(labels[row["term"]].text)
        if len(labels) == 2:
            yield self._changes(title, f"Where {title} is {rows[0]['category']} rather than {base}", rows)
            return
        yield f"For {title}, each category is compared with {base}."
        for quantity in dict.fromkeys(map(self._of, rows)):
            own = [row for row in rows if self._of(row) == quantity and row["estimate"] is not None]
            if len(own) > _MOST_COMPARISONS:
                own.sort(key=lambda row: row["estimate"])
                quantity, own = f"{quantity}, at the extremes of {len(own):,} categories,", [own[0], own[-1]]
            if said := [
                f"{self.units.change(row, k > 0)} for {row['category']}" for k, row in enumerate(own)
            ]:
                yield f"The {quantity} {self.units.verb(quantity)} {in_words(said)}."
        if unknown := dict.fromkeys(row["category"] for row in rows if row["estimate"] is None):
            yield f"No comparison can be estimated for {in_words(list(unknown))}."

    def _changes(self, title: str, where: str, rows: Sequence[Row]) -> str:
        if any(row["estimate"] is None for row in rows):
            return f"The association with {title} cannot be estimated from these data."
        if not any(row["estimate"] for row in rows):
            return f"In this model the {self.quantity} does not depend on {title}."
        verb = self.units.verb(self.quantity)
        said = [f"the {self._of(row)} {verb} {self.units.change(row, k > 0)}" for k, row in enumerate(rows)]
        return f"{where}, {in_words(said)}."

    def _curve(self, name: str) -> Iterator[str]:
        """An average slope would hide a rise that is followed by a fall."""
        values = _spread_values(self.fit, name)
        table = margins(self.model, at={name: values}, **self.options)
        yield f"The model lets the association with {self._title(name)} be curved."
        if self.units.kind == "ratio":  # only differences on this scale mean anything
            rows = rows_of(table.pairwise(level=self.units.level))[: len(values) - 1]
            said = [f"{self.units.change(r)} at {v:,.10g}" for r, v in zip(rows, values[1:]) if r["estimate"]]
            verb = self.units.verb(self.quantity)
            yield f"Compared with {values[0]:,.10g}, the {self.quantity} {verb} {in_words(said)}." * bool(
                said
            )
            return
        rows = [row for row in rows_of(table) if row["estimate"] is not None]
        for quantity in dict.fromkeys(map(self._of, rows)):
            said = [f"{self.units.value(r)} at {r[name]:,.10g}" for r in rows if self._of(r) == quantity]
            yield f"The {quantity} is {in_words(said)}."


def _step(fit: ModelFit, name: str) -> float:
    """A power of ten near its standard deviation."""
    sd = fit.sample.sd(lambda block: np.nan_to_num(block.columns.numbers[name]))
    step = 10.0 ** math.floor(math.log10(2 * sd)) if sd > 0 else 1.0
    return max(step, 1.0) if fit.sample.data.rows.schema[name].is_integer() else step


def _spread_values(fit: ModelFit, name: str) -> list[float]:
    """Round values near the mean, and about a standard deviation and a half to each side, within the range."""

    def values(block: Block) -> Any:
        return np.nan_to_num(block.columns.numbers[name])

    ends = np.array(fit.sample.blocks.sum(lambda b: [(values(b).min(), values(b).max())] if b.n else []))
    mean, sd = fit.sample.mean(values), fit.sample.sd(values)
    rounded = np.round(mean + 1.5 * sd * np.array([-1, 0, 1]), decimals_for(3 * sd))
    return [float(value) for value in np.unique(np.clip(rounded, ends.min(), ends.max()))]
