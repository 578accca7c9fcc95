import numpy as np
import polars as pl
import pytest
from pytest import approx

import ogive as og

MODELS = [(og.regress, "score", {"reml": False}), (og.logit, "yes", {"points": 3})]


def figures(model, column="estimate"):
    return np.r_[model.coef().frame[column], model.variance_components().frame[column]]


def repeated(frame, times, group):
    """Each group so many times over, as groups of their own."""
    copies = frame.with_columns(copy=pl.int_ranges(pl.col(times))).explode("copy")
    return copies.with_columns(pl.col(group) * 10 + pl.col("copy"))


def staged(frame, weights=("w_school", "w_pupil", "w_row")):
    return og.Data(frame).survey(psu=["school", "pupil", "row"], weights=list(weights))


@pytest.mark.parametrize(("fit", "y", "options"), MODELS)
def test_a_groups_weight_repeats_the_group(pupils, fit, y, options):
    formula = f"{y} ~ x + (1 + x | school) + (1 | school:pupil)"
    expanded = repeated(repeated(pupils, "w_pupil", "pupil"), "w_school", "school")
    weighted = fit(formula, staged(pupils, ["w_school", "w_pupil", "one"]), **options)
    assert figures(weighted) == approx(figures(fit(formula, expanded, **options)), abs=2e-5)


@pytest.mark.parametrize(("fit", "y", "options"), [*MODELS, (og.regress, "score", {})])
def test_a_frequency_repeats_the_row_within_its_group(pupils, fit, y, options):
    frame, formula = pupils.with_columns(n=1 + pl.col("row") % 3), f"{y} ~ x + (1 | school)"
    counted, expanded = (
        fit(formula, frame, freq="n", **options),
        fit(formula, repeated(frame, "n", "row"), **options),
    )
    for column in ("estimate", "conf_low"):
        assert figures(counted, column) == approx(figures(expanded, column), rel=1e-5)


@pytest.mark.parametrize("scaling", ["size", "effective"])
def test_scaled_weights_act_as_frequencies_of_that_total(pupils, scaling):
    # In each pupil 1, 1, 1, 3 times a constant: already of effective size 3, so (1, 1, 1, 3) / 2 when scaled.
    frame = pupils.with_columns(n=pl.when(pl.col("row") % 4 == 0).then(3).otherwise(1))
    frame = frame.with_columns(w=pl.col("n") * pl.col("w_pupil"))
    model = og.regress("score ~ (1 | person)", frame, weights="w", weight_scaling=scaling)
    mean, sd, error = figures(model)
    w = frame["n"].to_numpy() * {"size": 4 / 6, "effective": 6 / 12}[scaling]
    person, y, size = frame["person"].to_numpy(), frame["score"].to_numpy(), w.sum() / 120
    means = np.bincount(person, w * y) / size
    # The analysis of variance of balanced groups.
    assert error**2 == approx(w @ (y - means[person]) ** 2 / (120 * (size - 1)), rel=1e-5)
    assert (mean, sd**2) == approx((means.mean(), means.var() - error**2 / size), rel=1e-5)


@pytest.mark.parametrize(("fit", "y", "options"), MODELS)
def test_linearisation_gives_the_effect_of_changing_each_psus_weight(pupils, fit, y, options):
    frame, formula = pupils.filter(pl.col("school") >= 10), f"{y} ~ x + (1 | school/pupil)"

    def changed(school, by):
        weight = pl.col("w_school") * pl.when(pl.col("school") == school).then(by).otherwise(1.0)
        return figures(fit(formula, staged(frame.with_columns(w_school=weight)), **options))

    moves = np.array([(changed(k, 1.01) - changed(k, 0.99)) / 0.02 for k in range(10, 20)])
    errors = figures(fit(formula, staged(frame), **options), "std_error")
    assert errors == approx(np.sqrt(np.sum(moves**2, axis=0) * 10 / 9), rel=2e-3)


@pytest.mark.parametrize(("fit", "y", "options"), MODELS)
def test_a_replicate_drops_whole_groups(pupils, fit, y, options):
    frame, formula = pupils.filter(pl.col("school") >= 10), f"{y} ~ x + (1 | school/pupil)"
    model = fit(formula, staged(frame).replicate("jk1"), **options)
    each = [
        fit(formula, staged(frame.filter(pl.col("school") != k)), **options).coef() for k in range(10, 20)
    ]
    moves = np.array([table.frame["estimate"] for table in each]) - figures(model)[:2]
    assert figures(model, "std_error")[:2] == approx(np.sqrt(0.9 * np.sum(moves**2, axis=0)), rel=1e-3)


def test_an_sd_of_zero_in_one_imputation_does_not_zero_the_rest(pupils):
    flat = pupils.with_columns(pl.col("score") - pl.col("score").mean().over("school"))
    alone = og.regress("score ~ (1 | school)", pupils).variance_components().frame["estimate"][0]
    pooled = og.regress("score ~ (1 | school)", og.imputed([pupils, flat])).variance_components()
    assert pooled.frame["estimate"][0] == approx(alone / 2)


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("score ~ (1 | row)", {}, og.DataError, "row has one row"),
        ("score ~ (1 | one)", {}, og.DataError, "one group"),
        ("w_school ~ x + (1 | school)", {}, og.DataError, "never varies"),
        ("I(2 * x + w_school) ~ x + (1 | school)", {}, og.DataError, "exactly"),
        ("score ~ C(school) + (1 | school)", {}, og.DataError, "already tell"),
        ("score ~ (1 + C(w_school) | school)", {}, og.DataError, "slope cannot vary"),
        ("score ~ (1 | person) + (1 | school:pupil)", {}, og.DataError, "same groups"),
        ("score ~ (1 + I(row > 2 * pair) | pair)", {}, og.FormulaError, "both sides"),
        ("score ~ (1 + odd | pair)", {}, og.DataError, "cannot tell"),
        ("score ~ (1 | school) + (x | school)", {}, og.FormulaError, "two random effects"),
        ("score ~ (1 | school)", {"weights": "w_row"}, og.DesignError, "weight_scaling"),
        ("score ~ (1 | school)", {"cluster": "item"}, og.DesignError, "more than one item"),
        ("score ~ (1 | school) + (1 | item)", {"vce": "robust"}, og.UnsupportedError, "crossed"),
        ("score ~ (1 | school)", {"points": 7}, og.DataError, "exact"),
        ("score ~ x", {"reml": False}, og.DataError, "random effects"),
    ],
)
def test_what_cannot_be_estimated_is_refused(pupils, formula, options, error, words):
    frame = pupils.with_columns(pair=pl.col("row") // 2, odd=pl.col("row") % 2)
    with pytest.raises(error, match=words):
        og.regress(formula, frame, **options)


def test_groups_must_not_cut_across_psus_whether_declared_or_behind_replicates(pupils):
    with pytest.raises(og.DesignError, match="item"):
        og.logit("yes ~ (1 | item)", staged(pupils))
    halves = pupils.with_columns((0.5 + pl.col("school") // 2**k % 2).alias(f"r{k}") for k in range(4))
    design = og.Data(halves).survey(weights="one", replicates=["r0", "r1", "r2", "r3"], method="fay", fay=0.5)
    with pytest.raises(og.DesignError, match="item cut across"):
        og.logit("yes ~ (1 | item)", design, weight_scaling="size")
