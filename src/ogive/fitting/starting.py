"""Starting values so near the maximum that Newton's method needs the information only once or twice."""

import numpy as np

from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet
from ogive.numerics.newton import Evaluation, approach
from ogive.variables.block import Block
lazy from ogive.fitting.rowwise import RowwiseFit

_THINNING = 15


def nearer(fit: RowwiseFit, start: Vector) -> Vector:
    """A large fit moves to the maximum on some of its rows. Rows in memory then take steps on the gradient alone."""
    axes, sample = fit.axes, fit.sample
    at: Vector = axes.T @ (fit.predictors.metric @ start)
    inverse = None
    stepping = fit.plain_likelihood and sample.blocks.in_memory and not fit.family.costly
    if sample.height > 60_000 + (3_000 if stepping else 400) * fit.rank:
        at, inverse = _pilot(fit, start)
    if stepping and (inverse := _rough_inverse(fit, start) if inverse is None else inverse) is not None:

        def gradient(at: Vector) -> Vector:
            params = axes @ at
            result: Vector = (
                sample.blocks.sum(lambda b: fit.scores_at(b, params).total(b.weight)) @ axes * sample.scale
            )
            return result

        at = approach(gradient, at, inverse)
    found: Vector = axes @ at
    return found


def _pilot(fit: RowwiseFit, start: Vector) -> tuple[Vector, Matrix]:
    """The maximum on some rows, drawn gently to the start in case a category is absent; and the inverse
    information that all the rows should have there."""
    sample, metric = fit.sample, fit.predictors.metric
    some = sample.blocks.pilot() if sample.height > 3_000_000 else None
    thinned = (some or sample.blocks).map(lambda block: block.every(2 if some else _THINNING))
    blocks = thinned.joined(Block.joined, 1 if some else _THINNING // 2).keep()

    def evaluate(params: Vector) -> Evaluation:
        value, gradient, information = fit.totals(blocks, params)
        pull = metric @ (params - start)
        return value - 0.5 * float(pull @ (params - start)), gradient - pull, information + metric

    best = fit.maximum(evaluate, start, tolerance=3e-2)
    return best.at, best.inverse_information * (blocks.sum(lambda b: b.weight.sum()) / sample.total_weight)


def _rough_inverse(fit: RowwiseFit, params: Vector) -> Matrix | None:
    """The inverse information on the axes if every row had the same curvature. None where that curves up."""
    predictors, sample = fit.predictors, fit.sample

    def curvatures(block: Block) -> dict[tuple[int, int], float]:
        eta = Jet.variables(predictors.values(block.columns, params))
        hessian = fit.family.loglik(fit.y(block), eta).hessian
        return {pair: -float(np.sum(each * block.weight)) for pair, each in hessian.items()}

    ends = np.cumsum([0, *(len(p.identified.axes.T) for p in predictors)])
    information = np.zeros((fit.rank, fit.rank))
    for (j, k), total in sample.blocks.sum(curvatures).items():
        a, b = predictors[j].identified, predictors[k].identified
        block = np.eye(len(a.axes.T)) if a is b else np.outer(a.gram[0] @ a.axes, b.gram[0] @ b.axes)
        block *= total * sample.scale * predictors[j].equation.unit * predictors[k].equation.unit
        rows, columns = slice(*ends[j : j + 2]), slice(*ends[k : k + 2])
        information[rows, columns], information[columns, rows] = block, block.T
    if not np.isfinite(information).all() or not (np.diag(information) > 0).all():
        return None
    if len(predictors) == 1:
        return np.diag(1 / np.diag(information))
    try:
        np.linalg.cholesky(information)
    except np.linalg.LinAlgError:
        return None
    return np.linalg.inv(information)
