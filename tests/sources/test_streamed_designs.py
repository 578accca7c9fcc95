import pytest
from polars.testing import assert_frame_equal

import ogive as og

REGIONS = {"North": 500, "South": 400, "East": 100}


@pytest.mark.parametrize("streamed", ["parquet", "dask"], indirect=True)
def test_calibrated_designs_give_the_same_estimates_wherever_the_rows_live(streamed, survey):
    def estimates(data):
        post = data.survey("weight", "stratum").poststratify("region", REGIONS)
        return post.filter(og.col("age") > 30).quantile("pay"), post.replicate("bootstrap", reps=4).mean(
            "pay"
        )

    for ours, theirs in zip(estimates(streamed), estimates(og.Data(survey))):
        assert_frame_equal(ours.frame, theirs.frame, rel_tol=1e-8)


@pytest.mark.parametrize("streamed", ["parquet"], indirect=True)
def test_scanned_rows_are_described_as_loaded_ones_are(streamed, survey):
    def tables(data):
        design = data.survey("weight", "stratum", "psu")
        sample = design.table_one("pay", "educ", by="region")
        return sample, sample.tests, design.correlate("pay", "age"), design.missing_patterns("pay")

    for ours, theirs in zip(tables(streamed), tables(og.Data(survey))):
        assert_frame_equal(ours.frame, theirs.frame, rel_tol=1e-8)
