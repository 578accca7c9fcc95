"""Smooths against mgcv 1.9-4 (bs="cr", method="REML"), and on planted curves."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive as og

MROZ, ARTICLES = og.example("mroz"), og.example("articles")


def planted(n=1500, seed=1):
    random = np.random.default_rng(seed)
    x, z, group = random.uniform(0, 6, n), random.uniform(0, 1, n), random.integers(0, 2, n)
    noise = random.normal(size=n)
    columns = {"x": x, "z": z, "group": np.array(["a", "b"])[group], "y": np.sin(x) + noise, "noise": noise}
    return pl.DataFrame(columns | {"split": np.where(group, np.sin(x), 0.2 * x) + noise})


def test_a_linear_model_has_mgcvs_smoothness_fit_and_errors():
    model = og.regress("hours ~ education + s(age) + s(experience)", MROZ)
    assert model.smooths().frame["edf"].to_list() == pytest.approx([2.1741754, 2.5408439], rel=1e-4)
    assert model.coef().frame.row(1)[1:4] == ("education", pytest.approx(19.192648), pytest.approx(12.665003))
    rows = model.predict().frame[:3]
    assert rows["estimate"].to_list() == pytest.approx([1115.5559, 575.62577, 1160.8046], rel=1e-5)
    assert rows["std_error"].to_list() == pytest.approx([65.560482, 72.561314, 57.515985], rel=1e-5)


@pytest.mark.parametrize(
    ("fit", "formula", "data", "edf", "first", "error"),
    [
        (og.logit, "I(hours > 0) ~ education + s(age) + s(experience)", MROZ, 2.4552, 0.781985, 0.033404),
        (og.poisson, "articles ~ children + s(mentor)", ARTICLES, 5.8817, 1.722293, 0.075089),
        (og.negbin, "articles ~ children + s(mentor)", ARTICLES, 3.2666, 1.653645, 0.080026),
    ],
)
def test_other_families_are_near_mgcvs_laplace_criterion(fit, formula, data, edf, first, error):
    """mgcv also differentiates the working weights in the penalty, which moves the smoothness a little."""
    model = fit(formula, data)
    assert model.smooths().frame["edf"][0] == pytest.approx(edf, rel=0.03)
    assert model.predict().frame["estimate"][0] == pytest.approx(first, abs=0.05 * error)
    assert model.predict().frame["std_error"][0] == pytest.approx(error, rel=0.01)


def test_a_smooth_with_no_curvature_is_the_straight_line():
    options = {"family": "gamma", "link": "log"}
    smooth, line = (
        og.glm(f"wage ~ education + {x}", MROZ, **options) for x in ("s(experience)", "experience")
    )
    assert_frame_equal(smooth.effects().frame, line.effects().frame, rel_tol=1e-3)
    assert smooth.stats["aic"] == pytest.approx(line.stats["aic"], abs=1e-3)
    assert smooth.test("experience").stats == pytest.approx(line.test("experience").stats, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"vce": "robust"}, {"vce": "bootstrap", "reps": 100}], ids=str)
def test_margins_and_effects_follow_a_planted_curve(options):
    model, at = og.regress("y ~ s(x)", planted(), **options), np.arange(0.5, 6, 1)
    for table, truth in (
        (model.margins(at={"x": at}), np.sin(at)),
        (model.effects("x", at={"x": at}), np.cos(at)),
    ):
        assert np.abs((table.frame["estimate"] - truth) / table.frame["std_error"]).max() < 3


def test_robust_errors_are_the_models_when_it_is_true():
    fits = (og.regress("y ~ s(x)", planted(6000), vce=vce) for vce in ("model", "robust"))
    model, robust = (fit.effects("x", at={"x": [1, 3, 5]}).frame["std_error"].to_numpy() for fit in fits)
    assert robust == pytest.approx(model, rel=0.05)


def test_each_category_has_a_smoothness_of_its_own():
    model = og.regress("split ~ group + s(x):group", planted())
    table = model.smooths().frame
    assert table["term"].to_list() == ["s(x):group[a]", "s(x):group[b]"]
    assert table["edf"][0] < 2.5 < 4 < table["edf"][1]
    assert len(model.plot().axes) == 2


def test_tables_leave_out_the_basis():
    model = og.logit("I(y > 0) ~ s(x) + z", planted())
    for table in model.coef(), model.coef(exp=True), model.report(), model.divide_by_four():
        assert not any("[" in term for term in table.frame["term"])
    assert "Effective df" in repr(model)


def test_a_line_beside_its_smooth_leaves_the_fit_and_tests_the_bend():
    both, alone = (og.regress(formula, planted()) for formula in ("y ~ x + s(x)", "y ~ s(x)"))
    assert_frame_equal(both.predict().frame, alone.predict().frame, rel_tol=1e-5)
    assert both.smooths().frame["edf"][0] == pytest.approx(alone.smooths().frame["edf"][0] - 1, abs=1e-3)


def test_units_and_repeated_rows_change_nothing():
    data = planted(400).with_columns(copies=1 + pl.int_range(400) % 3)
    repeated = data[np.repeat(np.arange(400), data["copies"])].with_columns(x=1e6 * pl.col("x") + 2e9)
    counted, expanded = og.regress("y ~ s(x) + z", data, freq="copies"), og.regress("y ~ s(x) + z", repeated)
    assert_frame_equal(counted.coef().frame, expanded.coef().frame, rel_tol=1e-5)
    assert_frame_equal(counted.smooths().frame, expanded.smooths().frame, rel_tol=1e-4, abs_tol=1e-12)


def test_unequal_weights_do_not_make_noise_look_curved():
    edf = []
    for seed in range(12):
        data = planted(500, seed).with_columns(wt=(4 * pl.col("z")).exp())
        edf.append(og.regress("noise ~ s(x)", data, weights="wt").smooths().frame["edf"][0])
    assert np.mean(edf) < 1.8


def test_estimators_without_a_penalty_refuse_a_smooth():
    data = planted(200).with_columns(event=(pl.col("y") > 0).cast(int), id=pl.int_range(200) // 5)
    for fit in (
        lambda: og.logit("event ~ s(x)", data, firth=True),
        lambda: og.cox("Surv(z, event) ~ s(x)", data),
        lambda: og.regress("y ~ s(x) + (1 | id)", data),
        lambda: og.regress("y ~ s(x)", data, absorb="id"),
        lambda: og.gee("y ~ s(x)", data, group="id"),
    ):
        with pytest.raises(og.UnsupportedError, match=r"s\(x\) needs a penalty"):
            fit()


@pytest.mark.parametrize("outcome", ["I(x > 3)", "I(abs(x - 3) > 1)"])
def test_a_curve_that_parts_the_outcomes_is_separation(outcome):
    with pytest.raises(og.SeparationError, match=r"s\(x\)"):
        og.logit(f"{outcome} ~ s(x)", planted(400))
