"""The regression behind one imputation equation, and draws of its parameters.

A weak normal prior keeps it finite under separation and collinearity. Clusters get random intercepts, which
are profiled out, so that their number does not enter the size of any matrix that is inverted.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ogive.families.family import Family
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.jet import Jet, Value
from ogive.numerics.newton import Evaluation, maximise

# The prior precision of a dummy's or a standardised number's coefficient: sd 2.5, as in Gelman et al. (2008).
_PRIOR, _CONSTANT_PRIOR = 2.5**-2, 10.0**-2
# Newton's last step is taken, which leaves an error of about the square of this: far below that of a draw.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Estimates:
    """Where a fit ended, and the next one starts."""

    params: Vector
    effects: Matrix  # (equations, clusters)
    precisions: Vector  # of each equation's cluster effects, in units of the dispersion
    curvature: tuple[Vector, Matrix] | None = None  # the latest information, and where it was found


class Regression:
    """The family's first `equations` predictors are X b plus a cluster's effect; the rest are cut points.

    Rows of no weight play no part in the fit, and get predictions.
    """

    def __init__(
        self, family: Family, equations: int, X: CodedMatrix, y: Vector, w: Vector, clusters: Codes | None
    ) -> None:
        self.family, self.k, self.X, self.y, self.w, self.clusters = (
            family,
            equations,
            X,
            y[None],
            w,
            clusters,
        )
        self.groups = 0 if clusters is None else int(clusters.max()) + 1

    def _start(self) -> Estimates:
        constants = self.family.start(self.family.moments(self.y) @ self.w / self.w.sum())
        slopes = np.zeros((self.k, self.X.width))
        slopes[:, 0] = constants[: self.k]
        params = np.r_[slopes.ravel(), constants[self.k :]]
        return Estimates(params, np.zeros((self.k, self.groups)), np.full(self.k, 10.0))

    def fit(self, start: Estimates | None, name: str) -> Regression:
        start, p = start or self._start(), self.X.width
        self.effects, self.precisions = start.effects, start.precisions
        cuts = len(start.params) - self.k * p
        self._spans = [slice(j * p, (j + 1) * p) for j in range(self.k)]
        self._spans += [slice(j, j + 1) for j in range(self.k * p, len(start.params))]
        self._matrices = [self.X] * self.k + [CodedMatrix.ones(self.X.n)] * cuts
        self.prior = np.full(len(start.params), _CONSTANT_PRIOR)
        self.prior[: self.k * p].reshape(self.k, p)[:, 1:] = _PRIOR
        self._known = None if self.groups or self.family.quadratic else start.curvature
        best = maximise(
            self._evaluate,
            start.params,
            size=float(self.w.sum()),
            what=f"The imputation model of {name}",
            tolerance=np.inf if self.family.quadratic else _TOLERANCE,
        )
        self.params, self.inverse = best.at, best.inverse_information
        if self.groups:
            self._settle(self.params)
        self.eta = self.predictors(self.params, self.effects)
        return self

    def predictors(self, params: Vector, effects: Matrix) -> list[Value]:
        eta: list[Value] = [self.X.dot(params[span]) for span in self._spans[: self.k]]
        if self.clusters is not None:
            eta = [own + u.take(self.clusters) for own, u in zip(eta, effects)]
        return [*eta, *np.sort(params[self.k * self.X.width :])]

    def _total(self, scores: Mapping[int, Value]) -> Vector:
        return np.concatenate([A.transposed_dot(scores[j] * self.w) for j, A in enumerate(self._matrices)])

    def _by_cluster(self, values: Sequence[Value]) -> Matrix:
        assert self.clusters is not None
        return np.array([sum_by(self.clusters, each * self.w, self.groups) for each in values])

    def _settle(self, params: Vector) -> None:
        """Move the cluster effects to their best values at these parameters."""
        for _ in range(1 if self.family.quadratic else 30):
            jet = self.family.loglik(self.y, Jet.variables(self.predictors(params, self.effects)))
            D = np.tile(np.diag(self.precisions), (self.groups, 1, 1))
            for (j, k), curvature in jet.hessian.items():
                if max(j, k) < self.k:
                    D[:, j, k] = D[:, k, j] = D[:, j, k] - self._by_cluster([curvature])[0]
            self._D_inverse = 1 / D if self.k == 1 else np.linalg.inv(D)
            slope = self._by_cluster([jet.gradient[j] for j in range(self.k)])
            step = np.einsum("gjk,kg->jg", self._D_inverse, slope - self.precisions[:, None] * self.effects)
            longest = np.abs(step).max(axis=0)
            # A logit's full step can overshoot and cycle; one of at most 1 does not.
            self.effects = self.effects + (step if self.family.quadratic else step / np.maximum(longest, 1))
            if not longest.max() > 0.01:
                break

    def _evaluate(self, params: Vector) -> Evaluation:
        if np.any(np.diff(params[self.k * self.X.width :]) <= 0):
            return -np.inf, params, np.zeros((0, 0))
        if self.groups:
            self._settle(params)
        # The information costs most, and hardly changes over a short step, or from one pass to the next.
        known = self._known if self._known and np.abs(params - self._known[0]).max() < 0.5 else None
        jet = self.family.loglik(
            self.y, Jet.variables(self.predictors(params, self.effects), 1 if known else 2)
        )
        self._known = known or (params, self._curvature(jet.hessian))
        penalty = self.prior @ params**2 + self.precisions @ (self.effects**2).sum(axis=1)
        gradient = self._total(jet.gradient) - self.prior * params
        self.loglik = float(jet.value @ self.w)
        return self.loglik - penalty / 2, gradient, self._known[1]

    def _curvature(self, hessian: Mapping[tuple[int, int], Value]) -> Matrix:
        H, spans, matrices = np.zeros((len(self.prior),) * 2), self._spans, self._matrices
        C = np.zeros((self.groups, self.k, len(H)))  # between the clusters' effects and the parameters
        for (j, k), curvature in hessian.items():
            v = -curvature * self.w
            H[spans[j], spans[k]] = block = matrices[j].cross(matrices[k], v)
            H[spans[k], spans[j]] = block.T
            if self.clusters is not None and min(j, k) < self.k:
                C[:, min(j, k), spans[max(j, k)]] = matrices[max(j, k)].totals(v, self.clusters, self.groups)
                if max(j, k) < self.k:
                    C[:, max(j, k), spans[min(j, k)]] = C[:, min(j, k), spans[max(j, k)]]
        self._given_effects = H = H + np.diag(self.prior)
        if not self.groups:
            return H
        self._follow = self._D_inverse @ C  # how far the effects give way as the parameters move
        found: Matrix = H - C.reshape(-1, len(H)).T @ self._follow.reshape(-1, len(H))
        return found

    @property
    def _effects_df(self) -> Vector:
        if not self.groups:
            return np.zeros(self.k)
        variances = np.einsum("gjj->j", self._D_inverse)
        variances = variances + np.einsum("gjp,gjp->j", self._follow @ self.inverse, self._follow)
        return np.asarray(np.maximum(self.groups - self.precisions * variances, 1e-6))

    @property
    def df(self) -> float:
        """The effective number of parameters."""
        return float(len(self.prior) - self.prior @ np.diag(self.inverse) + self._effects_df.sum())

    def residual_variance(self) -> tuple[float, float]:
        """Of a linear model, with its degrees of freedom."""
        n = np.count_nonzero(self.w)
        df = max(n - self.df, 2.0)
        return max(float((self.y[0] - self.eta[0]) ** 2 @ self.w / self.w.sum()) * n / df, 1e-12), df

    def estimates(self) -> Estimates:
        """With the clusters' variance moved on by one step of Schall's (1991) iteration."""
        precisions = self.precisions
        if self.groups:
            dispersion, least = (self.residual_variance()[0], 1e-3) if self.family.quadratic else (1.0, 0.05)
            squares = np.maximum((self.effects**2).sum(axis=1), 1e-12)
            precisions = np.clip(dispersion * self._effects_df / squares, least, 1e4)
        return Estimates(self.params, self.effects, precisions, self._known)

    def draw(
        self, rng: np.random.Generator, simulate: Callable[[Sequence[Value]], Vector], sd: float = 1.0
    ) -> tuple[Vector, Matrix]:
        """Parameters and cluster effects that are as far from the estimates as the truth is likely to be.

        They are one Newton step towards outcomes and prior means simulated from the fit. Without weights
        that has the posterior's covariance; with them, the sandwich's.
        """
        scores = self.family.scores(simulate(self.eta)[None], self.eta)
        push = self._total(scores) + sd * np.sqrt(self.prior) * rng.standard_normal(len(self.prior))
        if not self.groups:
            return self.params + self.inverse @ push, self.effects
        own = self._by_cluster([scores[j] for j in range(self.k)])
        own += sd * np.sqrt(self.precisions)[:, None] * rng.standard_normal(own.shape)
        move = self.inverse @ (push - np.einsum("gjp,jg->p", self._follow, own))
        shift = np.einsum("gjk,kg->jg", self._D_inverse, own) - (self._follow @ move).T
        return self.params + move, self.effects + shift

    def best_given(self, effects: Matrix) -> Value:
        """A linear model's fitted values, with the clusters' effects held at these."""
        if not self.groups:
            return self.eta[0]
        residuals = self.y[0] - self.predictors(0 * self.params, effects)[0]
        return self.predictors(np.linalg.solve(self._given_effects, self._total({0: residuals})), effects)[0]
