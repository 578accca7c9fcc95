"""Non-linear least squares against certified values and against models that it can restate."""

import polars as pl
import pytest
from every_model import survey
from polars.testing import assert_frame_equal

import ogive as og

SURVEY = og.Data(survey()).survey(weights="wt", strata="stratum", psu="psu")
SETTINGS = {
    "plain": (survey(), {}),
    "weights": (survey(), {"weights": "wt"}),
    "cluster": (survey(), {"cluster": "psu"}),
    "hc3": (survey(), {"vce": "hc3"}),
    "offset": (survey(), {"offset": "wt"}),
    "taylor": (SURVEY, {}),
    "replicates": (SURVEY.replicate("jkn"), {}),
}


@pytest.mark.parametrize("start", [{"a": 1, "b": 1}, {"a": 100, "b": 0.75}], ids=["far", "near"])
def test_the_oxygen_demand_curve_has_its_certified_values(start):
    """BoxBOD, among the harder of NIST's Statistical Reference Datasets, from both of its starts."""
    data = pl.DataFrame({"x": [1, 2, 3, 5, 7, 10], "y": [109, 149, 149, 191, 213, 224]})
    table = og.nls("y ~ a * (1 - exp(-b * x))", data, start=start).coef().frame
    assert table["estimate"].to_list() == pytest.approx([213.80940889, 0.54723748542], rel=1e-7)
    assert table["std_error"].to_list() == pytest.approx([12.354515176, 0.10455993237], rel=1e-6)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_linear_expression_is_the_regression(setting):
    data, options = SETTINGS[setting]
    start = {"a": 0, "b": 0, "c": 0}
    model = og.nls("score ~ a + b * (sex == 'Male') + c * log(age)", data, start=start, **options)
    linear = og.regress("score ~ sex + log(age)", data, **options)
    assert_frame_equal(model.coef().frame.drop("term"), linear.coef().frame.drop("term"))
    assert_frame_equal(model.effects("sex", "age").frame, linear.effects("sex", "age").frame)
    assert model.test("c", method="lr").stats == pytest.approx(linear.test("age", method="lr").stats)
    assert model.stats["rmse"] == pytest.approx(linear.stats["rmse"])
    if setting == "plain":
        for name in ("r2", "r2_adjusted", "loglik", "aic", "bic", "df_resid"):
            assert model.stats[name] == pytest.approx(linear.stats[name]), name


def test_an_exponential_mean_is_the_gaussian_glm_even_in_calendar_years():
    data = survey().with_columns(year=pl.col("age") + 1950)
    model = og.nls("spending ~ exp(a + b * year + c * income)", data, start={"a": 0, "b": 0, "c": 0})
    expected = og.glm("spending ~ year + income", data, link="log").coef().frame["estimate"]
    assert model.coef().frame["estimate"].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6)


def test_an_effect_is_the_slope_of_the_margins():
    model = og.nls("spending ~ a * exp(b * income) * age**c", survey(), start={"a": 1, "b": 0, "c": 0})
    slope, step = model.effects().frame, model.effects(change=1e-5).frame
    for column in ("estimate", "std_error"):
        assert slope[column].to_numpy() == pytest.approx(step[column].to_numpy() / 1e-5, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "start", "error", "words"),
    [
        ("score ~ a + b * age**power", {"a": 1, "b": 1}, og.FormulaError, "power is neither"),
        ("score ~ a * age", {"a": 1, "b": 1}, og.FormulaError, "has b"),
        ("score ~ a * b * age", {"a": 1, "b": 1}, og.ConvergenceError, "b does nothing"),
        ("score ~ a * (1 - exp(-b * age))", {"a": 10, "b": 5}, og.ConvergenceError, "other values in start="),
        ("score ~ log(a * age)", {"a": -1}, og.ConvergenceError, "not finite"),
        ("score ~ a * educ", {"a": 1}, og.DataError, "educ holds text"),
        ("score ~ a * age", None, og.DataError, "start="),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(formula, start, error, words):
    with pytest.raises(error, match=words):
        og.nls(formula, survey(), start=start)
