"""Formulas mean what they mean in R, and any other text gets an error of ours."""

import random

import numpy as np
import pytest
from every_model import survey
from fuzzing import TARGETS, fuzz

import ogive as og


def fitted(right):
    return og.regress(f"score ~ {right}", survey()).predict().frame["estimate"].to_numpy()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("educ * sex", "educ + sex + educ:sex"),
        ("educ * sex", "educ:sex - 1"),
        ("educ / age", "educ + educ:age"),
        ("(educ + sex) * age - sex:age", "educ + sex + age + educ:age"),
        ("poly(age, 3)", "age + I(age^2) + I(age**3)"),
        ("bs(age, df=3)", "poly(age, 3)"),
        ("lspline(age, knots=[40])", "age + I((age - 40) * (age > 40))"),
        ("scale(age) + center(income)", "age + income"),
        ("center(age, by=educ) + educ", "age + educ"),
        ("I(educ == 'Upper')", "N(educ, scores=[0, 0, 7])"),
        ("C(educ, ref='Upper')", "educ"),
    ],
)
def test_two_ways_to_state_a_model_agree(one, other):
    assert fitted(one) == pytest.approx(fitted(other))


def test_a_natural_spline_is_straight_beyond_its_ends():
    model = og.regress("score ~ ns(age, df=4)", survey())
    beyond = model.margins(at={"age": [80, 90, 100]}).frame["estimate"].to_numpy()
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-9)


def test_names_may_be_keywords_or_hold_spaces():
    frame = survey().rename({"educ": "class", "age": "age in years"})
    terms = og.regress("score ~ C(class) + `age in years`", frame).coef().frame["term"]
    assert terms.to_list() == ["Intercept", "class[Middle]", "class[Upper]", "age in years"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("score ~ age^2", r"I\(age\^2\)"),
        ("score ~ __import__('os')", "not known"),
        ("score age", "age"),
        ("C(score > 1) ~ age", "must be the name of a column"),
        ("score ~ age + score", "both sides"),
        ("score ~ " + "(" * 500 + "age" + ")" * 500, "limit"),
        ("score ~ " + "*".join(f"I(age + {k})" for k in range(30)), "limit"),
    ],
)
def test_a_formula_that_cannot_be_used_says_why(formula, words):
    with pytest.raises(og.FormulaError, match=words):
        og.regress(formula, survey())


@pytest.mark.parametrize("groups", ["(1 | pus)", "(1 | party) + (1 | pus)", "(1 | stratum:pus)"])
def test_a_misspelt_grouping_is_named(groups):
    with pytest.raises(og.DataError, match="pus"):
        og.regress(f"score ~ age + {groups}", survey())


@pytest.mark.parametrize("target", TARGETS)
def test_any_text_gives_a_result_or_an_error_of_ours(target):
    counts, faults = fuzz(target, 250, random.Random(1))
    assert not faults
    assert counts["result"] > 5
    assert counts["refusal"] > 5


def test_a_column_too_small_to_square_is_not_estimable():
    table = og.regress("score ~ lspline(stratum, knots=[1e-300])", survey()).coef().frame
    assert table["estimate"].is_null().to_list() == [False, True, False]
