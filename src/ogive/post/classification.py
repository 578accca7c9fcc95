"""How well a binary model's probabilities sort and match its outcomes."""

from collections.abc import Sequence

import numpy as np

from ogive.errors import DataError, UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.inference.estimates import test_table
from ogive.inference.fit import Own, Quantity
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.distributions import chi2_test
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.post.analysed import Analysed, notes_of
from ogive.post.ratio import pooled_tests
from ogive.tables.table import Table
from ogive.variables.block import Block


def _tally(fit: ModelFit) -> tuple[Vector, Vector, Vector]:
    """Each distinct fitted probability, in order, with the weight of its events and of its other trials."""
    response = fit.response()

    def merged(p: Vector, *weights: Vector) -> Matrix:
        distinct, at = np.unique(np.round(p, 14), return_inverse=True)
        return np.array([distinct, *(sum_by(at, w, len(distinct)) for w in weights)])

    def one(block: Block) -> Matrix:
        assert response.observed is not None
        y, w = response.observed(block.columns)[0], block.weight * fit.trials(block) * fit.sample.scale
        return merged(response.values(block.columns)[0], w * y, w * (1 - y))

    p, events, others = merged(*np.hstack(list(fit.sample.blocks.each(one))))
    return p, events, others


def classification(fit: ModelFit) -> Sequence[float]:
    """Efron's, Tjur's, the count and the adjusted count R2, and the area under the ROC curve."""
    p, events, others = _tally(fit)
    yes, no = events.sum(), others.sum()
    right, commoner = np.where(p > 0.5, events, others).sum(), max(yes, no)
    return (
        1 - (events @ (1 - p) ** 2 + others @ p**2) / (yes * no / (yes + no)),
        events @ p / yes - others @ p / no,
        right / (yes + no),
        (right - commoner) / (yes + no - commoner),
        events @ (np.cumsum(others) - others / 2) / (yes * no),
    )


def _edges(fit: ModelFit, groups: int) -> tuple[Vector, Matrix]:
    """The upper ends of the groups but the last; and each group's trials, events and expected events."""
    p, events, others = _tally(fit)
    share = np.cumsum(events + others) / (events + others).sum()
    edges = np.unique(p[np.searchsorted(share, np.arange(1, groups) / groups - 1e-12)])
    edges = edges[edges < p[-1]]
    if len(edges) < 2:
        raise UnsupportedError(
            "The model has too few distinct probabilities to group. Add terms and compare."
        )
    at = np.searchsorted(edges, p)
    return edges, np.array(
        [sum_by(at, v, len(edges) + 1) for v in (events + others, events, (events + others) * p)]
    )


def hosmer_lemeshow(model: Analysed, groups: int = 10) -> Table:
    """Observed against expected events in groups of fitted probability.

    With weights, clusters or a design it is Archer and Lemeshow's (2006) test of the groups' mean residuals.
    """
    analysis, title = model.analysis, "Hosmer–Lemeshow test"
    if not analysis.fit.binary:
        raise UnsupportedError(f"The {title} is for binary outcomes. For this model use diagnose().")
    if not isinstance(groups, int) or not 3 <= groups <= 1000:
        raise DataError(f"groups={groups!r} must be a whole number from 3 to 1,000.")
    sample = analysis.fit.sample
    if sample.design or sample.weights or analysis.errors.cluster:
        edges = _edges(analysis.fit, groups)[0]
        means = analysis.estimate(lambda fit: _mean_residuals(fit, edges))
        stats = means.combined({}, np.diff(np.eye(len(edges) + 1), axis=0)).wald()
        return test_table(stats, "Archer–Lemeshow test", notes_of(model))
    tests = []
    for member in analysis.members:
        size, observed, expected = _edges(member.fit, groups)[1]
        statistic = np.sum((observed - expected) ** 2 / (expected * (1 - expected / size)))
        tests.append(chi2_test(float(statistic), len(size) - 2))
    return test_table(pooled_tests(tests), title)


def _mean_residuals(fit: ModelFit, edges: Vector) -> Quantity:
    response, size = fit.response(), len(edges) + 1

    def grouped(block: Block, means: Vector) -> tuple[CodedMatrix, Vector]:
        at = np.searchsorted(edges, np.round(response.values(block.columns)[0], 14))
        return CodedMatrix.indicators(at, size), response.residuals(block.columns)[0] - means[at]

    def totals(block: Block) -> Matrix:
        matrix, residuals = grouped(block, np.zeros(size))
        w = block.weight * fit.trials(block)
        return np.array([matrix.transposed_dot(w), matrix.transposed_dot(w * residuals)])

    weight, total = fit.sample.blocks.sum(totals)
    with np.errstate(all="ignore"):
        means, slope = total / weight, np.diag(1 / weight)

    def influence(block: Block) -> RowVectors:
        return RowVectors(size, [Piece(*grouped(block, means))]).times(fit.trials(block))

    return Quantity({}, means, np.zeros((size, len(fit.params))), Own(influence, slope))
