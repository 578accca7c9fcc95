"""Ordered and nominal outcomes. Figures are from R: ordinal's clm, nnet's multinom and survey's svyglm."""

import numpy as np
import polars as pl
import pytest
from every_model import survey
from numpy.testing import assert_allclose
from pytest import approx

import ogive as og

POVERTY = "poverty ~ religion + degree + country + age + gender"
SPLITS = ("Centre", ("Left", "Right"))


def with_rare(column, value):
    """The survey with a small category of `group`, in which a column has other values."""
    rare = pl.int_range(pl.len()) < 15
    group = pl.when(rare).then(pl.lit("Rare")).otherwise("educ")
    return survey().with_columns(pl.when(rare).then(value).otherwise(column).alias(column), group=group)


def test_ordered_models_are_clms(coefficient):
    data = og.example("wvs")
    logit, probit = og.ologit(POVERTY, data), og.oprobit(POVERTY, data)
    assert coefficient(logit, "religion[Yes]") == approx((0.179733415, 0.0773460474))
    assert logit.stats["loglik"] == approx(-5201.2961786)
    assert coefficient(probit, "religion[Yes]") == approx((0.113537934, 0.0459339541))


def test_a_nonparallel_term_has_a_whole_coefficient_at_each_cut(coefficient):
    m = og.ologit(POVERTY, og.example("wvs"), nonparallel=["country"])
    assert coefficient(m, "country[USA]", "About right|Too much")[0] == approx(0.872748293)
    # R's cut is for women, and here men are the reference.
    assert coefficient(m, "cut[About right|Too much]")[0] == approx(2.360861201 - 0.173844281)
    assert m.margins("country").frame["estimate"][-1] == approx(0.318854551)


def test_the_parallel_model_nests_in_the_nonparallel_one_even_within_an_interaction(coefficient):
    models = [og.ologit("rating ~ sex * income", survey(), nonparallel=free) for free in (None, "sex")]
    assert coefficient(models[1], "sex[Male]:income")[0] == approx(0.0464488875, rel=1e-5)
    assert og.compare(*models).tests.frame.select("statistic", "df").row(1) == approx(
        (0.0395127673, 2), rel=1e-5
    )


def test_nonparallel_models_with_different_free_terms_do_not_nest():
    models = [og.ologit("rating ~ sex + educ", survey(), nonparallel=free) for free in ("sex", "educ")]
    assert og.compare(*models).tests.frame["statistic"][1] is None


def test_a_free_factor_alone_reproduces_each_groups_cumulative_log_odds():
    m = og.ologit("rating ~ sex", survey(), nonparallel=True)
    above = [
        survey().group_by("sex").agg((pl.col("rating") > j).mean()).sort("sex")["rating"] for j in range(3)
    ]
    expected = np.diff(np.log(np.divide(above, 1 - np.array(above)))).ravel()
    assert_allclose(m.effects(scale="link").frame["estimate"], expected, atol=1e-9)


def test_crossing_cuts_are_pooled_so_that_no_probability_is_negative():
    random = np.random.default_rng(2)
    x = random.normal(size=400)
    y = np.digitize(random.logistic(size=400) * np.exp(0.8 * x), [-0.7, 0.7])
    m = og.ologit("y ~ x", pl.DataFrame({"x": x, "y": np.where(x > 1, 2 * (y > 0), y)}), nonparallel=True)
    *slopes, low, high = m.coef().frame["estimate"]
    cuts = np.array([low, high]) - np.outer(x, slopes)
    crossed = cuts[:, 0] > cuts[:, 1]
    cuts[crossed] = cuts[crossed].mean(axis=1, keepdims=True)

    chances = np.diff(1 / (1 + np.exp(-cuts)), prepend=0, append=1)
    assert m.predict().frame["estimate"].to_numpy() == approx(chances.ravel())
    assert crossed.any() and f"{crossed.sum()} respondents" in m.coef().notes[0]
    far = m.margins(at={"x": [-9, 9]}).frame["estimate"]
    assert far.min() == 0 and far.sum() == approx(2)
    slope, step = (m.effects("x", change=by).frame["estimate"].to_numpy() for by in (None, 1e-6))
    assert slope == approx(step * 1e6, rel=1e-4)


def test_a_scale_equation_is_clms(coefficient):
    m = og.oprobit("rating ~ sex + income", survey(), scale="~ age")
    assert coefficient(m, "income") == approx((0.367471702, 0.0529071226), rel=1e-5)
    assert coefficient(m, "age", "scale") == approx((0.00393687972, 0.00230231029), rel=1e-5)


def spread_by_age(shift, **options):
    data = survey().with_columns(t=pl.col("age") - pl.col("age").mean() + shift)
    return og.ologit("rating ~ income", data, **{"scale": "~ sex + t", **options})


@pytest.mark.parametrize("shift", [300, 2000])
@pytest.mark.parametrize("options", [{}, {"vce": "bootstrap", "reps": 10}], ids=["model", "bootstrap"])
def test_the_origin_of_a_scale_term_changes_no_effect(options, shift):
    effects = [spread_by_age(by, **options).effects().frame["estimate", "std_error"] for by in (0, shift)]
    assert_allclose(*effects, rtol=1e-5)


def test_a_scale_term_far_from_zero_is_centred_and_keeps_its_tests(coefficient):
    far, smaller = spread_by_age(2000), spread_by_age(0, scale="~ sex")
    centred = spread_by_age(0, scale="~ center(I(sex == 'Male')) + t")
    assert coefficient(far, "income") == approx(coefficient(centred, "income"))
    assert "centred" in far.coef().notes[0]
    change = 2 * (far.stats["loglik"] - smaller.stats["loglik"])
    assert og.compare(smaller, far).tests.frame["statistic", "df"].row(1) == approx((change, 1))


def test_with_two_categories_every_model_is_the_logit(coefficient):
    expected = coefficient(og.logit("voted ~ income + age", survey()), "income")
    for fit in (og.ologit, og.mlogit):
        assert coefficient(fit("voted ~ income + age", survey()), "income") == approx(expected)


def test_a_constant_offset_moves_only_the_cuts():
    plain = og.ologit("rating ~ income", survey())
    moved = og.ologit("rating ~ income", survey().with_columns(o=500.0), offset="o")
    assert_allclose(
        moved.coef().frame["estimate"] - plain.coef().frame["estimate"], [0, 500, 500, 500], atol=1e-7
    )


def test_brants_test_is_that_of_his_covariance():
    stats = og.ologit(POVERTY, og.example("wvs")).brant().stats
    assert (stats["statistic"], stats["df"]) == approx((261.261267872, 7))


def test_under_a_design_brants_test_is_the_wald_test_of_stacked_logits():
    design = og.Data(survey()).survey(weights="wt", strata="stratum", psu="psu")
    frame = og.ologit("rating ~ sex + income", design).brant().frame
    # svyglm's chi-squared, as the adjusted F on 50 degrees of freedom.
    assert frame["statistic"][0] == approx(2.6919231 * 47 / (50 * 4), rel=1e-5)
    assert frame["statistic"][2] == approx(1.55166491 * 49 / (50 * 2), rel=1e-5)


def test_brants_test_counts_a_frequency_as_repeated_rows():
    cells = survey().group_by("rating", "sex", "educ").len()
    counted, whole = (
        og.oprobit("rating ~ sex + educ", cells, freq="len"),
        og.oprobit("rating ~ sex + educ", survey()),
    )
    assert counted.brant().stats["statistic"] == approx(whole.brant().stats["statistic"])


def test_brants_test_leaves_out_an_empty_cell_and_the_free_terms():
    data = with_rare("rating", pl.col("voted") * 2)
    frame = og.ologit("rating ~ group + age + sex", data, nonparallel="sex").brant().frame
    assert frame["term", "df"].rows() == [("All terms", 6), ("group", 4), ("age", 2)]


def test_mlogit_is_multinom_whatever_the_base(coefficient):
    first, other = (
        og.mlogit("vote ~ age + europe", og.example("beps"), base=base) for base in (None, "Labour")
    )
    assert coefficient(first, "europe", "Labour") == approx((-0.301851309, 0.0220402107), rel=1e-5)
    assert coefficient(other, "europe", "Conservative") == approx((0.301851309, 0.0220402107), rel=1e-5)
    assert_allclose(
        *(m.effects().frame["estimate", "std_error"].to_numpy() for m in (first, other)), rtol=1e-7
    )


def test_a_fork_is_the_logit_of_those_who_reach_it(coefficient):
    tree = og.nested_logit("party ~ income + educ", survey(), splits=SPLITS)
    fork = og.logit("party ~ income + educ", survey().filter(pl.col("party") != "Centre"))
    assert coefficient(tree, "income", "Left|Right") == approx(coefficient(fork, "income"))


@pytest.mark.parametrize(
    ("fit", "formula", "options", "change", "words"),
    [
        (og.mlogit, "party ~ group", {}, pl.col("party").replace("Centre", "Left"), "party = 'Centre'"),
        (
            og.nested_logit,
            "party ~ group",
            {"splits": SPLITS},
            pl.col("party").replace("Right", "Left"),
            "'Right'",
        ),
        (og.ologit, "rating ~ group", {}, pl.lit(3), "rating = '3'"),
        (og.ologit, "rating ~ group", {"nonparallel": True}, pl.col("voted") * 3, "never '1'"),
        (og.ologit, "rating ~ group", {"scale": "~ group"}, pl.col("voted") * 3, "spread is infinite"),
    ],
)
def test_an_outcome_that_a_category_lacks_has_no_finite_estimate(fit, formula, options, change, words):
    with pytest.raises(og.SeparationError, match=words) as raised:
        fit(formula, with_rare(formula.split()[0], change), **options)
    assert "group[Rare]" in str(raised.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: og.ologit("party ~ age", d), r"data.order\('party'"),
        (lambda d: og.ologit("score ~ age", d), "at most 101 categories"),
        (lambda d: og.mlogit("log(age) ~ sex", d), "not a column"),
        (lambda d: og.ologit("rating ~ age", d, nonparallel=["agee"]), "Did you mean 'age'"),
        (lambda d: og.ologit("rating ~ age", d, scale="rating ~ sex"), "right-hand side"),
        (lambda d: og.mlogit("party ~ age", d, base="Green"), "no category 'Green'"),
        (lambda d: og.nested_logit("party ~ age", d, splits=("Left", "Right")), "omits or repeats 'Centre'"),
        (lambda d: og.nested_logit("party ~ age", d, splits=("Left", "Right", "Centre")), "in two"),
        (lambda d: og.mlogit("party ~ age", d).brant(), "ologit or oprobit"),
        (lambda d: og.ologit("voted ~ age", d).brant(), "one cut"),
        (
            lambda d: og.ologit("rating ~ age + educ + income", d, nonparallel="age").khb("educ", "income"),
            "True",
        ),
    ],
)
def test_what_has_no_meaning_is_refused_with_a_way_out(call, words):
    with pytest.raises(og.OgiveError, match=words):
        call(survey())


def test_a_smooth_in_an_ordered_model_is_near_mgcvs(coefficient):
    m = og.ologit("poverty ~ s(age) + country", og.example("wvs"))
    # The two have different spline bases.
    assert m.smooths().frame["edf"].item() == approx(4.10, abs=0.1)
    assert coefficient(m, "country[USA]")[0] == approx(0.6415, abs=1e-3)
