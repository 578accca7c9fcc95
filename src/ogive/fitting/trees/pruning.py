"""Cost-complexity pruning, with the cost of a leaf chosen by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np

from ogive.fitting.trees.growing import Grower, Tree
from ogive.numerics.arrays import Codes, Mask, Vector, sum_by
from ogive.sources.progress import track
from ogive.sources.threads import in_order

_MOST_CANDIDATES = 60
_MOST_TOGETHER = 50_000  # rows, in all the folds that are grown at once
SURE = 2.0  # standard errors by which a larger tree must do better


def thresholds(tree: Tree) -> Vector:
    """For each node, the cost of a leaf at which its split goes: the weakest link first."""
    # Working upwards, a split takes along those below it that would outlast it, and pools their gains.
    cost, pooled = np.zeros(len(tree.parents)), dict[int, list[tuple[float, int]]]()
    for node in sorted(tree.splits, reverse=True):
        child = int(tree.first_child[node])
        below = sorted(pooled.pop(child, []) + pooled.pop(child + 1, []))
        gain, count = float(tree.gains[node]), 1
        while below and below[-1][0] >= gain / count:
            mean, more = below.pop()
            gain, count = gain + mean * more, count + more
        cost[node], pooled[node] = gain / count, [*below, (gain / count, count)]
    for node in sorted(tree.splits):
        if (parent := tree.parents[node]) >= 0:
            cost[node] = min(cost[node], cost[parent])
    return cost


def _stops(parents: Codes, splitting: Mask) -> Codes:
    """For each node, the leaf of the pruned tree that it lies in (or itself, if it is still split)."""
    leaf = np.where((parents < 0) | splitting[parents], np.arange(len(parents)), parents)
    while not np.array_equal(higher := leaf[leaf], leaf):
        leaf = higher
    return leaf


@dataclass(frozen=True, eq=False)
class Folds:
    """Respondents dealt into folds: whole units if there are any, and else each row's copies one by one."""

    count: int
    copies: Vector
    units: Codes | None
    strata: Codes | None  # of each unit, so that every fold draws on every stratum
    seed: int

    def __iter__(self) -> Iterator[Vector]:
        """How many of each row's copies are held out."""
        random, left = np.random.default_rng(self.seed), self.copies.astype(np.int64)
        if self.units is None and left.max() > 1:
            for remaining in range(self.count, 0, -1):
                left = left - (held := random.binomial(left, 1 / remaining))
                yield held.astype(float)
            return
        units = np.arange(len(left)) if self.units is None else self.units
        order = random.permutation(int(units.max()) + 1)
        if self.strata is not None:
            order = order[np.argsort(self.strata[order], kind="stable")]
        fold = (np.argsort(order) % self.count)[units]
        yield from (self.copies * (fold == k) for k in range(self.count))


@dataclass(frozen=True, eq=False)
class Path:
    """The candidate trees from the root upwards. Errors are relative to the root's."""

    costs: Vector  # a split stays if its threshold is above the cost
    leaves: Codes
    error: Vector
    std_error: Vector  # of the difference from the best
    chosen: int


def cross_validate(grower: Grower, tree: Tree, weight: Vector, folds: Folds, rule: str) -> Path:
    own = thresholds(tree)
    steps = np.unique(own[own > 0])[::-1]
    costs = np.r_[np.inf, np.sqrt(steps * np.r_[steps[1:], 0])] if len(steps) else np.array([np.inf])
    if len(costs) > _MOST_CANDIDATES:  # every small tree, and a spread of the large ones
        half = _MOST_CANDIDATES // 2
        costs = costs[np.unique(np.r_[:half, np.geomspace(half, len(costs) - 1, half).round().astype(int)])]
    each = weight / folds.copies

    def trial(batch: tuple[Vector, ...]) -> tuple[np.ndarray, ...]:
        held = np.array(batch)
        at, kept = np.flatnonzero(held), folds.copies - held
        grown = grower.grow(each * kept, kept)
        # The loss, and so a leaf's cost, grows with the weight of the rows.
        roots = _stops(grown.parents, np.zeros(len(grown.parents), bool))
        scaled = thresholds(grown) * weight.sum() / (kept @ each)[roots]
        return at % len(each), held.take(at), scaled, grown.means.T, grown.ends[at], grown.parents

    useful = (held for held in folds if held.any() and (held < folds.copies).any())
    together = max(_MOST_TOGETHER // len(each), 1)
    trials = in_order(trial, batched(useful, together, strict=False))
    *columns, own_ends, own_parents = zip(
        *track(trials, "Cross-validating the tree", -(-folds.count // together))
    )
    # The folds' trees are numbered on, as one forest.
    rows, copies, scaled, means = map(np.concatenate, columns)
    firsts, y = np.cumsum([0, *map(len, own_parents)]), grower.y[rows]
    ends = np.concatenate([first + own for first, own in zip(firsts, own_ends)])
    parents = np.concatenate([np.where(own < 0, -1, first + own) for first, own in zip(firsts, own_parents)])
    cells = ends * grower.classes + y if grower.classes else ends

    def losses(cost: float) -> Vector:
        fitted = means[_stops(parents, scaled > cost)]
        if grower.classes:
            return np.asarray((1 - 2 * fitted + (fitted**2).sum(axis=1, keepdims=True)).take(cells))
        return np.asarray((y - fitted.take(cells)) ** 2)

    w = each[rows] * copies
    error = np.array([losses(cost) @ w for cost in costs])
    lowest = losses(costs[best := int(np.argmin(error))])

    def spread(cost: float) -> float:
        gap = losses(cost) - lowest
        parts = w * (gap - gap @ w / w.sum())
        if folds.units is None:
            return float(np.sqrt(np.sum(parts**2 / copies)))
        totals = sum_by(folds.units[rows], parts, 0)
        return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)))

    std_error = np.array([spread(cost) for cost in costs])
    chosen = {"min": best, "none": len(costs) - 1}.get(
        rule, int(np.argmax(error <= error[best] + SURE * std_error))
    )
    leaves, unit = np.array([1 + np.count_nonzero(own > cost) for cost in costs]), max(error[0], 1e-300)
    return Path(costs, leaves, error / unit, std_error / unit, chosen)
