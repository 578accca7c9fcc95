"""Diagonal reference models (Sobel 1981): movers lie between the stayers of their origin and destination.

The predictor is main + (w - centre) gap. `main` mixes the two classes' effects by the weight `centre`, and
`gap` is the origin's effect less the destination's, in the same parameters. Once w is known the centre is
put there, so that `main` is the linear predictor that the tools expect.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import DataError
from ogive.families.family import Family, Prediction
from ogive.families.glm import GeneralisedLinear
from ogive.fitting import measures
from ogive.fitting.model_fit import Measures
from ogive.fitting.predictors import Predictors, ancillary
from ogive.fitting.response import Response
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.fitting.tables.cells import check_overlap
from ogive.fitting.tables.paired import Paired, shared_factor
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value


class _Mixed(Family):
    """A generalised linear family in the predictors main, gap and w."""

    def __init__(self, inner: GeneralisedLinear, centre: float) -> None:
        self.inner, self.centre = inner, centre
        self.wording = replace(
            inner.wording,
            model=f"Diagonal reference model ({inner.name}, {inner.link.name} link)",
            sources=("Sobel 1981",),
        )
        self.estimates_dispersion, self.has_likelihood = inner.estimates_dispersion, inner.has_likelihood
        self.binary, self.latent_variance = inner.binary, inner.latent_variance

    def mixed(self, eta: Sequence[Any]) -> list[Any]:
        return [eta[0] + (eta[2] - self.centre) * eta[1]]

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        return self.inner.loglik(y, self.mixed(eta))

    def constant(self, y: Matrix, dispersion: float) -> Value:
        return self.inner.constant(y, dispersion)

    def start(self, means: Vector) -> Sequence[float]:
        return [*self.inner.start(means), 0.0, self.centre]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        mean = self.inner.predictions["mean"]
        return {"mean": replace(mean, function=lambda eta: mean.function(self.mixed(eta)))}

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value:
        return self.inner.variance(y, self.mixed(eta))

    def saturated(self, y: Matrix) -> Value | None:
        return self.inner.saturated(y)

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: float) -> Any:
        return self.inner.cdf(y, self.mixed(eta), dispersion)


class _Tied(Predictors):
    """Main, gap and w. The gap has no parameters or coefficients of its own."""

    @staticmethod
    def around(own: Predictors) -> _Tied:
        main, weight = own
        assert isinstance(main.coding, Paired)
        found = main.identified
        nothing = replace(found, coefficients=found.coefficients[:0], kept=found.kept[:0])
        equation = replace(main.equation, name="gap", main=False, offset=None)
        gap = replace(
            main, equation=equation, coding=main.coding.difference(), identified=nothing, offset=None
        )
        return _Tied([main, gap, weight])

    @cached_property
    def own(self) -> Predictors:
        return Predictors([self[0], self[2]])

    def on(self, sample: Sample) -> Predictors:
        return _Tied.around(self.own.on(sample))

    @cached_property
    def axes(self) -> Matrix:
        return self.own.axes

    @cached_property
    def null_space(self) -> Matrix:
        return self.own.null_space

    @cached_property
    def metric(self) -> Matrix:
        return self.own.metric

    def constants(self, values: Sequence[float]) -> Vector:
        return self.own.constants([values[0], values[2]])


class DiagonalFit(RowwiseFit):
    family: _Mixed

    def __init__(self, sample: Sample, likelihood: Likelihood, origin: str, destination: str) -> None:
        assert isinstance(likelihood.family, GeneralisedLinear)
        self.sides = [sample.levels[origin], sample.levels[destination]]
        check_overlap("A diagonal reference model", *self.sides)
        weight = ancillary("weight[origin]", f"Weight of {self.sides[0].variable.title}")
        family, equations = _Mixed(likelihood.family, 0.5), [*likelihood.equations, weight]
        super().__init__(sample, replace(likelihood, family=family, equations=equations))
        self._controls = self.predictors
        self._classes = shared_factor("diagonal", "Class of the immobile", *self.sides)
        self.even = self._centred(0.5)
        self.predictors = _Tied.around(self.even)

    def _centred(self, centre: float) -> Predictors:
        main, weight = self._controls
        coding = Paired(main.coding, self._classes, self.sides, (centre, 1 - centre))
        return Predictors([replace(main, coding=coding), weight]).on(self.sample)

    def solved(self) -> Self:
        gap = self.predictors[1].coding
        if not self.sample.blocks.sum(lambda block: gap.matrix(block.columns).gram(block.weight)).any():
            raise DataError(
                f"{self.sides[0].variable.name} is {self.sides[1].variable.name} in every row used. With no one "
                "mobile, their weights cannot be told apart."
            )
        # With the effects at zero the likelihood is flat in w, so they are fitted first, at equal weights.
        even = self.changed(family=_Mixed(self.family.inner, 0.0), _free=self.axes[:, :-1])
        held = even.maximised(self.start())
        params = self.maximised(np.r_[held.params[:-1], 0.5]).params
        w = float(params[-1])
        note = "The weight of origin lies outside 0 to 1: the mobile do not lie between the immobile of their classes."
        return self.changed(
            predictors=_Tied.around(self._centred(w)),
            family=_Mixed(self.family.inner, w),
            notes=[*self.notes, *[note] * (not 0 <= w <= 1)],
        ).maximised(params)

    def linear(self) -> Response:
        family = self.family
        return Response("Linear predictor", self.predictors, self.params, lambda eta, _: family.mixed(eta))

    @property
    def df_model(self) -> int:
        return super().df_model + 1

    def implied(self, constraints: Matrix) -> Matrix:
        """Where the classes do not differ, their weights play no part."""
        classes = np.eye(len(self.params))[-len(self._classes.levels) :]
        rank = np.linalg.matrix_rank
        vanish = rank(np.vstack([constraints, classes[:-1]])) == rank(constraints)
        return np.vstack([constraints, classes[-1:]]) if vanish else constraints

    def restricted(self, constraints: Matrix) -> Self:
        return super().restricted(self.implied(constraints))

    def outcome_sd(self) -> float:
        return self.sample.sd(lambda b: self.y(b)[0]) if self.family.inner.quadratic else super().outcome_sd()

    def measures(self) -> Measures:
        squares = measures.sums_of_squares(self, lambda: (self.deviance, self.null_model().deviance))
        return {**super().measures(), **(squares if self.family.inner.quadratic else {})}

    @property
    def lineage(self) -> Hashable:
        return self.wording.model, *(side.variable.name for side in self.sides)

    @property
    def nested_by(self) -> Predictors:
        """The classes are mixed evenly, so that models with other estimates of w have the same columns."""
        return self.even
