import numpy as np
import pandas as pd
import polars as pl
import pytest

import ogive as og

c = og.col


def make(**columns):
    return og.Data(columns)


def tenure(codes, labels):
    return make(tenure=codes).label("tenure", values=labels)


def reasons(data, name):
    return dict(data.codebook(name).frame.filter("missing").select("meaning", "n").rows())


def refused(data, name, text="Refused"):
    return data.label(name, values={-9: text}).set_missing([-9], columns=[name])


def test_a_join_agrees_with_pandas_and_counts_what_matched():
    rng = np.random.default_rng(1)
    left = pd.DataFrame({"a": rng.integers(0, 30, 200), "b": rng.choice(["x", "y"], 200)})
    right = left.drop_duplicates().sample(20, random_state=1).assign(a=lambda f: f.a + 3.0, z=range(20))
    joined = og.Data(left).join(right, on=["a", "b"])
    np.testing.assert_array_equal(joined["z"], left.merge(right, how="left")["z"])
    assert joined.matched == left.merge(right, how="outer", indicator=True)["_merge"].value_counts().to_dict()


def test_missing_and_fractional_keys_match_nothing():
    joined = make(k=[20, None, 10]).join(make(k=[20.5, None, None, 10.0], z=[1, 2, 3, 4]), on="k")
    assert joined["z"].to_list() == [None, None, 4]


def test_labels_and_reasons_come_with_a_join():
    homes = refused(make(k=[1, 2], rent=[-9, 5]), "rent").label("rent", "Rent")
    joined = make(k=[3, 1, 1, 2]).filter(c("k") < 3).join(homes, on="k")
    assert (joined.labels["rent"], reasons(joined, "rent")) == ("Rent", {"Refused": 2})


def test_rows_multiply_only_when_asked():
    homes, people = make(k=[2, 1]), make(k=[1, 1], age=[30, 8])
    with pytest.raises(og.DataError, match="k = 1"):
        homes.join(people, on="k")
    assert homes.join(people, on="k", validate="1:m").frame.rows() == [(2, None), (1, 30), (1, 8)]


def test_a_lag_is_the_value_at_the_time_before_and_null_in_a_gap():
    panel = make(id=[2, 1, 1, 2, 1, None, None], t=[6, 4, 2, 5, 1, 1, 2], y=[60, 40, 20, 50, 10, 70, 80])
    assert panel.lag("y", id="id", time="t")["y_lag"].to_list() == [50, None, 10, None, None, None, None]
    assert panel.lag("y", id="id", time="t", n=-2)["y_lead2"].to_list() == [None, None, 40, *[None] * 4]


def test_append_pools_labels_in_the_order_given_and_leaves_absent_columns_null():
    late, early = tenure([3, 1], {1: "Owns", 3: "Lodges"}), tenure([2], {1: "owns", 2: "Rents"})
    pooled = og.append({2020: late, 2010: early.with_columns(pay=1.5)}, into="year")
    assert pooled.frame.rows() == [(3, None, "2020"), (1, None, "2020"), (2, 1.5, "2010")]
    assert pooled.value_labels["tenure"] == {1: "Owns", 2: "Rents", 3: "Lodges"}
    assert pooled.variable("year").order == ("2020", "2010")
    assert pooled.select("pay").rename({"year": "wave"}).sources == ("wave",)


def test_one_code_for_two_reasons_keeps_both():
    first, second = refused(make(x=[-9, 1]), "x"), refused(make(x=[-9, -9]), "x", "Not asked")
    assert reasons(og.append({"a": first, "b": second}), "x") == {"Refused": 1, "Not asked": 2}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (tenure([2], {2: "Mortgage"}), "Rents.*Mortgage"),
        (tenure([5], {5: "Rents"}), "Rents.*2.*5"),
        (make(tenure=["Owns"]), "numbers in a but text in b"),
        (tenure([1, 2], {1: "Owns", 2: "Rents"}).order("tenure", [2, 1]), "different orders"),
    ],
)
def test_sources_that_would_change_a_meaning_are_refused(other, message):
    with pytest.raises(og.DataError, match=message):
        og.append({"a": tenure([1, 2], {1: "Owns", 2: "Rents"}).order("tenure", [1, 2]), "b": other})


def test_to_wide_agrees_with_pandas_and_to_long_undoes_it():
    panel = og.example("wages").select("person", "year", "gender", "wage", "union")
    shuffled = og.Data(panel.frame.sample(fraction=1, shuffle=True, seed=1))
    wide = shuffled.to_wide(["wage", "union"], id="person", time="year").frame.sort("person")
    expected = panel.frame.to_pandas().pivot(index="person", columns="year", values="wage")
    np.testing.assert_array_equal(wide.select(c("^wage.*$")), expected)
    stubs = ["wage", "union"]
    long = panel.to_wide(stubs, id="person", time="year").to_long(stubs, id="person", time="year")
    assert long.frame.equals(panel.frame)
    assert (long.labels, long.value_labels["union"]) == ({**panel.labels, "year": None}, {0: "No", 1: "Yes"})


def test_to_long_keeps_empty_rows_and_reasons():
    wide = refused(make(id=[7, 3], inc2=[-9, None], inc10=[1.5, 3], income=[5, 6]), "inc2")
    long = wide.label("inc2", "Income, wave 2").to_long("inc", id="id", time="t")
    assert long.frame.rows() == [(7, 2, 5, None), (7, 10, 5, 1.5), (3, 2, 6, None), (3, 10, 6, 3)]
    assert (long.labels["inc"], reasons(long, "inc")) == ("Income", {"Refused": 1, None: 1})


def test_collapse_makes_a_group_of_missing_keys_and_keeps_the_labels_of_a_pick():
    data = make(home=[2, None, 2, 1], pay=[1, 2, 3, 4], sex=[1, 2, 2, 1]).label(
        "sex", values={1: "M", 2: "F"}
    )
    homes = data.collapse(by="home", pay=c("pay").sum(), n=pl.len(), head=c("sex").first())
    assert homes.frame.rows() == [(1, 4, 1, 1), (2, 4, 2, 1), (None, 2, 1, 2)]
    assert homes.value_labels["head"] == {1: "M", 2: "F"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: d.join(make(id=["1"], z=[1]), on="id"), "text"),
        (lambda d: d.join(make(id=[1], y=[1]), on="id"), "Both data sets have y"),
        (lambda d: d.join(make(id=[1], z=[1]), on="id", validate="1:1"), "id = 1"),
        (lambda d: d.lag("y", id="id", time="same"), "id = 1 and same = 0"),
        (lambda d: d.to_wide("same", id="id", time="t"), "y varies within id = 1"),
        (lambda d: d.to_long("y", id="id", time="wave"), "followed by digits"),
        (lambda d: d.collapse(by="id", y=c("y")), "one value"),
        (lambda d: d.label("y", values={-9: "Refused"}).collapse(by="id", y=c("y").mean()), "Refused"),
        (lambda d: og.append({"a": d}, into="t"), "already"),
        (lambda d: d.matched, "join"),
    ],
)
def test_a_mistake_is_named_with_the_value_at_fault(mistake, message):
    with pytest.raises(og.DataError, match=message):
        mistake(make(id=[1, 1, 2], t=[1, 2, 1], y=[5, -9, 7], same=[0, 0, 0]))


def test_imputed_data_is_joined_and_appended_set_by_set():
    imputed = og.imputed([make(id=[1, 2], pay=[5, 6]), make(id=[1, 2], pay=[5, 8])])

    joined = make(id=[2, 2, 1]).join(imputed, on="id")
    pooled = og.append({"a": imputed, "b": make(id=[3], pay=[9])})

    assert [each["pay"].to_list() for each in joined.completed] == [[6, 6, 5], [8, 8, 5]]
    assert [each["pay"].to_list() for each in pooled.completed] == [[5, 6, 9], [5, 8, 9]]
