import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.linalg import hadamard

import ogive as og

c = og.col
AGES = {"Under 20": 8e7, "20 to 39": 8e7, "40 to 59": 8.5e7, "60 or more": 5.5e7}
SEXES = {"Male": 1.45e8, "Female": 1.55e8}


def halves(pupils, fay=0.0):
    """Balanced half-samples made by hand."""
    signs = hadamard(8)[:, 1:5][:, pupils["area"]] * (1 - 2 * pupils["school"].to_numpy())
    return pupils.with_columns(w=2.0, **{f"w{r}": 2 * (1 + (1 - fay) * row) for r, row in enumerate(signs)})


@pytest.mark.parametrize("fpc", [None, "schools"])
@pytest.mark.parametrize(("method", "options"), [("jkn", {}), ("brr", {}), ("fay", {"fay": 0.3})])
def test_replicates_give_a_total_its_linearised_variance(pupils, method, options, fpc):
    design = og.Data(pupils).survey("school_weight", "area", "school", fpc)
    replicated = design.replicate(method, **options)
    assert replicated.total("score", by="girl").vcov == approx(design.total("score", by="girl").vcov)


@pytest.mark.parametrize(("method", "tolerance"), [("jkn", 1e-9), ("bootstrap", 0.04)])
def test_replicates_carry_the_second_stage(pupils, figures, method, tolerance):
    data = og.Data(pupils).with_columns(schools=2.5, y=c("score") - c("score").mean().over("area", "school"))
    design = data.survey(strata="area", psu=["school", "pupil"], fpc=["schools", "roll"])
    # All of y's variance is within schools. 4,000 draws fix an error to about 1%.
    error = figures(design.replicate(method, reps=4000).total("y"))[1]
    assert error == approx(figures(design.total("y"))[1], rel=tolerance)


def test_rows_are_jackknifed_alike_before_and_after_a_filter(pupils, figures):
    design = og.Data(pupils).survey("pupil_weight", "area")
    wanted = figures(design.filter(c("girl")).total("score"))
    assert figures(design.replicate("jkn").filter(c("girl")).total("score")) == approx(wanted)
    assert figures(design.filter(c("girl")).replicate("jkn").total("score")) == approx(wanted)


def test_the_jackknife_of_a_ratio_is_r_s(nhanes, figures):
    ratio = nhanes.replicate("jkn").ratio("high", "years")
    assert figures(ratio) == approx([0.00276814704589, 0.00014265132187], rel=1e-8)


def test_a_bootstrap_repeats_unless_its_seed_changes(nhanes, figures):
    first, again, other = (
        figures(nhanes.replicate("bootstrap", reps=30, seed=s).mean("years")) for s in (1, 1, 2)
    )
    assert first[1] == again[1] != other[1]


@pytest.mark.parametrize(
    ("options", "fay"),
    [({"method": "brr"}, 0), ({"method": "fay", "fay": 0.3}, 0.3), ({"method": "sdr"}, 0.5),
     ({"method": "bootstrap"}, 0), ({"method": "jkn", "rscales": [1 / 8] * 8}, 0)],
)  # fmt: skip
def test_supplied_half_samples_give_a_total_its_linearised_variance(pupils, figures, options, fay):
    data = og.Data(halves(pupils, fay))
    supplied = data.survey("w", replicates="^w", **options).rename({"w3": "third"})
    assert figures(supplied.total("score")) == approx(
        figures(data.survey("w", "area", "school").total("score"))
    )


def test_replicate_factors_are_not_taken_for_weights(pupils, figures):
    whole = og.Data(halves(pupils))
    factors = whole.with_columns(c(r"^w\d$") / 2)
    with pytest.raises(og.DesignError, match="multipliers=True"):
        factors.survey("w", replicates="^w", method="brr")
    found = factors.survey("w", replicates="^w", method="brr", multipliers=True).total("score")
    assert figures(found) == approx(figures(whole.survey("w", replicates="^w", method="brr").total("score")))


def test_post_stratified_domain_totals_are_r_s(nhanes, ces, figures):
    black = c("race") == 3
    post = nhanes.poststratify("age", AGES)
    assert figures(post.filter(black).total("high")) == approx([2304760.07624, 395226.65706], rel=1e-9)
    for jackknife in (post.filter(black).replicate("jkn"), nhanes.replicate("jkn").poststratify("age", AGES)):
        assert figures(jackknife.filter(black).total("high")) == approx([2304760.0762, 395293.9723], rel=1e-9)
    rural = ces.poststratify("gender", {1: 13e6, 2: 12e6}).filter(c("urban") == 1)
    assert figures(rural.total("ban")) == approx([1237277.66592, 129900.39901], rel=1e-9)


def test_raking_is_r_s_calibration(nhanes, figures):
    raked = nhanes.rake({"age": AGES, "sex": SEXES})
    assert figures(raked.mean("high")) == approx([0.1056732165976, 0.0052497551559], rel=1e-8)


@pytest.mark.parametrize("replicated", [False, True])
def test_a_calibrated_total_is_met_without_error(nhanes, figures, replicated):
    women = nhanes.with_columns(one=1).filter(c("sex") == 2)
    design = women.replicate("bootstrap", reps=20) if replicated else women
    raked = design.rake({"age": AGES, "race": dict.fromkeys([1, 2, 3, 4], 7.5e7)}).rename({"age": "band"})
    totals = raked.total("one", by="band")
    assert figures(totals, "estimate") == approx(list(AGES.values()))
    assert figures(totals, "std_error").max() < 1


def test_a_model_is_calibrated_as_a_mean_is(nhanes, figures):
    for design in (nhanes, nhanes.replicate("jkn")):
        older = design.rake({"age": AGES, "sex": SEXES}).filter(c("age") > 2)
        assert figures(og.regress("high ~ 1", older).coef()) == approx(figures(older.mean("high")))


def test_crossed_post_strata_are_one_column_of_cells(nhanes, figures):
    totals = {(age, sex): 1e7 * age + 1e6 * sex for age in range(1, 5) for sex in (1, 2)}
    cells = nhanes.with_columns(cell=10 * c("age") + c("sex"))
    one = cells.poststratify("cell", {10 * age + sex: total for (age, sex), total in totals.items()})
    assert figures(nhanes.poststratify(["age", "sex"], totals).mean("high")) == approx(
        figures(one.mean("high"))
    )


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda s: s.poststratify("sex", {"Male": 5}), "lack Female"),
        (lambda s: s.poststratify("sex", {**SEXES, "Other": 1}), "no row of sex"),
        (lambda s: s.poststratify("sex", {**SEXES, 1: 1}), "Male of sex has two totals"),
        (lambda s: s.poststratify("cholesterol", {"No": 1, "Yes": 1}), "cholesterol is missing"),
        (lambda s: s.rake({"age": AGES, "sex": {"Male": 0.5, "Female": 0.5}}), "one population"),
        (lambda s: s.poststratify("sex", SEXES).poststratify("age", AGES), "rake"),
        (lambda s: s.poststratify("sex", SEXES).drop("sex"), "part of the survey design"),
        (lambda s: s.with_columns(b=c("sex")).rake({"sex": SEXES, "b": {1: 1e8, 2: 2e8}}), "cannot be raked"),
        (lambda s: s.replicate("jk1"), "ignore the strata"),
        (lambda s: s.replicate("brr"), "not so in stratum 86"),
        (lambda s: s.replicate("fay"), "fay=0.5"),
    ],
)
def test_a_derived_design_that_cannot_hold_is_refused(nhanes, step, words):
    with pytest.raises(og.OgiveError, match=words):
        step(nhanes)


def test_a_gap_in_a_replicate_weight_is_refused(pupils):
    frame = halves(pupils).with_columns(w2=pl.when(c("w2") > 0).then("w2"))
    with pytest.raises(og.DesignError, match="w2 is missing"):
        og.Data(frame).survey("w", replicates="^w", method="brr")


def test_appended_sources_keep_their_replicates(pupils, figures):
    wave = og.Data(halves(pupils)).survey("w", replicates="^w", method="brr")
    assert figures(og.append({1: wave, 2: wave}).total("score")) == approx(
        np.multiply(2, figures(wave.total("score")))
    )


def test_a_supplied_jackknife_has_psus_less_strata_for_its_degrees_of_freedom(pupils, figures):
    kept = {
        f"w{area}{school}": pl.when(c("area") == area).then(4.0 * (c("school") != school)).otherwise(2.0)
        for area in range(4)
        for school in range(2)
    }
    data = og.Data(pupils.with_columns(w=2.0, **kept))
    supplied = data.survey("w", replicates="^w", method="jkn", rscales=[0.5] * 8).total("score")
    assert figures(supplied, "conf_low") == approx(
        figures(data.survey("w", "area", "school").total("score"), "conf_low")
    )
