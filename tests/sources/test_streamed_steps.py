import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive as og
from ogive.sources import journal, streams
from ogive.sources.source import ROW

c = og.col


def prepared(data):
    towns = pl.DataFrame({"town": range(5, 70), "size": [float(i) for i in range(65)]})
    return (
        data.set_missing([88, 89], columns="age")
        .filter(c("weight") > 0.6, c("educ").is_in(["Low", "High"]))
        .with_columns(c("pay").log().alias("log_pay"), one=1, years=c("age"))
        .with_columns(c("^vi.*$") * 2)
        .label("trust", "Trust", values={1: "Low", 2: "Some", 3: "High"})
        .recode("trust", {"Some": "Low"}, into="trusts")
        .cut("age", [18, 40, 65, 90], into="band")
        .rename({"pay": "weight", "weight": "pay"})
        .join(towns, on="town")
        .complete("weight")
        .drop("psu")
    )


def test_preparation_gives_the_same_rows_wherever_they_live(streamed, survey):
    theirs, ours = prepared(og.Data(survey)), prepared(streamed)

    assert_frame_equal(ours.frame, theirs.frame)
    assert (ours.height, ours.matched) == (theirs.height, theirs.matched)
    assert_frame_equal(ours.codebook("years", "trusts").frame, theirs.codebook("years", "trusts").frame)
    assert ours.load().filter(c("age") > c("age").mean()).height == (
        theirs.filter(c("age") > c("age").mean()).height
    )


def test_rows_are_numbered_in_order_across_parts(streamed, survey):
    chosen = streamed.with_rows(streamed.rows.among(pl.Series([2999, 3, 1400])))

    assert streamed.rows.load([ROW]).to_series().to_list() == list(range(survey.height))
    assert_frame_equal(chosen.frame, survey[[3, 1400, 2999]])


def test_a_group_split_across_parts_is_in_one_block(streamed):
    towns = streamed.rows.blocks(["age"], ["town"]).sum(lambda b: b["town"].rle().struct["value"].to_list())

    assert sorted(towns) == list(range(60))


def test_streamed_rows_are_written_with_labels_and_reasons(streamed, survey, tmp_path):
    prepared(streamed).write(tmp_path / "all.parquet")

    expected = prepared(og.Data(survey))
    assert_frame_equal(og.read(tmp_path / "all.parquet").codebook().frame, expected.codebook().frame)


@pytest.fixture
def scanned(survey, tmp_path):
    survey.write_parquet(tmp_path / "survey.parquet")
    return og.scan(tmp_path / "survey.parquet")


@pytest.mark.parametrize(
    "step",
    [
        lambda data: data.with_columns(centred=c("age") - c("age").mean()),
        lambda data: data.with_columns(before=c("age").shift()),
        lambda data: data.with_columns(n=pl.len().over("town")),
        lambda data: data.with_columns(id=pl.int_range(pl.len())),
        lambda data: data.filter(c("pay") > c("pay").median()),
        lambda data: data.to_wide("pay", id="town", time="age"),
        lambda data: og.append({"a": data, "b": data}),
    ],
)
def test_a_step_that_needs_other_rows_is_refused_and_not_done_block_by_block(scanned, step):
    with pytest.raises(og.UnsupportedError, match=r"\.load\(\)"):
        step(scanned)


def test_loading_past_the_limit_is_refused(scanned, survey, monkeypatch):
    monkeypatch.setattr(streams, "MOST_LOADED", 4000)

    with pytest.raises(og.UnsupportedError, match="town, pay"):
        scanned.collapse(by="town", pay=c("pay").max())
    few = scanned.filter(c("town") < 9).collapse(by="town", pay=c("pay").max())
    assert few["pay"].max() == survey.filter(c("town") < 9)["pay"].max()


def test_a_step_that_fails_later_names_its_column_and_writes_no_file(scanned, tmp_path):
    doomed = scanned.with_columns(n=c("educ").cast(pl.Int64))

    assert doomed["age"].len() == 3000
    with pytest.raises(og.DataError, match="educ"):
        doomed.write(tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()


def test_the_journal_has_each_file_and_each_loss_of_rows(survey, tmp_path):
    survey.write_parquet(path := tmp_path / "survey.parquet")
    for opener in (og.read, og.scan):
        with journal.listening(entries := []):
            opener(path).complete("pay")

        loss = {"step": "complete", "reason": "missing values in pay", "before": 3000, "after": 2850}
        assert entries == [("file", {"path": path}), ("rows", loss)]
