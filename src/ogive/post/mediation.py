"""How much of a key variable's coefficient passes through mediators (Karlson, Holm and Breen 2012).

The mediators' part of a predictor is regressed on the other terms. Its coefficient on the key variable
is what that variable's coefficient would gain if the mediators were replaced by their residuals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive.errors import DataError, UnsupportedError, listed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Predictor, mean_gram
from ogive.inference.fit import Own, Quantity
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.linalg import block_diagonal, cholesky_in_order, gram_schmidt_in_order, invert_upper
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.post.averages import Cell, Layout, average
from ogive.post.settings import Groups
from ogive.variables.block import Block, Columns

EFFECTS = ("reduced", "full", "difference")


@dataclass(frozen=True, eq=False)
class Paths:
    """In one equation. Shapes use the k columns of the key variable and the m mediators."""

    index: int  # of the predictor
    predictor: Predictor
    key: list[int]  # its columns of X
    mediator_columns: list[int]
    full: Matrix  # (k, params): the key's coefficients from the parameters
    shares: Matrix  # (m, k, params): each mediator's gamma theta
    residuals: Matrix  # (m, width of B): what the other terms leave of each mediator's part
    moves: Matrix  # (k, width of B): how the weighted total of b_i times a residual moves a share
    gram: Matrix

    @property
    def names(self) -> list[str]:
        return [self.predictor.coding.names[i] for i in self.key]


def find_paths(fit: ModelFit, keys: Sequence[str], mediators: Sequence[str]) -> list[Paths]:
    found = [
        paths
        for j, predictor in enumerate(fit.predictors)
        if predictor.equation.main and (paths := _paths(fit, j, keys, mediators))
    ]
    if not found:
        raise UnsupportedError(
            f"No linear equation of this model holds both {listed(keys)} and {listed(mediators)}, so there is no "
            "coefficient to decompose. Compare average effects with og.joint()."
        )
    return found


def _paths(fit: ModelFit, j: int, keys: Sequence[str], mediators: Sequence[str]) -> Paths | None:
    predictor = fit.partialled[j]
    coding, identified = predictor.coding, predictor.identified
    key: list[int] = []
    each: dict[str, list[int]] = {name: [] for name in mediators}
    for term in coding.terms:
        through = next((name for name in mediators if name in term.variables), None)
        if through and set(keys) & set(term.variables):
            raise UnsupportedError(
                f"{term.name} crosses the key variable with a mediator, so the direct effect differs from row to "
                "row. Fit the model without it, or compare average effects with og.joint()."
            )
        if through:
            each[through] += term.columns
        elif set(keys) & set(term.variables):
            key += term.columns
    columns = [i for own in each.values() for i in own]
    if not key or not columns:
        return None
    if coding.formula.elsewhere:
        raise UnsupportedError(
            "Some terms have one coefficient and others one for each cut, so no equation holds all that the "
            "mediators must be regressed on. Fit the model with nonparallel=True, or without nonparallel=."
        )
    others = [i for i in range(len(coding.names)) if i not in columns]
    gram, E = mean_gram(coding, fit.sample, predictor.equation.bears_on), coding.E
    root = cholesky_in_order(gram, np.maximum(1e-10 * np.diag(gram), 1e-14))[0]
    _, R, kept = gram_schmidt_in_order(
        root @ E[:, others], 1e-11 * np.sqrt(np.diag(gram)) @ np.abs(E[:, others])
    )
    inverse = np.full((len(others), len(R)), np.nan)
    inverse[kept] = invert_upper(R[:, kept])
    U = E[:, others][:, kept] @ inverse[kept]  # the other terms, made orthonormal
    moves = inverse[[others.index(i) for i in key]] @ U.T
    coefficients = np.zeros((len(coding.names), len(fit.params)))
    coefficients[:, predictor.span] = identified.coefficients
    # The constant is among the other terms, so a mediator's mean is left out: it could be huge.
    centred = np.r_[np.zeros((1, E.shape[1])), E[1:]] if not coding.terms[0].atoms else E
    parts = np.array([centred[:, own] @ coefficients[own] for own in each.values()])
    index = parts @ fit.params
    full = np.where(identified.kept[key][:, None], coefficients[key], np.nan)
    residuals = index - index @ gram @ U @ U.T
    return Paths(j, predictor, key, columns, full, moves @ gram @ parts, residuals, moves, gram)


def _own(fit: ModelFit, paths: Sequence[Paths], unconditional: bool, classical: bool) -> Own:
    """How the mediators' regressions move the shares, in the order equation, mediator, key column."""

    def residuals(block: Block, one: Paths) -> Matrix:
        matrix, rows = one.predictor.coding.matrix(block.columns), one.predictor.equation.bears_on
        return np.array([matrix.dot(r) for r in one.residuals]) * (rows(block.columns) if rows else 1.0)

    def influence(block: Block) -> RowVectors:
        pieces: list[Piece] = []
        for one in paths:
            for e in residuals(block, one):
                pieces.append(
                    Piece(
                        one.predictor.coding.matrix(block.columns), e, pieces[-1].span.stop if pieces else 0
                    )
                )
        return RowVectors(pieces[-1].span.stop, pieces)

    def total(one: Paths) -> float:
        rows = one.predictor.equation.bears_on
        return float(fit.sample.total_weight * (fit.sample.mean(lambda b: rows(b.columns)) if rows else 1.0))

    jacobian = block_diagonal(
        [np.kron(np.eye(len(p.residuals)), np.nan_to_num(p.moves)) / total(p) for p in paths]
    )
    spread = None
    if classical and not unconditional:
        size = fit.sample.total_weight / fit.sample.scale
        spread = block_diagonal([np.kron(p.residuals @ p.gram @ p.residuals.T, p.gram) * size for p in paths])
    return Own(influence, jacobian, not unconditional, spread)


@dataclass(frozen=True, eq=False)
class Decomposition:
    fit: ModelFit
    paths: Sequence[Paths]
    own: Own
    unconditional: bool

    @staticmethod
    def of(
        fit: ModelFit, keys: Sequence[str], mediators: Sequence[str], unconditional: bool, classical: bool
    ) -> Decomposition:
        if both := set(keys) & set(mediators):
            raise DataError(f"{listed(both)} cannot be both the key variable and a mediator.")
        paths = find_paths(fit, keys, mediators)
        return Decomposition(fit, paths, _own(fit, paths, unconditional, classical), unconditional)

    @property
    def rows(self) -> list[dict[str, Any]]:
        several = len(self.paths) > 1
        return [
            ({"equation": p.predictor.equation.name} if several else {}) | {"term": name}
            for p in self.paths
            for name in p.names
        ]

    @property
    def _summed(self) -> Matrix:
        """From the shares to their sum over the mediators."""
        return block_diagonal([np.tile(np.eye(len(p.key)), len(p.shares)) for p in self.paths])

    @property
    def _difference(self) -> Matrix:
        return np.vstack([p.shares.sum(axis=0) for p in self.paths])

    def _quantity(
        self, named: Sequence[dict[str, Any]], values: Vector, jacobian: Matrix, own: Own
    ) -> Quantity:
        keys = {name: [row[name] for row in named] for name in named[0]}
        return Quantity(keys, values, jacobian, own, always_estimable=True)

    def coefficients(self) -> Quantity:
        """Reduced, full and difference for each coefficient."""
        full, difference = np.vstack([p.full for p in self.paths]), self._difference
        jacobian = _interleaved(full + difference, full, difference)
        moved = self._summed @ self.own.jacobian
        own = replace(self.own, jacobian=_interleaved(moved * self.unconditional, moved * 0, moved))
        named = [{**row, "effect": effect} for row in self.rows for effect in EFFECTS]
        return self._quantity(named, jacobian @ self.fit.params, jacobian, own)

    def components(self, mediators: Sequence[str]) -> Quantity:
        jacobian = np.vstack([share for p in self.paths for share in p.shares])
        at = self._summed.argmax(axis=0)
        order, rows = np.argsort(at, kind="stable"), self.rows
        named = [{**rows[at[i]], "mediator": mediators[k % len(mediators)]} for k, i in enumerate(order)]
        own = replace(self.own, jacobian=self.own.jacobian[order])
        return self._quantity(named, jacobian[order] @ self.fit.params, jacobian[order], own)

    def without_mediators(self) -> ModelFit:
        rows = np.zeros((0, len(self.fit.params)))
        for p in self.paths:
            more = np.zeros((len(p.mediator_columns), len(self.fit.params)))
            more[:, p.predictor.span] = p.predictor.identified.coefficients[p.mediator_columns]
            rows = np.r_[rows, more]
        return self.fit.restricted(rows[np.any(rows != 0, axis=1)])

    def partial_effects(self, cells: Sequence[Cell], options: dict[str, Any]) -> Quantity:
        """The same for average effects. In the reduced model a change in the key takes the mediators along."""
        fit, response, groups = self.fit, self.fit.response(**options), Groups.of(self.fit, ())
        layout, p = Layout.of(cells, response, groups), len(fit.params)
        embed = np.zeros((p, len(self._difference)))  # from the key's coefficients to the parameters
        starts = np.cumsum([0, *(len(one.key) for one in self.paths)])
        for one, start in zip(self.paths, starts):
            embed[one.predictor.span, start : start + len(one.key)] = one.predictor.coding.E[:, one.key]
        gain = embed @ np.nan_to_num(self._difference @ fit.params)
        reduced, width = replace(response, params=fit.params + gain), response.width

        def rows(columns: Columns) -> Iterator[tuple[Vector, RowVectors]]:
            """Each gradient is followed by the one in `gain`."""
            matrices: dict[int, CodedMatrix] = {
                o.index: fit.predictors.matrix(columns, o.index) for o in self.paths
            }
            held = replace(
                columns, offsets={j: -B.dot(gain[fit.predictors[j].span]) for j, B in matrices.items()}
            )
            for setting in layout.settings:
                for values, vectors in reduced.rows(setting.applied(held), setting.slope):
                    starts = {j: fit.predictors[j].start for j in matrices}
                    back = [
                        Piece(B, -vectors.dot(np.eye(1, width, starts[j])[0]), starts[j])
                        for j, B in matrices.items()
                    ]
                    yield values, vectors.beside(RowVectors(width, [*vectors.pieces, *back]))
            for setting in layout.settings:
                for values, vectors in response.rows(setting.applied(columns), setting.slope):
                    yield values, RowVectors(2 * width, vectors.pieces)

        found = average(fit, response, rows, groups, self.unconditional)
        L = _interleaved(*(np.kron([signs], layout.L) for signs in ([1.0, 0.0], [0.0, 1.0], [1.0, -1.0])))
        through = L @ found.gradients[:, width : width + p] @ embed
        named = [
            {**dict(zip(layout.keys, row)), "effect": e}
            for row in zip(*layout.keys.values())
            for e in EFFECTS
        ]
        quantity = replace(found, gradients=found.gradients[:, :width]).combined({}, L)
        moved = through @ self._summed @ self.own.jacobian
        moved[::3] *= self.unconditional
        own = Own.joined([replace(self.own, jacobian=moved), *filter(None, [quantity.own])])
        assert own is not None
        jacobian = quantity.jacobian + through @ np.nan_to_num(self._difference)
        return replace(self._quantity(named, quantity.values, jacobian, own), always_estimable=False)


def _interleaved(*matrices: Matrix) -> Matrix:
    return np.stack(matrices, axis=1).reshape(-1, matrices[0].shape[1])
