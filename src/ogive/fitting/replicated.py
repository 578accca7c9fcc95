"""Fitting many replicate weights at once: each step is two matrix products over the rows."""

from collections.abc import Sequence

import numpy as np

from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.variables.block import Block
lazy from ogive.fitting.rowwise import RowwiseFit

_STEPS = 15
_CACHE_CELLS = 40_000  # replicates by rows in one chunk
_MOST_CELLS = 20_000_000


def refit_together(fit: RowwiseFit, weights: Weights, samples: Sequence[Sample]) -> list[Vector | None]:
    """Each replicate's parameters, by quasi-Newton steps from the full fit; None where it needs more care."""
    count, axes = len(samples), fit.axes
    totals = np.array([sample.total_weight for sample in samples])
    if fit.at_edge or count * len(fit.params) ** 2 > _MOST_CELLS or len(fit.params) > 150:
        return [None] * count
    inverse, active = _inverse_information(fit, weights, totals)
    moves, done = np.zeros((count, fit.rank)), np.zeros(count, bool)
    size = np.sqrt(fit.params @ fit.predictors.metric @ fit.params)
    step = previous = np.zeros_like(moves)
    for iteration in range(_STEPS):
        if not len(which := np.flatnonzero(active)):
            break
        gradient = np.zeros_like(moves)
        params = fit.params + moves[which] @ axes.T if iteration else fit.params[None]
        gradient[which] = _gradients(fit, weights, which, params) @ axes
        with np.errstate(all="ignore"):
            if iteration:
                _update(inverse, step, previous - gradient)
            step, previous = np.einsum("rjk,rk->rj", inverse, gradient), gradient
            moves += np.where(active[:, None], step, 0.0)
            length = np.linalg.norm(step, axis=1)
            # What is left after a step is a small share of that step.
            done |= active & (length <= 1e-6 * np.linalg.norm(moves, axis=1) + 1e-13 * size)
            active &= ~done & np.isfinite(length)
    return [fit.params + axes @ move if finished else None for move, finished in zip(moves, done)]


def _inverse_information(fit: RowwiseFit, weights: Weights, totals: Vector) -> tuple[Matrix, Mask]:
    """A first inverse information for each replicate, and the replicates that can estimate everything."""
    axes, usable = fit.axes, totals > 0
    back = axes.T @ fit.predictors.metric
    full = back @ fit.bread @ back.T
    inverse = full * (fit.sample.total_weight / np.where(usable, totals, 1.0))[:, None, None]
    # Only a replicate that leaves rows out can lose a category, and only its own information shows that.
    partial = np.flatnonzero(
        fit.sample.blocks.sum(lambda block: (weights(block).min(axis=1, initial=1) <= 0) * 1)
    )
    if len(partial):

        def one(block: Block) -> Matrix:
            hessian = fit.family.loglik(fit.y(block), Jet.variables(fit.eta(block))).hessian
            return np.array(
                [fit.predictors.information(block.columns, hessian, w) for w in weights(block)[partial]]
            )

        root = np.linalg.cholesky(full)
        relative = (axes @ root).T @ fit.sample.blocks.sum(one) @ (axes @ root)
        firm = np.linalg.eigvalsh(relative)[:, 0] > 1e-6
        inverse[partial[firm]] = root @ np.linalg.inv(relative[firm]) @ root.T
        usable[partial[~firm]] = False
    return inverse, usable


def _update(inverse: Matrix, step: Matrix, change: Matrix) -> None:
    """BFGS, for each replicate whose last step showed curvature."""
    curvature = np.einsum("rj,rj->r", step, change)
    at = np.flatnonzero(curvature > 0)
    s, y = step[at] / curvature[at, None], change[at]
    seen = np.einsum("rjk,rk->rj", inverse[at], y)
    u = 0.5 * (curvature[at] + np.einsum("rj,rj->r", y, seen))[:, None] * s - seen
    inverse[at] += s[:, :, None] * u[:, None, :] + u[:, :, None] * s[:, None, :]


def _gradients(fit: RowwiseFit, weights: Weights, which: Codes, params: Matrix) -> Matrix:
    """Each replicate's total score at its own row of `params`, or all at the one row."""
    predictors, size = fit.predictors, max(_CACHE_CELLS // len(which), 64)

    def one(block: Block) -> Matrix:
        columns, y, w = block.columns, fit.y(block), weights(block)
        total = np.zeros((len(which), predictors.width))
        offsets = [np.broadcast_to(p.offsets(columns), (block.n,)) if p.offset else None for p in predictors]
        matrices = {p.coding: p.coding.matrix(columns) for p in predictors}
        for start in range(0, block.n, 16 * size):
            dense = {c: matrix.dense(slice(start, start + 16 * size)) for c, matrix in matrices.items()}
            for first in range(0, min(16 * size, block.n - start), size):
                rows = slice(start + first, start + first + size)
                B = [dense[p.coding][:, first : first + size] for p in predictors]
                eta = [params[:, p.span] @ b for p, b in zip(predictors, B)]
                eta = [
                    value if offset is None else value + offset[rows] for value, offset in zip(eta, offsets)
                ]
                weight = w[:, rows] if len(which) == len(w) else w[which, rows]
                for j, score in fit.family.scores(y[:, rows], eta).items():
                    total[:, predictors[j].span] += (score * weight) @ B[j].T
        return total

    return fit.sample.blocks.sum(one)
