"""The variance of a table model comes from its respondents."""

import numpy as np
import polars as pl
from pytest import approx

import ogive as og
from ogive.fitting.tables import lack_of_fit

UNIDIFF = "o*c + d*c + unidiff(o, d, c)"
DESIGN = {"weights": "wt", "strata": "stratum", "psu": "psu"}


def test_under_a_design_a_table_model_is_its_logit():
    """R's svyglm and regTermTest, on the logit of cholesterol."""
    data = og.example("nhanes").survey(weights="weight", strata="stratum", psu="psu")
    model = og.loglinear("[race sex][race cholesterol][sex cholesterol]", data)
    last = model.coef().frame.row(-1, named=True)
    assert (last["estimate"], last["std_error"]) == approx((0.23183815685, 0.07676094045))
    assert model.test("race:cholesterol").stats["statistic"] == approx(4.9554438424)
    against = og.compare(model, og.loglinear("[race sex cholesterol]", data)).tests.frame.row(1, named=True)
    for test in (model.stats, against):
        assert (test["statistic"], test["df"], test["df_denominator"]) == approx(
            (4.697836, 2.153968, 16), 1e-5
        )


def test_the_sandwich_is_the_derivative_in_each_clusters_weight(movers):
    frame = movers.with_columns(g=pl.col("psu") % 4)

    def estimates(group, step):
        weighted = frame.with_columns(w=pl.col("wt") * (1 + step * (pl.col("g") == group)))
        return og.loglinear(UNIDIFF, weighted, weights="w").coef().frame["estimate"].to_numpy()

    influence = np.array([(estimates(g, 1e-3) - estimates(g, -1e-3)) / 2e-3 for g in range(4)])
    model = og.loglinear(UNIDIFF, frame, weights="wt", cluster="g")
    assert model.coef().vcov == approx(influence.T @ influence * 4 / 3, abs=1e-6)


def test_replicates_agree_with_linearisation(movers):
    design, spec = og.Data(movers).survey(**DESIGN), "o*c + d*c + rc(o, d, layer=c)"
    taylor, jackknife = og.loglinear(spec, design), og.loglinear(spec, design.replicate("jkn"))
    for tool in ("layers", "scores", "coef"):
        one, other = (getattr(m, tool)().frame["std_error"].to_numpy() for m in (taylor, jackknife))
        assert one == approx(other, rel=0.05)
    assert taylor.stats["statistic"] == approx(jackknife.stats["statistic"], rel=0.01)


def test_copying_each_respondent_within_a_cluster_changes_no_test(movers):
    single = movers.with_row_index("id")
    once, thrice = (og.loglinear(UNIDIFF, frame, cluster="id") for frame in (single, pl.concat([single] * 3)))
    assert thrice.stats["deviance"] == approx(3 * once.stats["deviance"])
    assert thrice.stats["p_value"] == approx(once.stats["p_value"])
    one, other = (m.fitted().frame["adjusted_residual"].to_numpy() for m in (once, thrice))
    assert one == approx(other)


def test_a_curved_model_is_compared_as_its_own_term_is_tested(movers):
    design = og.Data(movers).survey(**DESIGN)
    model = og.loglinear(UNIDIFF, design)
    compared = og.compare(og.loglinear("[o c][d c][o d]", design), model).tests.frame.row(1, named=True)
    refitted = model.test("unidiff(o, d, c)", method="lr").stats
    assert (compared["statistic"], compared["df"]) == approx(
        (refitted["statistic"], refitted["df"]), rel=0.05
    )


def test_a_large_tables_design_effects_come_from_a_random_subspace(monkeypatch):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({name: random.integers(0, 7, 6000) for name in "abc"})
    frame = frame.with_columns(wt=random.gamma(2, size=6000), psu=pl.int_range(6000) % 150)
    exact = dict(og.loglinear("[a][b][c]", frame, weights="wt", cluster="psu").stats)
    monkeypatch.setattr(lack_of_fit, "_EXACT_ENTRIES", 343 * 100)
    sketched = og.loglinear("[a][b][c]", frame, weights="wt", cluster="psu").stats
    assert sketched["df"] == approx(exact["df"], rel=0.1)
    assert sketched["p_value"] == approx(exact["p_value"], abs=0.1)


def test_imputations_pool_by_rubins_rules(movers):
    gap = pl.int_range(pl.len()) % 9 == 0
    sets = [movers.with_columns(d=pl.when(gap).then(pl.col("d").shuffle(k)).otherwise("d")) for k in range(3)]
    each = [og.loglinear(UNIDIFF, frame).layers().frame[1:] for frame in sets]
    values, errors = (np.array([frame[name] for frame in each]) for name in ("estimate", "std_error"))
    model = og.loglinear(UNIDIFF, og.imputed(sets))
    pooled = model.layers().frame[1:]
    assert pooled["estimate"].to_numpy() == approx(values.mean(0))
    assert pooled["std_error"].to_numpy() ** 2 == approx((errors**2).mean(0) + 4 / 3 * values.var(0, ddof=1))
    assert model.fitted().frame["fitted"].sum() == approx(movers.height)


def test_scanned_files_give_the_same_table(movers, tmp_path):
    for k, part in enumerate(movers.iter_slices(1100)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    held, scanned = (
        og.loglinear(UNIDIFF, d.survey(**DESIGN)) for d in (og.Data(movers), og.scan(tmp_path / "*.parquet"))
    )
    assert scanned.coef().vcov == approx(held.coef().vcov, abs=1e-9)
    assert dict(scanned.stats) == approx(dict(held.stats))
