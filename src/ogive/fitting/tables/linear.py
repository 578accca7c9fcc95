"""The log-linear terms of a table, as columns over its cells."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product
from typing import Any

import numpy as np

from ogive.errors import DataError, FormulaError, listed
from ogive.fitting.model_fit import Term
from ogive.fitting.tables import spec
from ogive.fitting.tables.cells import Cells, check_overlap, declared, matched
from ogive.fitting.tables.slots import Slots
from ogive.formula.coding import MAX_COLUMNS
from ogive.formula.syntax import Node
from ogive.formula.terms import atom_name, term_name
from ogive.numerics.arrays import Codes, Vector
from ogive.tables.labels import TermLabel
from ogive.variables.levels import Levels
from ogive.variables.variable import as_text

MAX_ENTRIES = 40_000_000  # cells times terms
type Key = str | Node  # a factor's name, or any other atom
# Whether earlier terms span this term without the atom, times these factors.
type Spans = Callable[..., bool]


@dataclass(frozen=True, eq=False)
class Atom:
    """One of the things that a term multiplies."""

    slots: Slots
    title: str
    parts: Sequence[str | None]  # the name of each column; None for a lone one
    groups: Codes | None = None  # of cells whose total it fits, -1 being none; None if it fits no totals
    omitted: int | None = None  # where its reference would stand among the parts
    every: Sequence[str] = ()  # the parts, with the reference


def _grouped(groups: Codes, names: Sequence[str], title: str, omitted: int | None = None) -> Atom:
    """A column for each group of cells."""
    kept = [i for i in range(len(names)) if i != omitted]
    column = np.full(len(names) + 1, -1)
    column[kept] = np.arange(len(kept))
    return Atom(Slots.of(column[groups], len(kept)), title, [names[i] for i in kept], groups, omitted, names)


def _per_category(given: Any, levels: Levels, atom: Node, what: str) -> list[Any]:
    """A list with an entry for each category, or for each declared one."""
    codes, present = declared(levels), levels.values.to_list()
    if isinstance(given, list) and len(given) == len(codes) and set(present) <= set(codes):
        return [given[codes.index(code)] for code in present]
    if not isinstance(given, list) or len(given) != len(levels):
        raise FormulaError(
            f"{atom.text} needs {len(levels)} {what} for {levels.variable.name}, one for each of "
            f"{listed(levels.names)}."
        )
    return given


def _scores(cells: Cells, name: str, given: Any, atom: Node) -> Vector:
    """Each cell's score on a variable: by default 1, 2, ..."""
    if given is None:
        return cells.codes[name] + 1.0
    scores = _per_category(given, cells.levels[name], atom, "scores")
    if not all(type(score) is float and math.isfinite(score) for score in scores):
        raise FormulaError(f"{atom.text}: scores must be numbers.")
    return np.array(scores)[cells.codes[name]]


def _option(atom: Node, name: str) -> Any:
    given = spec.arguments(atom).get(name)
    return given.literal() if given else None


def _lone(values: Vector, title: str) -> Atom:
    return Atom(Slots.of(np.zeros(len(values), np.intp), 1, values), title, [None])


def _factor(atom: Node, cells: Cells, spans: Spans, a: str, reference: int = 0) -> Atom:
    return _grouped(cells.codes[a], cells.levels[a].names, cells.title(a), reference if spans() else None)


def _number(atom: Node, cells: Cells, spans: Spans, a: str) -> Atom:
    given, levels = _option(atom, "scores"), cells.levels[a]
    if given is None and levels.values.dtype.is_numeric():
        given = [float(code) for code in levels.values]
    elif given is None and levels.variable.order is None:
        raise DataError(f"{a} has no numeric codes or declared order. Write N({a}, scores=[...]).")
    return _lone(_scores(cells, a, given, atom), f"{cells.title(a)}, as a score")


def _both(cells: Cells, a: str, b: str) -> tuple[Codes, Codes]:
    """Each cell's row, and the row that has its column's name."""
    return cells.codes[a], matched(cells.levels[b], cells.levels[a])[cells.codes[b]]


def _diag(atom: Node, cells: Cells, spans: Spans, a: str, b: str) -> Atom:
    i, j = _both(cells, a, b)
    check_overlap(atom.text, cells.levels[a], cells.levels[b])
    shared = np.unique(j[j >= 0])
    if spec.flag(atom, "common"):
        return Atom(Slots.of((i == j) - 1, 1), "Diagonal", [None], (i == j) - 1)
    names = [cells.levels[a].names[k] for k in shared]
    return _grouped(np.where(i == j, np.searchsorted(shared, i), -1), names, "Diagonal")


def _symm(atom: Node, cells: Cells, spans: Spans, a: str, b: str) -> Atom:
    """Beside both main effects the diagonal is the reference."""
    (i, j), names, quasi = _both(cells, a, b), cells.levels[a].names, spans(a) and spans(b)
    check_width(len(names) * (len(names) - 1) // 2, atom.text)
    low, high = np.triu_indices(len(names), int(quasi))
    pair = np.full((len(names), len(names)), -1)
    pair[low, high] = pair[high, low] = np.arange(len(low))
    parts = [f"{names[k]}|{names[m]}" for k, m in zip(low, high)]
    return _grouped(pair[i, j], parts, "Symmetric pairs", 0 if spans() and not quasi else None)


def _uniform(atom: Node, cells: Cells, spans: Spans, a: str, b: str) -> Atom:
    given = _option(atom, "scores") or [None, None]
    if not isinstance(given, list) or len(given) != 2:
        raise FormulaError(
            f"{atom.text}: scores= has a list for each variable, as in scores=[[1, 2, 4], [0, 1]]."
        )
    return _lone(_scores(cells, a, given[0], atom) * _scores(cells, b, given[1], atom), "Uniform association")


def _row_effects(atom: Node, cells: Cells, spans: Spans, a: str, b: str) -> Atom:
    given = _option(atom, "scores")
    if isinstance(given, list) and len(given) == 2 and isinstance(given[1], list):
        given = given[1]  # a list for each variable, of which the rows' plays no part
    title = f"{cells.title(a)}: slope on {cells.title(b)}"
    rows = _grouped(cells.codes[a], cells.levels[a].names, title, 0 if spans(b) else None)
    slots = rows.slots.times(_scores(cells, b, given, atom))
    return Atom(slots, title, rows.parts, None, rows.omitted, rows.every)


def _crossings(atom: Node, cells: Cells, spans: Spans, a: str, b: str) -> Atom:
    (i, j), names = _both(cells, a, b), cells.levels[a].names
    check_entries(len(names), len(cells))
    barrier = np.arange(len(names) - 1)[:, None]
    crossed = (np.minimum(i, j) <= barrier) & (barrier < np.maximum(i, j))
    slots = Slots(np.broadcast_to(barrier, crossed.shape), crossed.astype(float), len(barrier))
    return Atom(slots, "Crossing", [f"{low}|{high}" for low, high in pairwise(names)])


def _topo(atom: Node, cells: Cells, spans: Spans, a: str, b: str) -> Atom:
    rows = _per_category(_option(atom, "levels"), cells.levels[a], atom, "inner lists")
    grid = [_per_category(row, cells.levels[b], atom, "entries in each inner list") for row in rows]
    if {type(level) for row in grid for level in row} not in ({float}, {str}):
        raise FormulaError(f"{atom.text}: the levels must be all numbers or all text.")
    found, level = np.unique(grid, return_inverse=True)
    groups = level.reshape(len(grid), -1)[cells.codes[a], cells.codes[b]]
    return _grouped(groups, [as_text(name) for name in found.tolist()], "Level", 0 if spans() else None)


_ATOMS: Mapping[str, Callable[..., Atom]] = {
    "N": _number,
    "diag": _diag,
    "symm": _symm,
    "uniform": _uniform,
    "row_effects": _row_effects,
    "crossings": _crossings,
    "topo": _topo,
}


def key(atom: Node) -> Key:
    return atom_name(atom) if spec.is_factor(atom) else atom


def check_width(width: int, what: str = "The model") -> None:
    if width > MAX_COLUMNS:
        raise FormulaError(
            f"{what} needs {width:,} parameters or more, and the limit is {MAX_COLUMNS:,}. Merge categories with "
            "data.recode(), or drop the largest interactions."
        )


def check_entries(terms: int, cells: int) -> None:
    if terms * cells > MAX_ENTRIES:
        raise DataError(
            f"The table has {cells:,} cells and the model {terms:,} terms or more, and the limit on their product "
            f"is {MAX_ENTRIES:,}. Name fewer variables, or merge categories with data.recode()."
        )


@dataclass(frozen=True, eq=False)
class LinearTerm:
    term: Term
    slots: Slots
    groups: Codes | None  # of the cells whose totals it fits: a total of zero makes each of its cells zero


def code_terms(
    terms: Sequence[tuple[Node, ...]], cells: Cells, spanned: list[set[Key]], references: Mapping[str, int]
) -> list[LinearTerm]:
    """An atom loses its reference where earlier terms span it. `spanned` holds them, and gains these."""
    found: list[LinearTerm] = []
    width = entries = 0
    for term in sorted(terms, key=lambda term: (not all(map(spec.is_factor, term)), len(term))):
        keys = {key(atom) for atom in term}
        if len(keys) < len(term):
            raise FormulaError(f"{term_name(term)} crosses a factor with itself.")
        atoms = [_atom(node, keys - {key(node)}, cells, spanned, references) for node in term]
        check_width(width := width + math.prod(atom.slots.width for atom in atoms))
        check_entries(entries := entries + math.prod(len(atom.slots.index) for atom in atoms), len(cells))
        slots = reduce(
            Slots.crossed, [atom.slots for atom in atoms] or [_lone(np.ones(len(cells)), "").slots]
        )
        found.append(LinearTerm(_described(term, atoms), slots, _groups(atoms)))
        spanned.append(keys)
    return found


def is_spanned(keys: set[Key], spanned: Sequence[set[Key]]) -> bool:
    """Further factors only widen a term, but any other atom makes it another."""
    return any(keys <= other and all(isinstance(k, str) for k in other - keys) for other in spanned)


def _atom(
    node: Node, rest: set[Key], cells: Cells, spanned: Sequence[set[Key]], references: Mapping[str, int]
) -> Atom:
    def spans(*factors: str) -> bool:
        return is_spanned(rest | set(factors), spanned)

    names = spec.classified(node)
    if spec.is_factor(node):
        return _factor(node, cells, spans, names[0], references.get(names[0], 0))
    return _ATOMS[node.value](node, cells, spans, *names)


def _groups(atoms: Sequence[Atom]) -> Codes | None:
    total: Codes | None = None
    for atom in atoms:
        if (own := atom.groups) is None:
            return None
        total = own if total is None else np.where((total < 0) | (own < 0), -1, total * (own.max() + 1) + own)
    return total


def _described(term: tuple[Node, ...], atoms: Sequence[Atom]) -> Term:
    name, title = term_name(term), " × ".join(atom.title for atom in atoms) or "Constant"
    variables = tuple(dict.fromkeys(variable for node in term for variable in spec.classified(node)))
    if len(atoms) == 1 and (every := atoms[0].every):
        labels = {
            f"{name}[{part}]": TermLabel(part, title, i == atoms[0].omitted) for i, part in enumerate(every)
        }
        return Term("main", name, title, labels, variables=variables, categories=every)
    labels = {}
    for parts in product(*(atom.parts for atom in atoms)):
        own = ":".join(
            atom_name(n) + (f"[{part}]" if part is not None else "") for n, part in zip(term, parts)
        )
        text = " × ".join(part for part in parts if part is not None)
        labels[own or name] = TermLabel(text, title) if text else TermLabel(title)
    return Term("main", name, title, labels, "slope" if term else "intercept", variables=variables)
