"""Small tables with made-up figures, in the shapes that the models produce."""

from dataclasses import replace

import polars as pl
import pytest

from ogive.tables import Table
from ogive.tables.labels import Labels, TermLabel

TERMS = {
    "educ[None]": TermLabel("None", "Highest education", reference=True),
    "educ[School]": TermLabel("School", "Highest education"),
    "educ[Degree]": TermLabel("Degree", "Highest education"),
    "age": TermLabel("Age in years"),
    "income": TermLabel("Income in cents"),
    "Intercept": TermLabel("Intercept"),
}


def with_intervals(frame):
    margin = 1.96 * pl.col("std_error")
    return frame.with_columns(conf_low=pl.col("estimate") - margin, conf_high=pl.col("estimate") + margin)


@pytest.fixture
def coefficients():
    frame = pl.DataFrame(
        {
            "equation": "main",
            "term": ["educ[School]", "educ[Degree]", "age", "income", "Intercept"],
            "estimate": [0.3012345678, -1.25, 0.021, 0.0000123, -12.5],
            "std_error": [0.12, 0.2, 0.03, 0.0000041, 1.5],
            "p_value": [0.012, 4e-10, 0.484, 0.0027, 1e-16],
        }
    )
    return Table(
        frame=with_intervals(frame),
        stats={"n": 12345, "bic": 2345.678, "r2_mcfadden": 0.12345},
        title="Logistic regression of voting",
        notes=["Robust standard errors."],
        keys=["equation", "term"],
        labels=Labels(TERMS, {"estimate": "Log odds"}),
    )


@pytest.fixture
def predictions():
    frame = pl.DataFrame(
        {
            "educ": ["None", "School", "Degree"],
            "estimate": [0.41, 0.52, 0.67],
            "std_error": [0.01, 0.02, 0.03],
        }
    )
    return Table(
        frame=with_intervals(frame),
        keys=["educ"],
        labels=Labels(columns={"educ": "Highest education"}),
        picture="margins",
    )


@pytest.fixture
def multinomial(coefficients):
    equations = [
        coefficients.frame.with_columns(pl.col("estimate") * k, equation=pl.lit(name))
        for k, name in enumerate(["Left", "Right"], 1)
    ]
    sigma = pl.DataFrame({"equation": "ancillary", "term": ["sigma"], "estimate": 7.5, "std_error": 0.25})
    return replace(coefficients, frame=pl.concat([sigma, *equations], how="diagonal"), across="equation")
