"""The grid's invariants. tests/grid.py has the models, tools and kinds of data."""

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL
from grid import BY_ROW, KINDS, as_kind, cells, documented, figures, people, refusals
from pytest import approx

import ogive as og

every_model = pytest.mark.parametrize("case", EVERY_MODEL, ids=str)


def is_drawn_at_random(case, tool):
    """A tree's folds, and the residuals that are randomised within a range."""
    return (
        case.function == "tree"
        or tool == "diagnose"
        or (tool == "residuals" and case.name in ("heckman", "intreg"))
    )


def assert_same(one, other, what, tolerance=1e-5):
    assert one.shape == other.shape, what
    # Relative to the column, since a p-value of 1e-30 or an estimate near zero has few reliable digits.
    scale = np.maximum(np.max(np.abs(np.nan_to_num(one, posinf=0)), axis=0, initial=0), 1e-3)
    assert one / scale == approx(other / scale, abs=tolerance, nan_ok=True), what


@pytest.mark.parametrize("kind", KINDS)
@every_model
def test_each_tool_is_as_the_manual_says_whatever_the_order_of_the_rows(case, kind):
    order = np.random.default_rng(0).permutation(people(case).height)
    given, shuffled = cells(case, kind), cells(case, kind, people(case)[order])
    assert refusals(given) == refusals(shuffled) == documented(case, kind)
    for tool, result in given.items():
        if not is_drawn_at_random(case, tool):
            one = figures(result)
            if tool in BY_ROW:  # a respondent has a row for each of the outcome's categories
                one = one.reshape(len(order), -1)[order].reshape(one.shape)
            assert_same(one, figures(shuffled[tool]), tool)


@every_model
def test_a_frequency_weight_is_a_repeated_row(case):
    counted = people(case).with_columns(copies=1 + pl.col("psu") % 3)
    repeated = counted.with_columns(copy=pl.int_ranges("copies")).explode("copy")
    if "household" in counted:  # a copy of a matched set is another set
        repeated = repeated.with_columns(household=pl.col("household") * 3 + pl.col("copy"))
    weighted, expanded = cells(case, "plain", counted, freq="copies"), cells(case, "plain", repeated)
    assert refusals(weighted) == refusals(expanded)
    for tool, result in weighted.items():
        if tool not in BY_ROW and not is_drawn_at_random(case, tool):
            assert_same(figures(result), figures(expanded[tool]), tool)


@every_model
def test_the_reference_category_changes_no_prediction(case):
    data = og.Data(people(case))
    orders = ["Basic", "Middle", "Upper"], ["Upper", "Middle", "Basic"]
    one, other = (figures(case.fit(data.order("educ", order)).predict(**case.predicting)) for order in orders)
    assert_same(one, other, "predict")


@every_model
def test_linearised_and_jackknife_errors_agree(case):
    def errors(kind):
        model = as_kind(case, kind, people(case))
        table = model.coef() if model.analysis.fit.table else model.effects("educ", **case.predicting)
        return table.frame["std_error"].to_numpy()

    assert errors("jackknife") == approx(errors("Taylor"), rel=0.1, nan_ok=True)
