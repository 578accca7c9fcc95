import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive as og
from ogive.data.files import scanned_text


def write(folder, **frames):
    for name, frame in frames.items():
        pl.DataFrame(frame).write_parquet(folder / f"{name}.parquet")
    return folder / "*.parquet"


@pytest.mark.parametrize(
    ("usual", "late"),
    [
        ("12", "7.5"),
        ("12", "7,5"),
        ("12", "007"),
        ("12", "n/a"),
        ("12", "refused"),
        ("", "2020-01-31"),
        ("2020-01-31", "soon"),
        ("2020-01-31 00:00", "2020-01-31 12:30"),
        ("1.250", "7,5"),
        ("1234567890123456789", "0.5"),
        ("€5", "€1.250,50"),
        ("€5", "5"),
        ("true", "maybe"),
        ('"two\nlines"', '"a ""b"";\nc"'),
        ("5'11\"", "6'"),
    ],
)
def test_a_value_late_in_a_scanned_file_counts_as_in_a_whole_one(tmp_path, monkeypatch, usual, late):
    monkeypatch.setattr(scanned_text, "RUN", 200)
    lines = [f"{i};{usual}" for i in range(150)] + ["", f"150;{late}"] + [f"{i};{usual}" for i in range(50)]
    (path := tmp_path / "a.csv").write_text("\r\n".join(["A title", "", "id;x", *lines]), "utf-16")

    whole, scanned = og.read(path, encoding="utf-16"), og.scan(path, encoding="utf-16")

    for _ in ("parsed", "spilled"):
        assert_frame_equal(scanned.frame, whole.frame)
    assert scanned.variable("x") == whole.variable("x")


def test_a_late_word_among_amounts_makes_the_column_unclear(tmp_path, monkeypatch):
    monkeypatch.setattr(scanned_text, "RUN", 200)
    (tmp_path / "a.csv").write_text("id,pay\n" + "".join(f"{i},{i}\n" for i in range(300)) + "300,refused\n")

    assert og.scan(tmp_path / "a.csv").variable("pay").stray == ("refused",)


def test_a_short_line_is_named_by_its_place_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(scanned_text, "RUN", 200)
    (tmp_path / "a.csv").write_text("a,b,c\n" + "1,2,3\n" * 500 + "1,2")

    with pytest.raises(og.DataError, match=r"Line 502 of a\.csv"):
        og.scan(tmp_path / "a.csv")


def test_text_files_share_each_columns_type(tmp_path):
    (tmp_path / "a.csv").write_text("state,pay,note\n12,5,\n")
    (tmp_path / "b.csv").write_text("pay;state;note\n7,5;01;late\n")
    (tmp_path / "c.csv").write_text("state,pay,note\n")

    expected = pl.DataFrame({"state": ["12", "01"], "pay": [5, 7.5], "note": [None, "late"]}, strict=False)
    assert_frame_equal(og.scan(tmp_path).frame, expected)


def test_words_in_one_text_file_and_numbers_in_another_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("id,sex\n1,2\n")
    (tmp_path / "b.csv").write_text("id,sex\n2,Female\n")

    with pytest.raises(og.DataError, match=r"sex holds numbers in a\.csv but text.*Female.* in b\.csv"):
        og.scan(tmp_path / "*.csv")


def test_narrow_and_empty_types_are_pooled_without_loss(tmp_path):
    first = {"x": pl.Series([100], dtype=pl.Int8), "g": pl.Series(["b"], dtype=pl.Enum(["b", "a"]))}
    data = og.scan(
        write(tmp_path, a=first, b={"g": ["a", "a"], "x": [0.5, float("nan")]}, c={"g": [None], "x": [None]})
    )

    assert data.frame.to_dict(as_series=False) == {"x": [100, 0.5, None, None], "g": ["b", "a", "a", None]}
    assert data.variable("g").order == ("b", "a")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"x": ["1"], "y": [1]}, r"x holds numbers in a\.parquet but text in b\.parquet"),
        ({"x": [1]}, r"b\.parquet .* lacks y"),
        ({"x": [1], "y": [1], "z": [1]}, r"b\.parquet .* adds z"),
    ],
)
def test_files_that_disagree_are_named(tmp_path, second, message):
    with pytest.raises(og.DataError, match=message):
        og.scan(write(tmp_path, a={"x": [1], "y": [1]}, b=second))


def test_a_pattern_that_matches_nothing_is_named(tmp_path):
    with pytest.raises(og.DataError, match=r"wave\*\.parquet"):
        og.scan(tmp_path / "wave*.parquet")


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:5] + bytes(200) + b[205:]])
def test_a_damaged_file_is_named(tmp_path, damage):
    pattern = write(tmp_path, a={"x": range(999)}, b={"x": range(999)})
    (tmp_path / "b.parquet").write_bytes(damage((tmp_path / "b.parquet").read_bytes()))

    with pytest.raises(og.DataError, match=r"b\.parquet .* damaged"):
        og.scan(pattern)["x"]


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_a_file_that_changes_gives_no_mixed_data(tmp_path, name):
    og.Data({"x": [1, 2], "y": [3, 4]}).write(tmp_path / name)
    data = og.scan(tmp_path / name)
    assert data["x"].to_list() == [1, 2]
    og.Data({"x": [5, 6], "y": [7, 8]}).write(tmp_path / name)

    with pytest.raises(og.DataError, match=f"{name} has changed"):
        data["y"]


def test_a_folder_names_a_column(tmp_path):
    pl.DataFrame({"year": [2010, 2020, 2020], "x": [1, 2, 3]}).write_parquet(
        tmp_path / "w", partition_by="year"
    )
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).select("x").write_parquet(path)

    assert og.scan(tmp_path / "w").frame.rows() == [(1, 2010), (2, 2020), (3, 2020)]


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_labels_and_reasons_are_pooled_and_must_agree(tmp_path, extension):
    def wave(name, codes, labels):
        data = og.Data({"id": [1, 2], "tenure": codes}).label("tenure", values=labels).set_missing(9)
        data.write(tmp_path / f"{name}.{extension}")

    wave("a", [1, 1], {1: "Owns"})
    wave("b", [2, 9], {2: "Rents", 9: "Refused"})
    book = og.scan(tmp_path / "*").codebook("tenure").frame

    assert book.select("meaning", "n").rows() == [("Owns", 2), ("Rents", 1), ("Refused", 1)]
    wave("c", [1, 1], {1: "Lodges"})
    with pytest.raises(og.DataError, match=f'"Lodges" in c.{extension}'):
        og.scan(tmp_path / "*")
