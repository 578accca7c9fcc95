"""The left-hand side of a formula, read as one of several categories."""

from functools import partial

import numpy as np

from ogive.errors import DataError, FormulaError, listed
from ogive.fitting.outcome import Outcome
from ogive.formula.needs import Described, Needs
from ogive.formula.syntax import Node
from ogive.formula.terms import atom_name
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Mask, Matrix, sum_by
from ogive.variables.levels import Levels


def category_needs(node: Node, data: Described) -> Needs:
    """Any column will do: each of its values is a category."""
    if node.kind != "name" and not node.calls("C"):
        raise FormulaError(
            f"The outcome of this model is a column of categories, and {node.text} is not a column. Make one "
            "with data.with_columns(...), data.recode(...) or data.cut(...)."
        )
    data.variable(name := atom_name(node)).check_codes()
    return Needs(factors=(name,))


def categories(node: Node, sample: Sample, most: int) -> tuple[Outcome, Levels]:
    """The position of each row's category among those that occur."""
    name = atom_name(node)
    levels = sample.levels[name]
    if len(levels) > most:
        raise DataError(
            f"{name} has {len(levels):,} distinct values, and this model takes at most {most} categories. Band it "
            f"with data.cut({name!r}, ...), merge some with data.recode({name!r}, ...), or use og.regress."
        )
    names = levels.names
    if len(names) == 1:
        raise DataError(
            f"{name} is {listed(map(repr, names))} in every row used, so there is nothing to explain."
        )
    return Outcome(
        name,
        levels.variable.title,
        lambda columns: columns.codes[name].astype(float)[None],
        lambda value: repr(names[int(value)]),
        kinds={f"{name} = {text!r}": partial(_is, j) for j, text in enumerate(names)},
    ), levels


def _is(position: int, y: Matrix) -> Mask:
    return np.asarray(y[0] == position)


def crossed(sample: Sample, factor: str, outcome: str) -> Matrix:
    """The weight in each category of a factor (rows) and of the outcome (columns)."""
    rows, columns = len(sample.levels[factor]), len(sample.levels[outcome])
    totals = sample.blocks.sum(
        lambda b: sum_by(
            b.columns.codes[factor].astype(np.intp) * columns + b.columns.codes[outcome],
            b.weight,
            rows * columns,
        )
    )
    return totals.reshape(rows, columns)
