"""What a fit declares about its rows, from which residuals and measures of influence follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.variables.block import Block
lazy from ogive.fitting.rowwise import RowwiseFit


@dataclass(frozen=True)
class Residual:
    """A figure for each row, (n,), or one for each value of `keys`, (k, n)."""

    values: Callable[[Block], Any]
    keys: Mapping[str, Sequence[Any]] = field(default_factory=dict)


def expected_leverage(fit: RowwiseFit) -> Callable[[Block], Vector]:
    """The diagonal of the hat matrix, where the mean follows from the first predictor and has a variance.

    It uses the expected information, as the observed can make a leverage negative under a link that is
    not canonical. Under a canonical one the two agree.
    """
    first = fit.predictors[0]

    def curvatures(block: Block) -> tuple[Vector, Vector] | None:
        """Each row's expected and observed information in that predictor."""
        y, eta = fit.y(block), fit.eta(block)
        means = next(iter(fit.family.predictions.values())).function(Jet.variables(eta, 1))
        if (variance := fit.family.variance(y, eta)) is None or [set(m.gradient) for m in means] != [{0}]:
            return None
        hessian = fit.family.loglik(y, Jet.variables(eta)).hessian
        return np.nan_to_num(means[0].gradient[0] ** 2 / variance), -hessian[0, 0]

    def gap(block: Block) -> Matrix | None:
        if (found := curvatures(block)) is None or np.allclose(*found, rtol=1e-6, atol=1e-9):
            return None
        return first.coding.matrix(block.columns).gram((found[0] - found[1]) * block.weight)

    if (more := fit.sample.blocks.sum(gap)) is None:
        return fit.leverage
    # Going by way of the bread keeps any penalty in the information.
    axes, back = first.identified.axes, fit.predictors.axes.T @ fit.predictors.metric
    own = slice(axes.shape[1])
    observed = np.linalg.pinv(back @ fit.bread @ back.T, hermitian=True)[own, own]
    inverse = axes @ np.linalg.pinv(observed + axes.T @ more @ axes, hermitian=True) @ axes.T
    inverse = np.pad(inverse, (0, fit.predictors.width - len(inverse)))

    def leverage(block: Block) -> Vector:
        found = curvatures(block)
        assert found is not None
        forms = fit.predictors.vectors(block.columns, {0: 1.0}).quadratic(inverse)
        return forms * found[0] * block.weight / block.copies

    return leverage
