"""Arithmetic on named estimates: "age = 0", "-age / (2 * `I(age**2)`)"."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ogive.errors import FormulaError, listed, suggestion
from ogive.formula.arithmetic import evaluate
from ogive.formula.syntax import Node, parse
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.variables.variable import as_text


def squeezed(name: str) -> str:
    return "".join(name.split())


def row_names(keys: Mapping[str, Sequence[Any]], count: int) -> list[str]:
    """Each row's name: the values of the keys that vary, separated by commas."""
    varying = [column for column in keys.values() if len(set(column)) > 1] or list(keys.values())[-1:]
    return [", ".join(as_text(column[i]) for column in varying) or "estimate" for i in range(count)]


class Names:
    """A row goes by its name, by any one key that is its alone, by "equation:term", or as b1, b2, ..."""

    def __init__(self, keys: Mapping[str, Sequence[Any]], count: int) -> None:
        self.names = row_names(keys, count)
        self._rows: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            parts = [as_text(column[i]) for column in keys.values()]
            for alias in {squeezed(alias) for alias in (name, ":".join(parts), *parts)}:
                self._rows.setdefault(alias, []).append(i)
        for i in range(count):
            self._rows.setdefault(f"b{i + 1}", [i])
        self._main = [equation == "main" for equation in keys.get("equation", [None] * count)]

    def rows(self, name: str) -> list[int]:
        return self._rows.get(squeezed(name), [])

    def row(self, name: str) -> int:
        rows = self.rows(name)
        rows = [i for i in rows if self._main[i]] or rows
        if not rows:
            raise FormulaError(f"No estimate is called {name!r}. {suggestion(name, self.names)}")
        if len(rows) > 1:
            choices = listed(f"`{self.names[i]}`" for i in rows)
            raise FormulaError(f"{name!r} names several estimates. Choose one of {choices}.")
        return rows[0]


def functions(texts: Sequence[str], names: Names, values: Vector) -> tuple[Vector, Matrix]:
    """The values and Jacobian of expressions. "a = b = c" stands for a - b and b - c."""
    variables = Jet.variables(list(values), 1)

    def known(node: Node) -> Jet | None:
        if node.kind == "name":
            return variables[names.row(node.value)]
        return (
            variables[names.row(node.text)]
            if node.kind in ("call", "colon") and names.rows(node.text)
            else None
        )

    results: list[Jet] = []
    with np.errstate(all="ignore"):
        for text in texts:
            node = parse(text)
            if node.kind == "compare" and not set(node.value) <= {"=", "=="}:
                raise FormulaError(f"{text}: only equalities can be tested. For one side, halve the p-value.")
            sides = [evaluate(side, known) for side in (node.args if node.kind == "compare" else [node])]
            results += [a - b for a, b in pairwise(sides)] or sides
    jacobian = np.zeros((len(results), len(values)))
    for row, result in zip(jacobian, results):
        if not result.gradient:
            raise FormulaError(f"{listed(texts)} must name an estimate, such as `{names.names[-1]}`.")
        row[list(result.gradient)] = list(result.gradient.values())
    found = np.array([result.value for result in results], float)
    if np.any(np.abs(np.c_[found, jacobian]) > 1e100):
        raise FormulaError(f"{listed(texts)} is infinite or too large to work with, or its slope is.")
    return found, jacobian
