"""RC and UNIDIFF. Figures are from gnm, the best of several random starts, unless a test says otherwise."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import ogive as og

MARGINS = "country*origin + country*destination"
OD = "origin, destination"


@pytest.mark.parametrize(
    ("terms", "deviance", "df", "layers"),
    [
        (f"unidiff({OD}, country)", 76.266691754, 30, [0.18762310554, -0.071824396187]),
        (f"diag({OD}):country + unidiff({OD}, country)", 30.9397747465, 20, [0.039076276, -0.224256135]),
        (f"diag({OD}):country + rc({OD}, layer=country)", 32.122057388, 24, [0.037395011, -0.232781098]),
    ],
)
def test_layer_models_fit_yamaguchis_tables(mobility, terms, deviance, df, layers):
    model = og.loglinear(f"{MARGINS} + {terms}", mobility, freq="count")
    assert (model.stats["deviance"], model.stats["df_resid"]) == approx((deviance, df))
    assert model.layers().frame["estimate"].to_list() == approx([0, *layers], rel=1e-4)


def test_unidiff_has_the_errors_of_the_observed_information_and_nests_constant_fluidity(mobility):
    model = og.loglinear(f"{MARGINS} + unidiff({OD}, country)", mobility, freq="count")
    assert model.layers().frame["std_error"].to_list() == approx([0, 0.03214489423, 0.05346742452], rel=1e-4)
    constant = og.loglinear(
        "[origin destination][origin country][destination country]", mobility, freq="count"
    )
    refit = model.test(f"unidiff({OD}, country)", method="lr").stats
    for test in (refit, og.compare(constant, model).tests.frame.row(1, named=True)):
        assert (test["statistic"], test["df"]) == approx((38.660878356, 2))
    without = model.test("origin:destination", method="lr").stats
    assert (without["statistic"], without["df"]) == approx((5591.5176782 - 76.266691754, 18))


def exact(multipliers):
    """A table that UNIDIFF fits exactly, but for the rounding of very large counts."""
    pattern = np.array([[1.0, 0.2, -0.6], [0.1, 0.5, 0], [-0.8, 0.1, 0.9]])
    return np.round(1e7 * np.exp(np.multiply.outer(pattern, multipliers)))


@pytest.mark.parametrize(
    ("term", "multipliers"),
    [
        ("a*c + b*c + unidiff(a, b, c, trend='linear')", [1, 0.8, 0.6, 0.4]),
        ("a*c + b*c + unidiff(a, b, c)", [0.02, 1, 2]),
        ("a*c + b*c + unidiff(a, b, c)", [1, -0.5, 2]),
        ("a*c*d + b*c*d + unidiff(a, b, c:d)", [[1, 0.5], [1.5, 0.8]]),
    ],
)
def test_unidiff_recovers_the_multipliers_that_made_a_table(counted, term, multipliers):
    layers = og.loglinear(term, counted(exact(multipliers)), freq="n").layers().frame
    ratios = np.ravel(multipliers) / np.ravel(multipliers)[0]
    assert layers["multiplier"].to_numpy() == approx(ratios, rel=1e-4)
    assert layers["estimate"].is_null().to_list() == list(ratios < 0)


def test_scores_have_the_errors_of_a_model_written_in_them(mobility):
    """R's nlminb and numDeriv, on the likelihood in phi and the standardised scores."""
    model = og.loglinear(f"origin + destination + rc({OD})", mobility, freq="count")
    scores = model.scores()
    assert scores.frame["estimate"].gather([0, 4, 9]).to_list() == approx(
        [-1.97945498, 1.31553454, 3.40415378]
    )
    assert scores.frame["std_error"].gather([0, 4, 9]).to_list() == approx(
        [0.03362948, 0.01933355, 0.04832569], 1e-5
    )
    assert (scores.stats["phi"], model.coef().frame["std_error"][-1]) == approx((0.5188845, 0.01097822), 1e-5)


def test_rc_passes_over_local_maxima(status, counted):
    """From a random start gnm often stops at 50.67 on the first. The second has one at 16.87."""
    model = og.loglinear(f"origin + destination + rc({OD}, dims=2)", status, freq="Freq")
    assert (model.stats["deviance"], model.stats["df_resid"]) == approx((49.89017491, 25))
    sparse = [
        [45, 0, 6, 2, 1, 1, 1],
        [22, 8, 18, 6, 2, 4, 9],
        [33, 1, 14, 9, 6, 11, 4],
        [24, 5, 21, 12, 7, 13, 5],
        [17, 5, 10, 8, 7, 6, 5],
        [17, 1, 13, 7, 8, 11, 7],
        [4, 1, 4, 4, 0, 2, 14],
    ]
    assert og.loglinear("a + b + rc(a, b, dims=2)", counted(sparse), freq="n").stats["deviance"] == approx(
        13.8202, 1e-5
    )
    scores = model.scores()
    rows = scores.frame.filter(variable="origin")["estimate"].to_numpy().reshape(2, 8)
    margin = status.group_by("origin").agg(pl.col("Freq").sum()).sort("origin")["Freq"].to_numpy() / 3498
    assert (rows * margin) @ np.c_[rows.T, np.ones(8)] == approx(np.eye(2, 3), abs=1e-9)
    assert scores.stats["phi"][0] > scores.stats["phi"][1] > 0


def test_association_models_nest_in_order(status):
    terms = [f"uniform({OD})", f"rc({OD}, homogeneous=True)", f"rc({OD})", f"symm({OD})"]
    models = [og.loglinear(f"origin + destination + diag({OD}) + {t}", status, freq="Freq") for t in terms]
    assert (models[1].stats["deviance"], models[1].stats["df_resid"]) == approx((32.560976259, 34))
    assert og.compare(*models).tests.frame["df"].to_list() == [None, 6, 6, None]
    assert og.compare(models[1], models[3]).tests.frame["df"][1] == 34 - 21


def test_a_table_without_association_has_no_scores(counted):
    with pytest.raises(og.ConvergenceError, match="no scores"):
        og.loglinear("a + b + rc(a, b)", counted(np.outer([2, 3, 5], [4, 1, 7])), freq="n")
