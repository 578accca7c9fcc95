"""Residuals, influence and diagnose()."""

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL, survey
from scipy import stats

import ogive as og

X = "educ + income"
ROW = pl.int_range(pl.len())


def findings(model):
    frame = model.diagnose().frame
    return frame.filter(pl.col("finding") != "No sign of trouble.")["check"].to_list()


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        (lambda d: og.probit(f"voted ~ {X}", d), [0.01420344733, 0.00233857684, 0.80575420869, 0.9993179512]),
        (
            lambda d: og.glm(f"spending ~ {X}", d, family="gamma", link="log"),
            [0.01397244614, 0.00190778632, -0.73384301333, -0.82804704374],
        ),
        (
            lambda d: og.regress(f"score ~ {X}", d, precision="wt"),
            [0.0189163691, 0.00111855726, -0.48171839591, -0.48125080623],
        ),
    ],
    ids=["probit", "gamma", "precision"],
)
def test_leverage_cooks_distance_and_residuals_are_rs(fit, expected):
    model = fit(survey().head(400))
    residuals = [model.residuals(kind).frame["estimate"][0] for kind in ("standardized", "studentized")]
    assert [*model.influence().frame.row(0)[1:], *residuals] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"weights": "wt"}, {"freq": "k"}], ids=str)
def test_dfbeta_is_the_change_from_leaving_out_one_respondent(options):
    frame = survey().head(200).with_columns(k=pl.lit(3))
    fewer = frame.with_columns(k=3 - (ROW == 0)) if "freq" in options else frame[1:]
    whole, without = (og.regress(f"score ~ {X}", rows, **options) for rows in (frame, fewer))
    change = whole.coef().frame["estimate"] - without.coef().frame["estimate"]
    assert whole.influence(dfbeta=True).frame.row(0)[3:] == pytest.approx(change.to_list())


def test_a_sets_dfbeta_is_near_the_change_from_leaving_it_out():
    def slope(frame):
        return og.clogit("voted ~ income", frame, group="psu").coef().frame["estimate"][0]

    found = og.clogit("voted ~ income", survey(), group="psu").influence(dfbeta=True).frame["dfbeta[income]"]
    assert found[:20].to_list() == pytest.approx([slope(survey()) - slope(survey()[20:])] * 20, rel=0.05)


def test_rows_that_were_not_used_keep_their_places():
    frame = survey().with_columns(income=pl.when(ROW % 7 > 0).then("income"))
    data = og.Data(frame).filter(og.col("age") > 30)
    model = og.regress(f"score ~ {X}", data)
    expected = data["score"] - model.predict().frame["estimate"]
    assert model.residuals().frame["estimate"].to_list() == pytest.approx(expected.to_list())


def test_imputations_that_hold_different_rows_have_no_pooled_residuals():
    sets = [survey().with_columns(pl.col("income").shuffle(seed)) for seed in range(2)]
    model = og.regress(f"score ~ {X}", og.imputed(sets).filter(og.col("income") > 0))
    for tool in (model.residuals, model.influence, model.predict):
        with pytest.raises(og.UnsupportedError, match="different rows"):
            tool()


def true_models():
    random, n = np.random.default_rng(4), 3000
    x = random.normal(size=n)
    life, end = random.weibull(1.5, n) * np.exp(x), random.exponential(2, n)
    frame = pl.DataFrame(
        {
            "x": x,
            "yes": x + random.logistic(size=n) > 0,
            "grade": np.digitize(x + random.logistic(size=n), [-1, 1]),
            "count": random.poisson(np.exp(x / 2)),
            "spread": random.poisson(np.exp(x / 2) * random.gamma(1, 1, n)),
            "amount": random.wald(np.exp(x / 4), 5),
            "t": np.minimum(life, end),
            "died": life < end,
        }
    )
    return frame, {
        "logit": lambda: og.logit("yes ~ x", frame),
        "ologit": lambda: og.ologit("grade ~ x", frame),
        "poisson": lambda: og.poisson("count ~ x", frame),
        "inverse-gaussian": lambda: og.glm("amount ~ x", frame, family="inverse_gaussian", link="log"),
        "weibull": lambda: og.survreg("Surv(t, died) ~ x", frame),
    }


@pytest.mark.parametrize("name", true_models()[1])
def test_quantile_residuals_of_a_true_model_are_standard_normal(name):
    model = true_models()[1][name]()
    residuals = model.residuals("quantile").frame["estimate"]
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.equals(model.residuals("quantile").frame["estimate"])


def test_diagnose_finds_the_faults_that_were_put_in():
    frame = true_models()[0].with_columns(
        twin=pl.col("x") + pl.col("yes") / 20, u=pl.col("x") ** 2 + pl.col("yes") > 1.2
    )
    assert "Pearson dispersion" in findings(og.poisson("spread ~ x", frame))
    assert "Pearson dispersion" not in findings(og.poisson("count ~ x", frame))
    assert "Constant variance" in findings(og.regress("amount ~ x", frame))
    assert "Calibration" in findings(og.logit("u ~ x", frame))
    assert "Proportional hazards" in findings(og.cox("Surv(amount) ~ u", frame))
    assert "Largest variance inflation" in findings(og.logit("died ~ x + twin", frame))
    assert "Largest variance inflation" not in findings(og.regress("score ~ age + I(age**2)", survey()))
    slipped = survey().with_columns(income=pl.when(ROW == 17).then(99).otherwise("income"))
    table = og.regress("score ~ income", slipped).diagnose().frame
    assert "Row 17 " in table.filter(check="Largest Cook's distance")["finding"][0]


def test_the_picture_of_a_discrete_outcome_shows_means_in_bins():
    model = og.logit("voted ~ educ", survey())
    means = model.diagnose().plot().axes[0].lines[0]
    # With one factor each group's residuals sum to zero.
    assert means.get_ydata() == pytest.approx([0, 0, 0], abs=1e-9)
    assert means.get_xdata() == pytest.approx(model.margins("educ").frame["estimate"].sort().to_list())


@pytest.mark.parametrize("case", EVERY_MODEL, ids=str)
def test_every_model_has_diagnostics_for_each_row(case):
    model = case.fit()
    assert model.diagnose().frame["statistic"].is_finite().all()
    assert model.residuals().frame["row"].max() == case.rows().height - 1
    frame = model.influence().frame
    assert frame["cooks_distance"].min() >= 0
    assert frame["leverage"].sum() < frame.height
