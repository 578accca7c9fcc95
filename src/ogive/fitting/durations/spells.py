"""The left-hand side `Surv(start, stop, event)`."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from ogive.data.person_period import event_position
from ogive.errors import DataError, FormulaError, listed
from ogive.fitting.outcome import Outcome, event_needs, is_factor, offending
from ogive.formula.atoms import Number, learn_number
from ogive.formula.needs import Described, Needs, number_needs, union
from ogive.formula.syntax import Node
from ogive.formula.terms import atom_name
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.variables.block import Block, Columns

# The rows of y. The start is there only with late entry.
EVENT, STOP, START = range(3)


def _parts(node: Node) -> tuple[list[Node], Node | None]:
    """The stop and any start; and the event."""
    if not node.calls("Surv") or node.keywords or not 1 <= len(node.args) <= 3:
        raise FormulaError(
            f"{node.text} is not a duration. On the left write Surv(time, event), or for late entry and "
            "time-varying covariates Surv(start, stop, event)."
        )
    return (list(node.args), None) if len(node.args) == 1 else (list(node.args[-2::-1]), node.args[-1])


def spell_needs(node: Node, data: Described, event: object = None) -> Needs:
    times, ended = _parts(node)
    if ended is None and event is not None:
        raise FormulaError(f"event={event!r} names a category, but {node.text} has no column of events.")
    return union(
        [*(number_needs(t, data) for t in times), *([event_needs(ended, data, event)] if ended else [])]
    )


def time_title(node: Node, sample: Sample) -> str:
    return learn_number(_parts(node)[0][0], sample).title


def tidied(times: Vector) -> Vector:
    """To 10 significant digits, so that times which differ only by rounding, as 0.1 + 0.2 and 0.3 do, are tied."""
    if np.array_equal(times, np.floor(times)):
        return times
    scale = 10.0 ** (9 - np.floor(np.log10(np.maximum(times, 1e-200))))
    return np.asarray(np.round(times * scale) / scale)


def chosen_times(option: str, given: Any) -> list[float]:
    """The times that a user asks about."""
    times = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not times or not all(isinstance(t, Real) and 0 <= float(t) < np.inf for t in times):
        raise DataError(f"{option}= takes one time or several, none of them negative: {option}=[12, 24, 36].")
    return [
        int(t) if all(isinstance(t, int | np.integer) for t in times) else float(t)
        for t in dict.fromkeys(times)
    ]


def spells(node: Node, sample: Sample, event: object = None, *, positive: bool = False) -> Outcome:
    """A row is at risk on (start, stop]. With `positive`, no event may happen at time 0."""
    nodes, ended = _parts(node)
    times = [learn_number(each, sample) for each in nodes]
    for time in times:
        if wrong := offending(sample, time, lambda t: t < 0):
            raise DataError(
                f"{time.name} is a time and cannot be negative, but holds {listed(wrong)}. If these are codes for "
                f"no answer, use data.set_missing([{listed(wrong[:3])}], columns=[{time.name!r}])."
            )
    happened = _event(ended, sample, event) if ended else None

    def read(columns: Columns) -> Matrix:
        events = happened.read(columns)[0] if happened else np.ones(columns.n)
        return np.array([events, *(tidied(time.values(columns)) for time in times)])

    if happened is None:
        outcome = Outcome(times[0].name, times[0].title, read)
    else:
        clock = times[0].title if len(times[0].title) < 25 else times[0].name
        outcome = Outcome(happened.name, f"{clock} until {happened.title}", read, happened.spell)
    if not sample.blocks.sum(_checking(outcome, times, positive)):
        raise DataError(f"{outcome.name} marks no event in the rows used, so there is nothing to estimate.")
    return outcome


def _checking(outcome: Outcome, times: list[Number], positive: bool) -> Callable[[Block], float]:
    stop, start = times[0].name, times[-1].name

    def events(block: Block) -> float:
        y = outcome.values(block.columns)
        # A censored spell of no length is harmless, but an event in one would be lost.
        if len(y) > START and (bad := (y[STOP] < y[START]) | (y[STOP] == y[START]) & (y[EVENT] > 0)).any():
            raise DataError(
                f"{stop} must be after {start}, but is {y[STOP, bad][0]:g} where that is {y[START, bad][0]:g}. "
                f"Correct such rows, or leave them out: data.filter(og.col({stop!r}) > og.col({start!r}))."
            )
        if positive and np.any((y[STOP] == 0) & (y[EVENT] > 0)):
            raise DataError(
                f"{stop} is 0 in some rows that end in the event, and this model needs a time above 0. If times "
                f"are rounded down, add half a unit: Surv({stop} + 0.5, ...). Or use og.cox."
            )
        return float(y[EVENT].sum())

    return events


def _event(node: Node, sample: Sample, chosen: object) -> Outcome:
    name = atom_name(node)
    if chosen is None and not is_factor(node, sample.data):
        number = learn_number(node, sample)
        if wrong := offending(sample, number, lambda y: (y != 0) & (y != 1)):
            raise DataError(
                f"{name} must be 1 for an event and 0 for a censored spell, but holds {listed(wrong)}. Declare codes "
                f"for no answer, data.set_missing([...], columns=[{name!r}]); or name the event's code, as in "
                f"event={wrong[-1]}, and all other codes count as censored."
            )
        return Outcome(name, number.title, lambda columns: number.values(columns)[None])
    levels = sample.levels[name]
    if chosen is None and len(levels) > 2:
        raise DataError(
            f"{name} has {len(levels)} categories ({listed(levels.names)}), so it does not say which is the event. "
            f"Name it, as in event={levels.names[-1]!r}, and all the others count as censored."
        )
    position = event_position(levels) if chosen is None else levels.find(chosen)
    if position is None:
        raise DataError(f"{name} is {levels.names[0]!r} in every row used, so there is no event.")
    it, others = levels.names[position], [repr(n) for i, n in enumerate(levels.names) if i != position]
    return Outcome(
        name,
        f"{levels.variable.title} ({it})",
        lambda columns: (columns.codes[name] == position).astype(float)[None],
        lambda value: repr(it) if value else " or ".join(others),
    )
