"""Growing a tree a level at a time, from each node's totals by category or by band of a number.

The loss is squared error. On the indicators of an outcome's categories that is Gini's impurity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by

MOST_BANDS = 1_024
_MOST_SEARCHED = 10  # categories whose every division is tried, where no one order holds the best
_MOST_CELLS = 1_000_000  # in the tables of the nodes that are split together

# The rows' classes or weighted outcomes, their weights, and their copies if those are not the weights.
type _Values = tuple[Vector | Codes, Vector, Vector | None]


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
    """Or several, whose roots come first. A parent is numbered before its children, which are adjacent."""

    parents: Codes  # -1 at a root
    means: Matrix  # (outcomes, nodes)
    gains: Vector  # the fall in the loss at each node's split
    splits: dict[int, Split]
    first_child: Codes  # 0 at a leaf
    ends: Codes  # each row's leaf, whether or not it had any weight


@dataclass(frozen=True, eq=False)
class _Front:
    """Nodes of one depth that are large enough to split, and their rows."""

    depth: int
    nodes: Codes
    rows: Codes
    place: Codes  # of each row's node among them
    tables: list[Matrix]  # for each feature, the totals (2 + outcomes, nodes, codes)

    def rows_of(self, chosen: Codes | slice) -> tuple[Codes, Codes]:
        """The rows of some of the nodes, and the place of each row's node among those."""
        place = np.full(len(self.nodes), -1)
        place[chosen] = np.arange(len(place[chosen]))
        return _placed(self.rows, place.take(self.place))

    def part(self, run: slice) -> _Front:
        tables = [table[:, run] for table in self.tables]
        return _Front(self.depth, self.nodes[run], *self.rows_of(run), tables)


@dataclass(frozen=True, eq=False)
class Grower:
    features: Sequence[Feature]
    y: Vector | Codes  # a centred number, or the codes of `classes` categories
    classes: int  # 0 for a number
    min_leaf: int
    max_depth: int

    def grow(self, weight: Matrix, copies: Matrix) -> Tree:
        """A tree for each of some ways to weight the rows (trees, rows). Small trees are quicker grown together."""
        stacked, count = self, len(weight)
        if count > 1:
            features = [replace(each, codes=np.tile(each.codes, count)) for each in self.features]
            y: Any = np.tile(self.y, count)
            stacked = replace(self, features=features, y=y)
        return stacked._grown(weight.ravel(), copies.ravel(), count)

    def _grown(self, weight: Vector, copies: Vector, roots: int) -> Tree:
        rows: Codes = np.arange(len(weight))
        ends = np.arange(roots).repeat(len(weight) // roots)
        y = self.y if self.classes else self.y * weight
        values = y, weight, None if (weight == copies).all() else copies
        root = self._totals(ends, roots, *values)
        totals, parents, gains, splits = [root], [-1] * roots, dict[int, float](), dict[int, Split]()
        pending = [_Front(0, np.arange(roots), rows, ends.copy(), self._tables(rows, ends, roots, values))]
        noise = 1e-24 * (weight.sum() if self.classes else weight @ self.y**2) + 1e-300
        cells = len(root) * (sum(feature.size for feature in self.features) + 2**_MOST_SEARCHED)
        while pending and self.features:
            front = pending.pop()
            if (count := len(front.nodes)) > max(_MOST_CELLS // cells, 1):
                pending += [front.part(slice(count // 2)), front.part(slice(count // 2, None))]
                continue
            gain, found, sides = self._splits(front, noise)
            if not len(at := np.flatnonzero(gain)):
                continue
            nodes, first = front.nodes[at].tolist(), len(parents)
            splits |= zip(nodes, (found[k] for k in at.tolist()))
            gains |= zip(nodes, gain[at].tolist())
            parents += [node for node in nodes for _ in range(2)]
            totals.append(sides[:, at].reshape(len(root), -1))
            rows, child = self._descend(front, at, found)
            ends[rows] = first + child
            sizes = totals[-1][0]
            if front.depth + 1 < self.max_depth and sizes.max() >= 2 * self.min_leaf:
                tables = [table[:, at] for table in front.tables]
                children = _Front(front.depth + 1, first + np.arange(len(sizes)), rows, child, tables)
                pending.append(self._opened(children, sizes, values))
        first_child, every = np.zeros(len(parents), np.intp), np.hstack(totals)
        first_child[parents[roots::2]] = np.arange(roots, len(parents), 2)
        falls = np.array([gains.get(node, 0.0) for node in range(len(parents))])
        return Tree(np.array(parents), every[2:] / every[1], falls, splits, first_child, ends)

    @cached_property
    def _codes(self) -> Codes:
        """(features, rows)"""
        return np.array([feature.codes for feature in self.features])

    def _descend(self, front: _Front, at: Codes, found: dict[int, Split]) -> tuple[Codes, Codes]:
        """The rows of the nodes that split, and the place of each among the children."""
        width, used = max(feature.size for feature in self.features), np.zeros(len(front.nodes), np.intp)
        children = np.full((len(used), width), -1)
        for pair, k in enumerate(at.tolist()):
            used[k], children[k, : len(found[k].left)] = found[k].feature, 2 * pair + 1 - found[k].left
        codes = self._codes.take((used * len(self.y)).take(front.place) + front.rows)
        return _placed(front.rows, children.take(front.place * width + codes))

    def _opened(self, children: _Front, sizes: Vector, values: _Values) -> _Front:
        """Those that may split in turn. `children` comes with its parents' tables.

        Only the smaller of two children is summed. The larger has what is left of the parent.
        """
        larger = np.arange(0, len(sizes), 2) + (sizes[1::2] > sizes[::2])
        larger = larger[pairs := np.flatnonzero(sizes[larger] >= 2 * self.min_leaf)]
        smaller = larger ^ 1
        summed = self._tables(*children.rows_of(smaller), len(pairs), values)
        also, tables = np.flatnonzero(sizes[smaller] >= 2 * self.min_leaf), []
        for whole, part in zip(children.tables, summed):
            rest = whole[:, pairs] - part
            rest[1:] *= rest[0] > 0  # counts are exact, and the other totals are not
            tables.append(np.concatenate([rest, part[:, also]], axis=1))
        kept = np.r_[larger, smaller[also]]
        return _Front(children.depth, children.nodes[kept], *children.rows_of(kept), tables)

    def _tables(self, rows: Codes, place: Codes, count: int, values: _Values) -> list[Matrix]:
        own: Any = [each if each is None else each.take(rows) for each in values]
        return [
            self._totals(place * each.size + each.codes.take(rows), count * each.size, *own).reshape(
                -1, count, each.size
            )
            for each in self.features
        ]

    def _totals(self, cells: Codes, size: int, y: Any, weight: Vector, copies: Vector | None) -> Matrix:
        """Each cell's respondents, its weight, and its weighted total of each outcome: (2 + outcomes, size)."""
        if self.classes:
            sums = sum_by(y * size + cells, weight, self.classes * size).reshape(-1, size)
            weights = sums.sum(axis=0)
        else:
            sums, weights = sum_by(cells, y, size)[None], sum_by(cells, weight, size)
        return np.vstack([weights if copies is None else sum_by(cells, copies, size), weights, sums])

    def _splits(self, front: _Front, noise: float) -> tuple[Vector, dict[int, Split], Matrix]:
        """Each node's gain, its split if it has one, and the totals of the sides: (2 + outcomes, nodes, 2)."""
        count, found = len(front.nodes), dict[int, Split]()
        best, winner, lefts = np.zeros(count), np.full(count, -1), []
        totals = front.tables[0].sum(axis=2)
        floor = 1e-12 * (totals[2:] ** 2).sum(axis=0) / totals[1] + noise  # what rounding could gain
        for j, (feature, table) in enumerate(zip(self.features, front.tables)):
            gain, left = self._best_division(table, feature)
            better = gain > best * (1 + 1e-9) + floor
            best[better], winner[better] = gain[better], j
            lefts.append(left)
        sides = np.zeros((*totals.shape, 2))
        for j in set(winner.tolist()) - {-1}:
            at = np.flatnonzero(winner == j)
            table, left = front.tables[j][:, at], lefts[j][at]
            sides[:, at] = np.einsum("tnc,snc->tns", table, np.array([left, ~left], float))
            found |= zip(at.tolist(), _rules(j, self.features[j], table, left))
        return best, found, sides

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


def _placed(rows: Codes, place: Codes) -> tuple[Codes, Codes]:
    """Without the rows whose place is -1."""
    at = np.flatnonzero(place >= 0)
    return (rows, place) if len(at) == len(rows) else (rows.take(at), place.take(at))


def _rules(j: int, feature: Feature, table: Matrix, left: Mask) -> list[Split]:
    """Some nodes' splits, which also say where the codes that they lack would go."""
    seen = table[0] > 0
    if feature.limits is None:  # with the majority
        most = (table[1] * left).sum(axis=1) >= (table[1] * ~left).sum(axis=1)
        return [Split(j, own, seen=held) for own, held in zip(np.where(seen, left, most[:, None]), seen)]
    lowest, highest = feature.limits
    below = np.where(seen & left, highest, -np.inf).max(axis=1)
    thresholds = map(_between, below.tolist(), lowest[(seen & ~left).argmax(axis=1)].tolist(), strict=True)
    return [Split(j, highest < threshold, threshold) for threshold in thresholds]


def _between(low: float, high: float) -> float:
    """Near the middle, with no more digits than it takes, so that a printed rule is the rule."""
    middle = low / 2 + high / 2
    for digits in range(1, 17):
        if abs((short := float(f"{middle:.{digits}g}")) - middle) <= 0.26 * (high - low) and low < short:
            return short
    return high
