"""Whether one model's predictors lie within another's. Names do not tell: age lies within poly(age, 2)."""

from dataclasses import dataclass

import numpy as np

from ogive.fitting.predictors import Predictor, Predictors
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.variables.block import Block


@dataclass(frozen=True, eq=False)
class Nesting:
    constraints: Matrix  # a row for each combination of the larger model's parameters that the smaller fixes
    edge: bool = False  # one of them is fixed at the end of its range, as a variance is at zero
    absorbed: bool = False  # the smaller lacks absorbed effects too, which have no place in the constraints
    origin: Vector | float = (
        0.0  # the smaller model in the larger's parameters, where constraints are tangents
    )


def nested_predictors(large: Predictors, small: Predictors, sample: Sample, its: Sample) -> Matrix | None:
    """The constraints that make the one into the other. The two samples hold the same rows."""
    theirs = {(p.equation.name, p.equation.term): p for p in small}
    if not set(theirs) <= {(p.equation.name, p.equation.term) for p in large}:
        return None
    if not set(its.needs.names) <= set(sample.data.rows.schema):
        return None
    both, rows = sample.including(its.needs), []
    for predictor in large:
        other = theirs.get((predictor.equation.name, predictor.equation.term))
        lacking = predictor.identified.axes if other is None else _lacking(predictor, other, both)
        if lacking is None:
            return None
        constraints = np.zeros((lacking.shape[1], large.width))
        constraints[:, predictor.span] = lacking.T @ predictor.identified.gram
        rows.append(constraints)
    return np.vstack(rows)


def _lacking(large: Predictor, small: Predictor, sample: Sample) -> Matrix | None:
    """The directions of the larger predictor that are orthogonal to all of the smaller's."""
    if large.equation.offset != small.equation.offset:
        return None
    bears_on = large.equation.bears_on

    def cross(block: Block) -> Matrix:
        weight = block.weight * (bears_on(block.columns) if bears_on else 1.0)
        return large.coding.matrix(block.columns).cross(small.coding.matrix(block.columns), weight)

    total = sample.blocks.sum(cross)
    ours, theirs = large.identified.axes, small.identified.axes
    rotation, cosines, _ = np.linalg.svd(ours.T @ (total / total[0, 0]) @ theirs)
    if len(cosines) < theirs.shape[1] or np.any(np.abs(cosines - 1) > 1e-8):
        return None
    lacking: Matrix = ours @ rotation[:, len(cosines) :]
    return lacking
