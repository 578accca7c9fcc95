"""Predictions averaged over the distribution of the random effects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from ogive.fitting.response import Nuisance, Response
from ogive.numerics.arrays import Vector
from ogive.numerics.jet import Jet, Value, compose
from ogive.numerics.quadrature import even_rule, product_rule
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Block, Columns
lazy from ogive.fitting.mixed.fit import MixedFit

Function = Callable[[Sequence[Jet], Columns], Sequence[Jet]]


def integrated(fit: MixedFit, predict: str | None, zero: bool) -> Response:
    """With `zero`, for a group whose effects are all zero."""
    if fit.residual_sd is not None and fit.outcome.logged and predict == "mean":
        return _smeared(fit, zero)
    given, linear = fit.plain.predicted(predict), fit.family.quadratic
    split = partial(_split, len(fit.predictors), fit.structure.predictors)

    def function(eta: Sequence[Jet], columns: Columns) -> Sequence[Jet]:
        fixed, sds = split(eta)
        return (
            given.function(fixed, columns) if zero or linear else _mean(given.function, fixed, sds, columns)
        )

    # What was observed is not the expectation of a prediction for one kind of group.
    observed = None if zero and not linear else given.observed
    heading = given.heading + " with random effects at zero" * (zero and not linear)
    return replace(
        given,
        heading=heading,
        predictors=fit.everything,
        params=fit.params,
        function=function,
        observed=observed,
    )


def averaged_over_effects(
    fit: MixedFit, block: Block, function: Callable[[Sequence[Jet]], Sequence[Value]], steepness: float
) -> list[Vector]:
    """The means of any values of a family's predictors, which change up to `steepness` times as fast as its mean."""
    eta = Jet.variables(fit.everything.values(block.columns, fit.params), 0)
    fixed, sds = _split(len(fit.predictors), fit.structure.predictors, eta)
    means = _mean(
        lambda eta, _: [Jet(value) for value in function(eta)], fixed, sds, block.columns, steepness
    )
    return [np.broadcast_to(mean.value, block.n) for mean in means]


def _split(count: int, targets: Sequence[int], eta: Sequence[Jet]) -> tuple[list[Jet], dict[int, Jet]]:
    """From `count` predictors and then the loadings: the family's predictors, and the sd of what each gains."""
    fixed = [*eta[:count], *[Jet(0.0)] * (max(targets) + 1 - count)]
    return fixed, {
        j: _length([d for d, k in zip(eta[count:], targets) if k == j]) for j in sorted(set(targets))
    }


def _squares(loadings: Sequence[Jet]) -> Jet:
    total: Jet = reduce(add, (d * d for d in loadings))
    return total


def _length(loadings: Sequence[Jet]) -> Jet:
    """The sd of d'u, but for its sign: however many effects add to a predictor, their sum is one normal."""
    return loadings[0] if len(loadings) == 1 else (_squares(loadings) + 1e-10) ** 0.5


def _mean(
    function: Function, fixed: Sequence[Jet], sds: dict[int, Jet], columns: Columns, steepness: float = 1
) -> list[Jet]:
    """The nodes carry derivatives only in the predictors and the sds. The chain rule is applied once, at the end."""
    inputs = [*fixed, *sds.values()]
    variables = Jet.variables([jet.value for jet in inputs], max(jet.order for jet in inputs))
    sizes = [steepness * np.nanmax(np.abs(sd.value), initial=0) for sd in sds.values()]
    if len(sizes) > 1:  # the second is a log spread, whose exponential is steep and also multiplies the first
        sizes = [sizes[0] * np.exp(min(2 * sizes[1], 2)), 3 * sizes[1]]
    nodes, weights = product_rule([even_rule(size) for size in sizes])
    totals: list[Jet] = []
    for z, weight in zip(nodes.T, weights):
        if len(sds) > 1 and weight < 1e-10:  # the corners of the grid
            continue
        eta = variables[: len(fixed)]
        for j, sd, at in zip(sds, variables[len(fixed) :], z):
            eta[j] = eta[j] + sd * at
        parts = [jet * weight for jet in function(eta, columns)]
        totals = list(map(add, totals, parts, strict=False)) if totals else parts
    return [
        compose(inputs, jet.value, [jet.gradient.get(j, 0.0) for j in range(len(inputs))], jet.hessian)
        for jet in totals
    ]


def _smeared(fit: MixedFit, zero: bool) -> Response:
    """The mean of a logged outcome: normal random effects, and Duan's (1983) factor for the rest."""
    count, total, everything = len(fit.predictors), fit.sample.total_weight, fit.everything
    last = len(everything) - 1  # the log of the residual sd

    def log_mean(eta: Sequence[Jet]) -> Jet:
        variance: Jet = (eta[last] * 2.0).exp() * _squares(eta[count:last])
        mean: Jet = variance * 0.5 + eta[0]
        return mean

    def ratio(block: Block) -> Jet:
        eta = Jet.variables(everything.values(block.columns, fit.params), 1)
        excess: Jet = -log_mean(eta) + fit.outcome.values(block.columns)[0]
        return excess.exp()

    factor = fit.sample.mean(lambda block: ratio(block).value)
    slope: Vector = fit.sample.blocks.sum(
        lambda b: everything.vectors(b.columns, ratio(b).gradient).total(b.weight)
    )
    return Response(
        "Mean, on the scale before the log" + ", with random effects at zero" * zero,
        everything,
        fit.params,
        lambda eta, _: [(eta[0] if zero else log_mean(eta)).exp() * eta[-1]],
        observed=None if zero else lambda columns: list(np.exp(fit.outcome.values(columns))),
        nuisance=Nuisance(
            np.array([factor]),
            slope[None] / total,
            lambda b: RowVectors.of(ratio(b).value[None] - factor, 1 / total),
        ),
    )
