"""The log expected counts of a table as a function of the parameters, with its derivatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.errors import FormulaError
from ogive.fitting.model_fit import Term
from ogive.fitting.tables import spec
from ogive.fitting.tables.cells import Cells
from ogive.fitting.tables.linear import Key, check_width, code_terms
from ogive.fitting.tables.multiplicative import Multiplicative, RowColumn, Site, Unidiff
from ogive.fitting.tables.products import Products
from ogive.fitting.tables.slots import Slots
from ogive.formula.syntax import Node
from ogive.formula.terms import Formula, term_name
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.numerics.linalg import block_diagonal, cholesky_in_order

_WORTH_LAYERS = 100  # parameters


@dataclass(frozen=True, eq=False)
class Structure:
    """The log-linear parameters come first, the constant at 0, and then each multiplicative term's."""

    cells: Cells
    terms: Sequence[Term]
    X: Slots
    multiplied: Sequence[Multiplicative]
    groups: Sequence[Codes]
    pair: tuple[str, ...]  # the row and column of its last special term, if it has one

    @staticmethod
    def of(formula: Formula, cells: Cells, counts: Vector) -> Structure:
        references = {
            name: cells.levels[name].find(spec.arguments(atom)["ref"].literal())
            for atom in formula.atoms
            if "ref" in spec.arguments(atom)
            for name in spec.classified(atom)
        }
        plain = [term for term in formula.terms if not any(atom.calls(*spec.MULTIPLICATIVE) for atom in term)]
        spanned: list[set[Key]] = []
        linear = code_terms([(), *plain], cells, spanned, references)
        width, multiplied = sum(each.slots.width for each in linear), list[Multiplicative]()
        for site in (s for term in formula.terms if term not in plain for s in _sites(term, cells, counts)):
            part = RowColumn(site, spanned) if site.atom.calls("rc") else Unidiff(site, spanned, references)
            check_width(width := width + part.width)
            multiplied.append(part)
        terms = [each.term for each in linear] + [term for part in multiplied for term in part.terms]
        groups = [each.groups for each in linear if each.groups is not None]
        groups += [each for part in multiplied for each in part.groups]
        pairs = [(), *(tuple(spec.classified(atom)) for atom in formula.atoms if not spec.is_single(atom))]
        X = Slots.beside([each.slots for each in linear])
        return Structure(cells, _told_apart(terms), X, multiplied, groups, pairs[-1])

    @property
    def width(self) -> int:
        return self.X.width + sum(part.width for part in self.multiplied)

    @cached_property
    def parts(self) -> list[tuple[Multiplicative, slice]]:
        """Each multiplicative term, and where its parameters stand."""
        ends = self.X.width + np.cumsum([part.width for part in self.multiplied], dtype=int)
        return [(part, slice(end - part.width, end)) for part, end in zip(self.multiplied, ends)]

    @cached_property
    def listed(self) -> Codes:
        """The parameter behind each coefficient."""
        return np.concatenate([np.arange(self.X.width), *(part.listed + at.start for part, at in self.parts)])

    @cached_property
    def linear(self) -> Mask:
        """The parameters in which it is linear, given the rest."""
        return np.concatenate([np.ones(self.X.width, bool), *(part.linear for part in self.multiplied)])

    @cached_property
    def fixed(self) -> Mask:
        return np.concatenate([np.zeros(self.X.width, bool), *(part.fixed for part in self.multiplied)])

    @cached_property
    def aliased(self) -> Mask:
        """The linear parameters that earlier ones explain, whatever the counts. They are held at zero."""
        anywhere = np.where(self.linear, 0.0, np.random.default_rng(0).uniform(0.5, 1.5, self.width))
        gram = self.jacobian(anywhere).gram(self.cells.possible * 1.0)
        return self.linear & ~independent(gram, self.linear)

    @cached_property
    def layers(self) -> Codes:
        """For each log-linear parameter, the one category of some variable that it bears on; or -1.

        Parameters of different categories share no cell, so that most of a large information matrix is zero.
        """
        best, used = np.full(self.X.width, -1), Slots(self.X.index, (self.X.value != 0) * 1.0, self.X.width)
        for codes in self.cells.codes.values() if self.X.width > _WORTH_LAYERS else ():
            count, total, squares = (used.transposed_dot(codes.astype(float) ** k) for k in range(3))
            found = np.where(
                (count > 0) & (count * squares == total**2), total // np.maximum(count, 1), -1
            ).astype(np.intp)
            best = min(best, found, key=_cost)
        return best

    @cached_property
    def _products(self) -> Products:
        size = self.X.width
        return Products(
            [
                [(constant, slots.placed(at.start - size, self.width - size)) for constant, slots in product]
                for part, at in self.parts
                for product in part.products
            ]
        )

    def eta(self, params: Vector) -> Vector:
        linear = self.X.dot(params)
        return linear + self._products.value(params[self.X.width :]) if self.multiplied else linear

    def jacobian(self, params: Vector) -> Slots:
        return (
            Slots.beside([self.X, self._products.jacobian(params[self.X.width :])])
            if self.multiplied
            else self.X
        )

    def information(self, params: Vector, expected: Matrix, residuals: Vector) -> Matrix:
        """The observed information, from the expected."""
        if not self.multiplied:
            return expected
        total, size = expected.copy(), self.X.width
        total[size:, size:] -= self._products.curvature(params[size:], residuals)
        return total

    def conventions(self, params: Vector) -> Matrix:
        own = [part.conventions(params[at]) for part, at in self.parts]
        return block_diagonal([np.zeros((0, self.X.width)), *own])

    def outside_empty_margins(self, counts: Vector) -> Mask:
        """The possible cells, less those in a fitted total that is zero."""
        live = self.cells.possible.copy()
        for groups in self.groups if not counts.all() else ():
            live &= (groups < 0) | (sum_by(groups + 1, counts, 0)[groups + 1] > 0)
        return live


def _cost(layers: Codes) -> float:
    """About that of a factorisation which eliminates each layer's block apart."""
    sizes = np.bincount(layers + 1).astype(float)
    return float((sizes[0] + sizes[1:].max(initial=0)) ** 2 * len(layers))


def independent(gram: Matrix, among: Mask) -> Mask:
    """Those of some parameters whose columns the earlier ones do not explain."""
    kept = among & (np.diag(gram) > 1e-20)
    own = gram[np.ix_(kept, kept)]
    kept[kept] = cholesky_in_order(own, 1e-10 * np.diag(own))[1]
    return kept


def _sites(term: tuple[Node, ...], cells: Cells, counts: Vector) -> Iterator[Site]:
    """Crossed with factors, a multiplicative term is fitted apart in each of their categories."""
    (atom, *others), by = [a for a in term if not spec.is_factor(a)], [a for a in term if spec.is_factor(a)]
    names = [name for factor in by for name in spec.classified(factor)]
    if others or set(names) & {*spec.classified(atom), *spec.layer_variables(atom)}:
        raise FormulaError(f"{term_name(term)}: rc() and unidiff() can be crossed only with other variables.")
    place = cells.combined(names)[0]
    for each in np.unique(place[counts > 0]):
        inside = place == each
        categories = {name: cells.levels[name].names[cells.codes[name][inside.argmax()]] for name in names}
        yield Site(atom, cells, counts * inside, inside, categories)


def _told_apart(terms: Sequence[Term]) -> list[Term]:
    """Two UNIDIFF terms may multiply the same pattern, and several terms may have one title."""
    found: list[Term] = []
    for k, term in enumerate(terms):
        if same := sum(other.title == term.title for other in terms[:k]):
            title = f"{term.title} ({same + 1})"
            term = replace(
                term,
                title=title,
                labels={
                    name: replace(label, group=title) if label.group else replace(label, text=title)
                    for name, label in term.labels.items()
                },
            )
        if same := sum(other.name == term.name for other in terms[:k]):
            mark = f" ({same + 1})"
            term = replace(term, name=term.name + mark, labels={n + mark: v for n, v in term.labels.items()})
        found.append(term)
    return found
