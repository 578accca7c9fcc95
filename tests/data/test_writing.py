import datetime as dt

import pandas as pd
import polars as pl
import pytest

import ogive as og

FORMATS = ["dta", "sav", "zsav", "xpt", "por", "csv", "tsv", "xlsx", "parquet"]


def survey():
    frame = {
        "ID": [20240000017, 3, 4, 5],
        "PAY": [12.5, -9.0, -8.0, None],
        "HOME": [1, 2, -9, 2],
        "TOWN": ["007", "NA", None, "=1+1"],
        "BORN": [dt.date(1959, 12, 31), None, dt.date(2020, 2, 29), dt.date(1999, 1, 1)],
        "SEEN": [dt.datetime(2020, 1, 2, 3, 4, 5), None, None, None],
    }
    return (
        og.Data(frame)
        .label("PAY", "Hourly pay", {-9: "Refused", -8: "Don't know"})
        .label("HOME", "Tenure", {1: "Owns", 2: "Rents", -9: "Refused"})
        .set_missing([-9, -8])
        .order("HOME", ["Rents", "Owns"])
    )


def back(data, path):
    data.write(path)
    return og.read(path)


def meanings(data):
    return sorted(data.codebook().frame.select("variable", "label", "kind", "meaning", "n").rows(), key=str)


@pytest.mark.parametrize("extension", FORMATS)
def test_values_labels_reasons_and_order_survive_every_format(tmp_path, extension):
    copy = back(survey(), tmp_path / f"a.{extension}")
    assert copy.frame.rows() == survey().frame.rows()
    assert meanings(copy) == meanings(survey())
    assert copy.variable("HOME").order == (2, 1)


def test_reasons_pass_from_one_package_to_another(tmp_path):
    data = survey()
    for step, extension in enumerate(["dta", "sav", "csv", "dta", "parquet"]):
        data = back(data, tmp_path / f"{step}.{extension}")
    assert meanings(data) == meanings(survey())


def test_pandas_finds_the_labels_and_reasons_in_a_stata_file(tmp_path):
    survey().write(tmp_path / "a.dta")
    with pd.read_stata(tmp_path / "a.dta", iterator=True) as reader:
        frame = reader.read(convert_missing=True, convert_categoricals=False, convert_dates=False)
        assert reader.variable_labels()["PAY"] == "Hourly pay"
    assert [str(cell) for cell in frame["PAY"]] == ["12.5", ".b", ".a", "."]


def test_many_reasons_become_one_range_that_holds_no_real_value(tmp_path):
    data = og.Data({"x": [1, 2, 3, 4, 5, 6, 7]}).set_missing([1, 3, 5, 7])
    copy = back(data, tmp_path / "a.sav")
    assert copy["x"].to_list() == [None, 2, None, 4, None, 6, None]
    assert set(copy.codebook().frame["meaning"]) == {None, "1", "3", "5", "7"}


@pytest.mark.parametrize(
    ("data", "extension"),
    [
        *((og.Data({"case": [900719925474099301]}), end) for end in ["dta", "sav", "xlsx"]),
        (og.Data({"case": [1]}).label("case", "long " * 100), "dta"),
        (og.Data({"case": [1]}).label("case", values={1: "long " * 100}), "sav"),
        (og.Data({"case": [1.5]}).label("case", values={1.5: "Half"}), "dta"),
        (og.Data({"case": ["a"]}).label("case", values={"a": "All"}), "dta"),
        (og.Data({"case": ["x" * 40_000]}), "xlsx"),
        (og.Data({"case": [[1, 2]]}), "csv"),
        (og.Data({"case no": [1]}), "dta"),
        (og.Data({"=case": [1]}), "csv"),
    ],
)
def test_what_a_format_would_change_is_refused_and_the_earlier_file_stays(tmp_path, data, extension):
    path = tmp_path / f"a.{extension}"
    path.write_text("earlier")
    with pytest.raises(og.DataError, match="case"):
        data.write(path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("extension", ["dta", "sav", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"x": [None, 1.5, None]}),
        pl.DataFrame({"x": [True, None], "y": [None, None]}),
        pl.DataFrame({"x": [1], "y": ["a"]}).clear(),
        pl.DataFrame({"x": ["a;b", 'say "no"', "two\nlines", "né", "{=1}", "'s"]}),
        pl.DataFrame({"x": ["a", "b", "Total"], "y": [1, 2, 3]}),
        pl.DataFrame({"x": [1.250, 2.125], "y": [1e-300, 2.5e10]}),
        pl.DataFrame({"x": ["a", "b"]}, {"x": pl.Enum(["b", "a"])}),
    ],
)
def test_awkward_frames_come_back_as_they_were(tmp_path, extension, frame):
    assert back(og.Data(frame), tmp_path / f"a.{extension}").frame.rows() == frame.rows()


def test_text_in_a_csv_file_is_not_a_formula(tmp_path):
    og.Data({"x": ["=1+1", "@a", "ok"]}).write(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == ["x", "'=1+1", "'@a", "ok"]


def test_labels_beside_a_file_are_never_applied_to_other_contents(tmp_path):
    survey().write(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text("HOME\n2\n")
    with pytest.raises(og.DataError, match="has changed"):
        og.read(tmp_path / "a.csv")
    og.Data({"HOME": [2]}).write(tmp_path / "a.csv")
    assert [item.name for item in tmp_path.iterdir()] == ["a.csv"]
