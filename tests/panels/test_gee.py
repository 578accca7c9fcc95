"""GEE against geepack 1.3.13, and against its equations written out group by group."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive as og

FRAME = (
    og.example("wages")
    .frame.filter((pl.col("person") + pl.col("year")) % 5 != 0)
    .with_columns(wt=1.0 + pl.col("person") % 3, area=pl.col("person") // 20)
    .sample(fraction=1, shuffle=True, seed=1)
)
FEW = FRAME.filter(pl.col("person") <= 150)
WEEKS = "weeks ~ experience + education"


@pytest.mark.parametrize(
    ("formula", "options", "estimates", "errors"),
    [
        ("log(wage) ~ experience + weeks", {}, [5.0382329, 0.079714483], [0.06404218, 0.001718213]),
        (
            "log(wage) ~ experience + weeks",
            {"vce": "model"},
            [5.0382329, 0.079714483],
            [0.061292383, 0.0014630435],
        ),
        (
            "wage ~ experience + weeks",
            {"family": "gamma", "link": "log"},
            [5.9803418, 0.042145737],
            [0.12655896, 0.0014687822],
        ),
        (WEEKS, {"family": "poisson"}, [3.8597318, -0.00021978715], [0.01876433, 0.00028328118]),
    ],
)
def test_exchangeable_estimates_are_geepacks_in_a_shuffled_panel_with_gaps(
    formula, options, estimates, errors
):
    table = og.gee(formula, FRAME, group="person", **options).coef().frame[:2]
    assert table["estimate"].to_list() == pytest.approx(estimates, rel=1e-6)
    assert table["std_error"].to_list() == pytest.approx(errors, rel=1e-6)


@pytest.mark.parametrize("corr", ["exchangeable", "ar1", "unstructured"])
def test_the_estimates_solve_the_equations_and_the_errors_are_their_sandwich(corr):
    data = FEW.with_columns(wt=pl.col("wt") + pl.col("year") % 2)
    model = og.gee(WEEKS, data, group="person", time="year", family="poisson", corr=corr, weights="wt")
    b, R = model.coef().frame["estimate"].to_numpy(), np.zeros((7, 7))
    for first, second, value in model.working_correlation().frame.iter_rows():
        R[int(first) - 1976, int(second) - 1976] = R[int(second) - 1976, int(first) - 1976] = value
    scores, information = [], 0
    for rows in data.partition_by("person"):
        X = np.c_[np.ones(rows.height), rows["experience"], rows["education"]]
        mu, at = np.exp(X @ b), rows["year"].to_numpy().astype(int) - 1976
        left = (
            (X.T * mu) @ np.linalg.inv(R[np.ix_(at, at)] * np.sqrt(np.outer(mu, mu))) * rows["wt"].to_numpy()
        )
        scores.append(left @ (rows["weeks"].to_numpy() - mu))
        information += left @ (X.T * mu).T
    moves = np.linalg.solve(information, np.transpose(scores))
    errors = np.sqrt((moves**2).sum(axis=1) * 150 / 149)
    assert np.abs(moves.sum(axis=1) / errors).max() < 1e-6
    assert model.coef().frame["std_error"].to_numpy() == pytest.approx(errors, rel=1e-6)


def test_an_autoregression_is_recovered_across_gaps():
    random, errors = np.random.default_rng(1), np.zeros((2000, 6))
    for t in range(6):
        errors[:, t] = -0.6 * errors[:, t - 1] + random.normal(size=2000) * (0.8 if t else 1)
    id, time = np.indices(errors.shape).reshape(2, -1)
    data = pl.DataFrame({"id": id, "time": time, "y": errors.ravel()}).sample(fraction=0.7, seed=1)
    model = og.gee("y ~ 1", data, group="id", time="time", corr="ar1")
    assert model.stats["correlation"] == pytest.approx(-0.6, abs=0.03)


def test_independence_is_the_glm_with_clustered_errors():
    model = og.gee(WEEKS, FEW, group="person", family="poisson", corr="independence")
    assert_frame_equal(model.effects().frame, og.poisson(WEEKS, FEW, cluster="person").effects().frame)


def test_a_frequency_is_a_repeated_row():
    counted = FEW.with_columns(copies=1 + pl.int_range(pl.len()) % 3)
    repeated = counted[np.repeat(np.arange(counted.height), counted["copies"])]
    found = og.gee(WEEKS, counted, group="person", freq="copies").coef().frame
    assert_frame_equal(found, og.gee(WEEKS, repeated, group="person").coef().frame)


def test_psus_are_clusters_of_groups():
    clustered = og.gee(WEEKS, FEW, group="person", weights="wt", cluster="area")
    surveyed = og.gee(WEEKS, og.Data(FEW).survey(weights="wt", psu="area"), group="person")
    assert surveyed.coef().vcov == pytest.approx(clustered.coef().vcov)


def test_groups_must_lie_within_clusters_and_psus():
    with pytest.raises(og.DesignError, match="more than one year"):
        og.gee(WEEKS, FEW, group="person", cluster="year")
    with pytest.raises(og.DesignError, match="more than one PSU"):
        og.gee(WEEKS, og.Data(FEW).survey(psu="year"), group="person")
    with pytest.raises(og.DesignError, match="psu='person'"):
        og.gee(WEEKS, og.Data(FEW).survey(weights="wt"), group="person")


def test_correlations_in_time_need_one_row_at_each_ordered_time():
    with pytest.raises(og.DataError, match="time="):
        og.gee(WEEKS, FEW, group="person", corr="ar1")
    with pytest.raises(og.DataError, match="several rows at year"):
        og.gee(WEEKS, pl.concat([FEW, FEW[:1]]), group="person", time="year", corr="unstructured")
    with pytest.raises(og.DataError, match=r"data\.order"):
        og.gee(WEEKS, FEW.cast({"year": pl.String}), group="person", time="year", corr="ar1")


def test_separation_is_named():
    with pytest.raises(og.SeparationError, match="weeks"):
        og.gee("I(weeks > 45) ~ weeks", FEW, group="person", family="binomial")
