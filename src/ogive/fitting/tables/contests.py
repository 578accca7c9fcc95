"""Paired comparisons (Bradley and Terry 1952): the log odds of a win are the difference in ability."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.errors import DataError, SeparationError, listed
from ogive.families.family import Wording
from ogive.families.glm import Binomial
from ogive.fitting.firth import FirthFit
from ogive.fitting.outcome import Outcome
from ogive.fitting.predictors import Equation, Predictors
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.fitting.tables.cells import matched
from ogive.fitting.tables.paired import Paired, shared_factor
from ogive.formula.atoms import Factor
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Mask, Matrix, sum_by
from ogive.variables.block import Block, Columns


def contest_outcome(sample: Sample, first: str, wins: str | None, losses: str | None) -> Outcome:
    """The first's wins, and the number of contests. With no losses given, `wins` is 1 or 0."""

    def read(columns: Columns) -> Matrix:
        won = columns.numbers[wins] if wins else np.ones(columns.n)
        lost = columns.numbers[losses] if losses else 1 - won
        if len(won) and min(won.min(), lost.min()) < 0:
            raise DataError(
                f"{wins if won.min() < 0 else losses} counts contests, so it cannot be negative. Correct those rows."
                if losses
                else f"{wins} must be 1 for a win and 0 for a loss. For counts of contests give losses= too."
            )
        return np.array([won, won + lost])

    return Outcome(wins or first, f"{sample.data.variable(first).title} wins", read)


def fit_contests(
    sample: Sample, equation: Equation, outcome: Outcome, sides: Sequence[str], reference: object, firth: bool
) -> RowwiseFit:
    levels = [sample.levels[name] for name in sides]
    factor = shared_factor("ability", "Ability", levels[0], levels[1], reference)
    family = Binomial("logit")
    family.wording = Wording(
        "Bradley–Terry model", "Log odds", "Odds ratio", ("Bradley and Terry 1952",), "odds of winning"
    )
    fit = (FirthFit if firth else RowwiseFit)(sample, Likelihood(family, outcome, [equation]))
    main = fit.predictors[0]
    coding = Paired(main.coding, factor, levels, (1.0, -1.0))
    size, places = len(factor.levels), [matched(each, factor.levels) for each in levels]

    def tally(block: Block) -> Matrix:
        a, b = (place[block.columns.codes[name]] for place, name in zip(places, sides))
        won, played = outcome.values(block.columns)
        return sum_by(np.r_[a * size + b, b * size + a], np.r_[won, played - won], size * size)

    _check_schedule(sample.blocks.sum(tally).reshape(size, size) > 0, factor, sides, firth)
    return fit.changed(predictors=Predictors([replace(main, coding=coding)]).on(sample)).solved()


def _reached(edges: Mask, start: int) -> Mask:
    seen: Mask = np.arange(len(edges)) == start
    frontier = seen
    while frontier.any():
        frontier = edges[frontier].any(axis=0) & ~seen
        seen = seen | frontier
    return seen


def _check_schedule(beat: Mask, factor: Factor, sides: Sequence[str], firth: bool) -> None:
    """Abilities are finite only if a chain of wins leads from everyone to everyone else (Ford 1957)."""
    names = np.array(factor.levels.names)
    if (alone := np.diag(beat)).any():
        raise DataError(
            f"{sides[0]} and {sides[1]} are the same in some rows ({listed(names[alone])}), and no one can beat "
            "themselves. Leave those rows out with data.filter()."
        )
    if not (met := _reached(beat | beat.T, 0)).all():
        raise DataError(
            f"No chain of contests links {listed(names[met])} with {listed(names[~met])}, so their abilities "
            f"cannot be compared. Fit each group apart, with data.filter() on {sides[0]}."
        )
    for edges, verb in ((beat, "won against"), (beat.T, "lost to")) if not firth else ():
        if not (closed := _reached(edges, 0)).all():
            if 2 * closed.sum() > len(closed):
                closed, verb = ~closed, "lost to" if edges is beat else "won against"
            raise SeparationError(
                f"{listed(names[closed])} never {verb} any of the others in {sides[0]} and {sides[1]}, so the "
                "difference in ability has no finite estimate. Leave those contests out, or pass firth=True."
            )
