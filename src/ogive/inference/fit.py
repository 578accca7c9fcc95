"""What every estimator returns, and what every tool computes from it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ogive.errors import ConvergenceError, SeparationError, UnsupportedError
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.inference.sums import Influence
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.numerics.linalg import block_diagonal
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Block


class Fit(ABC):
    """Parameters that make the weighted total of the rows' scores zero. A survey mean is one too."""

    sample: Sample
    params: Vector
    bread: Matrix  # minus the inverse of that total's derivative: the inverse information
    null_space: Matrix | None = None  # (params, directions) that the rows cannot tell apart

    # Whether errors follow the conventions of least squares: t, and factors with n - k.
    least_squares = False
    # Whether the rows chose its form, so that an effect which it leaves out is not known to be zero.
    selected = False
    # The column whose groups are the independent units, where rows are not.
    grouped_by: str | None = None
    copies_groups = False  # a frequency counts independent copies of a whole group, and not rows within it
    # Its parameters move far from straight lines between replicates, so tools are run afresh on each.
    curved = False

    @abstractmethod
    def scores(self, block: Block) -> RowVectors:
        """Each row's score, before its weight. A group's score may be spread over its rows in any way."""

    @abstractmethod
    def refit(self, sample: Sample) -> Self:
        """The same model, levels and signs on the same rows under other weights."""

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        """A refit for each of several replicates, or None where one fails."""
        return [self.refit_or_none(sample) for sample in self.replicate_samples(weights, count)]

    def refit_or_none(self, sample: Sample) -> Self | None:
        try:
            return self.refit(sample) if sample.total_weight > 0 else None
        except ConvergenceError, SeparationError:
            return None

    def replicate_samples(self, weights: Weights, count: int) -> list[Sample]:
        totals = self.sample.blocks.sum(lambda block: weights(block).sum(axis=1))
        return [self.sample.reweighted(weights.single(r), float(totals[r])) for r in range(count)]

    def changed(self, **attributes: Any) -> Self:
        """A copy with other values for some attributes, and nothing cached."""
        other = copy.copy(self)
        cached = {
            name for kind in type(self).__mro__ for name, v in vars(kind).items() if hasattr(v, "attrname")
        }
        other.__dict__ = {k: v for k, v in self.__dict__.items() if k not in cached} | attributes
        return other

    @property
    def rank(self) -> int:
        """The number of parameters estimated."""
        return len(self.params)

    @property
    def df_resid(self) -> float:
        return self.sample.n - self.rank

    def informative(self, cluster: str | None) -> tuple[float, float, float]:
        """The clusters (or rows), rows and residual degrees of freedom for a sandwich's small-sample factor."""
        return (
            float(len(self.sample.levels[cluster])) if cluster else self.sample.n,
            self.sample.n,
            self.df_resid,
        )

    @property
    def bias(self) -> Matrix | None:
        """The expected square of a penalty's bias, which only the model's own covariance includes."""
        return None

    def model_covariance(self) -> Matrix:
        """The parameters' covariance if the model is true."""
        return self.bread / self.sample.scale

    def model_df(self, jacobian: Matrix) -> Vector | float:
        """The degrees of freedom of t for model-based errors of these combinations; infinite for z."""
        return self.df_error

    @property
    def df_error(self) -> float:
        """The same for errors that take the rows as independent, whatever is estimated."""
        return self.df_resid if self.least_squares else np.inf

    def leverage(self, block: Block) -> Vector:
        raise UnsupportedError(
            'This model has no leverage for each row, which hc2 and hc3 need. Use vce="robust".'
        )

    def estimable(self, jacobian: Matrix) -> Mask:
        """Which combinations do not depend on directions that the rows cannot tell apart."""
        if self.null_space is None or not self.null_space.shape[1]:
            return np.ones(len(jacobian), bool)
        own = jacobian[:, : len(self.params)]
        return np.asarray(np.abs(own @ self.null_space).max(axis=1) <= 1e-6 * np.linalg.norm(own, axis=1))


@dataclass(frozen=True, eq=False)
class Own:
    """The part of a quantity's error that does not pass through the fit's parameters.

    The quantity moves by `jacobian` times the weighted total of the rows' `influence`.
    """

    influence: Influence
    jacobian: Matrix
    independent: bool = False  # treat it as uncorrelated with the parameters
    # That total's covariance if the model is true. It implies independence there.
    classical: Matrix | None = None
    residual: bool = False  # each row's influence is a multiple of its residual, which hc2 and hc3 enlarge

    @staticmethod
    def joined(parts: Sequence[Own]) -> Own | None:
        """The sum of several such parts of the same values."""
        if len(parts) < 2:
            return next(iter(parts), None)
        classical = [part.classical for part in parts if part.classical is not None]
        return Own(
            lambda block: reduce(RowVectors.beside, (part.influence(block) for part in parts)),
            np.hstack([part.jacobian for part in parts]),
            all(part.independent for part in parts),
            block_diagonal(classical) if len(classical) == len(parts) else None,
            all(part.residual for part in parts),
        )


@dataclass(frozen=True, eq=False)
class Quantity:
    """What a tool computes from one fit. NaN marks a value that cannot be estimated."""

    keys: Mapping[str, Sequence[Any]]  # columns that name the values
    values: Vector
    jacobian: Matrix  # (values, params)
    own: Own | None = None
    # The scale on which each interval is symmetric: "identity" (the default), "log", "logit" or "atanh".
    scales: Sequence[str] | None = None
    # Under replicate weights compute it afresh from each refit, as is done wherever there is an `own`.
    replay: bool = False
    # Its values are conventions that are defined despite collinearity, as coefficients are.
    always_estimable: bool = False
    extras: Mapping[str, Vector] = field(default_factory=dict)  # further columns, which have no errors


def stacked(parts: Mapping[str, Quantity], key: str) -> Quantity:
    """Several quantities with the same keys as one, in which a further key tells them apart."""
    every = list(parts.values())
    ends = np.cumsum([len(part.values) for part in every])
    keys = {name: [value for part in every for value in part.keys[name]] for name in every[0].keys}
    keys[key] = [name for name, part in parts.items() for _ in part.values]
    owns = [
        replace(
            part.own, jacobian=np.pad(part.own.jacobian, ((end - len(part.values), ends[-1] - end), (0, 0)))
        )
        for part, end in zip(every, ends)
        if part.own
    ]
    values, jacobian = np.concatenate([p.values for p in every]), np.vstack([p.jacobian for p in every])
    return replace(every[0], keys=keys, values=values, jacobian=jacobian, own=Own.joined(owns))
