"""A panel as one row for each group."""

import numpy as np
import polars as pl
import pytest

import ogive as og

WAGES = og.example("wages")


def test_the_trend_is_each_groups_least_squares_slope():
    gaps = WAGES.filter((og.col("person") + og.col("year")) % 5 != 0)
    row = gaps.derived_summaries("wage", group="person", time="year").frame.row(7, named=True)
    own = gaps.frame.filter(person=row["person"])
    assert (row["n"], row["mean"]) == (own.height, pytest.approx(own["wage"].mean()))
    assert row["trend"] == pytest.approx(np.polyfit(own["year"], own["wage"], 1)[0])


def test_constant_columns_stay_with_their_labels_and_the_design():
    surveyed = WAGES.survey(weights="education", psu="person")
    persons = surveyed.derived_summaries("wage", group="person", time="year")
    assert "experience" not in persons
    assert persons.value_labels["gender"] == WAGES.value_labels["gender"]
    expected = np.average(persons["mean"], weights=persons["education"])
    assert persons.mean("mean").frame["estimate"][0] == pytest.approx(expected)
    with pytest.raises(og.DesignError, match="weeks varies within person"):
        WAGES.survey(weights="weeks", psu="person").derived_summaries("wage", group="person", time="year")


def test_gaps_leave_nulls_and_rows_without_an_id_are_dropped():
    columns = {"id": [1, 1, 2, 2, 3, None], "t": [1, 1, 1, 2, 1, 1], "y": [1, 3, 5, None, None, 9]}
    data = og.Data(pl.DataFrame(columns | {"born": [None, 1990, 1980, None, None, 1970]}))
    assert data.derived_summaries("y", group="id", time="t").frame.rows() == [
        (1, 2, 2.0, None, 1990),
        (2, 1, 5.0, None, 1980),
        (3, 0, None, None, None),
    ]
