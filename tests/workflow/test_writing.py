import re

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL, survey

import ogive as og
from ogive.post.writing.references import WORKS


def test_a_difference_in_proportions_is_told_in_points_and_labels():
    cells = pl.DataFrame({"own": [0, 0, 1, 1], "vote": [0, 1, 0, 1], "n": [600, 400, 750, 250]})
    data = og.Data(cells).label("own", "Tenure", {0: "Rents", 1: "Owns"})
    reach = 1.959964 * np.sqrt((0.4 * 0.6 + 0.25 * 0.75) / 1000)
    assert (
        "Where “Tenure” is “Owns” rather than “Rents”, the probability is 15.0 percentage points lower "
        f"(95% CI {15 - 100 * reach:.1f} to {15 + 100 * reach:.1f})."
    ) in og.logit("vote ~ own", data, freq="n").interpret()


def test_an_interval_that_holds_zero_claims_no_direction():
    frame = pl.DataFrame({"y": [1.0, 2, 3, 4, 1.5, 2, 3, 4.5], "group": [*"aaaabbbb"]})
    text = og.regress("y ~ group", frame).interpret()
    assert "not clearly different (difference 0.2" in text
    assert "higher" not in text


def test_a_rise_and_fall_is_not_averaged_away():
    x = np.linspace(0, 100, 500)
    frame = pl.DataFrame({"x": x, "y": 100 - (x - 50) ** 2 / 25 + np.resize([-1.0, 1.0], 500)})
    told = re.findall(r"([\d.]+) \(95% CI [^)]+\) at (\d+)", og.regress("y ~ x + I(x**2)", frame).interpret())
    assert len(told) == 3
    for value, at in told:
        assert float(value) == pytest.approx(100 - (float(at) - 50) ** 2 / 25, abs=0.05)


@pytest.mark.parametrize("case", EVERY_MODEL, ids=str)
def test_the_text_claims_no_cause_and_lists_what_it_cites(case):
    model = case.fit()
    findings, (paragraph, *works) = model.interpret(), model.methods().split("\n\n")
    assert not re.search(r"\b(effect|affects|increases|reduces|leads to|due to)\b", findings)
    assert not re.search(r"None|nan|\{|  | \.", findings + paragraph)
    cited = re.findall(r"(?:\(|; )([A-Z][^();]+ \d{4})(?=[;)])", paragraph)
    assert sorted(WORKS[key] for key in set(cited)) == sorted(works)


def test_the_methods_state_the_design_the_sample_and_the_imputation():
    row = pl.int_range(pl.len())
    frame = survey().with_columns(
        age=pl.when(row % 4 != 0).then("age"), voted=pl.when(row % 10 != 0).then("voted")
    )
    data = og.impute(og.Data(frame).survey(weights="wt", strata="stratum", psu="psu"), "age", ["sex"], m=3)
    text = og.logit("voted ~ age + C(educ, ref='Upper')", data).methods()
    for fact in (
        "“educ” (3 categories, against “Upper”)",
        "1,080 observations",
        "120 of 1,200 rows (10.0%)",
        "10 strata and 60 primary sampling units",
        "“age” (25.0% missing)",
        "Rubin, D. B. (1987)",
    ):
        assert fact in text


def test_a_label_stays_text_in_a_notebook():
    model = og.regress("score ~ age", og.Data(survey()).label("age", "<b>Age</b>"))
    assert "&lt;b&gt;Age" in model.interpret()._repr_html_()
