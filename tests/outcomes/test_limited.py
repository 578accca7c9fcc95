"""Censored, truncated, two-part and selected outcomes. Figures are from R: AER's tobit, survreg and glm."""

import numpy as np
import polars as pl
import pytest
from every_model import survey
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import ogive as og

HOURS = "hours ~ other_income + education + experience + age + young_children"


def test_tobit_is_aers_with_t_on_the_rows_less_the_slopes(coefficient):
    m = og.tobit(HOURS, og.example("mroz"), left=0)
    assert coefficient(m, "education") == approx((86.1461867, 21.5758050))
    assert coefficient(m, "sigma") == approx((1131.124494, 41.955000))
    assert m.stats["loglik"] == approx(-3825.318767)
    row = m.coef().frame.filter(term="other_income")
    assert row["p_value"].item() == approx(2 * stats.t.sf(-row["statistic"].item(), 753 - 5), rel=1e-9)


def test_tobit_censors_what_lies_beyond_a_limit(coefficient):
    m = og.tobit(HOURS, og.example("mroz"), left=0, right=2000)
    assert coefficient(m, "education") == approx((93.4862853, 23.4793422))


def test_the_effect_on_the_censored_mean_is_the_slope_times_the_share_uncensored(coefficient):
    """McDonald and Moffitt (1980)."""
    m = og.tobit(HOURS, og.example("mroz"), left=0, right=2000)
    share = m.margins(predict="uncensored").frame["estimate"].item()
    assert m.effects("age").frame["estimate"].item() == approx(coefficient(m, "age")[0] * share)


def test_interval_regression_is_survreg(coefficient):
    hours = pl.col("hours")
    low = pl.when(hours > 0).then((hours // 500 * 500).clip(upper_bound=2500))
    high = pl.when(hours == 0).then(0).when(hours < 2500).then(hours // 500 * 500 + 500)
    m = og.intreg(
        "Interval(low, high) ~ education + age", og.example("mroz").with_columns(low=low, high=high)
    )
    assert coefficient(m, "education") == approx((95.1168301, 23.8689355))
    assert (coefficient(m, "sigma")[0], m.stats["loglik"]) == approx((1355.04035, -1267.20981))


def test_the_log_of_a_band_from_zero_is_open_and_a_row_with_no_ends_is_left_out():
    band = pl.when(pl.col("age") > 25).then(pl.col("spending").floor())
    data = survey().with_columns(low=band, high=band + 1)
    logged = data.with_columns(low=pl.when(band > 0).then(band.log()), high=pl.col("high").log())
    direct, by_hand = (
        og.intreg("Interval(log(low), log(high)) ~ sex", data),
        og.intreg("Interval(low, high) ~ sex", logged),
    )
    assert direct.stats["loglik"] == approx(by_hand.stats["loglik"])
    assert direct.stats["n"] == (survey()["age"] > 25).sum()


def test_truncated_regression_is_the_maximum_that_r_finds(coefficient):
    m = og.truncreg(f"{HOURS} + I(experience**2) + older_children", og.example("mroz"), left=0)
    assert coefficient(m, "experience") == approx((72.6229434, 21.2363718), rel=1e-5)
    assert (m.stats["n"], m.stats["loglik"]) == approx((428, -3390.6476335))


def test_a_limit_is_on_the_scale_of_the_formulas_left_side():
    m = og.truncreg("log(hours) ~ age", og.example("mroz"), left=5)
    assert m.stats["n"] == (og.example("mroz").frame["hours"] > np.exp(5)).sum()


@pytest.mark.parametrize("weights", [None, "wt"])
@pytest.mark.parametrize("family", ["gamma", "gaussian", "inverse_gaussian"])
def test_a_two_part_model_is_its_parts(coefficient, family, weights):
    data = survey().with_columns(y=pl.col("spending") * pl.col("voted"))
    whole = og.twopart("y ~ income", data, family=family, link="log", hurdle="~ age", weights=weights)
    first = og.logit("voted ~ age", data, weights=weights)
    second = og.glm("y ~ income", data.filter(voted=1), family=family, link="log", weights=weights)
    assert coefficient(whole, "age", "hurdle") == approx(coefficient(first, "age"))
    # A sandwich's n / (n - 1) counts the zeros too.
    assert coefficient(whole, "income", "main") == approx(
        coefficient(second, "income"), rel=1e-3 if weights else 1e-6
    )
    if not weights:
        assert whole.stats["loglik"] == approx(first.stats["loglik"] + second.stats["loglik"])
        change = whole.stats["loglik"] - whole.update("- income").stats["loglik"]
        assert whole.test("income", method="lr").stats["statistic"] == approx(2 * change)


def test_the_selection_model_is_the_published_mroz_example(coefficient):
    terms = "education + experience + I(experience**2)"
    select = f"worked ~ {terms} + other_income + age + young_children + older_children"
    m = og.heckman(f"log(wage) ~ {terms}", og.example("mroz"), select=select)
    assert coefficient(m, "education", "main") == approx((0.1083502, 0.0148607), rel=1e-4)
    assert coefficient(m, "rho") == approx((0.026607, 0.147078), abs=1e-5)
    assert (m.stats["n"], m.stats["loglik"]) == approx((753, -832.8851))


def test_only_the_selected_need_an_outcome():
    chosen, young = pl.col("voted") == 1, pl.col("age") < 25
    zeros = survey().with_columns(y=pl.when(~young).then(pl.col("score") * chosen))
    nulls = survey().filter(~(young & chosen)).with_columns(y=pl.when(chosen).then("score"))
    stated = og.heckman("log(y) ~ income", zeros, select="voted ~ income + educ")
    implied = og.heckman("log(y) ~ income", nulls, select="~ income + educ")
    assert (stated.stats["n"], stated.stats["loglik"]) == approx((nulls.height, implied.stats["loglik"]))


def test_the_selection_model_finds_the_highest_peak_though_rho_of_zero_is_one():
    random = np.random.default_rng(4)
    x, u, v = random.normal(size=(3, 3000))
    data = pl.DataFrame({"x": x, "y": x + 0.9 * u + np.sqrt(1 - 0.81) * v, "seen": u > 0})
    # With only a constant in the probit, the separate fits are a stationary point of the likelihood.
    rho = og.heckman("y ~ x", data, select="seen ~ 1").coef().frame.filter(term="rho")
    assert rho["conf_low"].item() < 0.9 < rho["conf_high"].item()
    assert rho["conf_low"].item() > 0.7


@pytest.mark.parametrize(("times", "plus"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
@pytest.mark.parametrize(
    "fit",
    [
        lambda f, d, limit: og.tobit(f"y {f}", d, left=limit),
        lambda f, d, limit: og.tobit(f"y {f}", d, left=limit, vce="bootstrap", reps=5),
        lambda f, d, limit: og.truncreg(f"y {f}", d, left=limit),
        lambda f, d, limit: og.intreg(f"Interval(y, high) {f}", d),
        lambda f, d, limit: og.heckman(f"y {f}", d, select="voted ~ educ + income"),
        lambda f, d, limit: og.twopart(f"I(y * voted) {f}", d, family="gaussian", hurdle="~ 1"),
    ],
    ids=["tobit", "bootstrap", "truncreg", "intreg", "heckman", "twopart"],
)
def test_the_outcomes_units_and_origin_change_no_test(fit, times, plus):
    def statistics(times, plus):
        y, high = pl.col("score"), pl.col("score") + pl.col("spending")
        data = survey().with_columns(y=y * times + plus, high=high * times + plus, year=pl.col("age") + 1950)
        frame = fit("~ I(income * 1e7) + year + I(year**2)", data, 9 * times + plus).coef().frame
        return frame["statistic"][1:4]

    assert_allclose(statistics(times, plus), statistics(1, 0), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: og.tobit("score ~ age", d), "left=0"),
        (lambda d: og.tobit("score ~ age", d, left=12, right=9), "must be below"),
        (lambda d: og.tobit("score ~ age", d, left="age"), "og.intreg"),
        (lambda d: og.tobit("score ~ age", d, left=100), "censored in every row"),
        (lambda d: og.tobit("I(2 * income) ~ income", d, left=0), "fit it exactly"),
        (lambda d: og.truncreg("score ~ age", d, left=100), "never above 100"),
        (lambda d: og.intreg("score ~ age", d), r"Interval\(low, high\)"),
        (lambda d: og.intreg("Interval(age, score) ~ sex", d), "cannot be above"),
        (lambda d: og.twopart("spending ~ age", d), "never 0"),
        (lambda d: og.twopart("voted ~ age", d), "no spread"),
        (lambda d: og.twopart("income ~ age", d), "at least 0"),
        (lambda d: og.heckman("score ~ age", d, select="~ income"), "seen in every row"),
        (lambda d: og.heckman("score ~ income", d, select="I(score > 10) ~ income"), "rho goes to 1"),
    ],
)
def test_an_outcome_that_the_model_cannot_describe_is_refused(call, words):
    with pytest.raises(og.OgiveError, match=words):
        call(survey())


@pytest.mark.parametrize("times", [1, 1e7])
def test_a_smooth_in_a_tobit_is_near_mgcvs_in_any_units(coefficient, times):
    m = og.tobit(f"I(hours * {times}) ~ s(experience) + age", og.example("mroz"), left=0)
    # The two have different spline bases.
    assert m.smooths().frame["edf"].item() == approx(3.12, abs=0.1)
    assert coefficient(m, "age")[0] / times == approx(-37.57, rel=0.01)
