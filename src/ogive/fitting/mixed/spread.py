"""The ordered model in which each person shifts and spreads the thresholds (Firth 2006)."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from ogive.families.family import Family, Prediction
from ogive.fitting.rowwise import Likelihood
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet


class OwnThresholds(Family):
    """An ordered family whose cuts become exp(v) (cut - u). After its own `count` predictors come u and v."""

    def __init__(self, ordered: Family, count: int, cuts: Sequence[int]) -> None:
        self.ordered, self.count, self.cuts, self.wording = ordered, count, cuts, ordered.wording

    def _moved(self, eta: Sequence[Jet]) -> Sequence[Jet]:
        if len(eta) == self.count:  # a model without random effects
            return eta
        shift, spread = eta[self.count], eta[self.count + 1].exp()
        return [(x - shift) * spread if j in self.cuts else x for j, x in enumerate(eta[: self.count])]

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        return self.ordered.loglik(y, self._moved(eta))

    def moments(self, y: Matrix) -> Matrix:
        return self.ordered.moments(y)

    def start(self, means: Vector) -> Sequence[float]:
        return self.ordered.start(means)

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        def own(prediction: Prediction) -> Prediction:
            return replace(prediction, function=lambda eta: prediction.function(self._moved(eta)))

        return {name: own(prediction) for name, prediction in self.ordered.predictions.items()}

    @property
    def lineage(self) -> Hashable:
        return "own thresholds", self.ordered.lineage

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        return {self.ordered.lineage: True}


def with_own_thresholds(likelihood: Likelihood) -> Likelihood:
    """The spread multiplies the cuts and not xb, so the cuts can no longer absorb a shift in xb."""
    equations = likelihood.equations
    cuts = [j for j, equation in enumerate(equations) if equation.absorbs]
    return replace(
        likelihood,
        family=OwnThresholds(likelihood.family, len(equations), cuts),
        equations=[
            replace(e, absorbs=(), constant="zero" if e.constant == "floating" else e.constant)
            for e in equations
        ],
    )
