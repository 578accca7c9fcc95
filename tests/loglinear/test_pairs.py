"""Bradley-Terry and diagonal reference models."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import ogive as og

SIDES = {"first": "a", "second": "b", "wins": "won", "losses": "lost"}
CLASSES = {"origin": "o", "destination": "d"}


def contests(*rows):
    return pl.DataFrame(rows, schema=["a", "b", "won", "lost"], orient="row")


def test_abilities_along_a_chain_add_up_their_log_odds():
    model = og.bradley_terry(contests(("B", "A", 6, 2), ("B", "C", 3, 9), ("A", "A", 0, 0)), **SIDES)
    table = model.coef().frame
    assert table["term"].to_list() == ["ability[B]", "ability[C]"]
    assert table["estimate"].to_numpy() == approx(np.log([3, 9]))
    assert table["std_error"].to_numpy() ** 2 == approx([1 / 6 + 1 / 2, 1 / 6 + 1 / 2 + 1 / 3 + 1 / 9])
    assert model.quasi_variances("ability").frame["level"].to_list() == ["A", "B", "C"]
    assert model.predict(pl.DataFrame({"a": ["B"], "b": ["C"]})).frame["estimate"].item() == approx(0.25)


def test_bradley_terry_is_a_logit_of_differences_under_a_design(movers):
    frame = movers.filter(pl.col("o") != pl.col("d")).with_columns(
        *(((pl.col("o") == k).cast(int) - (pl.col("d") == k).cast(int)).alias(k) for k in "BCD"),
        won=(pl.col("y") > 1.5).cast(int),
    )
    data = og.Data(frame).survey(weights="wt", strata="stratum", psu="psu")
    model = og.bradley_terry(data, first="o", second="d", wins="won", advantage=True)
    assert model.coef().vcov == approx(og.logit("won ~ B + C + D", data).coef().vcov)


def test_abilities_need_a_chain_of_wins_in_both_directions():
    unbeaten = contests(("A", "B", 2, 1), ("C", "A", 3, 0), ("B", "C", 0, 1))
    with pytest.raises(og.SeparationError, match="C never lost"):
        og.bradley_terry(unbeaten, **SIDES)
    assert og.bradley_terry(unbeaten, **SIDES, firth=True).coef().frame["estimate"][1] > 0
    with pytest.raises(og.DataError, match="links A, B with C, D"):
        og.bradley_terry(contests(("A", "B", 2, 1), ("C", "D", 3, 1)), **SIDES)
    with pytest.raises(og.DataError, match="lost counts contests"):
        og.bradley_terry(contests(("A", "B", 2, -1)), **SIDES)


def test_a_diagonal_reference_model_is_least_squares_with_the_observed_information(movers):
    """R's nls and numDeriv."""
    model = og.diagonal_reference("y ~ x", movers, **CLASSES)
    rows = {row["term"]: (row["estimate"], row["std_error"]) for row in model.coef().frame.to_dicts()}
    assert rows["weight[origin]"] == approx((0.37495074303, 0.01547124297))
    assert rows["x"] == approx((0.31372440399, 0.01818861694))
    assert model.stats["loglik"] == approx(-4216.296452)


def test_the_effects_of_origin_and_destination_share_the_diagonals(movers):
    model = og.diagonal_reference("y ~ x", movers, **CLASSES)
    expected = model.combine(
        "`weight[origin]` * `diagonal[D]`", "(1 - `weight[origin]`) * `diagonal[D]`"
    ).frame
    for means in (False, True):
        effects = model.effects("o", "d", means=means).frame.filter(pl.col("term").str.ends_with("[D]"))
        for column in ("estimate", "std_error"):
            assert effects[column].to_numpy() == approx(expected[column].to_numpy())


def test_a_control_is_tested_alike_by_refitting_and_by_comparing(movers):
    frame = movers.with_columns(high=pl.col("y") > 1.5)
    large = og.diagonal_reference("high ~ x + z", frame, **CLASSES, family="binomial")
    small = large.update("- x")
    change = 2 * (large.stats["loglik"] - small.stats["loglik"])
    for test in (large.test("x", method="lr").stats, og.compare(small, large).tests.frame.row(1, named=True)):
        assert (test["statistic"], test["df"]) == approx((change, 1))


def test_weights_need_movers_and_shared_classes(movers):
    with pytest.raises(og.DataError, match="no one mobile"):
        og.diagonal_reference("y ~ x", movers.with_columns(d="o"), **CLASSES)
    with pytest.raises(og.DataError, match="share none"):
        og.diagonal_reference("y ~ x", movers, origin="o", destination="c")
