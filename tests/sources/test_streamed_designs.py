import pytest
from polars.testing import assert_frame_equal

import ogive as og

REGIONS = {"North": 500, "South": 400, "East": 100}
DESIGNS = {
    "rows": lambda d: d.survey("weight", "stratum").poststratify("region", REGIONS),
    "bootstrap": lambda d: (
        d.survey("weight", "stratum", "psu")
        .replicate("bootstrap", reps=8)
        .rake({"region": REGIONS, "voted": {0: 450, 1: 550}})
    ),
}


def descriptions(data):
    older = data.filter(og.col("age") > 30)
    return [
        older.mean("pay", by=["region", "educ"]),
        older.quantile("pay", 0.4),
        data.correlate("pay", "age"),
        data.table_one("pay", "educ", by="voted").tests,
        data.missing_patterns("pay", "age"),
    ]


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_design_describes_rows_alike_wherever_they_live(streamed, survey, design):
    for ours, theirs in zip(descriptions(design(streamed)), descriptions(design(og.Data(survey)))):
        assert_frame_equal(ours.frame, theirs.frame, rel_tol=1e-8)
