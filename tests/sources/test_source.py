import polars as pl

from ogive.sources import source


def test_tallies_merged_on_the_way_add_up_to_the_whole(monkeypatch, survey):
    monkeypatch.setattr(source, "_TALLY_ROWS", 10)
    tallies = (block["town"].value_counts() for block in survey.iter_slices(100))

    total = source.condensed(tallies, lambda frame: frame.group_by("town").agg(pl.col("count").sum()))

    assert dict(total.rows()) == dict(survey["town"].value_counts().rows())
