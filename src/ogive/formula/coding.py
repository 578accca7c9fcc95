"""From a formula's terms to a coded model matrix.

Users' columns X can be badly conditioned (year beside year squared). So estimators never see X: they
work on a basis B in which the numbers that multiply each set of dummies are centred and orthogonal,
and X = B E for a small matrix E. Only the printed coefficients go back through E.
"""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product

import numpy as np

from ogive.errors import FormulaError, UnsupportedError
from ogive.formula.atoms import Factor, Number, Observed, learn_atom
from ogive.formula.needs import Needs, union
from ogive.formula.terms import Formula, term_name
from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.coded import CodedMatrix, Expansion, Pack
from ogive.numerics.linalg import gram_schmidt_in_order, invert_upper
from ogive.sources.memory import BLOCK_ROWS
from ogive.tables.labels import TermLabel
from ogive.variables.block import Block, Columns

MAX_COLUMNS = 5_000
COLLINEAR = 1e-7  # a number is a combination of others if this share of its spread is left


@dataclass(frozen=True)
class Dummies:
    """A factor in a term: all its categories, or all but the reference."""

    factor: Factor
    full: bool

    @cached_property
    def kept(self) -> list[int]:
        return [i for i in range(len(self.factor.levels)) if self.full or i != self.factor.reference]


@dataclass(frozen=True, eq=False)
class CodedTerm:
    name: str
    atoms: tuple[Dummies | Number, ...]
    start: int  # its first column in X

    @property
    def dummies(self) -> tuple[Dummies, ...]:
        return tuple(atom for atom in self.atoms if isinstance(atom, Dummies))

    @property
    def numbers(self) -> tuple[Number, ...]:
        return tuple(atom for atom in self.atoms if isinstance(atom, Number))

    @property
    def shape(self) -> list[int]:
        return [len(atom.kept) if isinstance(atom, Dummies) else atom.width for atom in self.atoms]

    @property
    def columns(self) -> range:
        return range(self.start, self.start + math.prod(self.shape))

    @cached_property
    def needs(self) -> Needs:
        return union(
            Needs(factors=(a.factor.name,)) if isinstance(a, Dummies) else a.needs for a in self.atoms
        )

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.needs.factors + self.needs.numbers))

    @property
    def smooth(self) -> bool:
        return any(number.curve and number.curve.penalty is not None for number in self.numbers)

    @property
    def factor(self) -> Factor | None:
        """The factor whose main effect this is."""
        return self.dummies[0].factor if len(self.atoms) == len(self.dummies) == 1 else None

    @property
    def title(self) -> str:
        return (
            " × ".join(a.factor.title if isinstance(a, Dummies) else a.title for a in self.atoms)
            or "Constant"
        )

    @cached_property
    def labels(self) -> dict[str, TermLabel]:
        """The name and label of each column, and of a main effect's reference category."""
        if factor := self.factor:
            omitted = None if self.dummies[0].full else factor.reference
            return {
                f"{factor.name}[{name}]": TermLabel(name, factor.title, i == omitted)
                for i, name in enumerate(factor.levels.names)
            }
        choices: list[list[tuple[str, str | None]]] = []
        for atom in self.atoms:
            if isinstance(atom, Dummies):
                names = atom.factor.levels.names
                choices.append([(f"{atom.factor.name}[{names[i]}]", names[i]) for i in atom.kept])
            elif atom.curve:
                choices.append([(f"{atom.name}[{j + 1}]", part) for j, part in enumerate(atom.curve.parts)])
            else:
                choices.append([(atom.name, None)])
        labels = {}
        for parts in product(*choices):
            text = " × ".join(part for _, part in parts if part is not None)
            name = ":".join(name for name, _ in parts) or "Intercept"
            labels[name] = TermLabel(text, self.title) if text else TermLabel(self.title)
        return labels

    @property
    def names(self) -> list[str]:
        return [name for name, label in self.labels.items() if not label.reference]


@dataclass(eq=False)
class _Slab:
    """Part of B: one set of dummies, times a constant and each of the numbers that it meets in a term."""

    dummies: tuple[Dummies, ...]
    products: list[tuple[Number, ...]] = field(default_factory=list)
    start: int = 0
    R: Matrix = field(default_factory=lambda: np.ones((1, 1)))  # [1, x] = [1, z] R

    @property
    def size(self) -> int:
        return math.prod(len(d.kept) for d in self.dummies)

    @property
    def count(self) -> int:
        return sum(math.prod(number.width for number in numbers) for numbers in self.products)

    @cached_property
    def uses(self) -> set[str]:
        return {name for numbers in self.products for number in numbers for name in number.needs.names}

    @cached_property
    def _whiten(self) -> Matrix:
        return invert_upper(self.R[1:, 1:]).T

    def span(self, j: int) -> Codes:
        """The columns of B for the constant (0) or for number j."""
        return self.start + j * self.size + np.arange(self.size)

    def raw(self, columns: Columns, wrt: str | None = None) -> Matrix:
        """The numbers x as (count, n), or their derivatives in `wrt`."""
        rows = []
        for numbers in self.products:
            values, slopes = numbers[0].columns(columns, wrt)
            for number in numbers[1:]:
                more, its_slopes = number.columns(columns, wrt)
                terms = [
                    _outer(a, b)
                    for a, b in ((slopes, more), (values, its_slopes))
                    if a is not None and b is not None
                ]
                values, slopes = _outer(values, more), reduce(np.add, terms) if terms else None
            rows.append(values if wrt is None else np.zeros(values.shape) if slopes is None else slopes)
        return np.concatenate(rows) if rows else np.empty((0, columns.n))

    def z(self, columns: Columns, wrt: str | None = None) -> Matrix:
        x = self.raw(columns, wrt)
        if wrt is None:
            x -= self.R[0, 1:, None]
            if np.isnan(x.sum()):  # an optional column is missing: the row has no part in this equation
                x = np.nan_to_num(x)
        return self._whiten @ x if len(x) else x

    def triangle(self, columns: Columns) -> Matrix:
        """The R of these rows' [1, x]. Stacked for several blocks, it stands in for their rows."""
        x = self.raw(columns).T
        x = x[~np.isnan(x).any(axis=1)]
        return np.asarray(np.linalg.qr(np.c_[np.ones(len(x)), x], mode="r"))

    def learn(self, stacked: Matrix) -> None:
        """Any invertible R is exact, so one from some of the rows will do."""
        stacked = stacked / max(float(np.linalg.norm(stacked[:, 0])), 1e-300)
        mean = stacked[:, 0] @ stacked[:, 1:]
        centred = stacked[:, 1:] - np.outer(stacked[:, 0], mean)
        spread = np.maximum(np.linalg.norm(centred, axis=0), 1e-6 * np.abs(mean))
        spread[spread < 1e-100] = 1  # as good as constant: its coefficient's variance would overflow
        _, found, kept = gram_schmidt_in_order(centred, COLLINEAR * spread)
        R = np.diag(spread)
        R[kept] = found
        self.R = np.block([[np.ones((1, 1)), mean[None]], [np.zeros((len(mean), 1)), R]])


def _outer(a: Matrix, b: Matrix) -> Matrix:
    return (a[:, None] * b[None]).reshape(-1, a.shape[1])


class _Packing:
    """Factors that share one integer code, and the slabs whose dummies that code decides."""

    def __init__(self, slabs: Sequence[_Slab]) -> None:
        self.sizes = _factor_sizes(slabs)
        grid = dict(zip(self.sizes, np.indices(tuple(self.sizes.values())).reshape(len(self.sizes), -1)))
        cells, columns, width = [], [], 0
        for slab in slabs:
            column = np.zeros(math.prod(self.sizes.values()), np.intp)
            live = np.ones(len(column), bool)
            for dummies in slab.dummies:
                position = np.full(len(dummies.factor.levels), -1)
                position[dummies.kept] = np.arange(len(dummies.kept))
                at = position[grid[dummies.factor.name]]
                column, live = column * len(dummies.kept) + at, live & (at >= 0)
            cells.append(np.flatnonzero(live))
            columns.append(width + column[live])
            width += slab.size
        self.expansion = Expansion(len(column), np.concatenate(cells), np.concatenate(columns), width)
        self.columns = np.concatenate([slab.span(0) for slab in slabs])

    def codes(self, columns: Columns) -> Codes:
        def make() -> Codes:
            total = np.zeros(columns.n, np.int32)
            for name, size in self.sizes.items():
                total *= size
                total += np.maximum(columns.codes[name], 0)
            return total.astype(np.intp)

        return columns.remember(tuple(self.sizes.items()), self.sizes, make)


def _factor_sizes(slabs: Sequence[_Slab]) -> dict[str, int]:
    return {d.factor.name: len(d.factor.levels) for slab in slabs for d in slab.dummies}


class Coding:
    """A right-hand side, learnt from a sample. With no formula it is a lone constant."""

    def __init__(self, formula: Formula, sample: Observed, penalised: bool = False) -> None:
        self.formula = formula
        self.terms = _code_terms(formula, sample)
        if not penalised and (smooth := next((term for term in self.terms if term.smooth), None)):
            raise UnsupportedError(
                f"{smooth.name} needs a penalty, which this estimator cannot choose, and without one the "
                "curve would be far too rough. Fix its flexibility yourself with ns(..., df=4)."
            )
        self.needs = union(term.needs for term in self.terms)
        self._token = uuid.uuid4()  # names its memos, in other processes too
        slabs: dict[tuple[Dummies, ...], _Slab] = {(): _Slab(())}
        for term in self.terms:
            slab = slabs.setdefault(term.dummies, _Slab(term.dummies))
            if term.numbers and term.numbers not in slab.products:
                slab.products.append(term.numbers)
        self.width = 0  # of B; its column 0 is the constant
        for slab in slabs.values():
            slab.start, self.width = self.width, self.width + slab.size * (1 + slab.count)
        if (
            max(self.width, *(math.prod(_factor_sizes([s]).values()) // 4 for s in slabs.values()))
            > MAX_COLUMNS
        ):
            raise FormulaError(
                f"{formula} needs more than the limit of {MAX_COLUMNS:,} coefficients. Merge categories, drop "
                "interactions, or use absorb= for a factor whose coefficients are not of interest."
            )
        self._slabs = [slab for slab in slabs.values() if slab.size]
        self._learn_numbers(sample)
        self._packings = _pack(self._slabs[1:], 1.5 * math.sqrt(min(sample.n, BLOCK_ROWS)))
        self._own_packings = {slab: _Packing([slab]) for slab in self._slabs[1:] if slab.products}
        self.E = self._user_columns(slabs)

    @cached_property
    def names(self) -> list[str]:
        """Of the columns of X."""
        return [name for term in self.terms for name in term.names]

    def _learn_numbers(self, sample: Observed) -> None:
        numeric = [slab for slab in self._slabs if slab.products]
        rows = 2_000 + 10 * max((slab.count for slab in numeric), default=0)

        def triangles(block: Block) -> list[Matrix]:
            some = block.columns.take(slice(0, None, max(block.n // rows, 1) | 1))
            return [slab.triangle(some) for slab in numeric]

        for slab, parts in zip(numeric, zip(*sample.blocks.each(triangles))) if numeric else ():
            slab.learn(np.concatenate(parts))

    def _user_columns(self, slabs: dict[tuple[Dummies, ...], _Slab]) -> Matrix:
        E = np.zeros((self.width, sum(len(term.columns) for term in self.terms)))
        for term in self.terms:
            slab = slabs[term.dummies]
            if not slab.size:
                continue
            before = slab.products[: slab.products.index(term.numbers)] if term.numbers else []
            first = bool(term.numbers) + sum(math.prod(n.width for n in numbers) for numbers in before)
            dummy = number = np.zeros(len(term.columns), np.intp)
            for atom, size, at in zip(
                term.atoms, term.shape, np.indices(term.shape).reshape(-1, len(term.columns))
            ):
                dummy, number = (
                    (dummy * size + at, number) if isinstance(atom, Dummies) else (dummy, number * size + at)
                )
            rows = slab.start + slab.size * np.arange(len(slab.R))[:, None] + dummy
            E[rows, term.start + np.arange(len(dummy))] = slab.R[:, first + number]
        return E

    def matrix(self, columns: Columns) -> CodedMatrix:
        """These rows of B."""
        return columns.remember(self._token, self.needs.names, lambda: self._build(columns, None))

    def slopes(self, columns: Columns, wrt: str) -> CodedMatrix | None:
        """Their derivatives in a numeric variable, or None if they do not depend on it."""
        return self._build(columns, wrt) if wrt in self.needs.numbers else None

    def _build(self, columns: Columns, wrt: str | None) -> CodedMatrix:
        def numbers(slab: _Slab) -> Matrix:
            if wrt is not None:
                return slab.z(columns, wrt)
            return columns.remember((self._token, slab.start), slab.uses, lambda: slab.z(columns))

        if columns.shares:
            row = np.zeros(self.width)
            for slab in self._slabs:
                shares: list[Vector] = [columns.shares[d.factor.name][d.kept] for d in slab.dummies]
                values = reduce(np.kron, shares, np.r_[float(wrt is None), numbers(slab)[:, 0]])
                row[slab.start : slab.start + len(values)] = values
            return CodedMatrix.of(row[:, None])
        packs = [Pack(p.codes(columns), p.expansion, p.columns) for p in self._packings if wrt is None]
        for slab, packing in self._own_packings.items():
            if wrt is None or wrt in slab.uses:
                for j, z in enumerate(numbers(slab), 1):
                    packs.append(Pack(packing.codes(columns), packing.expansion, slab.span(j), z))
        plain = numbers(self._slabs[0])
        return CodedMatrix(
            columns.n, self.width, plain, 1 + np.arange(len(plain)), packs, 0 if wrt is None else None
        )


def _pack(slabs: Sequence[_Slab], most_cells: float) -> list[_Packing]:
    """Fewer packs mean fewer passes over the rows, until a table of two packs outgrows the block."""
    bins: list[list[_Slab]] = []
    for slab in sorted(slabs, key=lambda slab: -slab.size):
        fitting = (b for b in bins if math.prod(_factor_sizes([*b, slab]).values()) <= most_cells)
        if (room := next(fitting, None)) is None:
            bins.append([slab])
        else:
            room.append(slab)
    return [_Packing(members) for members in bins]


def _code_terms(formula: Formula, sample: Observed) -> list[CodedTerm]:
    """A factor loses its reference category where earlier terms already span the term without it."""
    terms: list[CodedTerm] = []
    spanned: dict[frozenset[Number], list[set[str]]] = {}
    for term in [()] * formula.intercept + list(formula.terms):
        atoms = [learn_atom(node, sample) for node in term]
        factors = {atom.name for atom in atoms if isinstance(atom, Factor)}
        if len(factors) < sum(isinstance(atom, Factor) for atom in atoms):
            raise FormulaError(f"{term_name(term)} crosses a factor with itself.")
        earlier = spanned.setdefault(frozenset(atom for atom in atoms if isinstance(atom, Number)), [])
        coded = tuple(
            Dummies(atom, not any(factors - {atom.name} <= other for other in earlier))
            if isinstance(atom, Factor)
            else atom
            for atom in atoms
        )
        earlier.append(factors)
        if term in formula.elsewhere:
            continue
        if any(term_name(term) == other.name for other in terms):
            raise FormulaError(
                f"{term_name(term)} is in the formula twice. For a number and a factor, keep one."
            )
        terms.append(CodedTerm(term_name(term), coded, terms[-1].columns.stop if terms else 0))
    return terms
