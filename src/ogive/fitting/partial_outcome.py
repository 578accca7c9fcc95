"""The left-hand side of a formula, where it is missing, open or out of range in some rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from ogive.errors import DataError, FormulaError
from ogive.fitting.outcome import Outcome
from ogive.formula.arithmetic import evaluate
from ogive.formula.atoms import learn_number
from ogive.formula.needs import Needs
from ogive.formula.syntax import Node
from ogive.inference.sample import Sample, as_columns
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.variables.block import Block, Columns
from ogive.variables.levels import Levels


def rows_where(
    rule: Callable[[Columns], Mask], numbers: Sequence[str], levels: Mapping[str, Levels]
) -> pl.Expr:
    """A rule about these numbers and factors, as a sample's `where`."""

    def test(rows: pl.Series) -> pl.Series:
        with np.errstate(all="ignore"):
            return pl.Series(rule(as_columns(rows.struct.unnest(), numbers, levels)))

    return pl.struct(*{*numbers, *levels}).map_batches(test, pl.Boolean, is_elementwise=True)


def within(node: Node, needs: Needs, left: float, right: float) -> pl.Expr:
    """The rows in which arithmetic on columns lies strictly between two limits."""
    if needs.coded or any(part.calls("center", "scale", "mean") for part in node.walk()):
        raise FormulaError(
            f"{node.text} depends on which rows are used. Make it a column with data.with_columns()."
        )

    def rule(columns: Columns) -> Mask:
        def known(part: Node) -> Jet | None:
            column = part.args[0] if part.calls("N") else part
            return Jet(columns.numbers[column.value]) if column.kind == "name" else None

        y = evaluate(node, known).value
        # A value that is not a number stays, to be reported.
        return ~np.asarray(((y <= left) & np.isfinite(left)) | ((y >= right) & np.isfinite(right)))

    return rows_where(rule, needs.numbers, {})


def interval_ends(node: Node) -> tuple[Node, Node]:
    if not node.calls("Interval"):
        raise FormulaError(
            f'The outcome of intreg is a pair of columns, and not {node.text}. Write "Interval(low, high) ~ ...".'
        )
    bound = node.bind("low", "high")
    if len(bound) != 2:
        raise FormulaError(f"{node.text} needs two ends: Interval(low, high).")
    return bound["low"], bound["high"]


def interval(node: Node, sample: Sample) -> Outcome:
    """A point of each interval, and its ends. A missing end is open, and so is a lower end of log(0)."""
    ends = first, second = [learn_number(end, sample) for end in interval_ends(node)]

    def end(columns: Columns, side: int) -> Vector:
        number, infinite = ends[side], (-np.inf, np.inf)[side]
        values = np.broadcast_to(number.jet(columns).value, (columns.n,))
        number.values(
            columns.take(np.flatnonzero(values != infinite))
        )  # refuses any other value that is not finite
        return np.where(np.isnan(values), infinite, values)

    def read(columns: Columns) -> Matrix:
        low, high = end(columns, 0), end(columns, 1)
        for row in np.flatnonzero(low > high):
            raise DataError(
                f"{first.name} is {low[row]:g} where {second.name} is {high[row]:g}, but the lower end of an interval "
                "cannot be above the upper. Write the lower end first, and set codes for no answer to missing."
            )
        closed = np.isfinite(np.array([low, high]))
        return np.array(
            [np.where(closed, [low, high], 0).sum(axis=0) / np.maximum(closed.sum(axis=0), 1), low, high]
        )

    kinds = {
        f"a value of {first.name}": lambda y: y[1] > -np.inf,
        f"a value of {second.name}": lambda y: y[2] < np.inf,
    }
    return Outcome(node.text, f"{first.title} to {second.title}", read, kinds=kinds)


def censored(plain: Outcome, left: float, right: float) -> Outcome:
    """The value held within the limits, and the interval that it stands for."""

    def read(columns: Columns) -> Matrix:
        y = np.clip(plain.read(columns)[0], left, right)
        return np.array([y, np.where(y == left, -np.inf, y), np.where(y == right, np.inf, y)])

    return Outcome(
        plain.name, plain.title, read, kinds={f"an uncensored {plain.name}": lambda y: y[1] == y[2]}
    )


def selected(node: Node, sample: Sample, seen: Callable[[Columns], Mask]) -> Outcome:
    """The value, or 0 where it is not seen, whatever the data hold there; and 1 where it is seen."""
    number = learn_number(node, sample)

    def read(columns: Columns) -> Matrix:
        y, rows = np.zeros((2, columns.n)), np.flatnonzero(seen(columns))
        y[0, rows], y[1, rows] = number.values(columns.take(rows)), 1
        return y

    kinds = {"been selected": lambda y: y[1] == 1, "been left unselected": lambda y: y[1] == 0}
    return Outcome(number.name, number.title, read, lambda v: f"{v:g}" if v else "unseen", kinds=kinds)


def tally(sample: Sample, outcome: Outcome, *tests: Callable[[Matrix], Mask]) -> Vector:
    """How many respondents pass each test of y."""
    return sample.blocks.sum(
        lambda b: np.array([b.copies @ test(outcome.values(b.columns)) for test in tests])
    )


def centre_and_spread(
    sample: Sample, outcome: Outcome, among: Callable[[Matrix], Mask] | None = None
) -> tuple[float, float]:
    """The mean and standard deviation of y[0], in all rows or some."""

    def powers(block: Block, about: float) -> Matrix:
        y = outcome.values(block.columns)
        rest = y[0] - about
        return np.array([np.ones(block.n), rest, rest * rest]) * (among(y) if among else 1.0)

    share, total, _ = sample.mean(lambda block: powers(block, 0.0))
    mean = float(total / share)
    spread = float(np.sqrt(sample.mean(lambda block: powers(block, mean))[2] / share))
    if not spread > 1e-13 * abs(mean):
        raise DataError(
            f"{outcome.name} is {mean:g} wherever this model sees its size, so there is no spread to explain. "
            "For an outcome with two values use og.logit."
        )
    return mean, spread
