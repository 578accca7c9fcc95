"""Facts that hold for every model. Each is written once."""

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL, ROWWISE, survey
from polars.testing import assert_frame_equal

import ogive as og

rowwise = pytest.mark.parametrize("case", ROWWISE, ids=str)


def same(a, b, tolerance=1e-6):
    columns = ["estimate", "std_error"]
    assert_frame_equal(a.frame[columns], b.frame[columns], rel_tol=tolerance, abs_tol=tolerance / 100)


@rowwise
def test_the_gradient_and_information_are_the_criterions_derivatives(case):
    fit = case.fit().analysis.fit
    random = np.random.default_rng(0)
    at, step = (
        fit.params + fit.axes @ random.normal(0, 0.01, fit.rank),
        fit.axes @ random.normal(0, 1e-5, fit.rank),
    )
    (above, high, _), (below, low, _) = fit.evaluate(at + step), fit.evaluate(at - step)
    _, gradient, information = fit.evaluate(at)
    assert above - below == pytest.approx(2 * gradient @ step, rel=1e-5)
    if not case.options.get("firth"):  # its steps use an approximation, and its errors do not
        assert (low - high) @ fit.axes == pytest.approx(2 * information @ step @ fit.axes, rel=1e-4, abs=1e-7)


@rowwise
def test_rescaling_and_shifting_covariates_changes_no_fit(case):
    formula = case.formula + " + I(age**2)"
    awkward = survey().with_columns(age=pl.col("age") / 5 + 2000, income=pl.col("income") * 3e6 + 4e6)
    plain, moved = case.fit(formula=formula), case.fit(awkward, formula)
    same(plain.margins("educ"), moved.margins("educ"))
    test = ("age", "I(age**2)")
    assert moved.test(*test).stats["statistic"] == pytest.approx(
        plain.test(*test).stats["statistic"], rel=1e-5
    )


@rowwise
def test_an_effect_is_the_slope_of_the_margins(case):
    model = case.fit(formula=case.formula + " + educ:income + I(income**2)")
    up, down = (model.effects("income", change=step).frame for step in (1e-4, -1e-4))
    slope = model.effects("income").frame
    assert slope["estimate"].to_numpy() == pytest.approx(
        (up["estimate"] - down["estimate"]).to_numpy() / 2e-4, rel=1e-5
    )
    assert slope["std_error"].to_numpy() == pytest.approx(
        (up["std_error"] + down["std_error"]).to_numpy() / 2e-4, rel=1e-5
    )


@rowwise
def test_one_row_in_each_psu_is_the_robust_sandwich(case):
    if case.function == "regress":
        pytest.skip("its robust errors have the factor n/(n-k)")
    weighted, surveyed = case.fit(weights="wt"), case.fit(og.Data(survey()).survey(weights="wt"))
    same(weighted.coef(), surveyed.coef())


@rowwise
def test_replicates_fitted_together_are_the_separate_fits(case):
    random = np.random.default_rng(2)
    factors = {f"r{k}": random.choice([low, 2 - low], survey().height) for k, low in enumerate([0, 0.5, 0.5])}
    frame = survey().with_columns((pl.col("wt") * pl.Series(f)).alias(name) for name, f in factors.items())
    model = case.fit(og.Data(frame).survey(weights="wt", replicates=list(factors), method="brr"))
    table = model.coef().frame
    each = [case.fit(frame, weights=name).coef().frame["estimate"].to_numpy() for name in factors]
    expected = np.sqrt(np.mean((each - table["estimate"].to_numpy()) ** 2, axis=0))
    linear = (table["equation"] != "ancillary").to_numpy()  # the others go through the delta method
    # Firth's penalty counts the rows of positive weight, which a replicate design keeps fixed.
    tolerance = 0.2 if case.options.get("firth") else 1e-5
    assert table["std_error"].to_numpy()[linear] == pytest.approx(expected[linear], rel=tolerance)


@pytest.mark.parametrize("case", [case for case in EVERY_MODEL if "income" in case.formula], ids=str)
def test_a_collinear_term_is_null_and_changes_nothing(case):
    if case.function in ("nls", "tree"):
        pytest.skip("it has no linear terms")
    frame = case.rows().with_columns(twice=2 * pl.col("income") + 1)
    table = case.fit(frame, case.formula + " + twice").coef().frame
    assert table.filter(term="twice")["estimate"].is_null().all()
    expected = case.fit().coef().frame["estimate"].to_numpy()
    assert table.filter(pl.col("term") != "twice")["estimate"].to_numpy() == pytest.approx(
        expected, rel=1e-4, abs=1e-6
    )
