"""Cost-complexity pruning, with the cost of a leaf chosen by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ogive.fitting.trees.growing import Grower, Tree
from ogive.numerics.arrays import Codes, Mask, Vector, sum_by
from ogive.sources.progress import track

_MOST_CANDIDATES = 60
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
    for node in sorted(tree.splits)[1:]:
        cost[node] = min(cost[node], cost[tree.parents[node]])
    return cost


def stops(tree: Tree, splitting: Mask) -> Codes:
    """For each node, the leaf of the pruned tree that it lies in (or itself, if it is still split)."""
    leaf = np.arange(len(tree.parents))
    for depth in range(1, int(tree.depths.max()) + 1):
        cut = np.flatnonzero((tree.depths == depth) & ~splitting[tree.parents])
        leaf[cut] = leaf[tree.parents[cut]]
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
    each, trials = weight / folds.copies, []
    for held in track(folds, "Cross-validating the tree", folds.count):
        rows, kept = np.flatnonzero(held), folds.copies - held
        if len(rows) and kept.any():
            grown = grower.grow(each * kept, kept)
            # The loss, and so a leaf's cost, grows with the weight of the rows.
            scaled = thresholds(grown) * weight.sum() / (each @ kept)
            trials.append((rows, held[rows], grown, scaled, grown.leaves(grower.features, rows)))
    rows, copies = np.concatenate([t[0] for t in trials]), np.concatenate([t[1] for t in trials])

    def losses(cost: float) -> Vector:
        found = []
        for at, _, grown, scaled, ends in trials:
            leaf, y = stops(grown, scaled > cost)[ends], grower.y[at]
            if grower.classes:
                found.append(
                    1 - 2 * grown.means[y.astype(np.intp), leaf] + (grown.means**2).sum(axis=0)[leaf]
                )
            else:
                found.append((y - grown.means[0, leaf]) ** 2)
        return np.concatenate(found)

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
