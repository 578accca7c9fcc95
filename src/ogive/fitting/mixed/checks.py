"""What the groups must be like for their variances, and the errors, to mean anything."""

from functools import partial

import numpy as np

from ogive.errors import DataError, DesignError, UnsupportedError
from ogive.fitting.mixed.precision import MOST_CROSSED
from ogive.fitting.mixed.structure import Structure
from ogive.fitting.mixed.weighting import Weighting, cut_by
from ogive.fitting.rowwise import RowwiseFit
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Vector
from ogive.variables.block import Block


def count_groups(plain: RowwiseFit, structure: Structure) -> list[int]:
    """The number at each level, once it is clear that each level's variance can be estimated."""
    sample, name = plain.sample, plain.outcome.name

    def one(block: Block) -> tuple[Vector, Vector, float]:
        y, rows = plain.y(block), structure.indices(block.columns)[2]
        trials = np.broadcast_to(plain.trials(block), block.n)
        share = y[0] / trials
        mixed = len(y) > 1 and plain.binary and np.any(share % 1)
        varies = [mixed or np.any(share != share.take(index.leaders())) for index in rows]
        return np.array([i.size for i in rows], float), np.array(varies, float), float(trials @ block.copies)

    counts, varies, observations = sample.blocks.sum(one)
    for k, (level, count) in enumerate(zip(structure.levels, counts)):
        term = f"(... | {level.name})"
        if count < 2:
            raise DataError(
                f"{level.name} has one group among the rows used, so it has no variance. Remove {term}."
            )
        if count == observations:
            raise DataError(
                f"Each group of {level.name} has one row, so its effect cannot be told from that row's own error. "
                f"Remove {term}, or name a wider grouping; for overdispersed counts use og.negbin."
            )
        if not varies[k]:
            raise DataError(
                f"{name} never varies within a group of {level.name}, so the groups would explain all of it. Keep one "
                f"row for each group, with data.collapse(by={list(level.columns)}, ...), and remove {term}."
            )
        if k and not structure.crossed and count == counts[k - 1] and _share_an_effect(structure, k):
            raise DataError(
                f"{structure.levels[k - 1].name} and {level.name} make the same groups among the rows used, so their "
                "variances cannot be told apart. Keep one of the two."
            )
    if structure.crossed:
        dense = sum(count * (span.stop - span.start) for count, span in zip(counts[:-1], structure.spans))
        if dense > MOST_CROSSED:
            raise UnsupportedError(
                f"Apart from {structure.levels[-1].name}, the crossed groups have {dense:,.0f} effects, and the limit "
                f"is {MOST_CROSSED:,}. Merge groups, or take one grouping out and use absorb= or cluster= for it."
            )
    _check_slopes(sample, structure)
    _check_not_fixed(plain, structure, counts)
    return [int(count) for count in counts]


def _share_an_effect(structure: Structure, level: int) -> bool:
    above, own = ({n for t in structure.terms if t.level == k for n in t.names} for k in (level - 1, level))
    return bool(above & own)


def _check_not_fixed(plain: RowwiseFit, structure: Structure, counts: Vector) -> None:
    """If the fixed terms can fit each group's mean, each group's indicator has a leverage of 1."""
    main, sample = plain.predictors[0], plain.sample

    def leverage(level: int, block: Block) -> float:
        index = structure.indices(block.columns)[2][level]
        totals = main.coding.matrix(block.columns).totals(block.weight, index.codes, index.size)
        return float(np.sum((totals @ main.identified.axes) ** 2, axis=1) @ (1 / index.total(block.weight)))

    for term in structure.terms:
        count, group = counts[term.level], structure.levels[term.level].name
        if "Intercept" not in term.names or count > main.slopes + 1:
            continue
        constant = main.equation.constant != "free"  # which the cuts supply
        if sample.blocks.sum(partial(leverage, term.level)) / sample.total_weight + constant > count - 1e-6:
            raise DataError(
                f"The fixed terms already tell all {count:,.0f} groups of {group} apart, which leaves nothing for "
                f"their random intercepts. Remove either (1 | {group}) or the terms that describe whole groups."
            )


def _check_slopes(sample: Sample, structure: Structure) -> None:
    """Groups that each stay in one category show a variance for each category, and no covariance."""
    for term in structure.terms:
        needs, group = term.coding.needs, structure.levels[term.level].name
        for name in needs.factors + needs.numbers if term.size > 1 else ():
            if cut_by(sample, structure, [name])[term.level]:
                continue
            some = sample.blocks.sum(lambda block, name=name: block.frame[name].unique().head(3).to_list())  # type: ignore[misc]
            if name in needs.factors or len(set(some)) < 3:
                raise DataError(
                    f"{name} never varies within a group of {group}, so its slope cannot vary between them. Remove it "
                    f"from (... | {group}); it can stay among the fixed terms."
                )


def check_replicates(sample: Sample, weighting: Weighting) -> None:
    """Supplied replicates hide their PSUs, but show whether a group's rows are redrawn together."""
    replicates, structure = sample.design and sample.design.replicates, weighting.structure
    if not replicates or not replicates.columns:
        return
    weights = replicates.weights(range(min(len(replicates.scales), 40)))

    def squares(block: Block) -> Vector:
        change, sums = weights(block) / weighting.full(block) - 1, []
        for index in structure.indices(block.columns)[2]:
            sums.append(np.sum((change - change[:, index.leaders()]) ** 2) / 2)
        return np.array([np.sum(change**2), *sums])

    total, *within = sample.blocks.sum(squares)
    for level, part in zip(structure.levels, within):
        if part > 0.1 * total:  # recalibration alone moves the rows of a group apart by much less
            raise DesignError(
                f"The groups of {level.name} cut across the PSUs behind the replicate weights, which must keep or "
                f"drop whole groups. Make it a fixed effect, C({level.columns[-1]})."
            )
