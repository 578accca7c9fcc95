"""From a fitted equation to values: matched donors for numbers, and chances for categories."""

from collections.abc import Callable, Sequence

import numpy as np

from ogive.families.family import Family
from ogive.families.glm import Binomial, Gaussian
from ogive.families.nominal import Multinomial
from ogive.families.ordered import Ordered
from ogive.numerics.arrays import Codes, Vector, sum_by
from ogive.numerics.jet import Jet, Value
from ogive.workflow.imputation.regression import Regression

METHODS = {
    "pmm": "predictive mean matching",
    "logit": "logistic regression",
    "ologit": "ordered logistic regression",
    "mlogit": "multinomial logistic regression",
}
# Given rows, a position among the observed values for each, under one draw of the parameters.
type Sampler = Callable[[Codes], Codes]
_FAR = 0.25  # residual sds between a donor's prediction and a recipient's
_HEAP = 0.05  # the share of the observed rows that makes a value a heap, as zero earnings are


def family_of(method: str, size: int) -> tuple[Family, int]:
    """With the number of its predictors that have slopes."""
    categories = [""] * size
    if method == "mlogit":
        return Multinomial(categories), size - 1
    return {"pmm": Gaussian(), "logit": Binomial()}.get(method) or Ordered("logit", categories), 1


def by_chance(fit: Regression, rng: np.random.Generator) -> Sampler:
    def categories(eta: Sequence[Value]) -> Codes:
        chances = next(iter(fit.family.predictions.values())).function(Jet.variables(eta, 0))
        left = rng.random(np.shape(eta[0]))
        if fit.family.binary:
            return np.asarray(left < chances[0].value, np.intp)
        found = np.zeros(len(left), np.intp)
        for chance in chances[:-1]:
            left -= chance.value
            found += left > 0
        return found

    eta = fit.predictors(*fit.draw(rng, lambda eta: categories(eta).astype(float)))
    return lambda rows: categories([np.take(each, rows) if np.ndim(each) else each for each in eta])


def by_matching(fit: Regression, rng: np.random.Generator, codes: Codes, values: Vector) -> Sampler:
    """Predictive mean matching (Little 1988). `codes` are positions among `values`, which rise."""
    variance, df = fit.residual_variance()
    sd = np.sqrt(variance * df / rng.chisquare(df))
    params, effects = fit.draw(rng, lambda eta: eta[0] + sd * rng.standard_normal(fit.X.n), sd)
    fitted, donors = np.asarray(fit.best_given(effects)), np.flatnonzero(fit.w)

    # Donors are reweighted by a Bayesian bootstrap, without which those that tie would stand for the truth.
    # That carries the doubt about the level and the slope along the prediction, so the draw is rid of both.
    w = fit.w / fit.w.sum()
    noise, centred = fit.predictors(params, effects)[0] - fitted, fitted - w @ fitted
    slope = (w * centred) @ noise / max((w * centred) @ centred, 1e-12)
    wanted = fitted + noise - w @ noise - slope * centred

    # Rounding makes ties exact, and their order the same on every machine.
    keys = np.sort(np.rint(fitted[donors] * 1e6).astype(np.int64) * fit.X.n + donors)
    predicted, donors = np.divmod(keys, fit.X.n)
    predicted = predicted * 1e-6
    reach = np.r_[0.0, np.cumsum(w[donors] * rng.standard_exponential(len(donors)))]
    k = min(int(np.clip(np.sqrt(len(donors)), 5, 50)), len(donors))
    heaps = sum_by(codes[donors], None, len(values)) > max(_HEAP * len(donors), 3)

    def sample(rows: Codes) -> Codes:
        order = np.argsort(wanted[rows])  # searches in order stay within the cache
        first = np.searchsorted((predicted[:-k] + predicted[k:]) / 2, wanted[rows[order]])  # of the k nearest
        low = np.searchsorted(predicted, predicted[first])
        high = np.searchsorted(predicted, predicted[first + k - 1], "right")
        drawn = reach[low] + rng.random(len(rows))[order] * (reach[high] - reach[low])
        at = np.empty(len(rows), np.intp)
        at[order] = np.clip(np.searchsorted(reach, drawn) - 1, low, high - 1)
        found: Codes = codes[donors[at]]
        gap = wanted[rows] - predicted[at]
        # Where donors are scarce their values would flatten the slope. There the donor lends its residual
        # (Schenker and Taylor 1996), and the nearest value that was observed is taken.
        far = (np.abs(gap) > _FAR * sd) & ~heaps[found]
        found[far] = np.searchsorted((values[1:] + values[:-1]) / 2, values[found[far]] + gap[far])
        return found

    return sample
