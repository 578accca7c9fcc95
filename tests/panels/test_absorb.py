"""Absorbed effects give what dummies give (Frisch and Waugh 1933)."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive as og


def panel(n=600, seed=3):
    random = np.random.default_rng(seed)
    person, firm, year = random.integers(0, 40, n), random.integers(0, 12, n), random.integers(0, 5, n)
    ability = random.normal(size=40)[person]
    x, job = random.normal(ability), random.integers(0, 3, n)
    z = random.normal(0.5 * x + 0.3 * job)
    eta = 0.3 * x + 0.2 * z + 0.2 * job + 0.3 * ability + 0.05 * firm
    return pl.DataFrame(
        {
            "person": person,
            "firm": firm,
            "year": year,
            "town": person // 4,
            "psu": random.integers(0, 20, n),
            "x": x,
            "z": z,
            "job": np.array(["a", "b", "c"])[job],
            "wt": random.uniform(0.5, 2, n),
            "copies": random.integers(1, 4, n),
            "hours": random.uniform(1, 2, n),
            "y": eta + random.normal(size=n),
            "count": random.poisson(np.exp(1 + eta)),
        }
    )


DATA = panel()
MODELS = {"regress": "y ~ x + z + job", "poisson": "count ~ x + z + job"}
SURVEY = og.Data(DATA).survey(weights="wt", psu="psu")
SETTINGS = {
    "plain": (DATA, {}),
    "weights": (DATA, {"weights": "wt"}),
    "freq": (DATA, {"freq": "copies"}),
    "cluster": (DATA, {"cluster": "psu"}),
    "hc3": (DATA, {"vce": "hc3"}),
    "offset": (DATA, {"offset": "hours"}),
    "taylor": (SURVEY, {}),
    "replicates": (SURVEY.replicate("jk1"), {}),
}
COLUMNS = ["estimate", "std_error", "conf_low"]


def both(name, absorb, data=DATA, **options):
    dummies = "".join(f" + C({column})" for column in absorb)
    fit = getattr(og, name)
    return fit(MODELS[name], data, absorb=absorb, **options), fit(MODELS[name] + dummies, data, **options)


def same(a, b, rtol=1e-6):
    assert_frame_equal(a.select(COLUMNS), b.select(COLUMNS), rel_tol=rtol, abs_tol=1e-9)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("absorb", [["person"], ["firm", "person", "year"]], ids="+".join)
@pytest.mark.parametrize("name", MODELS)
def test_coefficients_margins_and_mediation_are_those_of_dummies(name, absorb, setting):
    data, options = SETTINGS[setting]
    absorbed, dummies = both(name, absorb, data, **options)
    same(absorbed.coef().frame, dummies.coef().frame[1:5], 2e-6)
    tools = [lambda m: m.margins("job", over="town"), lambda m: m.effects("x", "job")]
    if setting in ("plain", "taylor"):
        tools += [
            lambda m: m.margins("job", means=True),
            lambda m: m.margins("person"),
            lambda m: m.khb("job", mediators=["z"]),
            lambda m: m.khb("job", mediators=["z"], ape=True),
            lambda m: m.enumeration("job", to="c").combine("b1", "b2"),
        ]
    for tool in tools:
        same(tool(absorbed).frame, tool(dummies).frame, 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_absorbed_effects_count_in_the_statistics_of_fit_and_in_predictions(name):
    absorbed, dummies = both(name, ["person", "firm"])
    for stat in set(dummies.stats) - {"f", "df_model", "lr_chi2"}:
        assert absorbed.stats[stat] == pytest.approx(dummies.stats[stat], rel=1e-8), stat
    same(absorbed.predict().frame, dummies.predict().frame)
    assert absorbed.test("job", method="lr").stats == pytest.approx(dummies.test("job", method="lr").stats)
    steps = [og.compare(m.update("- z"), m).tests.frame.row(1, named=True) for m in (absorbed, dummies)]
    assert steps[0] == pytest.approx(steps[1])


def test_each_connected_set_has_one_redundant_effect_and_no_prediction_spans_two():
    apart = DATA.filter((pl.col("person") < 20) == (pl.col("firm") < 6))
    absorbed, dummies = both("regress", ["person", "firm"], apart)
    assert absorbed.stats["df_absorbed"] == 40 + 12 - 2
    assert absorbed.stats["df_resid"] == dummies.stats["df_resid"]
    new = pl.DataFrame({"x": 0.0, "z": 0.0, "job": "a", "person": [0, 0], "firm": [5, 6]})
    found = absorbed.predict(new).frame["estimate"]
    assert found[0] == pytest.approx(dummies.predict(new).frame["estimate"][0])
    assert found[1] is None


def test_groups_linked_only_by_a_long_chain_are_solved_exactly():
    random = np.random.default_rng(1)
    person = np.arange(1200) // 4
    chain = panel(1200).with_columns(person=person, firm=person + random.integers(0, 2, 1200))
    absorbed, dummies = both("regress", ["person", "firm"], chain)
    same(absorbed.coef().frame, dummies.coef().frame[1:5])


def test_age_is_not_estimable_beside_person_and_year_effects():
    data = DATA.with_columns(age=20 + pl.col("person") + pl.col("year"))
    model = og.regress("y ~ age + x", data, absorb=["person", "year"])
    without = og.regress("y ~ x", data, absorb=["person", "year"])
    assert model.coef().frame["estimate"][0] is None
    assert model.effects("age").frame["estimate"][0] is None
    same(model.coef().frame[1:], without.coef().frame)
    same(model.margins().frame, without.margins().frame)


def test_effects_within_clusters_cost_no_degrees_of_freedom():
    """As in a regression on the deviations from each person's means."""
    deviations = DATA.with_columns(pl.col("y", "x") - pl.col("y", "x").mean().over("person"))
    expected = og.regress("y ~ x", deviations, cluster="town").coef().frame[1:]
    same(og.regress("y ~ x", DATA, absorb="person", cluster="town").coef().frame, expected)


@pytest.mark.parametrize("options", [{}, {"vce": "robust"}, {"cluster": "person"}], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_singletons_change_no_estimate_and_no_error(name, options):
    lone = panel(200, seed=4).with_columns(person=100 + pl.int_range(200), count=pl.col("count") + 1)
    fits = [
        getattr(og, name)(MODELS[name], data, absorb=["person", "year"], **options)
        for data in (DATA, pl.concat([DATA, lone]))
    ]
    same(*(fit.coef().frame for fit in fits))
    assert fits[1].stats["n"] == 800


def test_groups_with_no_counts_are_dropped_and_reported():
    data = DATA.with_columns(count=pl.when(pl.col("person") < 3).then(0).otherwise("count"))
    model, rest = og.poisson(MODELS["poisson"], data, absorb="person"), data.filter(pl.col("person") >= 3)
    same(model.coef().frame, both("poisson", ["person"], rest)[1].coef().frame[1:5])
    assert model.stats["n"] == rest.height
    assert any("all zero (3 of person)" in note for note in model.coef().notes)


def test_a_category_with_no_counts_is_separation():
    data = DATA.with_columns(count=pl.when(pl.col("job") == "c").then(0).otherwise("count"))
    with pytest.raises(og.SeparationError, match=r"job\[c\]"):
        og.poisson(MODELS["poisson"], data, absorb=["person", "year"])


@pytest.mark.parametrize("name", MODELS)
def test_shifting_and_scaling_a_covariate_changes_no_other_estimate(name):
    moved = DATA.with_columns(x=2e6 + 1e3 * pl.col("x"), y=pl.col("y") + 1e6)
    fits = [getattr(og, name)(MODELS[name], data, absorb=["person", "firm"]) for data in (DATA, moved)]
    same(*(fit.coef().frame[1:] for fit in fits))


def test_models_whose_slopes_fixed_effects_would_bias_refuse_them():
    with pytest.raises(og.UnsupportedError, match="clogit"):
        og.logit("I(y > 0) ~ x", DATA, absorb="person")
    with pytest.raises(og.UnsupportedError, match="incidental"):
        og.glm("hours ~ x", DATA, family="gamma", absorb="person")
    with pytest.raises(og.DataError, match="fit town exactly"):
        og.regress("town ~ x", DATA, absorb="person")
    with pytest.raises(og.DataError, match="fit y exactly"):
        og.regress("y ~ x", DATA.with_row_index("id"), absorb="id")


@pytest.mark.parametrize("name", MODELS)
def test_the_effects_are_tested_as_their_dummies_would_be(name):
    pooled = getattr(og, name)(MODELS[name], DATA).update("- z")
    steps = zip(both(name, ["person"]), both(name, ["person", "year"]))
    absorbed, dummies = (og.compare(pooled, *models).tests.frame for models in steps)
    assert absorbed["df"].to_list() == [None, 40, 4]
    assert_frame_equal(absorbed, dummies, rel_tol=1e-6)
