"""The left-hand side of a formula, read as an amount or as an event."""

import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ogive.errors import DataError, FormulaError, listed
from ogive.formula.atoms import Number, learn_number
from ogive.formula.needs import Described, Needs, atom_needs, number_needs
from ogive.formula.syntax import Node
from ogive.formula.terms import atom_name
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.variables.block import Columns
from ogive.variables.variable import as_text


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str  # as the formula has it
    title: str  # in the variable's label, with the event: "Diabetes: Yes"
    read: Callable[[Columns], Matrix]
    spell: Callable[[float], str] = as_text  # a value of y[0], as the user knows it
    logged: bool = False  # it is the natural log of something
    # Kinds of outcome that a category of a predictor may wholly lack, as tests of y: {"visits = 0": ...}.
    kinds: Mapping[str, Callable[[Matrix], Mask]] = field(default_factory=dict)
    _token: uuid.UUID = field(default_factory=uuid.uuid4)

    def values(self, columns: Columns) -> Matrix:
        """y as the family takes it: (c, n)."""
        return columns.remember(self._token, (), lambda: self.read(columns))


def offending(sample: Sample, number: Number, wrong: Callable[[Vector], Mask]) -> list[str]:
    """Some of a number's values that break a rule."""

    def some(values: Vector) -> list[float]:
        return list(np.unique(values[wrong(values) & ~np.isnan(values)])[:9])

    found = sample.blocks.sum(lambda block: some(number.values(block.columns)))
    return [f"{value:g}" for value in np.unique(found)]


def is_factor(node: Node, data: Described) -> bool:
    return (node.calls("C") or node.kind == "name") and bool(atom_needs(node, data).factors)


def amount_needs(node: Node, data: Described) -> Needs:
    """Labelled codes may be an event, whose mean is a probability. Text may not."""
    if is_factor(node, data) and data.rows.schema[name := atom_name(node)].is_numeric():
        return Needs(factors=(name,))
    return number_needs(node, data)


def amount(node: Node, sample: Sample, least: float = -np.inf, reaches_least: bool = True) -> Outcome:
    """A number, which may have a lower limit."""
    name = atom_name(node)
    if is_factor(node, sample.data) and sample.data.rows.schema[name] != pl.Boolean:
        if len(sample.levels[name]) != 2:
            raise DataError(
                f"{name} is a category ({listed(sample.levels[name].names, 5)}), and this model needs a number. "
                f"Use og.ologit or og.mlogit, or write N({name}) to take its codes as a number."
            )
        return event(node, sample)
    number = learn_number(node, sample)
    if least > -np.inf and (
        wrong := offending(sample, number, lambda y: y < least if reaches_least else y <= least)
    ):
        raise DataError(
            f"{name} must be {'at least' if reaches_least else 'above'} {least:g} in this model, but holds "
            f"{listed(wrong)}. If these are codes for no answer, use data.set_missing([...], columns=[{name!r}])."
        )
    return Outcome(name, number.title, lambda c: number.values(c)[None], logged=node.calls("log", "ln"))


def event_needs(node: Node, data: Described, chosen: object = None, trials: str | None = None) -> Needs:
    if chosen is not None and (trials or not (node.kind == "name" or node.calls("C"))):
        raise FormulaError(
            f"event={chosen!r} names a category, but {node.text} is not a column of categories."
        )
    if trials:
        return number_needs(node, data) | number_needs(Node.column(trials), data)
    if chosen is not None:
        data.variable(atom_name(node)).check_codes()
        return Needs(factors=(atom_name(node),))
    return atom_needs(node, data)


def event(
    node: Node, sample: Sample, chosen: object = None, trials: str | None = None, shares: bool = False
) -> Outcome:
    """1 for the event and 0 otherwise; or successes and their trials; or with `shares` any proportion."""
    name = atom_name(node)
    if trials:
        return _successes(learn_number(node, sample), learn_number(Node.column(trials), sample), sample)
    if chosen is None and not is_factor(node, sample.data):
        number = learn_number(node, sample)
        if wrong := offending(sample, number, lambda y: (y < 0) | (y > 1) if shares else (y != 0) & (y != 1)):
            raise DataError(
                f"{name} must be {'between 0 and' if shares else '0 or'} 1, but holds {listed(wrong)}. Declare "
                f"codes for no answer, data.set_missing([...], columns=[{name!r}]); name the event among two "
                "codes with event=; or for counts of successes give trials=."
            )
        if not 0 < (mean := sample.mean(lambda block: number.values(block.columns))) < 1 - 1e-13:
            raise DataError(f"{name} is {mean:.0f} in every row used, so there is nothing to explain.")
        return Outcome(name, number.title, lambda columns: number.values(columns)[None])
    levels = sample.levels[name]
    if len(levels) == 1:
        raise DataError(f"{name} is {levels.names[0]!r} in every row used, so there is nothing to explain.")
    if len(levels) > 2:
        raise DataError(
            f"{name} has {len(levels)} categories ({listed(levels.names)}), and this model needs two. Merge "
            f"them or set some to None with data.recode({name!r}, ...), or use og.mlogit or og.ologit."
        )
    says_yes = [bool(re.match(r"\W*\d*\W*yes\b", text, re.IGNORECASE)) for text in levels.names]
    position = levels.find(chosen) if chosen is not None else int(says_yes != [True, False])
    return Outcome(
        name,
        f"{levels.variable.title} ({levels.names[position]})",
        lambda columns: (columns.codes[name] == position).astype(float)[None],
        lambda value: repr(levels.names[position if value else 1 - position]),
    )


def _successes(count: Number, trials: Number, sample: Sample) -> Outcome:
    if wrong := offending(sample, trials, lambda m: m <= 0):
        raise DataError(
            f"trials={trials.name!r} must be positive, but holds {listed(wrong)}. "
            f"Leave those rows out: data.filter(og.col({trials.name!r}) > 0)."
        )

    def read(columns: Columns) -> Matrix:
        y = np.array([count.values(columns), trials.values(columns)])
        if len(bad := np.flatnonzero((y[0] < 0) | (y[0] > y[1]))):
            raise DataError(
                f"{count.name} must count successes out of {trials.name}, but is {y[0, bad[0]]:g} where "
                f"that is {y[1, bad[0]]:g}. Correct those rows or filter them out."
            )
        return y

    outcome = Outcome(count.name, f"{count.title} out of {trials.title}", read)
    successes, total = sample.mean(lambda block: outcome.values(block.columns))
    if successes in (0, total):
        raise DataError(
            f"{count.name} is {'every' if successes else 'no'} trial, so there is nothing to explain."
        )
    return outcome
