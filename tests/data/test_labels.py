import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ogive as og
from ogive.data.columns import distinct_values
from ogive.variables.levels import Levels

c = og.col


def people():
    return (
        og.Data({"pay": [10, -9, 30, -8, 80], "vote": [1, 2, 3, 1, 2], "age": [20, 39, 40, 80, 80]})
        .label("pay", "Pay", {-9: "Refused", -8: "Unsure"})
        .label("vote", "Vote", {1: "Left", 2: "Centre", 3: "Right"})
        .label("age", values={80: "80 or more"})
    )


def categories(data, name):
    return Levels.of(data.variable(name), distinct_values(data.rows, name)).names


def answers(data, name):
    return [code if code is None else data.variable(name).category_name(code) for code in data[name]]


def reasons(data, name):
    return dict(data.codebook(name).frame.filter("missing").select("meaning", "n").rows())


@pytest.mark.parametrize("wrap", [pl.DataFrame, pd.DataFrame, pa.table, dict])
def test_narrow_numbers_widen_and_nan_is_missing_in_any_frame(wrap):
    data = og.Data(wrap({"age": np.array([90, 20], np.int8), "bmi": np.array([np.nan, 1.5], np.float32)}))
    assert data.with_columns(square=c("age") * c("age")).frame.rows() == [(90, None, 8100), (20, 1.5, 400)]


def test_pandas_categories_keep_their_order_and_later_edits_do_not_reach_the_data():
    frame = pd.DataFrame({"a": pd.Categorical(["lo", "hi", None], ["lo", "hi"]), "x": [1.0, 2.0, 3.0]})
    frame["b"] = pd.Categorical([1, 3, 3], [3, 1])
    frame["mixed"], frame["text"] = [1, "two", None], pd.Series(["a", np.nan, None], dtype=object)
    data = og.Data(frame)
    frame.loc[0, "x"] = 9
    assert (categories(data, "a"), categories(data, "b"), data["x"][0]) == (["lo", "hi"], ["3", "1"], 1)
    assert data["text"].to_list() == ["a", None, None]
    with pytest.raises(og.DataError, match="mixed"):
        data["mixed"]


def test_a_filter_never_changes_a_number_into_a_category():
    old = people().filter(c("age") == 80)
    assert not old.variable("age").is_category()
    assert not old.set_missing([-9]).variable("age").is_category()


def test_negative_codes_are_refused_until_they_are_missing_or_real():
    with pytest.raises(og.DataError, match=r'pay.*-9 "Refused"'):
        people().variable("pay").is_category()
    assert not people().keep_codes("pay").variable("pay").is_category()
    settled = people().set_missing([-9, "Unsure"])
    assert not settled.variable("pay").is_category()
    assert settled["pay"].to_list() == [10, None, 30, None, 80]


def test_arithmetic_does_not_hide_negative_codes():
    made = people().with_columns(
        k=c("pay") / 1000, refused=c("pay") == -9, real=pl.when(c("pay") > 0).then("pay")
    )
    with pytest.raises(og.DataError, match="computed from pay"):
        made.with_columns(again=c("k") + 1).variable("again").check_codes()
    assert [made.variable(name).is_category() for name in ("refused", "real")] == [True, False]


def test_a_column_with_most_values_labelled_is_unclear_until_settled():
    data = og.Data({"x": [1, 2, 9]}).label("x", values={1: "No", 2: "Yes"})
    with pytest.raises(og.DataError, match="categorical"):
        data.variable("x").is_category()
    assert data.set_missing(9).variable("x").is_category()
    assert not data.numeric("x").variable("x").is_category()


def test_reasons_follow_filters_copies_and_new_names():
    data = people().set_missing([-9]).set_missing([-8]).filter(c("age") > 20)
    data = data.with_columns(copy=c("pay")).rename({"copy": "wage"}).select("wage")
    assert reasons(data, "wage") == {"Refused": 1, "Unsure": 1}
    assert data.with_columns(n=pl.sum_horizontal(pl.all().is_null()))["n"].to_list() == [1, 0, 1, 0]


def test_a_labelled_category_is_overwritten_only_by_its_own_values_or_null():
    assert answers(people().with_columns(vote=pl.when(c("age") < 30).then("vote")), "vote")[:2] == [
        "Left",
        None,
    ]
    assert people().with_columns(other=c("vote") - 1).value_labels["other"] == {}
    with pytest.raises(og.DataError, match="recode"):
        people().with_columns(vote=4 - c("vote"))


def test_selectors_and_positions_mean_what_they_do_in_polars():
    frame = people().frame
    for made in [
        pl.nth(2).alias("z"),
        (c("^a.*$", "^p.*$") * 2).name.suffix("2"),
        pl.len(),
        pl.last().alias("z"),
    ]:
        assert og.Data(frame).with_columns(made).frame.rows() == frame.with_columns(made).rows()


@pytest.mark.parametrize(
    ("mapping", "expected", "order"),
    [
        ({"Left": "Right"}, ["Right", "Centre", "Right"], ["Centre", "Right"]),
        ({("Right", "Left"): "Wing"}, ["Wing", "Centre", "Wing"], ["Wing", "Centre"]),
        ({1: 3, 3: 1}, ["Left", "Centre", "Right"], ["Right", "Centre", "Left"]),
        ({"Left": "Right", "Right": "Left"}, ["Right", "Centre", "Left"], ["Left", "Centre", "Right"]),
        ({"Left": "Centre", "Centre": "Mid"}, ["Centre", "Mid", "Right"], ["Centre", "Mid", "Right"]),
        ({2: 3, 1: None}, [None, "Right", "Right"], ["Right"]),
        ({range(2, 9): 0}, ["Left", "Centre / Right", "Centre / Right"], ["Centre / Right", "Left"]),
        ({1: 0.5, 2: 1, 3: 7}, ["0.5", "1", "7"], ["0.5", "1", "7"]),
    ],
)
def test_recode_maps_all_at_once_and_keeps_categories_in_place(mapping, expected, order):
    data = people().recode("vote", mapping)
    assert (answers(data, "vote")[:3], categories(data, "vote")) == (expected, order)


def test_recode_works_on_text_on_bare_numbers_and_on_missing_values():
    data = og.Data({"job": ["cook", "nurse", "pilot", None], "n": [1, 2, 3, None], "b": [True, False] * 2})
    assert categories(data.recode("job", {"cook": "service", None: "none"}), "job") == [
        "service",
        "nurse",
        "pilot",
        "none",
    ]
    assert data.recode("job", {"cook": 30, "nurse": 52.5, "pilot": None})["job"].to_list() == [
        30,
        52.5,
        None,
        None,
    ]
    assert answers(data.recode("n", {(1, 2): "Few", 3: "Many"}), "n") == ["Few", "Few", "Many", None]
    assert data.recode("n", {(1, 2): "Few", 3: "Many"}).variable("n").is_category()
    assert data.recode("n", {None: 0})["n"].to_list() == [1, 2, 3, 0]
    assert data.recode("b", {True: "Yes", False: "No"})["b"].to_list() == ["Yes", "No"] * 2


def test_recoding_settles_only_the_negative_codes_that_it_names():
    assert people().recode("pay", {-9: None}).variable("pay").doubtful == (-8,)
    settled = people().recode("pay", {-9: None, -8: None}, into="wage")
    assert not settled.variable("wage").is_category()
    assert reasons(settled, "wage") == {"Refused": 1, "Unsure": 1}


def test_a_band_holds_its_lower_break_and_not_its_upper():
    data = people().cut("age", [20, 40, float("inf")])
    assert answers(data, "age")[:3] == ["20 to under 40", "20 to under 40", "40 or more"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: d.filter(c("vote") == "Left"), '1 "Left"'),
        (lambda d: d.filter(c("age")), "true or false"),
        (lambda d: d.filter("age > 3"), "og.col"),
        (lambda d: d.with_columns(x=c("aeg")), "'age'"),
        (lambda d: d.with_columns(x=[1, 2]), "with_columns"),
        (lambda d: d.recode("vote", {"Lfet": 2}), "'Left'"),
        (lambda d: d.recode("vote", {1: 2, "Left": 3}), "two new values"),
        (lambda d: d.recode("vote", {1: 2}, into="age"), "already"),
        (lambda d: d.cut("age", [20, 40, 80]), "80, outside"),
        (lambda d: d.cut("age", [40, 20]), "rising"),
        (lambda d: d.cut("pay", [-100, 100]), "Refused"),
        (lambda d: d.order("vote", ["Right", "Left"]), "Centre"),
        (lambda d: d.label("vote", values={"Left": 1}), "code first"),
        (lambda d: d.set_missing(["Refusd"]), "'Refused'"),
        (lambda d: d.rename({"pay": "age"}), "'age'"),
        (lambda d: d.labels["aeg"], "'age'"),
        (lambda d: og.Data("survey.dta"), "og.read"),
    ],
)
def test_a_mistake_is_named_with_a_way_out(mistake, message):
    with pytest.raises(og.DataError, match=message):
        mistake(people())


def test_the_first_rows_show_labels_in_place_of_codes():
    data = og.Data({"sex": [2, None, 1], "age": [30, 41, 52]}).label("sex", values={1: "Male", 2: "Female"})
    assert data.head(2).frame.rows() == [("Female", 30), (None, 41)]
