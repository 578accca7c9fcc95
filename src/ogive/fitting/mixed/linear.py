"""Linear models with random effects. After one pass for the cross-products, no iteration sees the rows.

V = sigma^2 (W^-1 + Z L L' Z'), so L is in units of the residual sd (Bates and others 2015).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.special import ndtr

from ogive.errors import DataError
from ogive.fitting.mixed.fit import MixedFit
from ogive.fitting.mixed.grouping import Grouping, weighted
from ogive.fitting.mixed.precision import Precision, factorise
from ogive.fitting.mixed.search import STEP, Objective, moments, rescaled
from ogive.fitting.mixed.weighting import Grouped, Weighting
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Predictors, ancillary
from ogive.fitting.rowwise import RowwiseFit
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.linalg import block_diagonal, invert_upper
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Block


@dataclass(frozen=True, eq=False)
class Products:
    """T is the model matrix, with one more column: the residuals of least squares, which keep more digits than y."""

    grouping: Grouping
    ZZ: Matrix  # (Q, Q, cells)
    ZT: Sequence[Matrix]  # by level, (q, width + 1, groups)
    TT: Matrix
    n: float
    log_precision: float

    @staticmethod
    def of(fit: LinearMixedFit, block: Block) -> Products:
        rows, columns, (predictor,) = fit.weighting.on(block), block.columns, fit.predictors
        X, grouping = predictor.coding.matrix(columns), rows.grouping
        residual = fit.outcome.values(columns)[0] - predictor.value(columns, fit.plain.params)
        T = CodedMatrix(
            X.n,
            X.width + 1,
            np.r_[X.numbers, residual[None]],
            np.r_[X.number_columns, X.width],
            X.packs,
            X.constant,
        )
        Z = np.concatenate([term.z(columns) for term in fit.structure.terms])
        ZW, ZT = Z * rows.within, []
        for index, span, reach in zip(rows.groups, grouping.spans, grouping.reach):
            own = weighted(ZW[span], reach if isinstance(reach, float) else rows.cell.spread(reach))
            ZT.append(np.array([T.totals(z, index.codes, index.size).T for z in own]))
        counted = rows.counted * rows.copies
        precision = np.divide(rows.within, rows.counted, out=np.ones(block.n), where=counted > 0)
        log_precision = float(counted @ np.log(precision)) if fit.weighting.precision else 0.0
        return Products(
            grouping, rows.cell.total(ZW[:, None] * Z), ZT, T.gram(rows.weight), counted.sum(), log_precision
        )

    @staticmethod
    def joined(parts: Sequence[Products]) -> Products:
        if len(parts) == 1:
            return parts[0]
        return Products(
            Grouping.joined([part.grouping for part in parts]),
            np.concatenate([part.ZZ for part in parts], axis=-1),
            [np.concatenate(level, axis=-1) for level in zip(*(part.ZT for part in parts))],
            np.sum([part.TT for part in parts], axis=0),
            sum(part.n for part in parts),
            sum(part.log_precision for part in parts),
        )


def _left(matrix: Matrix, stack: Matrix) -> Matrix:
    """One matrix times each of a stack."""
    found: Matrix = (matrix @ stack.reshape(len(stack), -1)).reshape(len(matrix), *stack.shape[1:])
    return found


class _Factored:
    """What follows from L alone."""

    def __init__(self, products: Products, root: Matrix) -> None:
        self.products, self.root, self.spans = products, root, products.grouping.spans
        self.ZZL = _left(root.T, products.ZZ).swapaxes(0, 1)
        self.precision: Precision = factorise(products.grouping, _left(root.T, self.ZZL))

    def standardised(self, totals: Sequence[Matrix]) -> list[Matrix]:
        return [_left(self.root[span, span].T, each) for span, each in zip(self.spans, totals)]

    @cached_property
    def M(self) -> Matrix:
        """sigma^2 T' V^-1 T."""
        right = self.standardised(self.products.ZT)
        return self.products.TT - self.products.grouping.inner(right, self.precision.solve(right))


class _Gaussian(Objective):
    def __init__(self, fit: LinearMixedFit) -> None:
        self.fit, self.width = fit, fit.predictors.width
        self.products = Products.joined(list(fit.sample.blocks.each(lambda block: Products.of(fit, block))))
        self.axes = fit.axes[: self.width, : fit.fixed_rank]
        self.df = self.products.n - fit.fixed_rank * fit.reml
        self._last: _Factored | None = None
        # The restricted likelihood depends on the columns' scale, so it is given for the formula's own.
        identified = fit.predictors[0].identified
        own = identified.axes.T @ identified.gram @ fit.predictors[0].coding.E[:, identified.kept]
        self.constant = self.products.log_precision / 2 - self.df * np.log(2 * np.pi) / 2
        self.constant -= np.linalg.slogdet(own)[1] * fit.reml

    def factored(self, params: Vector) -> _Factored:
        root = block_diagonal([term.root(params) for term in self.fit.structure.terms])
        if self._last is None or not np.array_equal(root, self._last.root):
            self._last = _Factored(self.products, root)
        return self._last

    def fixed_information(self, params: Vector) -> Matrix:
        """On the axes."""
        M = self.factored(params).M[:-1, :-1]
        information: Matrix = self.axes.T @ M @ self.axes * np.exp(-2 * params[-1])
        return information

    def _residual(self, params: Vector) -> Vector:
        """The combination of T's columns that is y - Xb, over sigma."""
        combination: Vector = np.r_[self.fit.plain.params - params[: self.width], 1.0] * np.exp(-params[-1])
        return combination

    def gradient(self, params: Vector) -> tuple[float, Vector]:
        products, grouping, factored = self.products, self.products.grouping, self.factored(params)
        value = self.constant - self.df * params[-1] - factored.precision.log_determinant / 2
        gradient, columns = np.zeros(len(params)), self._residual(params)[:, None]
        if self.fit.reml:
            # The derivative of log det X'V^-1 X is that of the squares of X's columns, once they are orthonormal.
            try:
                root = np.linalg.cholesky(self.axes.T @ factored.M[:-1, :-1] @ self.axes)
            except np.linalg.LinAlgError:
                return np.nan, gradient
            value -= np.log(np.diag(root)).sum()
            columns = np.c_[columns, np.pad(self.axes @ invert_upper(root.T), ((0, 1), (0, 0)))]
        totals = [columns.T @ each for each in products.ZT]
        effects = factored.precision.solve(factored.standardised(totals))
        second = factored.precision.covariance + grouping.squares(effects)
        of_root = -np.einsum("abc,bdc->ad", factored.ZZL * grouping.cell_copies, second)
        score = products.TT @ columns[:, 0]
        for level, span in enumerate(grouping.spans):
            u = effects[level] * grouping.copies[level]
            of_root[span, span] += totals[level].reshape(len(u), -1) @ u.reshape(len(u), -1).T
            for ZT, b in zip(products.ZT[level], factored.root[span, span] @ u[:, 0]):
                score -= ZT @ b
        squares = float(score @ columns[:, 0])
        gradient[: self.width], gradient[-1] = score[:-1] * np.exp(-params[-1]), squares - self.df
        for term in self.fit.structure.terms:
            into = term.identified.gram @ term.identified.axes
            gradient[term.parameters] = (into @ of_root[term.span, term.span]).T.ravel()
        return float(value - squares / 2), gradient

    def information(self, params: Vector, exact: bool) -> tuple[Matrix, bool]:
        information = np.zeros((len(params), len(params)))
        information[: self.width, : self.width] = self.factored(params).M[:-1, :-1] * np.exp(-2 * params[-1])
        return information, False

    def _profiled(self, params: Vector) -> Vector:
        """With the best coefficients and sigma for its L."""
        M, params = self.factored(params).M, params.copy()
        params[-1] = 0.0
        step = np.linalg.solve(
            self.axes.T @ M[:-1, :-1] @ self.axes, M[:-1] @ self._residual(params) @ self.axes
        )
        params[: self.width] += self.axes @ step
        squares = self._residual(params) @ M @ self._residual(params)
        if not squares > 1e-11 * self.products.TT[-1, -1] or self.products.TT[
            -1, -1
        ] < 1e-24 * self.products.n * np.sum(params[: self.width] ** 2):
            raise DataError(
                f"The terms and groups explain {self.fit.outcome.name} exactly, which leaves no residual variance to "
                "set theirs against. Remove the term from which it was computed."
            )
        params[-1] = np.log(squares / self.df) / 2
        return params

    def improved(self, params: Vector) -> Vector:
        terms, params = self.fit.structure.terms, self._profiled(params)
        for _ in range(30):
            factored, residual = self.factored(params), self._residual(params)
            effects = factored.precision.solve_one(
                factored.standardised([residual @ ZT for ZT in self.products.ZT])
            )
            totals = moments(
                self.fit.structure, self.products.grouping, effects, factored.precision.covariance
            )
            before, params = params, self._profiled(rescaled(self.fit.structure, params, totals, 0.02))
            if all(
                np.linalg.norm(t.root(params - before)) < 0.5 * np.linalg.norm(t.root(before)) for t in terms
            ):
                break
        return params


class LinearMixedFit(MixedFit):
    longest_step = np.inf
    has_pseudo_r2 = False
    # For the fixed parameters, on their axes: the covariance, and its derivatives on the axes of the variances.
    covariance: Matrix
    derivatives: Matrix

    def __init__(
        self, plain: RowwiseFit, weighting: Weighting, groups: Sequence[int], cluster: str | None, reml: bool
    ) -> None:
        super().__init__(plain, weighting, groups, cluster)
        (sigma,) = Predictors.learn([ancillary("sigma", "Residual sd", "log")], self.sample)
        self.reml, self.more = reml, [replace(sigma, start=self.structure.terms[-1].parameters.stop)]

    def objective(self) -> Objective:
        return _Gaussian(self)

    @property
    def method(self) -> str:
        weighted = "pseudo-" * bool(self.weighting.scaling)
        return "restricted maximum likelihood" if self.reml else f"maximum {weighted}likelihood"

    @property
    def residual_sd(self) -> float:
        return float(np.exp(self.params[-1]))

    @property
    def rank(self) -> int:
        """The residual variance is not counted, as it is not in a linear model without random effects."""
        return len(self.axes.T) - 1

    def outcome_sd(self) -> float:
        return self.sample.sd(lambda block: self.outcome.values(block.columns)[0])

    def outcome_variance(self, block: Block) -> Vector:
        return self._variance(block) * self._precision(block)

    def _precision(self, block: Block) -> Vector | float:
        return block.weight / block.copies * self.sample.scale if self.weighting.precision else 1.0

    def _variance(self, block: Block) -> Vector:
        loadings = np.broadcast_arrays(*self.everything.values(block.columns, self.params))[1:-1]
        return np.asarray(
            self.residual_sd**2 * (1 / self._precision(block) + np.sum(np.square(loadings), axis=0))
        )

    def outcome_cdf(self, block: Block) -> tuple[Vector, Vector]:
        chance = ndtr(self.response().residuals(block.columns)[0] / np.sqrt(self._variance(block)))
        return chance, chance

    def finished(self, objective: Objective) -> Self:
        assert isinstance(objective, _Gaussian)
        self.covariance = covariance = np.linalg.inv(information := objective.fixed_information(self.params))
        if (
            self.reml
        ):  # whose coefficients are those of generalised least squares, with the variances as given
            self.bread = self.model_covariance() * self.sample.scale
        changes = []
        for axis in self.axes.T[self.fixed_rank : -1]:
            step = STEP * max(abs(axis @ self.everything.metric @ self.params), 1.0)
            changes.append((information - objective.fixed_information(self.params + step * axis)) / step)
        self.derivatives = covariance @ np.array([*changes, 2 * information]) @ covariance
        return self

    def model_covariance(self) -> Matrix:
        """(X'V^-1 X)^-1 for the coefficients, which are asymptotically independent of the variances."""
        width, axes = self.predictors.width, self.axes[: self.predictors.width, : self.fixed_rank]
        return block_diagonal(
            [axes @ self.covariance @ axes.T, self.bread[width:, width:] / self.sample.scale]
        )

    def model_df(self, jacobian: Matrix) -> Vector:
        """Satterthwaite's: those of the chi-squared that has the mean and variance of the estimated variance."""
        fixed = jacobian @ self.axes[:, : self.fixed_rank]
        back = (self.axes.T @ self.everything.metric)[self.fixed_rank :]
        slopes = np.einsum("kij,ij->ik", fixed @ self.derivatives, fixed)
        doubt = np.einsum("ik,ik->i", slopes @ (back @ self.bread @ back.T / self.sample.scale), slopes)
        with np.errstate(all="ignore"):
            df = 2 * np.einsum("ij,ij->i", fixed @ self.covariance, fixed) ** 2 / doubt
        # Intervals for the variances themselves are normal, on their unbounded scales.
        found: Vector = np.where(
            fixed.any(axis=1), np.clip(np.nan_to_num(df, nan=np.inf), 1, self.sample.n), np.inf
        )
        return found

    def row_gradients(self, rows: Grouped) -> RowVectors:
        (given, mode), variance = self.posterior(rows), self.residual_sd**2
        error = mode.jet.gradient[0] / variance
        covariance, effects = rows.cell.spread(mode.precision.covariance), rows.cell.spread(mode.cells)
        by = [
            error,
            *(
                error * u - sum(c * d for c, d in zip(row, given.loadings))
                for u, row in zip(effects, covariance)
            ),
        ]
        by = [each * rows.within for each in by]
        by.append(by[0] * (given.y[0] - given.fixed[0]) - rows.counted)
        return self.everything.vectors(rows.block.columns, dict(enumerate(by)))

    @cached_property
    def by_maximum_likelihood(self) -> Self:
        return self.changed(reml=False).maximised(self.params)

    def comparable(self, others: Sequence[ModelFit] = ()) -> Self:
        """Restricted likelihoods are those of contrasts that the fixed terms decide, so those must be the same."""
        if not self.reml:
            return self
        same = [
            isinstance(o, LinearMixedFit) and o.reml and o._fixed_terms == self._fixed_terms for o in others
        ]
        return self if same and all(same) else self.by_maximum_likelihood

    @property
    def _fixed_terms(self) -> object:
        return {frozenset(term) for term in self.predictors[0].coding.formula.terms}, len(
            self.predictors.axes.T
        )
