"""Counts. Figures are from R: MASS's glm.nb, and pscl's zeroinfl and hurdle."""

import numpy as np
import polars as pl
import pytest
from every_model import survey
from pytest import approx
from scipy import stats

import ogive as og


def narrow():
    """Binomial counts, which vary less than Poisson ones."""
    return survey().with_columns(y=np.random.default_rng(3).binomial(6, 0.4, survey().height))


def test_the_negative_binomial_with_exposure_is_glm_nb(coefficient):
    m = og.negbin(
        "articles ~ mentor", og.example("articles").with_columns(t=pl.col("children") + 1), exposure="t"
    )
    found = coefficient(m, "mentor")[0], coefficient(m, "alpha")[0], m.stats["loglik"]
    assert found == approx((0.0306612829, 0.765509135, -1653.71107))
    assert m.residuals("deviance").frame["estimate"].abs().sum() == approx(774.7130862)
    assert (m.residuals("pearson").frame["estimate"] ** 2).sum() == approx(948.4090094)


@pytest.mark.parametrize(
    ("fit", "option", "main", "zeros", "loglik", "mean", "zero"),
    [
        (
            og.poisson,
            "inflate",
            (0.01870344, 0.00222137),
            (-0.1273507, 0.0381117),
            -1615.93698,
            1.692661,
            0.298165,
        ),
        (
            og.poisson,
            "hurdle",
            (0.01924998, 0.00222540),
            (0.0809213, 0.0124946),
            -1617.76091,
            1.691784,
            0.300546,
        ),
        (
            og.negbin,
            "inflate",
            (0.02542669, 0.00347375),
            (-0.6277197, 0.2458492),
            -1559.79146,
            1.698492,
            0.313390,
        ),
        (
            og.negbin,
            "hurdle",
            (0.02511145, 0.00426567),
            (0.0809213, 0.0124946),
            -1560.99397,
            1.697602,
            0.300546,
        ),
    ],
)
def test_inflated_and_hurdle_models_are_pscls(coefficient, fit, option, main, zeros, loglik, mean, zero):
    m = fit("articles ~ children + mentor", og.example("articles"), **{option: "~ mentor"})
    # pscl differentiates numerically, which holds its errors to about three digits.
    assert coefficient(m, "mentor", "main") == approx(main, rel=1e-3)
    assert coefficient(m, "mentor", option) == approx(zeros, rel=1e-3)
    assert m.stats["loglik"] == approx(loglik, abs=1e-5)
    margins = [m.margins(predict=what).frame["estimate"].item() for what in (None, "zero")]
    assert margins == approx([mean, zero], rel=1e-5)


def test_a_hurdle_model_is_a_logit_and_a_truncated_model():
    data = survey().with_columns(any=pl.col("visits") > 0)
    parts = og.logit("any ~ age", data), og.negbin("visits ~ income", data.filter("any"), truncated=True)
    whole = og.negbin("visits ~ income", data, hurdle="~ age")
    assert whole.stats["loglik"] == approx(sum(part.stats["loglik"] for part in parts))


@pytest.mark.parametrize("options", [{}, {"hurdle": "~ 1"}, {"weights": "wt"}], ids=str)
def test_without_overdispersion_the_negative_binomial_is_the_poisson(coefficient, options):
    poisson, negbin = (fit("y ~ income", narrow(), **options) for fit in (og.poisson, og.negbin))
    assert coefficient(negbin, "alpha") == (0, None)
    assert coefficient(negbin, "income") == approx(coefficient(poisson, "income"))
    assert negbin.stats["loglik"] == approx(poisson.stats["loglik"], rel=1e-10)


@pytest.mark.parametrize("options", [{}, {"inflate": "~ mentor"}], ids=str)
def test_the_test_of_overdispersion_halves_its_p_value(options):
    poisson, negbin = (
        fit("articles ~ mentor", og.example("articles"), **options) for fit in (og.poisson, og.negbin)
    )
    change = 2 * (negbin.stats["loglik"] - poisson.stats["loglik"])
    found = og.compare(poisson, negbin).tests.frame["p_value"][1]
    assert found == approx(stats.chi2.sf(change, 1) / 2, rel=1e-6, abs=0)


def test_huge_counts_have_the_slopes_of_the_gamma_that_they_tend_to(coefficient):
    counts = og.negbin("y ~ income", survey().with_columns(y=(pl.col("spending") * 1e9).round()))
    gamma = og.glm("spending ~ income", survey(), family="gamma", link="log")
    assert coefficient(counts, "income")[0] == approx(coefficient(gamma, "income")[0])


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ age", {"inflate": "~ 1"}, "no more zeros"),
        ("visits ~ age", {"truncated": True}, r"og.col\('visits'\) > 0"),
        ("months ~ age", {"hurdle": "~ 1"}, "never 0"),
        ("voted ~ age", {"hurdle": "~ 1"}, "never above 1"),
        ("I(voted * spending) ~ age", {"inflate": "~ 1"}, "whole counts"),
        ("income ~ age", {}, "at least 0"),
        ("I(0 * age) ~ sex", {}, "0 in every row"),
        ("visits ~ age", {"hurdle": "~ 1", "inflate": "~ 1"}, "Give one"),
        ("visits ~ age", {"inflate": True}, "right-hand side"),
        ("visits ~ age", {"hurdle": "~ I(visits > 0)"}, "perfectly"),
    ],
)
def test_counts_that_the_model_cannot_describe_are_refused(formula, options, words):
    with pytest.raises(og.OgiveError, match=words):
        og.poisson(formula, narrow(), **options)
