"""The factors and numbers that terms multiply, with what they learnt from the estimation sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ogive.errors import DataError, FormulaError, listed
from ogive.formula.arithmetic import COMPARISONS, evaluate
from ogive.formula.bases import BASES, Curve, Distribution
from ogive.formula.needs import CENTRES, Described, Needs, atom_needs, number_needs, tested_category
from ogive.formula.syntax import Node
from ogive.formula.terms import atom_name
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.numerics.jet import Jet
from ogive.sources.source import Source
from ogive.variables.block import Block, Columns
from ogive.variables.levels import Levels

MAX_LEVELS = 5_000
LARGEST = 1e70  # a product of two such numbers can still be squared and summed
type _Learnt = Callable[[Columns, Callable[[Node], Jet]], Jet]


class Observed(Protocol):
    """An estimation sample, as a formula sees it."""

    n: float
    levels: Mapping[str, Levels]
    blocks: Source[Block]
    learnt: dict[Any, Any]  # shared by samples that must keep the same knots and centres

    @property
    def data(self) -> Described: ...


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    levels: Levels
    reference: int = 0

    @property
    def title(self) -> str:
        return self.levels.variable.title


@dataclass(frozen=True, eq=False)
class Number:
    """Arithmetic on columns, perhaps expanded into a curve."""

    name: str
    title: str
    node: Node
    needs: Needs
    learnt: Mapping[Node, _Learnt]
    curve: Curve | None = None

    @property
    def width(self) -> int:
        return len(self.curve.parts) if self.curve else 1

    def jet(self, columns: Columns, wrt: str | None = None) -> Jet:
        """The arithmetic's value, with its derivative in the variable `wrt` as variable 0."""

        def known(node: Node) -> Jet | None:
            if node.kind == "name":
                return Jet.variables([columns.numbers[node.value]], int(node.value == wrt))[0]
            if node.kind in ("call", "compare") and node in self.learnt:
                return self.learnt[node](columns, lambda inner: evaluate(inner, known))
            return None

        with np.errstate(all="ignore"):
            return evaluate(self.node, known)

    def values(self, columns: Columns) -> Vector:
        """The arithmetic's value. It is NaN where a column is missing, and otherwise must be finite."""
        values: Vector = np.broadcast_to(self.jet(columns).value, (columns.n,))
        if len(values) and not -LARGEST < values.min() <= values.max() < LARGEST:
            bad = ~(np.abs(values) < LARGEST)
            for name in self.needs.numbers:
                bad &= ~np.isnan(columns.numbers[name])
            if bad.any():
                at = listed(f"{name} = {columns.numbers[name][bad][0]:g}" for name in self.needs.numbers)
                raise DataError(
                    f"{self.name} is not defined, or is beyond 1e70, where {at}. Leave such rows out with "
                    "data.filter(...), or use a transform that is defined there, such as log(x + 1)."
                )
        return values

    def columns(self, columns: Columns, wrt: str | None = None) -> tuple[Matrix, Matrix | None]:
        """Its model columns (width, n), and their derivatives in `wrt` if it depends on that."""
        x = self.values(columns)
        slope = self.jet(columns, wrt).gradient.get(0) if wrt in self.needs.numbers else None
        if self.curve is None:
            return x[None], None if slope is None else np.broadcast_to(slope, (1, columns.n))
        return self.curve.columns(x, 0), None if slope is None else self.curve.columns(x, 1) * slope


def learn_atom(node: Node, sample: Observed) -> Factor | Number:
    if node not in sample.learnt:
        is_factor = node.calls("C") or (node.kind == "name" and atom_needs(node, sample.data).factors)
        sample.learnt[node] = _learn_factor(node, sample) if is_factor else _learn_curve(node, sample)
    atom: Factor | Number = sample.learnt[node]
    return atom


def _learn_factor(node: Node, sample: Observed) -> Factor:
    bound = node.bind("x", "ref") if node.kind == "call" else {"x": node}
    levels = sample.levels[name := bound["x"].value]
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{name} has {len(levels):,} categories, and the limit for a factor is {MAX_LEVELS:,}. If it is a "
            f"number stored as text use data.numeric({name!r}); if it is an id use absorb= or (1 | {name})."
        )
    return Factor(name, levels, levels.find(bound["ref"].literal()) if "ref" in bound else 0)


def _learn_curve(node: Node, sample: Observed) -> Number:
    if not node.calls(*BASES):
        return learn_number(node, sample)
    bound = node.bind("x", *BASES[node.value].options)
    x = learn_number(bound.pop("x"), sample)
    options = {name: value.literal() for name, value in bound.items()}
    curve = BASES[node.value].learn(node.text, lambda: distribution(x, sample), options)
    return Number(node.text, x.title, x.node, x.needs, x.learnt, curve)


def learn_number(node: Node, sample: Observed) -> Number:
    """Arithmetic on columns: a term, an offset or an outcome."""
    learnt: dict[Node, _Learnt] = {}

    def learn(part: Node) -> None:
        if part.calls("N"):
            learnt[part] = _learn_scores(part, sample)
        elif part.calls(*CENTRES):
            learn(part.bind("x", "by")["x"])
            learnt[part] = _learn_centre(part, learn_number(part.bind("x", "by")["x"], sample), sample)
        elif tested := tested_category(part, lambda name: sample.data.variable(name).is_category()):
            levels = sample.levels[tested[0]]
            holds = COMPARISONS[part.value[0]](np.arange(len(levels)), levels.find(tested[1])).astype(float)
            learnt[part] = lambda columns, _: Jet(columns.look_up(tested[0], holds))
        else:
            for arg in part.args:
                learn(arg)

    needs = number_needs(node, sample.data)
    learn(node)
    return Number(atom_name(node), _in_words(node, sample.data), node, needs, learnt)


def _learn_scores(node: Node, sample: Observed) -> _Learnt:
    bound = node.bind("x", "scores")
    name = bound["x"].value
    if not number_needs(node, sample.data).factors:
        return lambda _, value: value(Node.column(name))
    levels = sample.levels[name]
    declared, present = (
        list(levels.variable.order or sorted(levels.variable.value_labels)),
        levels.values.to_list(),
    )
    if "scores" in bound:
        scores = bound["scores"].literal()
    else:
        scores = [float(i + 1 if isinstance(code, str) else code) for i, code in enumerate(declared)]
    if isinstance(scores, list) and len(scores) == len(declared) and set(present) <= set(declared):
        scores = [scores[declared.index(code)] for code in present]
    if not isinstance(scores, list) or len(scores) != len(levels) or {type(s) for s in scores} != {float}:
        raise FormulaError(f"{node.text} needs {len(levels)} scores, one for each of {listed(levels.names)}.")
    table = np.array(scores)
    return lambda columns, _: Jet(columns.look_up(name, table))


def _learn_centre(node: Node, x: Number, sample: Observed) -> _Learnt:
    """Means, overall or in groups. They stay as learnt when a margin changes the variable."""
    by = bound["by"].value if "by" in (bound := node.bind("x", "by")) else None
    size = len(sample.levels[by]) if by else 1

    def each_row(columns: Columns, table: Vector) -> Vector:
        return columns.look_up(by, table) if by else table

    def totals(values: Callable[[Columns], Vector]) -> tuple[Vector, Vector]:
        def one(block: Block) -> tuple[Vector, Vector]:
            groups = block.columns.codes[by] if by else np.zeros(block.n, np.intp)
            value = values(block.columns)
            counted = block.copies * ~np.isnan(value)
            return sum_by(groups, np.nan_to_num(value) * counted, size), sum_by(groups, counted, size)

        return sample.blocks.sum(one)

    total, count = totals(x.values)
    mean = total / np.maximum(count, 1)
    if node.value == "mean":
        return lambda columns, _: Jet(each_row(columns, mean))
    sd = np.ones(size)
    if node.value == "scale":
        squares = totals(lambda columns: (x.values(columns) - each_row(columns, mean)) ** 2)[0]
        sd = np.sqrt(np.where(squares > 0, squares / np.maximum(count - 1, 1), 1))
    return lambda columns, value: (value(x.node) - each_row(columns, mean)) * each_row(columns, 1 / sd)


def distribution(x: Number, sample: Observed) -> Distribution:
    def tally(values: Vector, counts: Vector) -> tuple[Vector, Vector]:
        distinct, position = np.unique(values[known := ~np.isnan(values)], return_inverse=True)
        return distinct, sum_by(position, counts[known], len(distinct))

    parts = list(sample.blocks.each(lambda block: tally(x.values(block.columns), block.copies)))
    return Distribution(*tally(*(np.concatenate(part) for part in zip(*parts))))


def _in_words(node: Node, data: Described) -> str:
    """A transform in the variable's label: "Age, squared"."""
    if node.kind == "name":
        return data.variable(node.value).title
    inner = node.args[0] if node.kind == "call" and node.args else node
    if node.calls("I") and inner.kind == "power" and inner.args[0].kind == "name":
        if word := {2.0: "squared", 3.0: "cubed"}.get(inner.args[1].value):
            return f"{_in_words(inner.args[0], data)}, {word}"
    elif node.kind == "call" and inner.kind == "name":
        words = {"log": "log", "ln": "log", "sqrt": "square root", "N": "as a score"}
        words |= {"center": "centred", "scale": "standardised", "mean": "mean"}
        by = dict(node.keywords).get("by")
        if node.value in words:
            within = f" within {data.variable(by.value).title}" if by else ""
            return f"{_in_words(inner, data)}, {words[node.value]}{within}"
    return node.text
