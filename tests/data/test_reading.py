import datetime as dt
import os

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

import ogive as og
from ogive.data.files import packages, parquet

CLEAN = {"id": [1, 2, 3], "town": ["Aach", "Bühl, Stadt", None], "pay": [1200.5, None, -3.75]}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="survey.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def values(data):
    return data.frame.to_dict(as_series=False)


@pytest.mark.parametrize(
    "text",
    [
        'id,town,pay\n1,Aach,1200.5\n2,"Bühl, Stadt",\n3,,-3.75\n',
        '\ufeffid,town,pay\r\n1,Aach,1200.5\r\n2,"Bühl, Stadt",NA\r\n3,NA,-3.75',
        'id,town,pay\r1,Aach,1200.5\r2,"Bühl, Stadt",.\r3, ,-3.75\r',
        "id;town;pay\n1;Aach;1.200,5\n2;Bühl, Stadt;n/a\n3;;-3,75\n",
        "sep=;\nid;town;pay;\n1;Aach;1 200,5;\n2;Bühl, Stadt;;\n3;;−3,75;\n",
        "id\ttown\tpay\n1\tAach\t1,200.50\n2\tBühl, Stadt\t#N/A\n3\t\t-3.75\n",
        'Wave 3\n\nid,town,pay\n1,Aach,1200.5\n\n2,"Bühl, Stadt",\n,,\n3,,-3.75\n\n\n',
        'Wave 3,,\nSaved:,Monday,\n,,\nid,town,pay\n1,Aach,1200.5\n2,"Bühl, Stadt",\n3,,-3.75\n',
        'id, town, pay\n1, Aach , 1200.5\n2, "Bühl, Stadt", \n3, , -3.75\n',
        'id,town,pay\n1,Aach,"$1,200.50"\n2,"Bühl, Stadt",\n3,,-$3.75\n',
    ],
)
def test_a_text_file_gives_the_same_values_however_it_was_saved(saved, text):
    assert values(og.read(saved(text, "SURVEY.CSV"))) == CLEAN


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "12"], ["007", "12"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["900719925474099301", "2"], [900719925474099301, 2]),
        (["1"] * 500 + ["0.5"], [1.0] * 500 + [0.5]),
        (["1"] * 500 + ["01"], ["1"] * 500 + ["01"]),
        (["None", "N/A"], ["None", "N/A"]),
        (["N/A"] * 500 + ["x"], ["N/A"] * 500 + ["x"]),
        (["TRUE", "false"], [True, False]),
        (["2020-02-01", "NA"], [dt.date(2020, 2, 1), None]),
        (["01/02/2020", "03/04/2020"], ["01/02/2020", "03/04/2020"]),
        (["12,5", "9"], [12.5, 9.0]),
    ],
)
def test_a_column_is_typed_from_all_its_rows(saved, cells, expected):
    read = og.read(saved("\n".join(["x", *cells])))["x"].to_list()
    assert read == expected
    assert type(read[0]) is type(expected[0])


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "empty"),
        ("\n\n", "a.csv", "empty"),
        ("a,b\n1,2\n3", "a.csv", "Line 3.*cut short"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "a.csv", "Line 3.*quotes"),
        ('a,b\n1,"x\n2,y\n', "a.csv", "quotation mark"),
        ("a,a\n1,2\n", "a.csv", "several columns"),
        ("a,,c\n1,2,3\n", "a.csv", "no name"),
        ("1,2\n3,4\n", "a.csv", "column names"),
        ("a,b\n1,2\na,b\n3,4\n", "a.csv", "repeats"),
        ("a,b\nx,2\ny,4\nTotal,6\n", "a.csv", "total"),
        ('a,b\n"1,250",2\n', "a.csv", "decimal="),
        ("a;b\n1.250;2\n", "a.csv", "decimal="),
        ("a\nné\n".encode("cp1252"), "a.csv", "encoding="),
        ("a\n1\n".encode("utf-16"), "a.csv", "encoding="),
        (b"<stata_dta><header>", "a.sav", "Stata file"),
        (b"PK\x03\x04....", "a.csv", "Excel"),
        *(
            ("a,b\n1,2\n" * 50, f"a.{end}", "another format")
            for end in ["dta", "sav", "xpt", "xlsx", "parquet"]
        ),
        ("a\n1\n", "a.rds", "extension"),
    ],
)
def test_a_file_that_is_ambiguous_or_broken_is_named_with_the_cause(saved, content, name, cause):
    with pytest.raises(og.DataError, match=cause) as error:
        og.read(saved(content, name))
    assert name in str(error.value)


def test_an_ambiguous_mark_follows_the_other_columns_or_the_option(saved):
    assert og.read(saved("a;b\n1.250;2,5\n"))["a"][0] == 1250
    assert og.read(saved("a;b\n1.250;2.5\n"))["a"][0] == 1.25
    assert og.read(saved('a,b\n"1,250",2\n'), decimal=".")["a"][0] == 1250


def test_amounts_with_a_stray_word_are_refused_until_it_is_settled(saved):
    data = og.read(saved("\n".join(["pay", *map(str, range(100, 130)), "about 200"])))
    with pytest.raises(og.DataError, match="about 200"):
        data.variable("pay").is_category()
    assert data.set_missing(["about 200"], columns=["pay"]).numeric("pay")["pay"].sum() == sum(
        range(100, 130)
    )
    assert data.recode("pay", {"about 200": 200}).numeric("pay")["pay"][-1] == 200


def test_a_workbook_is_read_below_its_title_at_full_precision(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Notes")
        sheet = book.add_worksheet("Cases")
        rows = [
            ["Wave 3"],
            [],
            ["code", "share", "n"],
            ["007", 1 / 3, 1],
            [],
            ["12", "NA", "2"],
            ["3", 1e-12, 3],
        ]
        for i, row in enumerate(rows):
            sheet.write_row(i, 1, row)
    expected = {
        "code": ["007", "12", "3"],
        "share": [pytest.approx(1 / 3, rel=1e-15), None, 1e-12],
        "n": [1, 2, 3],
    }
    assert values(og.read(tmp_path / "a.xlsx")) == expected


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for n, name in enumerate(["First", "Second"]):
            pl.DataFrame({"a": [n], "b": [n]}).write_excel(book, name)
    with pytest.raises(og.DataError, match="First, Second"):
        og.read(tmp_path / "a.xlsx")
    assert og.read(tmp_path / "a.xlsx", sheet="Second")["a"][0] == 1


def test_a_stata_file_written_by_pandas_keeps_labels_and_dates(tmp_path):
    frame = pd.DataFrame({"sex": [1, 2], "born": pd.to_datetime(["1959-12-31", None]), "town": ["Køge", ""]})
    frame.astype({"sex": "int8"}).to_stata(
        tmp_path / "a.dta",
        write_index=False,
        version=118,
        convert_dates={"born": "td"},
        variable_labels={"sex": "Sex"},
        value_labels={"sex": {1: "Male", 2: "Female"}},
    )
    data = og.read(tmp_path / "a.dta")
    assert data.frame.rows() == [(1, dt.date(1959, 12, 31), "Køge"), (2, None, None)]
    assert (data.labels["sex"], data.value_labels["sex"]) == ("Sex", {1: "Male", 2: "Female"})
    assert data.variable("sex").is_category()


def test_spss_user_missing_values_are_missing_and_counted_by_reason(tmp_path):
    pyreadstat.write_sav(
        pl.DataFrame({"pay": [10.0, 97.0, 99.0, 99.0, -1.0, None]}),
        tmp_path / "a.sav",
        missing_ranges={"pay": [{"lo": 97, "hi": 99}, -1]},
        variable_value_labels={"pay": {99: "Refused"}},
    )
    assert og.read(tmp_path / "a.sav").codebook().frame.select("value", "meaning", "n").rows() == [
        ("10", None, 1),
        ("missing (-1)", None, 1),
        ("missing (97)", None, 1),
        ("missing (99)", "Refused", 2),
        ("missing", None, 1),
    ]


@pytest.mark.parametrize("extension", ["dta", "sav", "zsav", "xpt", "por", "xlsx", "parquet"])
@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_file_that_is_cut_short_is_refused(tmp_path, extension, share):
    path = tmp_path / f"a.{extension}"
    og.Data({"A": [i / 8 for i in range(999)], "B": range(999), "C": range(999)}).write(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(og.DataError, match=path.name):
        og.read(path)


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """A file that counts as large, and the columns of each pass over it."""
    frame = pl.DataFrame({f"v{j}": [j, -9, j + 1] for j in range(20)})
    pyreadstat.write_dta(frame, tmp_path / "wide.dta", variable_value_labels={"v3": {-9: "Refused"}})
    passes, read = [], pyreadstat.read_dta

    def watched(path, **options):
        passes.extend([] if options.get("metadataonly") else [options["usecols"]])
        return read(path, **options)

    monkeypatch.setattr(packages, "READ_AT_ONCE", 0)
    monkeypatch.setattr(pyreadstat, "read_dta", watched)
    return tmp_path / "wide.dta", passes


def test_only_the_columns_used_are_read_from_a_large_file(wide):
    path, passes = wide
    data = og.read(path).set_missing([-9]).rename({"v3": "pay"}).filter(og.col("v1") > 1)
    assert data.variables(["pay", "v7"])[0].missing_labels == {"-9": "Refused"}
    assert data.select("pay", "v7").frame.rows() == [(4, 8)]
    assert passes == [["v1"], ["v3", "v7"]]


def test_a_large_file_that_changes_never_gives_mixed_data(wide):
    path, _ = wide
    data = og.read(path)
    first = data["v1"].to_list()
    os.utime(path, ns=(1, 1))
    assert data["v1"].to_list() == first
    with pytest.raises(og.DataError, match=r"wide\.dta has changed"):
        data["v2"]


def test_a_misspelt_file_or_column_gets_the_nearest_name(saved):
    path = saved("age,sex\n1,2\n")
    with pytest.raises(og.DataError, match=r"survey\.csv"):
        og.read(path.with_name("survy.csv"))
    with pytest.raises(og.DataError, match="'age'"):
        og.read(path, columns=["aeg"])


def test_the_election_study_has_its_published_size_and_ordered_education():
    data = og.example("ces11")
    assert data.height == 2231
    assert data.value_labels["education"][1] == "Less than high school"
    with pytest.raises(og.DataError, match="ces11"):
        og.example("../ces")


@pytest.mark.parametrize(
    "days",
    [
        ("02/01/1990", "31/12/2005"),
        ("1/2/1990", "12/31/2005"),
        ("02.01.1990", "31.12.2005"),
        ("1990/01/02", "2005/12/31"),
        ("02jan1990", "31dec2005"),
        ("2 Jan 1990", "31 December 2005"),
        ("January 2, 1990", "Dec 31, 2005"),
    ],
)
def test_dates_that_can_be_read_one_way_only_are_dates(saved, days):
    data = og.read(saved(f"id;born\n1;{days[0]}\n2;{days[1]}\n"))

    assert data["born"].to_list() == [dt.date(1990, 1, 2), dt.date(2005, 12, 31)]


@pytest.mark.parametrize(
    "days", [("01/02/1990", "03/04/2005"), ("13/02/90", "14/04/05"), ("12/3456", "1.2.3")]
)
def test_dates_that_can_be_read_two_ways_stay_text(saved, days):
    assert og.read(saved(f"id;born\n1;{days[0]}\n2;{days[1]}\n"))["born"].to_list() == list(days)


def test_a_workbooks_typed_thousands_are_told_from_its_stored_decimals(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        rows = [("pay", "weight", "note"), ("15.300", 1.125, 2.125), ("1.200,5", 2.375, "none")]
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)

    expected = {"pay": [15300, 1200.5], "weight": [1.125, 2.375], "note": ["2.125", "none"]}
    assert values(og.read(tmp_path / "a.xlsx")) == expected
    assert values(og.read(tmp_path / "a.xlsx", decimal=",")) == expected


@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_cut_among_its_value_labels_is_refused(tmp_path, version):
    path = tmp_path / "a.dta"
    pd.DataFrame({"tenure": pd.Categorical(["Owns", "Rents"])}).to_stata(path, version=version)
    assert og.read(path).value_labels["tenure"] == {0: "Owns", 1: "Rents"}
    path.write_bytes(path.read_bytes()[:-40])

    with pytest.raises(og.DataError, match="cut short"):
        og.read(path)


def test_a_transport_file_cut_at_the_end_of_a_record_is_refused(tmp_path):
    og.Data({name: [1.1] * 20 for name in "abc"}).write(path := tmp_path / "a.xpt")
    path.write_bytes(path.read_bytes()[:-80])

    with pytest.raises(og.DataError, match="cut short"):
        og.read(path)


def test_a_large_parquet_file_keeps_its_values_and_labels_after_it_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "READ_AT_ONCE", 0)
    frame = pl.DataFrame(
        {"^a.*$": pl.Series([1, 2, 9], dtype=pl.Int8), "vote": [1, 2, 9], "town": list("xyz")}
    )
    path = tmp_path / "survey.parquet"
    labelled = og.Data(frame).label("vote", values={1: "Yes", 2: "No", 9: "Refused"})
    labelled.set_missing([9], columns=["vote"]).write(path)
    data = og.read(path)
    data.select("town").write(path)
    assert data.frame.rows() == [(1, 1, "x"), (2, 2, "y"), (9, None, "z")]
    assert data.variable("vote").missing_labels == {"9": "Refused"}


def test_damage_within_a_large_parquet_file_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "READ_AT_ONCE", 0)
    pl.DataFrame({"age": range(5_000)}).write_parquet(path := tmp_path / "survey.parquet")
    path.write_bytes(path.read_bytes()[:4] + bytes(200) + path.read_bytes()[204:])
    with pytest.raises(og.DataError, match=r"survey\.parquet cannot be read"):
        og.read(path).mean("age")
