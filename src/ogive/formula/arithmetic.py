"""Evaluating parsed arithmetic, with derivatives."""

import operator
from collections.abc import Callable

import numpy as np

from ogive.errors import FormulaError, suggestion
from ogive.formula.syntax import Node
from ogive.numerics.jet import Jet

FUNCTIONS: dict[str, Callable[[Jet], Jet]] = {
    "I": lambda x: x,
    "exp": Jet.exp,
    "log": Jet.log,
    "ln": Jet.log,
    "log2": lambda x: x.log() / np.log(2),
    "log10": lambda x: x.log() / np.log(10),
    "log1p": lambda x: (x + 1).log(),
    "sqrt": lambda x: x**0.5,
    "abs": lambda x: x * np.sign(x.value),
    "asinh": lambda x: x.apply(np.arcsinh(x.value), (s := 1 / np.hypot(1, x.value)), -x.value * s**3),
    "sin": lambda x: x.apply(np.sin(x.value), np.cos(x.value), -np.sin(x.value)),
    "cos": lambda x: x.apply(np.cos(x.value), -np.sin(x.value), -np.cos(x.value)),
    "logit": lambda x: x.log() - (1 - x).log(),
    "expit": Jet.expit,
}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def evaluate(node: Node, known: Callable[[Node], Jet | None]) -> Jet:
    """`known` gives the value of names, and of any other piece that it wants to."""
    if (found := known(node)) is not None:
        return found
    if node.kind == "number":
        return Jet(np.float64(node.value))
    if node.kind == "call":
        if node.value not in FUNCTIONS:
            raise FormulaError(
                f"{node.text}: {node.value}() is not known here. {suggestion(node.value, FUNCTIONS)}"
            )
        return FUNCTIONS[node.value](evaluate(node.bind("x")["x"], known))
    if node.kind not in ("negate", "power", "sum", "product") and not is_comparison(node):
        raise FormulaError(f"{node.text} is not arithmetic. Use + - * / ** and functions such as log().")
    first, *rest = (evaluate(arg, known) for arg in node.args)
    if node.kind == "negate":
        return -first
    if node.kind == "power":
        return first ** rest[0]
    if node.kind == "compare":
        return Jet(np.asarray(COMPARISONS[node.value[0]](first.value, rest[0].value), float))
    for sign, operand in zip(node.value, rest):
        first = _OPERATORS[sign](first, operand)
    return first


def is_comparison(node: Node) -> bool:
    return node.kind == "compare" and len(node.args) == 2 and node.value[0] in COMPARISONS
