"""Figures are from R's survival 3.8 and survey, unless a theorem gives them."""

import numpy as np
import polars as pl
import pytest

import ogive as og
from ogive.fitting.durations.ties import Ties

F = "Surv(entry, months, ended) ~ educ + income"
ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def model(spells):
    return og.cox(F, spells, strata="sex")


def test_efrons_rule_with_strata_and_late_entry_is_rs(model, near):
    near(model.coef(), [3.88744198e-03, -3.74226559e-03, 0.137599919])
    near(model.coef(), [0.148444817, 0.151619162, 0.0623648264], "std_error")
    found = [model.stats[name] for name in ("loglik_null", "loglik", "concordance")]
    assert found == pytest.approx([-1151.93487, -1149.32217, 0.541038727])


def test_weights_and_clusters_give_rs_sandwich(spells, near):
    model = og.cox(F, spells, strata="sex", weights="wt", cluster="psu")
    near(model.coef(), [0.1509365192, 0.1625577948, 0.0610824898], "std_error")
    assert model.stats["concordance"] == pytest.approx(0.5266210319)


def test_the_jackknife_of_a_design_is_surveys(design, near):
    model = og.cox("Surv(months, ended) ~ educ + income", design.replicate("jkn"))
    near(model.coef(), [0.2298316551, 0.1967375167, 0.0873102294], "std_error")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("km", [1.03564161, 1.26727837, 1.88986643]),
        ("identity", [0.482743355, 0.897861544, 1.486435825]),
        ("log", [0.915984116, 1.257084168, 1.837152840]),
        ("rank", [0.700056027, 1.214425483, 1.620188844]),
    ],
)
def test_the_test_of_proportional_hazards_is_cox_zph(model, time, expected):
    table = model.proportional_hazards(time=time)
    assert [*table.frame["statistic"], table.stats["statistic"]] == pytest.approx(expected)


def test_repeating_a_cluster_adds_no_evidence_against_proportional_hazards(spells):
    def statistic(frame):
        return og.cox(F, frame, ties="breslow", cluster="psu").proportional_hazards().stats["statistic"]

    assert statistic(pl.concat([spells] * 3)) == pytest.approx(statistic(spells))


def test_the_baseline_and_survival_curves_are_survfits(model, near):
    at_ten = model.baseline().frame.filter(time=10)
    assert at_ten["cumulative_hazard"].to_list() == pytest.approx([0.739067612, 0.738890509])
    new = pl.DataFrame({"educ": "Upper", "income": 1.0, "sex": ["Female", "Male"]})
    margins = model.margins("sex", at={"educ": "Upper", "income": 1}, time=[5, 20])
    for table in (margins, model.predict(new, time=[5, 20])):
        near(table, [0.6116517666, 0.2766801624, 0.5443151878, 0.2627058506])
        near(table, [0.0626236335, 0.0468795073, 0.0627572384, 0.0466186728], "std_error")


def test_an_adjusted_curves_linearised_error_is_that_of_small_changes_in_the_weights(spells, near):
    """A replicate for each PSU that barely raises its weight gives the derivative numerically."""
    step, names = 1e-4, [f"r{k}" for k in range(20)]
    moved = [pl.col("wt") * (1 + step * ((pl.col("psu") == k) - 1 / 20)) for k in range(20)]
    frame = og.Data(spells.with_columns(**dict(zip(names, moved))))
    numeric = frame.survey(weights="wt", replicates=names, method="jk1", scale=20 / 19 / step**2)
    linear, replicated = (
        og.cox(F, d, strata="sex") for d in (frame.survey(weights="wt", psu="psu"), numeric)
    )
    for tool in (lambda m: m.margins("educ", time=[5, 20]), lambda m: m.effects("income", time=9)):
        near(tool(linear), tool(replicated).frame["std_error"], "std_error", 1e-3)
    one = spells.head(2)
    near(linear.predict(one, time=9), replicated.predict(one, time=9).frame["std_error"], "std_error", 1e-3)


def test_residuals_are_rs(model):
    def first(table, column="estimate"):
        return table.frame[column][:3].to_list()

    assert first(model.residuals()) == pytest.approx([-0.051687926, 0.508159624, -0.811183107])
    assert first(model.residuals("deviance")) == pytest.approx([-0.0508233014, 0.6347305412, -1.2737214038])
    changes = first(model.influence(dfbeta=True), "dfbeta[income]")
    assert changes == pytest.approx([-0.000103398713, -0.003527441116, -0.000783730822])
    schoenfeld = model.residuals("schoenfeld").frame.filter(term="income")["estimate"]
    assert (schoenfeld.min(), schoenfeld.max()) == pytest.approx((-3.02388364, 2.64679077))


@pytest.mark.parametrize("fit", [og.cox, og.survreg])
def test_splitting_a_spell_changes_nothing(spells, fit, near):
    cut = (pl.col("entry") + pl.col("months")) / 2
    halves = pl.concat(
        [spells.with_columns(months=cut, ended=pl.col("ended") * 0), spells.with_columns(entry=cut)]
    )
    whole, split = fit(F, spells), fit(F, halves)
    near(split.coef(), whole.coef().frame["std_error"], "std_error")
    assert split.stats["loglik"] == pytest.approx(whole.stats["loglik"])


def test_a_frequency_is_a_repeated_row_even_in_efrons_rule(spells, near):
    counted = spells.with_columns(copies=1 + ROW % 30)
    repeated = counted[np.repeat(np.arange(counted.height), counted["copies"])]
    a, b = og.cox(F, counted, freq="copies", vce="robust"), og.cox(F, repeated, vce="robust")
    near(a.coef(), b.coef().frame["std_error"], "std_error")
    assert dict(a.stats) == pytest.approx(dict(b.stats))


def test_gausss_rule_sums_any_number_of_tied_events():
    counts = np.array([1, 2, 16, 17, 23, 100, 123_457])
    ties = Ties.of(counts.astype(float))
    expected = [np.mean(1 / (1 - np.arange(d) / d) ** 2) for d in counts]
    assert ties.mean(1 / (1 - ties.gone) ** 2) == pytest.approx(expected, rel=1e-9)


def test_times_that_differ_only_by_rounding_are_tied(spells, near):
    noisy = spells.with_columns(
        months=(pl.col("months") / 12 + 2000 + pl.col("age") / 7) - (2000 + pl.col("age") / 7)
    )
    formula = "Surv(months, ended) ~ income"
    near(og.cox(formula, noisy).coef(), og.cox(formula, spells).coef().frame["estimate"])


def test_a_stratum_for_each_pair_is_the_conditional_logit_of_who_fails_first(spells, near):
    pairs = spells.with_columns(pair=ROW // 2)
    pairs = pairs.with_columns(first=pl.col("spending") == pl.col("spending").min().over("pair"))
    expected = og.clogit("first ~ educ + income", pairs, group="pair").coef().frame
    near(og.cox("Surv(spending) ~ educ + income", pairs, strata="pair").coef(), expected["estimate"])


def test_many_distinct_times_recover_the_true_ratios():
    random, n = np.random.default_rng(1), 12_000
    x, group = random.normal(size=n), random.integers(0, 6, n)
    frame = pl.DataFrame({"x": x, "group": group, "t": random.exponential(np.exp(-x - 0.2 * group))})
    table = og.cox("Surv(t) ~ x + C(group)", frame).coef().frame
    assert np.all(
        np.abs(table["estimate"].to_numpy() - np.r_[1, 0.2 * np.arange(1, 6)])
        < 3 * table["std_error"].to_numpy()
    )


def test_what_never_varies_within_a_stratum_has_no_estimate(spells):
    table = og.cox("Surv(months, ended) ~ sex + age", spells, strata="sex").coef().frame
    assert table["estimate"].is_null().to_list() == [True, False]


@pytest.mark.parametrize("fit", [og.cox, og.survreg])
def test_a_category_with_no_event_is_separation(spells, fit):
    frame = spells.with_columns(ended=pl.col("ended") * (pl.col("educ") != "Upper"))
    with pytest.raises(og.SeparationError, match=r"educ\[Upper\]"):
        fit(F, frame)


def test_a_perfect_order_of_failures_is_separation(spells):
    with pytest.raises(og.SeparationError, match="speed"):
        og.cox("Surv(spending) ~ speed + age", spells.with_columns(speed=-pl.col("spending")))
    late = pl.when(ROW < 5)
    frame = spells.with_columns(
        late=ROW < 5,
        entry=late.then(30.1).otherwise("entry"),
        months=late.then(30.2 + ROW / 100).otherwise("months"),
    )
    with pytest.raises(og.SeparationError, match="late"):
        og.cox("Surv(entry, months, ended) ~ late + age", frame)


@pytest.mark.parametrize("fit", [og.cox, og.survreg, og.kaplan_meier])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ended": ROW % 3}, "ended must be 1.*event=2"),
        ({"ended": 0}, "ended marks no event"),
        (
            {"months": pl.when(ROW == 4).then(-9).otherwise("months")},
            r"months is a time.*set_missing\(\[-9\]",
        ),
        ({"entry": pl.col("months") + (ROW == 4)}, "months must be after entry"),
    ],
)
def test_an_impossible_spell_names_its_column(spells, fit, change, message):
    with pytest.raises(og.DataError, match=message):
        fit("Surv(entry, months, ended) ~ sex", spells.with_columns(**change))


def test_the_event_is_never_the_category_called_survived(spells, model, near):
    named = spells.with_columns(ended=pl.col("ended").replace_strict({1: "died", 0: "survived"}))
    near(og.cox(F, named, strata="sex").coef(), model.coef().frame["estimate"])
    causes = spells.with_columns(ended=pl.col("ended") * 2 + (1 - pl.col("ended")) * (ROW % 2))
    near(og.cox(F, causes, strata="sex", event=2).coef(), model.coef().frame["estimate"])


def test_a_cox_model_does_not_extrapolate(model):
    with pytest.raises(og.DataError, match="beyond the longest"):
        model.margins(time=10_000)
