"""A pruned tree's rules, for any rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ogive.fitting.trees.growing import Split, Tree
from ogive.formula.atoms import Factor, Number
from ogive.numerics.arrays import Codes, Mask
from ogive.numerics.coded import CodedMatrix
from ogive.variables.block import Columns


@dataclass(frozen=True, eq=False)
class Categories:
    factor: Factor
    allowed: Mask
    seen: Mask  # the rest had no rows there, and follow the majority

    def __and__(self, other: Categories) -> Categories:
        return Categories(self.factor, self.allowed & other.allowed, self.seen & other.seen)

    def holds(self, columns: Columns) -> Mask:
        return np.asarray(self.allowed[columns.codes[self.factor.name]])

    def share(self, columns: Columns) -> float:
        return float(columns.shares[self.factor.name] @ self.allowed)

    def text(self, labelled: bool) -> str:
        names = np.array(self.factor.levels.names)[self.allowed & self.seen]
        return f"{self.factor.title if labelled else self.factor.name}: {', '.join(names)}"


@dataclass(frozen=True, eq=False)
class Band:
    number: Number
    low: float = -np.inf
    high: float = np.inf

    def __and__(self, other: Band) -> Band:
        return Band(self.number, max(self.low, other.low), min(self.high, other.high))

    def holds(self, columns: Columns) -> Mask:
        x = self.number.values(columns)
        return np.asarray((x >= self.low) & (x < self.high))

    def share(self, columns: Columns) -> float:
        return float(self.holds(columns)[0])

    def text(self, labelled: bool) -> str:
        name = self.number.title if labelled else self.number.name
        if np.isinf(self.high):
            return f"{name} ≥ {self.low:.15g}"
        return f"{self.low:.15g} ≤ " * bool(np.isfinite(self.low)) + f"{name} < {self.high:.15g}"


@dataclass(frozen=True, eq=False)
class Node:
    depth: int = 0
    last: Categories | Band | None = None  # the condition that parts it from its sibling
    conditions: Mapping[int, Categories | Band] = field(default_factory=dict)  # all of them, by variable
    children: Sequence[Node] = ()

    def rule(self, labelled: bool = False) -> str:
        return " & ".join(condition.text(labelled) for condition in self.conditions.values()) or "All"

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def leaves(self) -> list[Node]:
        return [node for node in self.walk() if not node.children]

    def find(self, columns: Columns) -> Codes:
        """Each row's position among the leaves."""
        found, pending = np.zeros(columns.n, np.intp), [(self, np.arange(columns.n), 0)]
        while pending:
            node, rows, first = pending.pop()
            if not node.children:
                found[rows] = first
                continue
            left, right = node.children
            assert left.last is not None
            goes = left.last.holds(columns.take(rows))
            pending += [(left, rows[goes], first), (right, rows[~goes], first + len(left.leaves))]
        return found

    def matrix(self, columns: Columns) -> CodedMatrix:
        """A dummy for each leaf. The row at the means is shared out as its factors are."""
        if not columns.shares:
            return CodedMatrix.indicators(self.find(columns), len(self.leaves))
        shares = [np.prod([c.share(columns) for c in leaf.conditions.values()]) for leaf in self.leaves]
        return CodedMatrix.of(np.array(shares, float)[:, None])


def shape_of(tree: Tree, splitting: Mask, atoms: Sequence[Factor | Number]) -> Node:
    def sides(split: Split) -> Sequence[Categories | Band]:
        atom = atoms[split.feature]
        if isinstance(atom, Factor):
            assert split.seen is not None
            return [Categories(atom, side, split.seen) for side in (split.left, ~split.left)]
        assert split.threshold is not None
        return [Band(atom, high=split.threshold), Band(atom, low=split.threshold)]

    def build(at: int, node: Node) -> Node:
        if not splitting[at]:
            return node
        children, j = [], tree.splits[at].feature
        for k, side in enumerate(sides(tree.splits[at])):
            both = node.conditions.get(j, side) & side  # type: ignore[operator]
            children.append(
                build(int(tree.first_child[at]) + k, Node(node.depth + 1, side, {**node.conditions, j: both}))
            )
        return Node(node.depth, node.last, node.conditions, children)

    return build(0, Node())
