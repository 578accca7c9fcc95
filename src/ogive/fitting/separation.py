"""Naming the terms and categories along which a likelihood rises without end."""

import numpy as np

from ogive.errors import listed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.outcome import Outcome
from ogive.formula.coding import CodedTerm
from ogive.numerics.arrays import Vector, sum_by
from ogive.variables.block import Block


def explain_separation(fit: ModelFit, outcome: Outcome, direction: Vector, or_else: str = "") -> str:
    """`direction` is a change in the parameters that leads to infinity."""
    moved: list[tuple[float, CodedTerm, Vector, str]] = []
    for predictor in fit.predictors:
        gram, E = predictor.identified.gram, predictor.coding.E
        change = predictor.identified.coefficients @ direction[predictor.span] / predictor.equation.unit
        for term in predictor.coding.terms:
            part = E[:, term.columns] @ change[term.columns]
            if term.atoms:
                spread = np.sqrt(max(part @ gram @ part - (gram[0] @ part) ** 2, 0.0))
                moved.append((float(spread), term, change[term.columns], predictor.equation.name))
    moved.sort(key=lambda entry: -entry[0])
    reach = np.sqrt(direction @ fit.predictors.metric @ direction)
    if not moved or moved[0][0] < 1e-3 * reach:
        sizes = [(np.linalg.norm(direction[p.span]) / p.equation.unit, p.equation) for p in fit.predictors]
        explained = (e for size, e in sizes if e.if_endless and size > 1e-3 * reach)
        equation = next(explained, max(sizes, key=lambda pair: pair[0])[1])
        what = equation.term or f"The constant of the equation {equation.name!r}"
        why = equation.if_endless or "the data hold no sign of what it stands for. Fit the model without it."
        return f"{what} has no finite estimate in this model of {outcome.name}: {why}"
    moved = [entry for entry in moved if entry[0] > 0.05 * moved[0][0]]
    equations = list(dict.fromkeys(entry[3] for entry in moved))
    where = "" if equations == ["main"] else f" (equation {listed(map(repr, equations))})"
    if all(term.factor and term.factor.name in fit.sample.levels for _, term, _, _ in moved):
        return _categories(fit, outcome, moved[0][1], moved[0][2], where, or_else)
    names = []
    for _, term, move, _ in moved:
        large = np.abs(move) > 0.05 * np.abs(move).max()
        names += list(np.array(term.names)[large]) if term.dummies else [term.name]
    names = list(dict.fromkeys(names))
    return (
        f"{listed(names)} {'together predict' if len(names) > 1 else 'predicts'} {outcome.name} perfectly in some "
        f"or all rows{where}, so the estimates are infinite. Drop or coarsen a term{or_else}."
    )


def _categories(
    fit: ModelFit, outcome: Outcome, term: CodedTerm, change: Vector, where: str, or_else: str
) -> str:
    """The categories that move away from the rest."""
    factor, sample = term.dummies[0].factor, fit.sample
    name, names = factor.name, factor.levels.names
    moves = np.zeros(len(names))
    moves[term.dummies[0].kept] = change
    sizes = sample.blocks.sum(lambda b: sum_by(b.columns.codes[name] + 1, b.copies, len(names) + 1))[1:]

    def lacking(level: int) -> tuple[int, str]:
        """How plainly the category's outcomes explain it, and what they are."""

        def one(block: Block) -> tuple[list[float], Vector]:
            y = outcome.values(block.columns)[:, block.columns.codes[name] == level]
            return list(np.unique(y[0])[:3]), np.array([1.0 * has(y).any() for has in outcome.kinds.values()])

        (values, seen), who = sample.blocks.sum(one), f"{sizes[level]:,.0f} respondents in {names[level]!r}"
        if len(set(values)) == 1:
            return 2, f"all {who} have {outcome.name} = {outcome.spell(values[0])}"
        if absent := [kind for kind, count in zip(outcome.kinds, seen) if not count]:
            return 1, f"none of the {who} has {' or '.join(absent[:3])}"
        return 0, f"the fit to the {who} keeps improving as their coefficient grows"

    alike = np.abs(moves[:, None] - moves) < 0.01 * np.ptp(moves)
    apart = ~alike[np.argmax(alike @ sizes)]
    # With two categories either may be the one at fault; it is the one that lacks some outcome.
    first, other = int(np.flatnonzero(apart)[0]), int(np.flatnonzero(~apart)[0])
    (plain, fact), (plainer, others) = lacking(first), lacking(other)
    if plainer > plain:
        apart, first, fact = ~apart, other, others
    culprits = [f"{name}[{names[i]}]" for i in np.flatnonzero(apart)]
    neighbour = names[min(np.flatnonzero(~apart), key=lambda i: abs(i - first))]
    return (
        f"{listed(culprits)} {'predict' if len(culprits) > 1 else 'predicts'} {outcome.name} perfectly{where}: "
        f"{fact}, so there is no finite estimate. Merge it with a neighbour, "
        f"data.recode({name!r}, {{{names[first]!r}: {neighbour!r}}}){or_else}."
    )
