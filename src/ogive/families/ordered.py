"""Ordered categories as bands of a latent outcome (McCullagh 1980; Peterson and Harrell 1990)."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement, pairwise
from operator import add

import numpy as np

from ogive.families.categorical import Categorical
from ogive.families.family import Family, Prediction, Wording
from ogive.families.glm import Binomial
from ogive.families.intervals import Between, logistic_between, normal_between
from ogive.families.links import LINKS
from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.jet import Jet, Value, compose

_SOURCES = ("McCullagh 1980",)
_KINDS = {
    "logit": (Wording("Ordered logistic regression", "Log odds", "Odds ratio", _SOURCES), logistic_between),
    "probit": (Wording("Ordered probit regression", sources=_SOURCES), normal_between),
}


def _in_order(cuts: Sequence[Jet]) -> Sequence[Jet]:
    """The nearest cuts that rise: any that cross are pooled at their mean (Ayer and others 1955).

    True cuts rise, so this can only bring the estimates nearer to them.
    """
    pooled = values = np.array(np.broadcast_arrays(*(cut.value for cut in cuts)))
    tied = np.zeros(values.shape, bool)  # to the cut before
    while (crossed := (pooled[1:] < pooled[:-1]) & ~tied[1:]).any():
        tied[1:] |= crossed
        run = np.cumsum(~tied, axis=0)
        shares = [(run == own) / (run == own).sum(axis=0) for own in run]
        pooled = np.array([(share * values).sum(axis=0) for share in shares])
    if not tied.any():
        return cuts
    return [reduce(add, (cut * part for cut, part in zip(cuts, share))) for share in shares]


class Ordered(Categorical):
    """P(y <= j) = F((cut_j - xb - xb_j) / exp(s)).

    The predictors are xb; then each cut's own xb_j if `nonparallel`; then s if `scaled`; then the cuts.
    """

    def __init__(
        self, link: str, categories: Sequence[str], *, nonparallel: bool = False, scaled: bool = False
    ) -> None:
        super().__init__(categories)
        self.link, self.nonparallel, self.scaled = LINKS[link], nonparallel, scaled
        self.wording, self._between = _KINDS[link]
        self.latent_variance = None if nonparallel or scaled else self.link.latent_variance

    def _standardised(self, eta: Sequence[Jet]) -> tuple[Jet, Sequence[Jet]]:
        """The location and the cuts, in units of the error's scale."""
        count = len(self.categories) - 1
        location, cuts = eta[0], eta[-count:]
        if self.nonparallel:
            cuts = [cut - own for cut, own in zip(cuts, eta[1:])]
        if self.scaled:
            inverse = (-eta[-count - 1]).exp()
            return location * inverse, [cut * inverse for cut in cuts]
        return location, cuts

    def band(self, at: Codes, location: Value, cuts: Sequence[Value]) -> Between:
        """The log probability of the category `at`, with its derivatives in the cuts below and above it."""
        if all(np.ndim(cut) == 0 for cut in cuts):
            ends = np.array([-np.inf, *cuts, np.inf])
            return self._between(ends.take(at) - location, ends[1:].take(at) - location)
        lower: Value = -np.inf
        upper: Value = np.inf
        for j, cut in enumerate(cuts):
            lower, upper = np.where(at == j + 1, cut, lower), np.where(at == j, cut, upper)
        return self._between(lower - location, upper - location)

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        (location, cuts), inside = self._standardised(eta), self.moments(y)
        band = self.band(y[0].astype(np.intp), location.value, [cut.value for cut in cuts])
        if not any(jet.order for jet in eta):
            return Jet(band.value)
        # Cut j is the upper end of category j - 1 and the lower end of category j, and no other row sees it.
        sides = list(enumerate(pairwise(inside), 1))
        gradient = [-band.lower - band.upper, *(a * band.upper + b * band.lower for _, (a, b) in sides)]
        hessian = {}
        if any(jet.order > 1 for jet in eta):
            up, down = -band.upper_upper - band.lower_upper, -band.lower_lower - band.lower_upper
            hessian[0, 0] = -up - down
            for j, (under, over) in sides:
                hessian[0, j] = under * up + over * down
                hessian[j, j] = under * band.upper_upper + over * band.lower_lower
                if j > 1:
                    hessian[j - 1, j] = under * band.lower_upper
        return compose([location, *cuts], band.value, gradient, hessian)

    def probabilities(self, eta: Sequence[Jet]) -> Sequence[Jet]:
        location, cuts = self._standardised(eta)
        cuts = _in_order(cuts) if self.nonparallel else cuts
        below = [self.link.mean(cut - location) for cut in cuts]
        return [below[0], *(b - a for a, b in pairwise(below)), self.link.mean(location - cuts[-1])]

    def start(self, means: Vector) -> Sequence[float]:
        shares = np.maximum(means, 1e-10)
        cuts = [self.link.predictor(share) for share in np.cumsum(shares)[:-1] / shares.sum()]
        return [0.0] * (1 + self.nonparallel * len(cuts) + self.scaled) + cuts


class SeparateCuts(Family):
    """A binary model of y > j for each cut j, fitted as if they were independent.

    The first predictor is that of the cut `common`. The rest are what each of the other cuts adds to it.
    """

    wording = Wording("Binary models at each cut")

    def __init__(self, link: str, cuts: int, common: int) -> None:
        self.binary_model, self.common = Binomial(link), common
        self.others = [j for j in range(cuts) if j != common]
        self.cuts = np.array([common, *self.others])

    def _each(self, eta: Sequence[Jet]) -> list[Jet]:
        return [eta[0], *(eta[0] + more for more in eta[1:])]

    def moments(self, y: Matrix) -> Matrix:
        found: Matrix = (y[0] > self.cuts[:, None]).astype(float)
        return found

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        parts = zip(self.moments(y), self._each(eta))
        return reduce(add, (self.binary_model.loglik(above[None], [own]) for above, own in parts))

    def covariance(self, eta: Sequence[Value]) -> dict[tuple[int, int], Value]:
        """Of a row's scores, if each binary model is true."""
        link, own = (
            self.binary_model.link,
            [Jet.variables([j.value], 1)[0] for j in self._each(Jet.variables(eta, 0))],
        )
        above, below = [link.log_mean(x) for x in own], [link.log_complement(x) for x in own]
        # A score is (y - p) times this, and y > j implies y > k for every lower cut k.
        gain = [a.gradient[0] - b.gradient[0] for a, b in zip(above, below)]
        p, q = ([np.exp(jet.value) * g for jet, g in zip(side, gain)] for side in (above, below))
        count = len(own)
        pairs = {
            (j, k): p[j] * q[k] if self.cuts[j] > self.cuts[k] else p[k] * q[j]
            for j, k in combinations_with_replacement(range(count), 2)
        }
        # The common predictor's score is the sum of them all.
        totals = [sum(pairs[min(j, k), max(j, k)] for j in range(count)) for k in range(count)]
        return pairs | {(0, k): total for k, total in enumerate(totals)} | {(0, 0): sum(totals)}

    def start(self, means: Vector) -> Sequence[float]:
        first, *rest = (self.binary_model.start(means[j : j + 1])[0] for j in range(len(means)))
        return [first, *(each - first for each in rest)]

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        return {}
