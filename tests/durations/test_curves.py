"""Kaplan-Meier, parametric models and person-periods. Figures are from R's survival 3.8 and survey."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

import ogive as og

BY_SEX = "Surv(entry, months, ended) ~ sex"


def test_greenwood_errors_and_log_log_intervals_are_survfits(spells, near):
    table = og.kaplan_meier(BY_SEX, spells, times=[5, 20])
    near(table, [0.6258902144, 0.2958605653, 0.5594554448, 0.2804792626])
    near(table, [0.0564102401, 0.0390026060, 0.0575452095, 0.0391427460], "std_error")
    near(table, [0.5050313049, 0.2218623392, 0.4396366457, 0.2067103449], "conf_low")
    assert table.frame["n_at_risk", "n_events"].rows() == [(88, 29), (74, 61), (78, 34), (63, 54)]
    whole = og.kaplan_meier(BY_SEX, spells).frame.filter(pl.col("time").is_in([5, 20]))
    near(table, whole["std_error"], "std_error")


def test_weighted_curves_have_survfits_clustered_errors(spells, near):
    expected = [0.0596759911, 0.0351713074, 0.0562902588, 0.0299434454]
    near(og.kaplan_meier(BY_SEX, spells, times=[5, 20], weights="wt", cluster="psu"), expected, "std_error")
    whole = og.kaplan_meier(BY_SEX, spells, weights="wt", cluster="psu").frame
    assert whole.filter(pl.col("time").is_in([5, 20]))["std_error"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("replicated", [False, True])
def test_with_no_censoring_the_curve_is_a_designs_proportion(design, replicated):
    data = design.replicate("jkn") if replicated else design
    row = og.kaplan_meier("Surv(spending) ~ 1", data).frame.row(300, named=True)
    share = data.with_columns(later=(og.col("spending") > row["time"] + 1e-9) * 1.0).mean("later").frame
    assert (row["estimate"], row["std_error"]) == pytest.approx(share["estimate", "std_error"].row(0))


def test_medians_and_their_intervals_are_survfits(spells):
    summary = og.kaplan_meier("Surv(months, ended) ~ sex", spells).summary.frame
    assert summary["median", "conf_low", "conf_high"].rows() == [(23, 18, 28), (19, 15, 24)]


def test_the_log_rank_test_is_survdiffs_and_svylogranks(spells, design):
    within = og.kaplan_meier("Surv(months, ended) ~ educ", spells, strata="sex")
    assert (within.stats["statistic"], within.stats["df"]) == pytest.approx((1.11391434, 2))
    # Ours is the adjusted F of survey's chi-squared, on 16 degrees of freedom.
    surveyed = og.kaplan_meier("Surv(spending, ended) ~ educ", design)
    assert surveyed.stats["statistic"] == pytest.approx(95.6758674 / 2 * 15 / 16)


def test_with_no_censoring_wilcoxons_test_is_close_to_the_rank_sum_test(spells):
    groups = [part["spending"] for part in spells.partition_by("sex")]
    found = og.kaplan_meier("Surv(spending) ~ sex", spells, test="wilcoxon").stats["statistic"]
    assert found == pytest.approx(stats.kruskal(*groups).statistic, rel=0.05)


def test_a_frequency_is_a_repeated_row_in_curves_and_tests(spells, near):
    counted = spells.with_columns(copies=1 + pl.int_range(pl.len()) % 3)
    repeated = og.kaplan_meier(BY_SEX, counted[np.repeat(np.arange(400), counted["copies"])])
    table = og.kaplan_meier(BY_SEX, counted, freq="copies")
    near(table, repeated.frame["std_error"], "std_error")
    assert table.stats == pytest.approx(repeated.stats)


def test_imputed_curves_are_pooled_by_rubins_rules(spells):
    sets = [spells.with_columns(pl.col("sex").shuffle(seed)) for seed in range(3)]
    each = np.array([og.kaplan_meier(BY_SEX, s, times=9).frame["estimate", "std_error"].row(0) for s in sets])
    pooled = og.kaplan_meier(BY_SEX, og.imputed(sets), times=9).frame["estimate", "std_error"].row(0)
    variance = np.mean(each[:, 1] ** 2) + 4 / 3 * np.var(each[:, 0], ddof=1)
    assert pooled == pytest.approx((each[:, 0].mean(), variance**0.5))


def test_a_curve_is_unknown_beyond_the_last_censored_spell():
    frame = pl.DataFrame({"t": [1, 2, 3, 4], "died": [1, 0, 1, 0]})
    table = og.kaplan_meier("Surv(t, died) ~ 1", frame, times=[0, 1, 4, 5])
    assert table.frame["estimate"].to_list() == pytest.approx([1, 0.75, 0.375, None])
    assert list(og.kaplan_meier("Surv(t, died) ~ 1", frame).plot().lines[0].get_ydata()) == pytest.approx(
        [1, 0.75, 0.75, 0.375, 0.375]
    )


def test_a_weibull_median_is_survregs(spells):
    model = og.survreg("Surv(months, ended) ~ educ + income", spells)
    assert model.predict().frame["estimate", "std_error"].row(0) == pytest.approx((16.6709582, 2.151221564))
    assert model.stats["concordance"] == pytest.approx(0.557941904)


def test_an_exponential_model_is_a_poisson_model_of_events_over_exposure(spells, near):
    rates = og.poisson(
        "ended ~ educ + income", spells.with_columns(t=pl.col("months") - pl.col("entry")), exposure="t"
    )
    times = og.survreg("Surv(entry, months, ended) ~ educ + income", spells, dist="exponential")
    near(times.coef(), -rates.coef().frame["estimate"])
    near(times.coef(), rates.coef().frame["std_error"], "std_error")


@pytest.mark.parametrize("dist", ["exponential", "weibull", "lognormal", "loglogistic", "gompertz"])
def test_a_distributions_median_mean_and_hazard_follow_from_its_survival(spells, dist):
    model, row = og.survreg("Surv(spending, ended) ~ income", spells, dist=dist), spells.head(1)

    def value(**options):
        return model.predict(row, **options).frame["estimate"].to_numpy()

    assert value(time=value()[0]) == pytest.approx(0.5)
    slope = np.diff(np.log(value(time=[1 - 1e-5, 1 + 1e-5]))) / 2e-5
    assert value(time=1, predict="hazard") == pytest.approx(-slope)
    if dist != "gompertz":
        logs = np.linspace(-14, 14, 150)
        area = integrate.trapezoid(value(time=np.exp(logs)) * np.exp(logs), logs)
        assert value(predict="mean") == pytest.approx(area, rel=1e-4)


def test_the_unit_of_time_only_rescales_gompertzs_gamma(spells):
    def fitted(unit):
        frame = spells.with_columns(pl.col("months") * unit)
        model = og.survreg("Surv(months, ended) ~ income", frame, dist="gompertz")
        return [*model.coef().frame["estimate"][1:] * np.array([1, unit]), model.stats["loglik"]]

    assert fitted(2.6e6) == pytest.approx(fitted(1))


def test_a_saturated_model_of_person_periods_is_the_product_limit(spells):
    short = og.Data(spells.with_columns(months=pl.col("months") % 4 + 1))
    model = og.logit("ended ~ C(period)", short.person_period(time="months", event="ended"))
    curve = og.kaplan_meier("Surv(months, ended) ~ 1", short).frame["estimate"].to_numpy()
    assert np.cumprod(1 - model.margins("period").frame["estimate"].to_numpy()) == pytest.approx(curve)


def test_person_periods_keep_the_event_for_the_last_period():
    data = og.Data(pl.DataFrame({"t": [2, None, 3, 3], "from": [0, 0, 1, 2], "end": [2, 1, None, 0]}))
    long = data.person_period(time="t", event="end", start="from", censored=0).frame
    assert long["period", "end"].rows() == [(1, 0), (2, 2), (2, 0), (3, None), (3, 0)]
    with pytest.raises(og.DataError, match=r"end must be 0 or 1.*censored="):
        data.person_period(time="t", event="end")
    with pytest.raises(og.DataError, match="t must count whole periods"):
        data.with_columns(t=og.col("t") / 2).person_period(time="t", event="end")


def test_person_periods_are_not_the_units_of_a_design(spells):
    with pytest.raises(og.DesignError, match="psu="):
        og.Data(spells).survey(weights="wt").person_period(time="months", event="ended")
