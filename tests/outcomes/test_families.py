"""What must hold of any likelihood, on every family."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ogive.families.censored import Intervals, Selection, Tobit, TruncatedNormal
from ogive.families.glm import Gamma, Gaussian, InverseGaussian, Poisson
from ogive.families.intervals import logistic_between, normal_between
from ogive.families.negative_binomial import NegativeBinomial
from ogive.families.nominal import Dichotomies, Multinomial, Split
from ogive.families.ordered import Ordered, SeparateCuts
from ogive.families.two_part import TwoPart
from ogive.families.zeros import Hurdle, Inflated, Truncated
from ogive.numerics.jet import Jet

FOUR, CUTS, INF = list("abcd"), [-2.0, 0.0, 2.0], np.inf
CATEGORIES, COUNTS = [[0, 1, 2, 3, 1, 0]], [[0, 1, 2, 7, 0, 40]]
BANDS = [[0, 0.5, 1, 2, 1, 1], [-INF, 0, 1, 2, 0.9, 1], [0, 1, 1, INF, 1.1, 1 + 1e-9]]
AMOUNTS, TREE = [[0, 0.3, 2, 0, 1, 5]], [Split((0, 3), (1, 2)), Split((0,), (3,)), Split((1,), (2,))]
# A family, an outcome, and a value near which each predictor is drawn.
FAMILIES = {
    "ologit": (Ordered("logit", FOUR), CATEGORIES, [0, *CUTS]),
    "oprobit": (Ordered("probit", FOUR), CATEGORIES, [0, *CUTS]),
    "general": (Ordered("logit", FOUR, nonparallel=True, scaled=True), CATEGORIES, [0] * 5 + CUTS),
    "separate cuts": (SeparateCuts("probit", 3, 1), CATEGORIES, [0, 1, -1]),
    "mlogit": (Multinomial(FOUR, 2), CATEGORIES, [0, 1, -1]),
    "dichotomies": (Dichotomies(FOUR, TREE), CATEGORIES, [0, 1, -1]),
    "negbin": (NegativeBinomial(), COUNTS, [1, -0.5]),
    "negbin near Poisson": (NegativeBinomial(), COUNTS, [1, -7]),
    "inflated poisson": (Inflated(Poisson()), COUNTS, [1, -1]),
    "inflated negbin": (Inflated(NegativeBinomial()), COUNTS, [1, -1, -0.5]),
    "hurdle poisson": (Hurdle(Poisson()), COUNTS, [1, 1]),
    "hurdle negbin": (Hurdle(NegativeBinomial()), COUNTS, [1, 1, -0.5]),
    "truncated negbin": (Truncated(NegativeBinomial()), [[1, 1, 2, 7, 3, 40]], [1, -0.5]),
    "intervals": (Intervals(1), BANDS, [1, 0]),
    "tobit": (Tobit(1, 0, 2), BANDS, [1, 0]),
    "tobit from above": (Tobit(1, -INF, 2), BANDS, [1, 0]),
    "truncated normal": (TruncatedNormal(1, -1, INF), AMOUNTS, [1, 0]),
    "selection": (Selection(1), [*AMOUNTS, [0, 1, 1, 0, 1, 1]], [1, 0, 0.6, 0]),
    "two-part gamma": (TwoPart(Gamma("log"), 0.7), AMOUNTS, [0, 0]),
    "two-part Gaussian": (TwoPart(Gaussian(), 0.7), AMOUNTS, [1, 0]),
    "two-part inverse Gaussian": (TwoPart(InverseGaussian("log"), 0.7), AMOUNTS, [0, 0]),
}
DISCRETE = [name for name in FAMILIES if "negbin" in name or "poisson" in name]


@pytest.fixture(autouse=True)
def as_in_a_fit():
    with np.errstate(all="ignore"):
        yield


def drawn(name, shape=(6,)):
    family, y, near = FAMILIES[name]
    random = np.random.default_rng(1)
    return family, np.array(y, float), [value + random.uniform(-0.4, 0.4, shape) for value in near]


def density(family, y, eta):
    return np.exp(family.loglik(y, Jet.variables(eta, 0)).value + family.constant(y, 1.0))


def predicted(family, name, eta):
    return family.predictions[name].function(Jet.variables(eta, 0))[0].value


@pytest.mark.parametrize("shape", [(6,), ()], ids=["rows", "constants"])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_derivatives_of_likelihoods_and_predictions_are_their_finite_differences(name, shape):
    family, y, eta = drawn(name, shape)

    def jets(k=0, step=0.0):
        moved = Jet.variables([value + step * (j == k) for j, value in enumerate(eta)])
        return [
            family.loglik(y, moved),
            *(jet for p in family.predictions.values() for jet in p.function(moved)),
        ]

    for j, k in combinations_with_replacement(range(len(eta)), 2):
        for jet, up, down in zip(jets(), jets(k, 1e-5), jets(k, -1e-5)):
            first = jet.gradient.get(k, 0.0) - (up.value - down.value) / 2e-5
            second = (
                jet.hessian.get((j, k), 0.0) - (up.gradient.get(j, 0.0) - down.gradient.get(j, 0.0)) / 2e-5
            )
            assert np.abs(first).max() < 1e-6
            assert np.abs(second).max() < 1e-6


@pytest.mark.parametrize("shape", [(3, 6), (3, 1)], ids=["rows", "constants"])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_stack_of_predictors_gives_what_each_gives_alone(name, shape):
    family, y, eta = drawn(name, shape)
    together = family.loglik(y, Jet.variables(eta))
    for r in range(3):
        alone = family.loglik(y, Jet.variables([np.broadcast_to(value[r], 6) for value in eta]))
        assert_allclose(together.value[r], alone.value, rtol=1e-10)
        for j, score in alone.gradient.items():
            assert_allclose(np.broadcast_to(together.gradient[j], (3, 6))[r], score, atol=1e-10)


@pytest.mark.parametrize("name", DISCRETE)
def test_a_counts_mean_variance_and_distribution_are_sums_of_its_probabilities(name):
    family, _, eta = drawn(name, ())
    y = np.arange(float("truncated" in name), 300)[None]
    p = density(family, y, eta)
    mean = p @ y[0]
    assert p.sum() == pytest.approx(1)
    assert predicted(family, "mean", eta) == pytest.approx(mean)
    assert family.variance(y, eta) == pytest.approx(p @ (y[0] - mean) ** 2)
    assert_allclose(family.cdf(y, eta, 1.0), [np.cumsum(p) - p, np.cumsum(p)], atol=1e-10)
    if "zero" in family.predictions:
        assert predicted(family, "zero", eta) == pytest.approx(p[0])


@pytest.mark.parametrize("name", ["ologit", "oprobit", "general", "mlogit", "dichotomies"])
def test_the_likelihood_of_a_category_is_its_predicted_probability(name):
    family, _, eta = drawn(name, ())
    p = [jet.value for jet in family.probabilities(Jet.variables(eta, 0))]
    assert sum(p) == pytest.approx(1)
    assert_allclose(density(family, np.arange(4.0)[None], eta), p)


@pytest.mark.parametrize("counts", [[0, 1, 5, 30], [0, 3, 2500, 9000]], ids=["summed", "by Stirling"])
@pytest.mark.parametrize("alpha", [1e-4, 0.019, 0.021, 3.0])
def test_the_negative_binomial_is_scipys(counts, alpha):
    y, mu, family = np.array([counts], float), np.array(counts) + 2.0, NegativeBinomial()
    expected = stats.nbinom.pmf(y[0], 1 / alpha, 1 / (1 + alpha * mu))
    assert_allclose(density(family, y, [np.log(mu), np.log(alpha)]), expected, rtol=1e-8)


def test_the_moments_of_censored_and_truncated_normals_are_scipys():
    eta, tobit, y = [0.4, np.log(1.5)], Tobit(1, 0, 2), np.array([[1.2]])
    inside, whole = stats.truncnorm(-0.4 / 1.5, 1.6 / 1.5, 0.4, 1.5), stats.norm(0.4, 1.5)
    chance = whole.cdf(2) - whole.cdf(0)
    mean = chance * inside.mean() + 2 * whole.sf(2)
    assert predicted(tobit, "conditional", eta) == pytest.approx(inside.mean())
    assert predicted(tobit, "mean", eta) == pytest.approx(mean)
    assert tobit.variance(y, eta) == pytest.approx(chance * inside.moment(2) + 4 * whole.sf(2) - mean**2)
    assert TruncatedNormal(1, 0, 2).cdf(y, eta, 1.0)[1] == pytest.approx(inside.cdf(1.2))


def test_the_selected_outcomes_mean_and_distribution_are_integrals_of_its_density():
    family, _, eta = drawn("selection", ())
    edges, step = np.linspace(-12, 14, 26_001, retstep=True)
    middles = edges[1:] - step / 2
    mass = density(family, np.array([middles, np.ones(26_000)]), eta) * step
    assert predicted(family, "selected", eta) == pytest.approx(mass.sum())
    assert predicted(family, "conditional", eta) == pytest.approx(mass @ middles / mass.sum())
    below = family.cdf(np.array([edges[1:], np.ones(26_000)]), eta, 1.0)[1]
    assert_allclose(below, 1 - mass.sum() + np.cumsum(mass), atol=1e-6)


def test_an_interval_far_in_either_tail_keeps_its_digits():
    for lower, upper in ((30.0, 31.0), (-31.0, -30.0)):
        assert normal_between(lower, upper).value == pytest.approx(stats.norm.logsf(30), rel=1e-12)
        assert logistic_between(lower, upper).value == pytest.approx(-30 + np.log1p(-np.exp(-1)), rel=1e-12)
