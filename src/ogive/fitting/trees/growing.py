"""Growing a tree a level at a time, from each node's totals by category or by band of a number.

The loss is squared error. On the indicators of an outcome's categories that is Gini's impurity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by

MOST_BANDS = 1_024
_MOST_SEARCHED = 10  # categories whose every division is tried, where no one order holds the best
_MOST_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Feature:
    """A variable as codes. A number's codes are bands, each with its lowest and highest value."""

    codes: Codes
    size: int
    limits: Matrix | None = None  # (2, size); None for a factor

    @staticmethod
    def of_number(x: Vector) -> Feature:
        values, codes = np.unique(x, return_inverse=True)
        starts = np.arange(len(values))
        if len(values) > MOST_BANDS:
            starts = np.arange(MOST_BANDS) * len(values) // MOST_BANDS
            codes = np.searchsorted(starts, np.arange(len(values)), side="right")[codes] - 1
        limits = np.array([values[starts], values[np.r_[starts[1:], len(values)] - 1]])
        return Feature(codes.astype(np.int16), len(starts), limits)


@dataclass(frozen=True, eq=False)
class Split:
    feature: int
    left: Mask  # for each code
    threshold: float | None = None  # of a number: the left has the values below it
    seen: Mask | None = None  # of a factor: the categories that the node held


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered level by level, so a parent comes before its children, which are adjacent."""

    parents: Codes  # -1 at the root
    means: Matrix  # (outcomes, nodes)
    gains: Vector  # the fall in the loss at each node's split
    splits: dict[int, Split]
    first_child: Codes  # 0 at a leaf
    depths: Codes

    def leaves(self, features: Sequence[Feature], rows: Codes) -> Codes:
        """The node at which each of these rows ends."""
        ends, pending = np.zeros(len(rows), np.intp), [(0, np.arange(len(rows)))]
        while pending:
            node, at = pending.pop()
            if (split := self.splits.get(node)) is None or not len(at):
                ends[at] = node
                continue
            left, child = split.left[features[split.feature].codes[rows[at]]], int(self.first_child[node])
            pending += [(child, at[left]), (child + 1, at[~left])]
        return ends


@dataclass(frozen=True, eq=False)
class Grower:
    features: Sequence[Feature]
    y: Vector | Codes  # a centred number, or the codes of `classes` categories
    classes: int  # 0 for a number
    min_leaf: int
    max_depth: int

    def grow(self, weight: Vector, copies: Vector) -> Tree:
        rows: Codes = np.flatnonzero(weight > 0)
        place: Codes = np.zeros(len(rows), np.intp)  # each row's node, within the level
        count = 1
        parents, depths, means, gains = [-1], [0], [], []
        splits: dict[int, Split] = {}
        for depth in range(self.max_depth + 1):
            first, values = len(parents) - count, (self.y[rows], weight[rows], copies[rows])
            totals = self._totals(place, count, *values)
            means.append(totals[2:] / totals[1])
            best, found = np.zeros(count), dict[int, Split]()
            for j, feature in enumerate(self.features) if depth < self.max_depth else ():
                self._improve(j, feature.codes[rows], place, totals, values, best, found)
            gains.append(best)
            if not found:
                break
            children = np.full(count, -1)
            children[nodes := sorted(found)] = 2 * np.arange(len(found))
            splits |= {first + node: found[node] for node in nodes}
            parents += [first + node for node in nodes for _ in range(2)]
            depths += [depth + 1] * (count := 2 * len(nodes))
            rows, place = self._descend(rows, place, children, found)
        first_child = np.zeros(len(parents), np.intp)
        first_child[parents[1::2]] = np.arange(1, len(parents), 2)
        return Tree(
            np.array(parents), np.hstack(means), np.concatenate(gains), splits, first_child, np.array(depths)
        )

    def _descend(
        self, rows: Codes, place: Codes, children: Codes, found: dict[int, Split]
    ) -> tuple[Codes, Codes]:
        going = children[place] >= 0
        rows, place = rows[going], place[going]
        used, below = np.zeros(len(children), np.intp), children[place]
        used[list(found)] = [split.feature for split in found.values()]
        for j in {split.feature for split in found.values()}:
            right = np.zeros((len(children), self.features[j].size), bool)
            for node in np.flatnonzero((used == j) & (children >= 0)).tolist():
                right[node] = ~found[node].left
            at = np.flatnonzero((used == j)[place])
            below[at] += right[place[at], self.features[j].codes[rows[at]]]
        return rows, below

    def _totals(self, cells: Codes, size: int, y: Vector | Codes, weight: Vector, copies: Vector) -> Matrix:
        """Each cell's respondents, its weight, and its weighted total of each outcome: (2 + outcomes, size)."""
        count = sum_by(cells, copies, size)
        if self.classes:
            sums = sum_by(y * size + cells, weight, self.classes * size).reshape(-1, size)  # type: ignore[arg-type]
            return np.vstack([count, sums.sum(axis=0), sums])
        return np.array([count, sum_by(cells, weight, size), sum_by(cells, weight * y, size)])

    def _improve(
        self,
        j: int,
        codes: Codes,
        place: Codes,
        totals: Matrix,
        values: tuple[Vector | Codes, Vector, Vector],
        best: Vector,
        found: dict[int, Split],
    ) -> None:
        """Note the nodes at which this feature does better than the earlier ones."""
        feature = self.features[j]
        step = max(4 * _MOST_CELLS // (max(feature.size, 2**_MOST_SEARCHED) * len(totals)), 1)
        floor = 1e-12 * (totals[2:] ** 2).sum(axis=0) / totals[1] + 1e-300  # what rounding could gain
        for start in range(0, len(best), step):
            nodes = slice(start, start + step)
            at = slice(None) if step >= len(best) else (place >= start) & (place < start + step)
            cells, size = (place[at] - start) * feature.size + codes[at], len(best[nodes]) * feature.size
            y, weight, copies = (each[at] for each in values)
            table = self._totals(cells, size, y, weight, copies).reshape(len(totals), -1, feature.size)  # type: ignore[arg-type]
            gain, left = self._best_division(table, feature)
            for k in np.flatnonzero(gain > best[nodes] * (1 + 1e-9) + floor[nodes]).tolist():
                best[start + k], found[start + k] = gain[k], _split(j, feature, table[1, k], left[k])

    def _best_division(self, table: Matrix, feature: Feature) -> tuple[Vector, Mask]:
        """For each node, from its totals (2 + outcomes, nodes, codes): the gain, and the codes that go left."""
        whole, nodes = table.sum(axis=2, keepdims=True), np.arange(table.shape[1])
        if feature.limits is not None:
            gains = self._gains(np.cumsum(table, axis=2), whole)
            return gains.max(axis=1), np.arange(feature.size) <= gains.argmax(axis=1)[:, None]
        if self.classes > 2 and feature.size <= _MOST_SEARCHED:
            sets = (np.arange(2 ** (feature.size - 1))[:, None] >> np.arange(feature.size) & 1).astype(bool)
            gains = self._gains(table @ sets.T, whole)
            return gains.max(axis=1), sets[gains.argmax(axis=1)]
        # For a number or two classes the best division lies along the categories' means (Fisher 1958).
        gain, left = np.zeros(len(nodes)), np.zeros(table.shape[1:], bool)
        for sums in table[2:] if self.classes > 2 else table[-1:]:
            order = np.argsort(sums / np.maximum(table[1], 1e-300), axis=1, kind="stable")
            gains = self._gains(np.cumsum(table[:, nodes[:, None], order], axis=2), whole)
            better = gains.max(axis=1) > gain
            gain[better] = gains.max(axis=1)[better]
            left[better] = (np.argsort(order, axis=1) <= gains.argmax(axis=1)[:, None])[better]
        return gain, left

    def _gains(self, left: Matrix, whole: Matrix) -> Matrix:
        allowed = (left[0] >= self.min_leaf) & (whole[0] - left[0] >= self.min_leaf)
        share = left[1] / whole[1]
        apart = ((left[2:] - share * whole[2:]) ** 2).sum(axis=0)
        spread = left[1] * (1 - share)
        return np.asarray(np.divide(apart, spread, out=np.zeros(apart.shape), where=allowed & (spread > 0)))


def _split(j: int, feature: Feature, weights: Vector, left: Mask) -> Split:
    seen = weights > 0
    if feature.limits is None:  # a category that the node lacks goes with the majority
        return Split(j, np.where(seen, left, weights @ left >= weights @ ~left), seen=seen)
    low, high = feature.limits[1][seen & left].max(), feature.limits[0][seen & ~left].min()
    return Split(j, feature.limits[1] < (threshold := _between(float(low), float(high))), threshold)


def _between(low: float, high: float) -> float:
    """Near the middle, with no more digits than it takes, so that a printed rule is the rule."""
    middle = low / 2 + high / 2
    for digits in range(1, 17):
        if abs((short := float(f"{middle:.{digits}g}")) - middle) <= 0.26 * (high - low) and low < short:
            return short
    return high
