"""Whether one model of a table is a special case of another, as uniform association is of RC."""

import numpy as np

from ogive.fitting.nesting import Nesting
from ogive.fitting.tables.search import Search
from ogive.fitting.tables.solution import Solution
from ogive.numerics.arrays import Codes, Mask, Matrix


def nested(large: Solution, small: Solution) -> Nesting | None:
    """The degrees of freedom are the further parameters that the smaller model's live cells can tell apart."""
    if (place := small.structure.cells.among(large.structure.cells)) is None:
        return None
    live = np.zeros(len(large.counts), bool)
    live[place] = small.point.live
    kept = large.identified(live)[0]
    count = int(kept.sum()) - len(large.conventions) - small.rank
    if count < 0 or not _reproduces(large, small, place, live):
        return None
    # What the smaller lacks is the part of the larger's tangent space that is orthogonal to its own.
    ours, theirs, w = large.jacobian.take(place), small.jacobian, small.point.fitted
    cross, gram = theirs.cross(ours, w), ours.gram(w)
    inverse = large.inverse(gram, kept)
    lacking: Matrix = np.random.default_rng(0).normal(size=(len(gram), count))
    # Where the spaces are curved they meet at a small angle, and each sweep removes nearly all of that.
    for _ in range(8 if large.structure.multiplied else 2):
        shared = cross.T @ (small.expected_covariance @ (cross @ lacking))
        lacking = np.linalg.qr(inverse @ (gram @ lacking - shared))[0]
    constraints = lacking.T @ gram
    if not large.structure.multiplied:
        return Nesting(constraints)
    gap = np.zeros(len(live))
    gap[place] = small.structure.eta(small.point.params)
    gap = (large.structure.eta(large.point.params) - gap) * large.point.fitted
    origin = large.point.params - large.expected_covariance @ large.jacobian.transposed_dot(gap)
    return Nesting(constraints, origin=origin)


def _reproduces(large: Solution, small: Solution, place: Codes, live: Mask) -> bool:
    """Whether the larger fits exactly an arbitrary table that the smaller allows.

    The smaller's own fit will not do: a balanced table can put it inside a model that lacks its neighbours.
    """
    shift = np.random.default_rng(0).normal(size=small.structure.width)
    shift *= min(0.05, 0.5 / np.abs(small.jacobian.dot(shift)[small.point.live]).max())
    table, moved = np.zeros(len(live)), small.point.params + shift
    table[place] = Search(small.structure, small.counts).at(moved, small.point.live).fitted
    return Search(large.structure, table).reaches(1e-10 * table.sum(), large.point.params, live)
