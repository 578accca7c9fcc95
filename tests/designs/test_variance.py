import numpy as np
import polars as pl
import pytest
from pytest import approx

import ogive as og

c = og.col
DESIGN = {"weights": "weight", "strata": "stratum", "psu": "psu"}
STAGES = {"strata": "area", "psu": ["school", "pupil"]}


def test_stratified_cluster_estimates_are_r_s(nhanes, figures):
    mean = figures(nhanes.mean("years"), "estimate", "std_error", "deff")
    assert mean == approx([39.7329231813, 0.4264148903, 3.6962259673], rel=1e-8)
    assert figures(nhanes.ratio("high", "years")) == approx([0.00276814704589, 0.00014254450872], rel=1e-8)
    bounds = figures(nhanes.proportion("race"), "conf_low", "conf_high")[4:6]
    assert bounds == approx([0.10144591196, 0.13998865170], rel=1e-8)


def test_rows_as_units_with_a_finite_population_are_r_s(ces, figures):
    mean = figures(ces.mean("ban"), "estimate", "std_error", "deff")
    assert mean == approx([0.184978973249, 0.009851425113, 1.435728356852], rel=1e-8)


def test_an_fpc_alone_implies_the_weights(ces, figures):
    implied = ces.survey(strata="province", fpc="population")
    assert figures(implied.total("ban")) == approx([4401190.40819, 213381.33984], rel=1e-9)  # R


def test_psus_outside_a_subpopulation_count(nhanes, figures):
    few = nhanes.filter(c("race") == 4, c("age") == 4)
    assert figures(few.total("high")) == approx([344282.00342, 126878.93357], rel=1e-9)  # R


def test_a_domain_mean_is_a_filter_a_group_a_ratio_and_a_regression(nhanes, figures):
    black = nhanes.filter(c("race") == 3)
    marked = nhanes.with_columns(inside=(c("race") == 3) * 1.0, part=(c("race") == 3) * c("years"))
    wanted = figures(black.mean("years"), "estimate", "std_error", "deff")
    assert figures(nhanes.mean("years", by="race"), "estimate", "std_error", "deff")[6:9] == approx(wanted)
    assert figures(marked.ratio("part", "inside"), "estimate", "std_error", "deff") == approx(wanted)
    assert figures(og.regress("years ~ 1", black).coef()) == approx(wanted[:2])


@pytest.mark.parametrize(
    ("lonely", "error"), [("adjust", 706669483.78), ("average", 614194479.6), ("certainty", 593368239.95)]
)
def test_each_rule_for_a_lonely_psu_is_r_s_and_the_jackknife_follows_it(people, lonely, error):
    design = people.filter(~((c("stratum") == 77) & (c("psu") == 2))).survey(**DESIGN, lonely=lonely)
    for each in (design, design.replicate("jkn")):
        assert each.total("years").frame["std_error"][0] == approx(error, rel=1e-9)


def test_a_lonely_psu_is_refused_only_where_it_matters(people):
    design = people.filter(~((c("stratum") == 77) & (c("psu") == 2))).survey(**DESIGN)
    with pytest.raises(og.DesignError, match="stratum 77"):
        design.mean("years")
    assert design.filter(c("stratum") != 77).mean("years").frame["std_error"][0] > 0


def test_two_stages_add_as_in_cochran(pupils, figures):
    """Cochran (1977), equation 11.24."""
    y = pupils["score"].to_numpy().reshape(4, 2, 5)
    between = 4**2 * (1 - 2 / 4) * (8 * y.mean(axis=2)).var(axis=1, ddof=1).sum() / 2
    within = 4 / 2 * 8**2 * y.var(axis=2, ddof=1).sum() / 5
    data, weights = og.Data(pupils), ["school_weight", "pupil_weight"]
    both = data.survey(weights, **STAGES, fpc=["schools", "roll"])
    assert figures(both.total("score")) == approx([3.2 * y.sum(), np.sqrt(between + within * (1 - 5 / 8))])
    # With no fpc of its own, the second stage counts as drawn with replacement.
    first_only = data.survey(weights, **STAGES, fpc="schools")
    assert figures(first_only.total("score"))[1] == approx(np.sqrt(between + within))


def test_a_census_has_no_sampling_error(pupils):
    census = og.Data(pupils.with_columns(size=10)).survey(strata="area", fpc="size")
    assert census.mean("score").frame["std_error"][0] == 0


def test_a_group_within_one_psu_has_no_error_rather_than_zero(pupils):
    data = og.Data(pupils).with_columns(first=(c("area") == 0) & (c("school") == 0))
    design = data.survey("school_weight", "area", "school")
    for each in (design, design.replicate("jkn")):
        assert each.mean("score", by="first").frame["std_error"].is_null().to_list() == [False, True]
    assert design.total("score", by="first").frame["std_error"].min() > 0


def test_many_groups_in_many_blocks_give_what_each_gives_alone(figures):
    random, n = np.random.default_rng(1), 40_000
    psu = random.integers(0, 800, n)
    frame = pl.DataFrame({"psu": psu, "stratum": psu // 4, "job": random.integers(0, 320, n)})
    design = og.Data(frame.with_columns(y=random.normal(size=n), weight=random.uniform(1, 2, n))).survey(
        **DESIGN
    )
    alone = figures(design.filter(c("job") == 317).mean("y"))
    assert figures(design.mean("y", by="job"))[2 * 317 : 2 * 318] == approx(alone)


@pytest.mark.parametrize("strata", ["separate", "shared"])
def test_appended_strata_are_the_same_whether_declared_before_or_after(people, figures, strata):
    waves = {"men": people.filter(c("sex") == 1), "women": people.filter(c("sex") == 2)}
    before = og.append({name: wave.survey(**DESIGN) for name, wave in waves.items()}, strata=strata)
    after = og.append(waves, strata=strata).survey(**DESIGN)
    by_hand = people.survey("weight", ["sex", "stratum"] if strata == "separate" else "stratum", "psu")
    for pooled in (before, after):
        wanted = figures(by_hand.mean("years"), "std_error", "conf_low")
        assert figures(pooled.mean("years"), "std_error", "conf_low") == approx(wanted)
        assert ("has its own" if strata == "separate" else "shared by") in str(pooled.design)


def test_a_printed_design_gives_its_strata_psus_and_weights(nhanes):
    w = nhanes["weight"].to_numpy()
    lines = [" ".join(line.split()) for line in str(nhanes).splitlines()]
    assert {"Strata 15 (stratum)", "PSUs 31 (psu); 2 to 3 in a stratum", "Degrees of freedom 16"} <= set(
        lines
    )
    assert f"CV {w.std() / w.mean():.2f}" in str(nhanes)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"school": pl.when(c("pupil") > 0).then("school")}, STAGES, "school is missing in 8 rows"),
        ({"schools": 1.5}, {**STAGES, "fpc": "schools"}, "schools.* is 1.5 in area 0"),
        ({"schools": c("pupil") + 9}, {**STAGES, "fpc": "schools"}, "varies within area 0"),
        ({}, {"psu": "school", "fpc": ["schools", "roll"]}, "more stages in fpc"),
        ({}, {**STAGES, "weights": ["score", "pupil_weight"]}, "score varies within area 0 school 0"),
        ({"w": -9}, {"weights": "w"}, r"set_missing\(\[-9\]"),
        ({"w": 0}, {"weights": "w"}, "zero in every row"),
        ({"w": pl.lit("2")}, {"weights": "w"}, "not numbers"),
        ({}, {"strata": "aera"}, "Did you mean 'area'"),
        ({}, {"method": "brr"}, "replicates="),
    ],
)
def test_a_design_that_cannot_hold_is_refused(pupils, change, options, words):
    with pytest.raises(og.OgiveError, match=words):
        og.Data(pupils.with_columns(**change)).survey(**options)


def test_a_design_effect_does_not_depend_on_the_scale_of_the_weights(ces, figures):
    scaled = ces.with_columns(w=1.001 * c("weight") / c("weight").mean()).survey(
        "w", "province", fpc="population"
    )
    # The fpc implies a population 1.5 times the weights', and under 0.02% of either was sampled.
    assert figures(scaled.mean("ban"), "deff") == approx(figures(ces.mean("ban"), "deff"), rel=1e-4)
