"""Which coefficients the rows can estimate, and coordinates in which to estimate them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ogive.formula.coding import COLLINEAR, Coding
from ogive.numerics.arrays import Mask, Matrix, Vector
from ogive.numerics.linalg import cholesky_in_order, gram_schmidt_in_order, invert_upper

# What becomes of the formula's intercept where it is not a coefficient:
# "floating": another parameter or the likelihood absorbs any shift (cut points, a baseline hazard), so the
#   predictor is kept centred. "zero": it is held at 0 (a scale equation).
type Constant = Literal["free", "floating", "zero"]


@dataclass(frozen=True, eq=False)
class Identified:
    """A predictor is B theta. Its estimable values are theta = axes @ gamma, with B @ axes orthonormal."""

    axes: Matrix  # (width, rank)
    coefficients: Matrix  # (columns of X, width): the users' coefficients from theta
    kept: Mask  # the columns of X that can be estimated; of collinear ones, the earlier
    null_space: Matrix  # (width, aliased): changes to theta that no row of the sample would notice
    gram: Matrix  # the weighted mean of b b' over the rows

    def project(self, constant: float) -> Vector:
        """The theta whose predictor is nearest to a constant."""
        theta: Vector = self.axes @ (self.axes.T @ self.gram[0]) * constant
        return theta


def identify(
    coding: Coding, gram: Matrix, constant: Constant = "free", scale: Vector | None = None
) -> Identified:
    """`scale` is the diagonal of the plain mean of b b', where `gram` is taken within groups."""
    E, size = coding.E, np.diag(gram) if scale is None else scale
    root, independent = cholesky_in_order(gram, np.maximum(1e-10 * size, COLLINEAR**2))
    if independent.all() and E.shape[0] == E.shape[1]:
        kept, null_space = np.ones(E.shape[1], bool), np.zeros((len(E), 0))
        axes, coefficients = invert_upper(root), _invert(E)
    else:
        # root @ E has the same lengths and angles as X, without the rows, and nothing has been squared.
        lengths = np.sqrt(size) @ np.abs(E)
        Q, R, kept = gram_schmidt_in_order(root @ E, 1e-11 * lengths)
        inverse = invert_upper(R[:, kept])
        axes, coefficients = E[:, kept] @ inverse, np.zeros(E.T.shape)
        coefficients[kept] = inverse @ Q.T @ root
        null_space = E[:, ~kept] - axes @ R[:, ~kept]
        null_space /= np.maximum(np.linalg.norm(null_space, axis=0), 1e-300)
    if constant == "floating" and kept[0]:
        axes = axes[:, 1:]
    elif constant == "zero" and kept[0]:
        axes = axes @ np.linalg.qr((coefficients[0] @ axes)[:, None], mode="complete")[0][:, 1:]
    return Identified(axes, coefficients, kept, null_space, gram)


def _invert(E: Matrix) -> Matrix:
    """E is triangular but for the order of its columns."""
    order = np.argsort(len(E) - 1 - np.argmax(E[::-1] != 0, axis=0))
    found: Matrix = invert_upper(E[:, order])[np.argsort(order)]
    return found
