"""Which columns a formula reads, and as what."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import polars as pl

from ogive.errors import DataError, FormulaError, suggestion
from ogive.formula.arithmetic import FUNCTIONS, is_comparison
from ogive.formula.bases import BASES
from ogive.formula.syntax import Node
from ogive.formula.terms import Formula
from ogive.sources.source import Rows
from ogive.variables.variable import Variable

CENTRES = ("center", "scale", "mean")


class Described(Protocol):
    """Rows, and what their columns mean."""

    @property
    def rows(self) -> Rows: ...

    def variable(self, name: str) -> Variable: ...

    def variables(self, names: Sequence[str]) -> list[Variable]: ...


@dataclass(frozen=True)
class Needs:
    numbers: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # coded like factors, but no effect is sought for them
    optional: frozenset[str] = frozenset()  # a row stays in the sample where one of these is missing

    def __or__(self, other: Needs) -> Needs:
        return union([self, other])

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.numbers + self.factors + self.groups))

    @property
    def coded(self) -> list[str]:
        return list(dict.fromkeys(self.factors + self.groups))

    @property
    def required(self) -> list[str]:
        return [name for name in self.names if name not in self.optional]

    def if_present(self) -> Needs:
        return Needs(self.numbers, self.factors, self.groups, frozenset(self.names))


def union(needs: Iterable[Needs]) -> Needs:
    """A column is optional only if it is so in all that name it."""
    every = list(needs)
    optional = frozenset(name for each in every for name in each.optional)
    return Needs(
        tuple({name: None for each in every for name in each.numbers}),
        tuple({name: None for each in every for name in each.factors}),
        tuple({name: None for each in every for name in each.groups}),
        optional and optional.difference(*(each.required for each in every)),
    )


def column_name(node: Node, within: Node) -> str:
    if node.kind not in ("name", "text"):
        raise FormulaError(f"{within.text}: {node.text} must be the name of a column.")
    return str(node.value)


def formula_needs(formula: Formula, data: Described) -> Needs:
    """What the right-hand side reads, random terms included."""
    parts = [atom_needs(atom, data) for atom in formula.atoms]
    parts += [formula_needs(term.effects, data) | Needs(groups=term.group) for term in formula.random]
    return union(parts)


def atom_needs(node: Node, data: Described) -> Needs:
    if node.calls("C"):
        name = column_name(node.bind("x", "ref")["x"], node)
        data.variable(name).check_codes()
        return Needs(factors=(name,))
    if node.kind == "name" and data.variable(node.value).is_category():
        return Needs(factors=(node.value,))
    if node.calls(*BASES):
        return number_needs(node.bind("x", *BASES[node.value].options)["x"], data)
    return number_needs(node, data)


def tested_category(node: Node, is_category: Callable[[str], bool]) -> tuple[str, object] | None:
    """The factor and the category in `educ == "Degree"`."""
    if is_comparison(node) and node.args[0].kind == "name" and node.args[1].kind in ("text", "number"):
        name = node.args[0].value
        return (name, node.args[1].value) if is_category(name) else None
    return None


def number_needs(node: Node, data: Described) -> Needs:
    """What arithmetic on columns reads."""
    if node.kind == "name":
        variable, dtype = data.variable(node.value), data.rows.schema[node.value]
        if dtype != pl.Boolean and variable.is_category():
            raise DataError(_not_a_number(variable, data))
        return Needs(numbers=(node.value,))
    if node.calls("N"):
        name = column_name((bound := node.bind("x", "scores"))["x"], node)
        variable, dtype = data.variable(name), data.rows.schema[name]
        variable.check_codes()
        if "scores" not in bound and not (dtype.is_numeric() or dtype == pl.Boolean or variable.order):
            raise DataError(_not_a_number(variable, data))
        as_codes = "scores" not in bound and variable.order is None
        return Needs(numbers=(name,)) if as_codes else Needs(factors=(name,))
    if node.calls(*CENTRES):
        bound = node.bind("x", "by")
        groups = (column_name(bound["by"], node),) if "by" in bound else ()
        return number_needs(bound["x"], data) | Needs(groups=groups)
    if node.calls("C", *BASES):
        raise FormulaError(f"{node.text} makes several columns, so it cannot be used inside arithmetic.")
    if node.kind == "call" and node.value not in FUNCTIONS:
        known: Mapping[str, object] = dict.fromkeys(["C", "N", *CENTRES, *BASES, *FUNCTIONS])
        raise FormulaError(f"{node.text}: {node.value}() is not known. {suggestion(node.value, known)}")
    if tested := tested_category(node, lambda name: data.variable(name).is_category()):
        return Needs(factors=(tested[0],))
    return union(number_needs(arg, data) for arg in node.args)


def _not_a_number(variable: Variable, data: Described) -> str:
    name = variable.name
    if data.rows.schema[name].is_numeric():
        return (
            f"{name} is a category, where a number is needed. To use its codes as a number write N({name})."
        )
    first = data.rows.blocks([name]).each(lambda frame: frame[name].cast(pl.String).drop_nulls())
    words = (
        texts.filter(texts.cast(pl.Float64, strict=False).is_null()).head(1).to_list() for texts in first
    )
    example = next((f", such as {found[0]!r}" for found in words if found), "")
    return (
        f"{name} holds text{example}, where a number is needed. Recode stray text to None and call "
        f"data.numeric({name!r}), or score its categories with N({name}, scores=[...])."
    )
