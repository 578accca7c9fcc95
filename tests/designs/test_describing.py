import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from scipy.stats.contingency import association

import ogive as og

c = og.col
TEST = ("statistic", "df", "df_denominator", "p_value")


@pytest.fixture(scope="module")
def gss():
    return og.example("gss")


def test_a_plain_difference_of_means_is_welch_s(gss, figures):
    gap = gss.mean("vocabulary", by="native").pairwise()
    wanted = [7.5154880097, 2.7776651915e-13, 0.67698521337, 1.1562861134]  # R
    assert figures(gap, "statistic", "p_value", "conf_low", "conf_high") == approx(wanted, rel=1e-7, abs=0)


def test_a_plain_correlation_has_the_t_test_and_fisher_s_interval(gss, figures):
    found = figures(
        gss.correlate("vocabulary", "education"), "estimate", "statistic", "conf_low", "conf_high"
    )
    assert found == approx([0.43770525565, 27.73996848541, 0.40948096795, 0.46509249766], rel=1e-9)  # R


def test_normal_correlations_covary_as_the_design_says():
    x = np.random.default_rng(2).multivariate_normal([0] * 4, np.eye(4) * 0.5 + 0.5, 30_000)
    data = og.Data(pl.DataFrame(x, list("wxyz")))
    plain, linearised = (each.correlate(*"wxyz").vcov * len(x) for each in (data, data.survey()))
    assert plain == approx(linearised, abs=0.03)  # of entries from 0.12 to 0.56


def test_correlation_kappa_and_quantiles_under_a_design_are_r_s(ces, figures):
    assert figures(ces.correlate("id", "ban")) == approx([-0.037923684139, 0.024501818817], rel=1e-8)
    named = ces.with_columns(a=c("gender") * 1, b=c("urban") * 1)
    assert figures(named.kappa("a", "b")) == approx([0.0073509009449, 0.0179990709570], rel=1e-7)
    found = figures(ces.quantile("id", [0.25, 0.9]), "estimate", "conf_low", "conf_high", "std_error")
    assert found == approx([473, 420, 517, 24.731867464, 2769, 2718, 2832, 29.066318463])


def test_a_quantile_is_the_first_value_to_reach_its_share(figures):
    data = og.Data(pl.DataFrame({"y": range(1, 11), "w": 0.1})).survey("w")
    assert figures(data.quantile("y", [0, 0.3, 0.5, 0.51, 0.8, 1]), "estimate").tolist() == [
        1,
        3,
        5,
        6,
        8,
        10,
    ]


def test_quadratic_kappa_is_the_concordance_correlation(people, figures):
    x, y = people["race"].to_numpy(), people["age"].to_numpy()
    concordance = 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
    found = people.with_columns(a=c("race") * 1, b=c("age") * 1).kappa("a", "b", weighting="quadratic")
    assert figures(found)[0] == approx(concordance)


def test_a_plain_table_has_scipy_s_tests(people):
    table = people.tabulate("race", "age")
    counts = table.frame["n"].to_numpy().reshape(4, 4)
    assert table.stats["pearson"] == approx(stats.chi2_contingency(counts).statistic)
    assert table.stats["g2"] == approx(stats.chi2_contingency(counts, lambda_=0).statistic)
    assert table.stats["cramers_v"] == approx(association(counts))
    assert table.stats["tau_b"] == approx(stats.kendalltau(people["race"], people["age"]).statistic)


def test_a_two_by_two_table_of_counts_has_yule_s_q_and_fisher_s_test():
    cells = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "count": [8, 2, 1, 5]})
    table = og.Data(cells).tabulate("a", "b", freq="count")
    assert table.stats["gamma"] == approx((8 * 5 - 2) / (8 * 5 + 2))
    assert table.stats["p_fisher"] == approx(stats.fisher_exact([[8, 2], [1, 5]]).pvalue)


def test_rao_and_scott_s_test_is_r_s(nhanes):
    whole = nhanes.tabulate("race", "cholesterol").stats
    assert [whole[k] for k in TEST] == approx(
        [3.151338621712, 1.922976679444, 30.767626871099, 0.058674743685]
    )
    women = nhanes.tabulate("race", "age", by="sex").tests.frame.row(1, named=True)
    assert [women[k] for k in TEST[:3]] == approx([11.805861360, 4.2034724017, 67.255558427])
    gap = nhanes.filter(~((c("race") == 4) & (c("age") == 4))).tabulate("race", "age").stats
    assert [gap[k] for k in TEST[:3]] == approx([18.743580597, 3.6351750707, 58.162801131])


def test_rao_and_scott_s_test_of_a_random_sample_is_nearly_pearson_s():
    random = np.random.default_rng(5)
    data = og.Data(pl.DataFrame({name: random.integers(0, 3, 9000) for name in "abc"}))
    plain, corrected = (each.tabulate("a", "b", by="c").stats for each in (data, data.survey()))
    assert corrected["df"] == approx(plain["df"], rel=1e-3)
    assert corrected["statistic"] == approx(plain["pearson"] / plain["df"], rel=1e-3)


def test_row_percentages_are_proportions_by_group(nhanes, figures):
    table = nhanes.tabulate("race", "cholesterol", percent="row")
    assert figures(table, "proportion") == approx(
        figures(nhanes.proportion("cholesterol", by="race"), "estimate")
    )
    assert "Total" not in table.frame["race"]
    total = next(line for line in str(table).splitlines() if line.startswith("Total"))
    assert total.split()[-2:] == ["7,846", "(100.0%)"]
    assert "row %" in str(table)


def test_a_share_of_zero_claims_no_interval():
    data = og.Data(pl.DataFrame({"g": [*"aaabbb"], "y": [*"xxxxyy"]}))
    assert data.proportion("y", by="g").frame["conf_high"].is_null().to_list() == [True, True, False, False]


def test_each_summary_uses_its_own_observed_rows(gss):
    table = gss.with_columns(never=pl.lit(None, pl.Float64)).summarize().frame
    assert table["variable"].to_list() == ["year", "vocabulary", "age", "education", "never"]
    for name, n, *figures in table.iter_rows():
        y = gss[name].drop_nulls() if name != "never" else pl.Series([], dtype=pl.Float64)
        assert [n, *figures] == approx([len(y), y.mean(), y.std(), y.min(), y.max()])


def test_table_one_tests_by_f_and_pearson(people):
    table = people.table_one("years", "cholesterol", by="race")
    by_race = [part["years"] for part in people.frame.partition_by("race")]
    wanted = [stats.f_oneway(*by_race).statistic, people.tabulate("race", "cholesterol").stats["pearson"]]
    assert table.tests.frame["statistic"].to_list() == approx(wanted)
    assert table.frame.group_by("race").agg(c("proportion").sum())["proportion"].to_list() == approx([1] * 4)


def test_table_one_under_a_design_tests_as_a_regression_does(nhanes):
    found = nhanes.table_one("years", by="race").tests.frame.row(0, named=True)
    wanted = og.regress("years ~ race", nhanes).test("race").stats
    assert [found[k] for k in TEST] == approx([wanted[k] for k in TEST])


def test_missing_patterns_count_every_row_once():
    data = og.Data(pl.DataFrame({"a": [1, None, None, 4, 5, 6], "b": ["x", None, None, None, "x", "y"]}))
    assert data.missing_patterns().frame.drop("proportion").rows() == [
        (False, False, 3),
        (True, True, 2),
        (False, True, 1),
    ]


@pytest.mark.parametrize(
    ("describe", "words"),
    [
        (lambda d: d.mean("race"), r"proportion\('race'\)"),
        (lambda d: d.proportion("race", by="race"), "both described and in by="),
        (lambda d: d.quantile("years", 50), "share from 0 to 1"),
        (lambda d: d.tabulate("race", "sex", percent="rows"), "'row'"),
        (lambda d: d.rename({"sex": "n"}).tabulate("race", "n"), "name of a result"),
        (lambda d: d.with_columns(k=pl.int_range(pl.len())).mean("years", by="k"), "8,591 estimates"),
        (lambda d: d.with_columns(k=0.1).correlate("years", "k"), "k does not vary"),
        (lambda d: d.kappa("race", "sex"), "no category's name in common"),
        (lambda d: d.plot("years", kind="scatter"), "two columns"),
        (lambda d: d.plot("race", bins=3), "no option bins="),
    ],
)
def test_a_description_with_no_meaning_is_refused(people, describe, words):
    with pytest.raises(og.DataError, match=words):
        describe(people)


def test_the_interval_of_a_median_among_ties_covers_it():
    """The population's median is 1, but over a third of samples have the median 2."""
    y = np.random.default_rng(0).choice(4, 200_000, p=[0.3, 0.205, 0.195, 0.3])
    medians = (
        og.Data(pl.DataFrame({"y": y, "sample": np.arange(len(y)) % 200})).quantile("y", by="sample").frame
    )
    assert (medians["estimate"] == 2).mean() > 0.25
    assert ((medians["conf_low"] <= 1) & (medians["conf_high"] >= 1)).mean() > 0.93
