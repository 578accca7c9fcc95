"""Expected figures are those of lme4 2.0 with lmerTest, unless a theorem gives them."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import ogive as og


def values(table, column="estimate"):
    return table.frame[column].to_numpy()


def test_correlated_slopes_match_lme4(classic):
    model = og.regress("Reaction ~ Days + (Days | Subject)", classic("sleepstudy"))
    assert model.stats["loglik"] == approx(-871.814136, abs=1e-6)
    assert values(model.coef(), "std_error") == approx([6.8245558, 1.5457889], rel=1e-5)
    assert values(model.variance_components()) == approx(
        [24.740448, 5.922133, 0.0655513, 25.591816], rel=1e-4
    )
    first = model.random_effects().frame.filter(level="308")
    assert first["estimate"].to_numpy() == approx([2.2585655, 9.1989719], rel=1e-4)
    assert first["std_error"].to_numpy() == approx([12.070837, 2.304837], rel=1e-4)
    assert values(model.residuals())[:2] == approx([-4.1036703, -14.6252282], rel=1e-4)


def test_satterthwaites_df_match_lmertest_in_unbalanced_groups(classic):
    name = pl.col("rownames")
    model = og.regress(
        "Reaction ~ Days + (1 | Subject)",
        classic("sleepstudy").filter(name % 7 != 0, ~name.is_between(12, 19)),
    )
    table = model.coef()
    assert table.inferred.df == approx([24.865485, 128.213925], rel=1e-4)
    assert values(table, "p_value")[1] == approx(2 * stats.t.sf(10.723133 / 0.92777612, 128.213925), rel=1e-2)


def test_precisions_divide_the_residual_variance(classic):
    frame = classic("sleepstudy").with_columns(p=pl.col("Days") + 1)
    model = og.regress("Reaction ~ Days + (1 | Subject)", frame, precision="p")
    assert model.stats["loglik"] == approx(-912.6256467, abs=1e-6)
    assert values(model.coef(), "std_error") == approx([12.11888744, 0.93816213], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "formula", "loglik", "sds", "df"),
    [
        (
            "Penicillin",
            "diameter ~ (1 | plate) + (1 | sample)",
            -165.4302945,
            [1.931558, 0.846704, 0.549923],
            5.48709,
        ),
        ("Pastes", "strength ~ (1 | batch/cask)", -123.4953729, [1.287365, 2.904078, 0.823408], 9),
        ("Pastes", "strength ~ (1 | sample) + (1 | batch)", -123.4953729, [1.287365, 2.904078, 0.823408], 9),
    ],
)
def test_crossed_and_nested_groups_match_lme4(classic, name, formula, loglik, sds, df):
    model = og.regress(formula, classic(name))
    assert model.stats["loglik"] == approx(loglik, abs=1e-6)
    assert values(model.variance_components()) == approx(sds, rel=1e-5)
    assert model.coef().inferred.df == approx([df], rel=1e-3)


def test_crossed_slopes_have_the_multivariate_normal_likelihood(pupils):
    model = og.regress("score ~ x + (1 + x | school) + (1 | school:pupil) + (1 | item)", pupils, reml=False)
    v = {(row[0], row[1]): row[2] for row in model.variance_components().frame.iter_rows()}
    same = {name: np.equal.outer(*[pupils[name].to_numpy()] * 2) for name in ("school", "person", "item")}
    X = np.c_[np.ones(pupils.height), pupils["x"]]
    Z, r = X * [v["school", "sd(Intercept)"], v["school", "sd(x)"]], v["school", "cor(Intercept,x)"]
    V = same["school"] * (Z @ [[1, r], [r, 1]] @ Z.T) + v["Residual", "sd"] ** 2 * np.eye(len(X))
    V += (
        same["person"] * v["school:pupil", "sd(Intercept)"] ** 2
        + same["item"] * v["item", "sd(Intercept)"] ** 2
    )
    assert model.stats["loglik"] == approx(
        stats.multivariate_normal(X @ values(model.coef()), V).logpdf(pupils["score"])
    )
    assert model.coef().vcov == approx(np.linalg.inv(X.T @ np.linalg.solve(V, X)))


def test_an_inner_groups_correlation_includes_the_outer(classic):
    shares = np.cumsum(np.square([1.287365, 2.904078, 0.823408]))
    table = og.regress("strength ~ (1 | batch/cask)", classic("Pastes")).icc()
    assert table.frame["group"].to_list() == ["batch", "batch:cask"]
    assert values(table) == approx(shares[:2] / shares[2], rel=1e-5)


def test_a_variance_of_zero_is_a_result_and_gives_least_squares(classic):
    frame = classic("Dyestuff2")
    model, plain = og.regress("Yield ~ (1 | Batch)", frame), og.regress("Yield ~ 1", frame)
    assert model.variance_components().frame.row(0)[2:4] == (0, None)
    assert values(model.coef(), "std_error") == approx(values(plain.coef(), "std_error"))
    assert og.compare(plain, model).tests.frame["p_value"][1] == approx(1)


def test_the_test_of_a_variance_allows_for_the_boundary(classic):
    frame = classic("sleepstudy").filter(pl.col("Days") < 4)
    terms = ["", "+ (1 | Subject)", "+ (Days | Subject)"]
    tests = og.compare(*(og.regress(f"Reaction ~ Days {term}", frame) for term in terms)).tests
    _, one, two = values(tests, "statistic")
    mixtures = [stats.chi2.sf(one, 1) / 2, (stats.chi2.sf(two, 1) + stats.chi2.sf(two, 2)) / 2]
    assert values(tests, "p_value")[1:] == approx(mixtures, rel=1e-6, abs=0)


def test_restricted_likelihoods_are_compared_only_under_the_same_fixed_terms(pupils):
    formulas = ["score ~ (1 | school)", "score ~ x + (1 | school)", "score ~ x + (1 + x | school)"]
    restricted, full = ([og.regress(f, pupils, reml=reml) for f in formulas] for reml in (True, False))
    assert values(og.compare(*restricted[:2]).tests, "loglik") == approx(
        [m.stats["loglik"] for m in full[:2]]
    )
    assert values(og.compare(*restricted[1:]).tests, "loglik") == approx(
        [m.stats["loglik"] for m in restricted[1:]]
    )


def test_the_units_of_the_columns_do_not_matter(pupils):
    formula = "score ~ x + (1 + x | school)"
    plain = og.regress(formula, pupils).coef().frame.row(1, named=True)
    scaled = pupils.with_columns(x=2000 + pl.col("x") / 100, score=1e9 + 1e6 * pl.col("score"))
    moved = og.regress(formula, scaled).coef().frame.row(1, named=True)
    assert (moved["estimate"] / 1e8, moved["p_value"]) == approx(
        (plain["estimate"], plain["p_value"]), rel=1e-4
    )


@pytest.mark.parametrize("fit", [og.regress, og.logit])
def test_blocks_of_rows_add_up_to_the_whole(pupils, fit, monkeypatch):
    def figures():
        model = fit("yes ~ x + (1 | school/pupil)", pupils, vce="robust")
        return np.r_[values(model.coef(), "std_error"), values(model.random_effects())]

    whole = figures()
    monkeypatch.setattr("ogive.sources.memory.BLOCK_ROWS", 100)
    assert figures() == approx(whole, rel=1e-4, abs=1e-7)


def test_a_caterpillar_plot_ranks_the_groups(classic):
    table = og.regress("Reaction ~ Days + (1 | Subject)", classic("sleepstudy")).random_effects()
    ax = table.plot()
    assert ax.lines[0].get_ydata() == approx(np.sort(values(table)))
    assert [label.get_text() for label in ax.get_xticklabels()] == table.frame.sort("estimate")[
        "level"
    ].to_list()


def test_sparsely_crossed_slopes_are_the_same_by_pairs_of_cells_as_by_the_whole_product(monkeypatch):
    random = np.random.default_rng(3)
    pupil, teacher, x = random.integers(0, 200, 600), random.integers(0, 120, 600), random.normal(size=600)
    shared = sum(
        (random.normal(size=200)[group] + random.normal(size=200)[group] * x) for group in (pupil, teacher)
    )
    data = {"pupil": pupil, "teacher": teacher, "x": x, "y": shared + random.normal(size=600)}
    formula = "y ~ x + (1 + x | pupil) + (1 + x | teacher)"
    by_pairs = og.regress(formula, data).variance_components().frame
    monkeypatch.setattr("ogive.fitting.mixed.precision._MOST_PAIRS", 0)
    whole = og.regress(formula, data).variance_components().frame
    assert by_pairs["estimate"].to_list() == pytest.approx(whole["estimate"].to_list(), rel=1e-6)
