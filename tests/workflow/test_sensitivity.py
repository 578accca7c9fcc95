import numpy as np
import polars as pl
import pytest
from every_model import survey
from pytest import approx

import ogive as og

CHOICES = {"measure": ["educ", "N(rating)"], "controls": ["", "age", "age + sex"]}
FORMULA = "voted ~ income + {measure} + {controls}"


def holed():
    row = pl.int_range(pl.len())
    return survey().with_columns(
        age=pl.when(row % 7 != 0).then("age"), educ=pl.when(row % 5 != 0).then("educ")
    )


def test_each_row_is_the_model_on_the_rows_that_its_sample_shares():
    frame, choices = holed(), {"measure": ["educ", "visits"], "controls": ["", "age + sex"]}
    samples = {"All": None, "Women": og.col("sex") == "Female"}
    found = og.sensitivity([og.logit, og.probit], FORMULA, frame, choices, "income", samples, [None, "wt"])
    assert found.frame.height == found.stats["specifications"] == 32
    for row in found.frame.iter_rows(named=True):
        rows = frame.drop_nulls(["age", "educ"])
        rows = rows.filter(sex="Female") if row["sample"] == "Women" else rows
        formula = f"voted ~ income + {row['measure']} + {row['controls'].replace('(none)', '1')}"
        model = getattr(og, row["model"])(formula, rows, weights="wt" if row["weights"] == "wt" else None)
        effect = model.effects("income").frame.row(0, named=True)
        assert row["n"] == rows.height
        assert (row["estimate"], row["std_error"]) == approx(
            (effect["estimate"], effect["std_error"]), rel=1e-6
        )
        assert row["bic"] == approx(model.stats["bic"])


def test_least_squares_coefficients_are_numpys():
    frame = survey()
    found = og.sensitivity(og.regress, "score ~ income + {more}", frame, {"more": ["", "age"]}, scale="link")
    for names, estimate in zip((["income"], ["income", "age"]), found.frame["estimate"]):
        X = np.c_[frame.select(names).to_numpy(), np.ones(frame.height)]
        assert estimate == approx(np.linalg.lstsq(X, frame["score"].to_numpy())[0][0])


def test_a_combination_that_fails_stays_with_its_reason():
    frame = survey().with_columns(perfect=pl.col("voted") == 1)
    found = og.sensitivity(og.logit, "voted ~ income + {more}", frame, {"more": ["age", "perfect"]})
    assert found.stats["failed"] == 1
    assert found.frame["estimate"].is_null().to_list() == [False, True]
    assert "perfect" in found.frame["note"][1]


def test_the_design_and_the_imputations_reach_every_fit():
    data = og.impute(og.Data(holed()).survey(weights="wt", strata="stratum", psu="psu"), ["age", "educ"], m=3)
    found = og.sensitivity(og.logit, "voted ~ age + {more}", data, {"more": ["sex", "educ"]}).frame
    expected = og.logit("voted ~ age + educ", data).effects("age").frame
    assert found.select("estimate", "std_error", "fmi").row(1) == approx(
        expected.select("estimate", "std_error", "fmi").row(0)
    )


def test_the_curve_sorts_the_estimates_and_the_supplement_holds_them(tmp_path):
    found = og.sensitivity(og.regress, "score ~ income + {measure} + {controls}", survey(), CHOICES)
    drawn = found.plot().axes[0].collections[1].get_offsets()[:, 1]
    assert list(drawn) == approx(sorted(found.frame["estimate"]))
    found.save(tmp_path / "supplement.csv")
    assert (tmp_path / "supplement.csv").read_text(encoding="utf-8").count("N(rating)") == 3


@pytest.mark.parametrize(
    ("formula", "choices", "message"),
    [
        ("voted ~ {a}", {"b": ["age"]}, "no entry in choices"),
        ("voted ~ {a}", {"a": "age"}, "must be a list"),
        ("voted ~ {a} + {b} + {c}", {n: [f"x{k}" for k in range(99)] for n in "abc"}, "10,000 is the most"),
    ],
)
def test_a_grid_that_cannot_be_run_is_refused(formula, choices, message):
    with pytest.raises(og.OgiveError, match=message):
        og.sensitivity(og.logit, formula, survey(), choices, "age")
