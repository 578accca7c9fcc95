"""Terms that multiply parameters together: UNIDIFF (Erikson and Goldthorpe 1992; Xie 1992), RC (Goodman 1979).

A search leaves their scale and location free. Afterwards `normalised` picks the parameters that are
reported, and `conventions` are the constraints that it meets, to first order.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from ogive.errors import ConvergenceError, DataError, FormulaError, UnsupportedError
from ogive.fitting.model_fit import Term
from ogive.fitting.predictors import ANCILLARY
from ogive.fitting.tables import spec
from ogive.fitting.tables.cells import Cells, matched
from ogive.fitting.tables.linear import Key, check_entries, check_width, code_terms, is_spanned
from ogive.fitting.tables.products import Product
from ogive.fitting.tables.slots import Slots
from ogive.formula.syntax import Node
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.tables.labels import TermLabel


@dataclass(frozen=True, eq=False)
class Site:
    """A term as written, and the part of the table to which it applies."""

    atom: Node
    cells: Cells
    counts: Vector  # zero outside that part
    inside: Mask
    by: Mapping[str, str]  # the categories of any factors that the term is crossed with

    @property
    def suffix(self) -> str:
        return "".join(f":{name}[{category}]" for name, category in self.by.items())

    @property
    def name(self) -> str:
        return self.atom.text + self.suffix

    def titled(self, title: str) -> str:
        return ", ".join([title, *self.by.values()])


class Multiplicative(ABC):
    sources: tuple[str, ...]  # that a paper cites for it
    width: int
    products: Sequence[Product]
    terms: list[Term]
    listed: Codes  # the parameters that are the terms' coefficients
    linear: Mask  # those in which it is linear, given the rest
    fixed: Mask  # those that a search leaves as they start
    groups: Sequence[Codes] = ()  # as in LinearTerm
    dims = 1
    free_layers = True

    def __init__(self, site: Site) -> None:
        self.site, self.by = site, spec.layer_variables(site.atom)
        self.a, self.b = spec.classified(site.atom)
        cells = site.cells
        place, size = cells.combined(self.by)
        present, first = np.unique(place[site.counts > 0], return_index=True)
        if self.by and len(present) < 2:
            raise DataError(
                f"{site.name} compares layers, but {' × '.join(self.by)} has only one in the rows used."
            )
        position = np.zeros(size, np.intp)
        position[present] = np.arange(len(present))
        self.layer = position[place]
        self.layers = [
            ", ".join(cells.levels[name].names[cells.codes[name][cell]] for name in self.by)
            for cell in np.flatnonzero(site.counts > 0)[first]
        ]

    @abstractmethod
    def start(self, counts: Vector, fitted: Vector, random: np.random.Generator | None) -> Vector:
        """From the fit without it; or, given a generator, from anywhere."""

    @abstractmethod
    def normalised(self, own: Vector, like: Vector | None) -> Vector:
        """The same association. `like` is an earlier fit's, whose signs are to be kept."""

    @abstractmethod
    def conventions(self, own: Vector) -> Matrix:
        """The gradient of each function of the parameters that `normalised` holds constant."""

    @abstractmethod
    def strengths(self) -> tuple[float, Matrix]:
        """The multiplier of each dimension in each layer: a constant, plus a matrix times the parameters."""

    def scored(self) -> Mapping[str, Codes]:
        """Where each variable's scores stand among the parameters: (dims, categories)."""
        return {}

    @abstractmethod
    def implied(self, vanishing: Mask) -> Mask:
        """The parameters that have no part to play when these are zero."""


class Unidiff(Multiplicative):
    """Its parameters are the pattern, then d: the multipliers are 1 + Z d, with d[0] = 0 by convention."""

    sources = ("Erikson and Goldthorpe 1992", "Xie 1992")

    def __init__(self, site: Site, spanned: Sequence[set[Key]], references: Mapping[str, int]) -> None:
        super().__init__(site)
        atom, cells, count = site.atom, site.cells, len(self.layers)
        trend = spec.arguments(atom).get("trend")
        if trend is not None and (trend.value != "linear" or len(self.by) != 1):
            raise FormulaError(
                f"{atom.text}: trend= can only be 'linear', across the layers of one variable."
            )
        outer: set[Key] = {*self.by, *site.by}
        within = [keys - outer for keys in spanned if outer <= keys]
        coded = code_terms(spec.pattern(atom).terms, cells, within, references)
        pattern = Slots.beside([each.slots for each in coded]).times(site.inside * 1.0)
        self.size, self.free_layers = pattern.width, trend is None
        self.Z = np.c_[np.ones(count), np.eye(count)[:, 1:] if trend is None else np.arange(count)]
        change = (
            Slots.of(self.layer - 1, count - 1)
            if trend is None
            else Slots.of(0 * self.layer, 1, self.layer * 1.0)
        )
        multiplier = Slots.beside([Slots.of(0 * self.layer, 1), change])
        self.width = self.size + multiplier.width
        self.products = [
            [(0.0, pattern.placed(0, self.width)), (1.0, multiplier.placed(self.size, self.width))]
        ]
        self.groups = [np.where(site.inside, each.groups, -1) for each in coded if each.groups is not None]
        self.linear, self.fixed = np.arange(self.width) < self.size, np.zeros(self.width, bool)
        self.listed = np.delete(np.arange(self.width), self.size)
        self.terms = [*(self._in_first_layer(each.term) for each in coded), self._multipliers()]

    def _in_first_layer(self, term: Term) -> Term:
        site, title = self.site, self.site.titled(f"{term.title}, in {self.layers[0]}")
        labels = {
            name + site.suffix: TermLabel(label.text, title, label.reference)
            if label.group
            else TermLabel(title)
            for name, label in term.labels.items()
        }
        return Term("main", term.name + site.suffix, title, labels, variables=(*term.variables, *site.by))

    def _multipliers(self) -> Term:
        site, name = self.site, self.site.name
        if self.free_layers:
            title = site.titled("UNIDIFF multiplier, less 1")
            labels = {
                f"{name}[{layer}]": TermLabel(layer, title, not i) for i, layer in enumerate(self.layers)
            }
        else:
            title = site.titled("Change in the UNIDIFF multiplier for each layer")
            labels = {name: TermLabel(title)}
        return Term(ANCILLARY, name, title, labels, variables=(self.a, self.b, *self.by))

    def start(self, counts: Vector, fitted: Vector, random: np.random.Generator | None) -> Vector:
        own = np.zeros(self.width)
        if random is not None:
            own[self.size + 1 :] = random.normal(size=self.width - self.size - 1)
        return own

    def normalised(self, own: Vector, like: Vector | None) -> Vector:
        multipliers = 1 + self.Z @ own[self.size :]
        if abs(first := multipliers[0]) < 1e-8 * np.abs(multipliers).max():
            raise ConvergenceError(
                f"{self.site.name}: {self.layers[0]!r} shows none of the association, so the other layers cannot "
                f"be measured against it. Put another first with data.order({self.by[0]!r}, [...])."
            )
        return np.r_[own[: self.size] * first, 0.0, own[self.size + 1 :] / first]

    def conventions(self, own: Vector) -> Matrix:
        return np.eye(1, self.width, self.size)

    def strengths(self) -> tuple[float, Matrix]:
        return 1.0, np.pad(self.Z, ((0, 0), (self.size, 0))).astype(np.float64)[None]

    def implied(self, vanishing: Mask) -> Mask:
        return (np.arange(self.width) > self.size) & vanishing[: self.size].all()


class RowColumn(Multiplicative):
    """Its parameters are phi (dims, layers), the row scores (dims, rows), and any of the columns' own."""

    sources = ("Goodman 1979",)

    def __init__(self, site: Site, spanned: Sequence[set[Key]]) -> None:
        super().__init__(site)
        atom, cells, a, b = site.atom, site.cells, self.a, self.b
        outer = [*self.by, *site.by]
        if not all(is_spanned({name, *outer}, spanned) for name in (a, b)):
            margins = " + ".join("*".join([*outer, name]) for name in (a, b))
            raise FormulaError(
                f"{site.name} has scores only beside its margins. Add {margins} to the formula."
            )
        rows, columns = len(cells.levels[a]), len(cells.levels[b])
        given = spec.arguments(atom).get("dims")
        if (dims := given.literal() if given else 1) not in range(1, min(rows, columns)):
            raise FormulaError(
                f"{atom.text}: a table of {rows} by {columns} has room for {min(rows, columns) - 1} dimensions. "
                "dims= must be a whole number from 1 to that."
            )
        self.dims, self.homogeneous = int(dims), spec.flag(atom, "homogeneous")
        # The place of each of b's categories among the scores that it uses.
        self.columns = matched(cells.levels[b], cells.levels[a]) if self.homogeneous else np.arange(columns)
        self.i, self.j = cells.codes[a], self.columns[cells.codes[b]]
        sizes = [len(self.layers), rows, *[columns] * (not self.homogeneous)]
        self.width = self.dims * sum(sizes)
        check_width(self.width, atom.text)
        check_entries(3 * self.dims, len(cells))
        places = [
            p.reshape(self.dims, -1) for p in np.split(np.arange(self.width), self.dims * np.cumsum(sizes))
        ]
        self.phi, self.u, self.v = places[0], places[1], places[len(sizes) - 1]
        r, c = (
            sum_by(k, site.counts, size) / site.counts.sum()
            for k, size in ((self.i, rows), (self.j, columns))
        )
        self.r, self.c = ((r + c) / 2, (r + c) / 2) if self.homogeneous else (r, c)
        self.products = [
            [
                (0.0, Slots.of(phi[self.layer], self.width, site.inside * 1.0)),
                (0.0, Slots.of(u[self.i], self.width)),
                (0.0, Slots.of(v[self.j], self.width)),
            ]
            for phi, u, v in zip(self.phi, self.u, self.v)
        ]
        self.listed, self.linear = self.phi.ravel(), np.zeros(self.width, bool)
        self.fixed = np.isin(np.arange(self.width), self.phi) & (not self.by)
        self.terms = [self._phi()]

    def _phi(self) -> Term:
        name, title = self.site.name, self.site.titled("Intrinsic association, phi")
        labels = {}
        for d in range(1, self.dims + 1):
            for layer in self.layers:
                part = ", ".join([f"{d}"] * (self.dims > 1) + [layer] * bool(self.by))
                text = "Dimension " * (self.dims > 1) + part
                labels[f"{name}[{part}]" if part else name] = (
                    TermLabel(text, title) if part else TermLabel(title)
                )
        return Term(ANCILLARY, name, title, labels, "ancillary", False)

    def _decomposed(self, association: Matrix) -> tuple[Vector, Matrix, Matrix]:
        """Its leading dimensions under the margins: phi, and the scores as (dims, categories)."""
        r, c = np.sqrt(np.maximum(self.r, 1e-9)), np.sqrt(np.maximum(self.c, 1e-9))
        centred = association - (association @ self.c)[:, None]
        scaled = (centred - self.r @ centred) * np.outer(r, c)
        if self.homogeneous:
            values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
            scores = vectors.T[::-1][: self.dims] / r
            return values[::-1][: self.dims], scores, scores
        U, values, Vt = np.linalg.svd(scaled, full_matrices=False)
        return values[: self.dims], U.T[: self.dims] / r, Vt[: self.dims] / c

    def start(self, counts: Vector, fitted: Vector, random: np.random.Generator | None) -> Vector:
        shape = len(self.r), len(self.c)
        place = self.i * shape[1] + self.j
        seen, expected = (
            sum_by(place, x * self.site.inside, shape[0] * shape[1]) + 0.5 for x in (counts, fitted)
        )
        association = np.log(seen / expected).reshape(shape)
        if random is not None:
            association = random.normal(size=shape) * association.std()
        phi, u, v = self._decomposed(association)
        own, root = np.ones(self.width), np.sqrt(np.maximum(phi, 0.01))[:, None]
        own[self.u], own[self.v] = u * root, v * root
        if random is not None and self.by:
            own[self.phi] += random.normal(size=self.phi.shape) * 0.7
        return own

    def normalised(self, own: Vector, like: Vector | None) -> Vector:
        phi, u, v = own[self.phi], own[self.u], own[self.v]
        if self.by:  # the layers' differences fix the dimensions, which cannot then be rotated
            u, v = u - (u @ self.r)[:, None], v - (v @ self.c)[:, None]
            su, sv = np.sqrt(u**2 @ self.r)[:, None] + 1e-300, np.sqrt(v**2 @ self.c)[:, None] + 1e-300
            order = np.argsort(-np.abs(phi * su * sv).sum(axis=1))
            phi, u, v = (phi * su * sv)[order], (u / su)[order], (v / sv)[order]
        else:
            values, u, v = self._decomposed((phi * u).T @ v)
            phi = values[:, None]
        if np.abs(phi).max(axis=1).min() < 1e-5:
            raise ConvergenceError(
                f"{self.site.name} has no scores to find, as the other terms leave no "
                f"{'positive symmetric ' * self.homogeneous}association for dimension {self.dims}. "
                f"{'Lower dims=' if self.dims > 1 else 'Fit the model without it'}."
            )
        rising = u[:, -1] - u[:, 0] if like is None else (u * like[self.u]) @ self.r
        row_sign = np.where(rising < 0, -1.0, 1.0)[:, None]
        phi_sign = np.where((phi[:, :1] < 0) & (not self.homogeneous), -1.0, 1.0)
        found = np.empty(self.width)
        found[self.phi], found[self.u], found[self.v] = phi * phi_sign, u * row_sign, v * row_sign * phi_sign
        return found

    def conventions(self, own: Vector) -> Matrix:
        rows = []
        for at, weights in [(self.u, self.r), (self.v, self.c)][: 2 - self.homogeneous]:
            for d, e in combinations_with_replacement(range(self.dims), 2):
                mean, product = np.zeros((2, self.width))
                mean[at[d]] = weights
                product[at[d]], product[at[e]] = weights * own[at[e]], weights * own[at[d]]
                rows += [mean, product] if d == e else [product] * (not self.by)
        return np.array(rows)

    def scored(self) -> Mapping[str, Codes]:
        return {self.a: self.u, self.b: self.v[:, self.columns]}

    def strengths(self) -> tuple[float, Matrix]:
        return 0.0, np.eye(self.width)[self.phi]

    def implied(self, vanishing: Mask) -> Mask:
        if vanishing[self.phi].all(axis=1).any():
            raise UnsupportedError(
                f"Where phi is zero the scores of {self.site.name} vanish too, so this is no test of one parameter. "
                "Fit the model without the term, and use og.compare()."
            )
        return np.zeros(self.width, bool)
