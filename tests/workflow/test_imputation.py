import numpy as np
import polars as pl
import pytest
from every_model import survey
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from scipy.special import expit

import ogive as og

GAPS = ["income", "educ", "voted"]


def holed(frame=None, **every):
    frame = survey().select("score", "age", "sex", *GAPS) if frame is None else frame
    every, row = every or dict(zip(GAPS, (4, 5, 7))), pl.int_range(pl.len())
    return frame.with_columns(pl.when(row % k != 0).then(name) for name, k in every.items())


def test_gaps_are_filled_with_observed_values_and_the_rest_is_kept():
    frame = holed()
    sets = og.impute(frame, GAPS, m=3).completed
    for each in sets:
        for name in GAPS:
            seen = frame[name].is_not_null()
            assert each[name].filter(seen).equals(frame[name].filter(seen))
            assert set(each[name]) == set(frame[name].drop_nulls())
    assert not sets[0]["income"].equals(sets[1]["income"])


def test_a_seed_repeats_exactly():
    first, again, other = (og.impute(holed(), GAPS, m=2, seed=s).stacked().frame for s in (1, 1, 2))
    assert_frame_equal(first, again, check_exact=True)
    assert not first.equals(other)


def test_imputation_removes_the_bias_of_values_missing_at_random():
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    y = x + random.normal(size=len(x))
    gone = pl.Series(random.random(len(x)) < expit(y - 1))
    frame = pl.DataFrame({"x": x, "y": y}).with_columns(pl.when(~gone).then("x"))
    slope, mean = (
        [table(data).frame["estimate"][-1] for data in (og.Data(frame), og.impute(frame, "x", m=5))]
        for table in (lambda data: og.regress("y ~ x", data).coef(), lambda data: data.mean("x"))
    )
    assert slope[0] < 0.92 and mean[0] < -0.15
    assert (slope[1], mean[1]) == approx((1, 0), abs=0.025)


def test_estimates_pool_by_rubins_rules():
    data, m = og.impute(holed(), GAPS, m=4), 4
    tool = lambda d: og.logit("voted ~ educ + income", d).effects("income").frame  # noqa: E731
    each, pooled = pl.concat(map(tool, data.completed)), tool(data).row(0, named=True)
    between = each["estimate"].var() * (1 + 1 / m)
    total = (each["std_error"] ** 2).mean() + between
    df = (m - 1) * (total / between) ** 2
    assert (pooled["estimate"], pooled["std_error"] ** 2, pooled["df"]) == approx(
        (each["estimate"].mean(), total, df)
    )
    assert pooled["conf_high"] == approx(pooled["estimate"] + stats.t.ppf(0.975, df) * total**0.5)


def test_a_question_that_was_never_asked_follows_its_imputed_filter():
    frame = survey().select("age", "voted", party=pl.when(pl.col("voted") == 1).then("party"))
    frame = holed(frame, voted=6, party=4)
    data = og.impute(frame, ["voted", "party"], skip={"party": og.col("voted") == 0}, m=3)
    for each in data.completed:
        assert each["party"].is_null().equals(each["voted"] == 0)


def test_plausible_values_are_imputations():
    frame = survey().with_columns(
        **{f"PV{k}MATH": pl.col("score") + (k * pl.col("age")).sin() for k in (1, 2, 3)}
    )
    pooled = og.regress("maths ~ sex", og.imputed(frame, plausible={"maths": "^PV[0-9]MATH$"})).coef()
    each = [og.regress(f"PV{k}MATH ~ sex", frame).coef().frame["estimate"] for k in (1, 2, 3)]
    assert pooled.frame["estimate"].to_numpy() == approx(np.mean(each, axis=0))


def test_sets_written_end_to_end_come_back_the_same(tmp_path):
    data = og.impute(holed(), GAPS, m=3)
    data.stacked().write(tmp_path / "sets.dta")
    back = og.imputed(og.read(tmp_path / "sets.dta"), by="imputation")
    assert_frame_equal(*(og.regress("score ~ educ + income", d).coef().frame for d in (data, back)))


def test_one_set_is_never_taken_for_the_whole():
    with pytest.raises(og.UnsupportedError, match="differs between the 2 imputations"):
        og.impute(holed(), GAPS, m=2)["income"]


def test_the_plots_have_a_panel_for_each_column_and_a_line_for_each_chain():
    data = og.impute(holed(), GAPS, m=3)
    assert len(data.plot_trace("income").axes[0].lines) == 3 + 1
    assert sum(bool(ax.get_title() or ax.get_title("left")) for ax in data.plot_distributions().axes) == 3
