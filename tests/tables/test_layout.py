import re
from dataclasses import replace

import polars as pl
import pytest

import ogive as og
from ogive.tables import Table
from ogive.tables.labels import Labels, TermLabel


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "150")


def lines(table):
    return [" ".join(line.split()) for line in str(table).splitlines() if not line.startswith("─")]


def line(table, start):
    return next(text for text in lines(table) if text.startswith(start))


def test_a_factor_prints_under_its_label_with_a_row_for_the_reference(coefficients):
    assert lines(coefficients)[1:5] == [
        "Log odds SE p 95% CI",
        "Highest education",
        "None ref.",
        "School 0.301 0.120 0.012 [0.066, 0.536]",
    ]


def test_a_factor_that_is_not_in_the_table_has_no_reference_row(coefficients):
    assert "ref." not in str(replace(coefficients, frame=coefficients.frame.tail(3)))


def test_a_small_coefficient_keeps_its_digits_and_a_small_p_is_a_bound(coefficients):
    assert line(coefficients, "Income").startswith("Income in cents 0.0000123 0.0000041")
    assert "<0.001" in line(coefficients, "Degree")
    assert line(coefficients, "N ") == "N 12,345"


@pytest.mark.parametrize("power", range(-18, 18))
def test_an_estimate_on_any_scale_can_be_read_back_to_a_twentieth_of_its_error(power):
    estimate, error = 7.654321 * 10.0**power, 2.345678 * 10.0**power
    frame = pl.DataFrame(
        {"term": ["a", "b", "x"], "estimate": [1.0, 2.0, estimate], "std_error": [1.0, 1.0, error]}
    )
    printed = line(Table(frame=frame, keys=["term"]), "x").replace(",", "").split()[1:]
    assert [float(text) for text in printed] == pytest.approx([estimate, error], abs=error / 4)


def test_decimal_points_line_up(coefficients):
    rows = [text for text in str(coefficients).splitlines() if "[" in text]
    assert len({text.index(".") for text in rows}) == 1


def test_a_negative_number_that_rounds_to_zero_has_no_sign():
    frame = pl.DataFrame({"term": ["x"], "estimate": [-0.0001], "std_error": [0.5]})
    assert line(Table(frame=frame, keys=["term"]), "x") == "x 0.000 0.500"


def test_a_year_has_no_separator():
    assert lines(Table(frame=pl.DataFrame({"year": [1982.0], "n": [1982]}), keys=["year"]))[1] == "1982 1,982"


def test_equations_across_the_page_have_ancillary_parameters_beneath(multinomial):
    printed = lines(multinomial)
    assert printed[1] == "Left Right"
    assert "School 0.301* (0.120) 0.602* (0.120)" in printed
    assert printed.index("sigma 7.500 (0.250)") > printed.index(line(multinomial, "Intercept"))


def test_equations_down_the_page_are_panels_with_their_own_reference_rows(multinomial):
    printed = lines(multinomial.format(across=False))
    assert printed.count("None ref.") == 2
    assert printed.index("Left") < printed.index("Right") < printed.index("Other parameters")


@pytest.mark.parametrize(
    ("stats", "expected"),
    [
        (
            {"statistic": 2.271, "df": 4, "df_denominator": 3000.0, "p_value": 0.0851},
            "F(4, 3000) = 2.27, p = 0.085",
        ),
        ({"statistic": 31.0, "df": 2, "p_value": 1e-7}, "χ²(2) = 31.00, p < 0.001"),
    ],
)
def test_a_test_is_one_line(stats, expected):
    assert lines(Table(frame=pl.DataFrame(), stats=stats)) == [expected]


def test_a_term_that_cannot_be_estimated_is_named_in_a_note(coefficients):
    lost = pl.DataFrame({"equation": "main", "term": ["educ[Degree]"], "note": "collinear with age"})
    frame = pl.concat([coefficients.frame.head(1), lost], how="diagonal")
    printed = lines(replace(coefficients, frame=frame))
    assert "Degree —" in printed
    assert "Highest education: Degree: collinear with age." in " ".join(printed)


@pytest.mark.parametrize("width", [50, 64, 80])
def test_a_narrow_terminal_loses_no_number(coefficients, monkeypatch, width):
    table = og.table({str(k): coefficients for k in range(5)})
    monkeypatch.setenv("COLUMNS", str(width))
    assert max(map(len, str(table).splitlines())) <= width
    for text in ("0.301*", "(0.0000041)", "-12.500***", "12,345"):
        assert str(table).count(text) == 5


def test_a_long_table_is_abridged_on_screen_and_says_so():
    table = Table(frame=pl.DataFrame({"estimate": pl.int_range(1_000_000, eager=True) / 7}))
    assert len(lines(table)) < 30
    assert "of 1,000,000 rows" in str(table)
    assert "of 1,000,000 rows" in table._repr_html_()


def test_a_label_cannot_steer_the_terminal(coefficients):
    assert "\x1b" not in str(coefficients.format(rename={"age": "\x1b[2Jage"}, title="\x1b[31m"))


def test_format_changes_the_print_and_not_the_figures(coefficients):
    table = coefficients.format(
        digits=2,
        cell="{estimate} ({std_error})",
        keep=["age", "educ"],
        rename={"age": "Age"},
        title="T",
        notes="Own.",
    )
    assert lines(table)[:7] == [
        "T",
        "Log odds (SE)",
        "Age 0.02 (0.03)",
        "Highest education",
        "None ref.",
        "School 0.30 (0.12)",
        "Degree -1.25 (0.20)",
    ]
    assert lines(table)[-1] == "Robust standard errors. Own."
    assert table.frame.equals(coefficients.frame)


def test_stars_follow_the_thresholds_given(coefficients):
    table = coefficients.format(stars={0.5: "†", 0.01: "*"}, columns=["estimate"])
    assert [line(table, start) for start in ("School", "Degree", "Age")] == [
        "School 0.301†",
        "Degree -1.250*",
        "Age in years 0.021†",
    ]
    assert "† p < 0.5, * p < 0.01." in str(table)


def test_a_cell_can_show_percentages_and_stack(predictions):
    table = predictions.format(cell="{estimate:.1%}\n({std_error:.1%})")
    assert lines(table)[1:3] == ["None 41.0%", "(1.0%)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["edu"]}, "Did you mean 'educ'"),
        ({"rename": {"agee": "Age"}}, "Did you mean 'age'"),
        ({"cell": "{estimate} ({se})"}, "'se'"),
        ({"cell": "{estimate.__class__}"}, "not a column"),
        ({"cell": "{estimate:>999999999}"}, "format"),
        ({"cell": "{estimate"}, "cannot be read"),
        ({"digits": -1}, "digits=-1"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"stats": ["BIC"]}, "Did you mean 'bic'"),
    ],
)
def test_a_mistake_in_format_is_named(coefficients, options, message):
    with pytest.raises(og.DataError, match=re.escape(message)):
        coefficients.format(**options)


def test_a_missing_part_is_an_error_that_hasattr_understands(coefficients):
    assert not hasattr(coefficients, "tests")
    with pytest.raises(og.UnsupportedError, match="tests"):
        _ = coefficients.tests


def test_predictions_line_up_with_their_factors_coefficients(coefficients, predictions):
    table = og.table({"Log odds": coefficients, "Prediction": predictions}, stats=["n", "bic"])
    assert line(table, "None") == "None ref. 0.410 (0.010)"
    assert line(table, "Degree") == "Degree -1.250*** (0.200) 0.670 (0.030)"
    assert table.frame.filter(term="educ[Degree]")["model"].to_list() == ["Log odds", "Prediction"]
    assert table.stats["bic"] == {"Log odds": 2345.678}


def test_each_model_shows_its_own_reference(coefficients):
    terms = {
        f"educ[{name}]": TermLabel(name, "Highest education", reference=name == "Degree")
        for name in ("None", "School", "Degree")
    }
    frame = coefficients.frame.head(2).with_columns(term=pl.Series(["educ[None]", "educ[School]"]))
    table = og.table([coefficients, replace(coefficients, frame=frame, labels=Labels(terms))])
    assert line(table, "None") == "None ref. 0.301* (0.120)"
    assert line(table, "Degree") == "Degree -1.250*** (0.200) ref."


def test_a_note_that_holds_for_one_column_names_it(coefficients):
    table = og.table({"A": coefficients, "B": replace(coefficients, notes=["Clustered errors."])})
    assert lines(table)[1] == "Aᵃ Bᵇ"
    assert "ᵃ Robust standard errors. ᵇ Clustered errors." in " ".join(lines(table))


def test_anything_with_coefficients_and_statistics_is_a_column(coefficients):
    class Model:
        stats = property(lambda self: {"aic": 99.25})

        def coef(self):
            return coefficients

    assert og.table([Model()], stats=["aic"]).stats == {"aic": {"1": 99.25}}
    with pytest.raises(og.DataError, match="Did you mean 'aic'"):
        og.table([Model()], stats=["AIC"])
    with pytest.raises(og.DataError, match="'A' is a float"):
        og.table({"A": 1.5})


def test_a_row_takes_the_first_pattern_that_it_has_the_numbers_for():
    frame = pl.DataFrame(
        {
            "row": ["Age", "Men"],
            "mean": [41.25, None],
            "sd": [9.5, None],
            "n": [90, 30],
            "proportion": [None, 1 / 3],
        }
    )
    text = str(
        Table(frame=frame, keys=["row"]).format(digits=2, cell="{mean} ({sd}) | {n} ({proportion:.1%})")
    )
    assert "Mean (SD) or N (%)" in text
    assert [line.split()[1:] for line in text.splitlines()[3:5]] == [["41.25", "(9.50)"], ["30", "(33.3%)"]]


def test_totals_are_printed_but_stay_out_of_the_frame():
    frame = pl.DataFrame({"sex": ["Men", "Women"], "n": [4, 7]})
    table = Table(frame=frame, keys=["sex"], printed=frame.vstack(pl.DataFrame({"sex": "Total", "n": [11]})))
    assert str(table).splitlines()[-2].split() == ["Total", "11"]
    assert table.frame.height == 2


def test_a_model_s_own_note_names_it_where_no_column_can_bear_a_mark(coefficients):
    table = og.table({"A": coefficients, "B": replace(coefficients, notes=["Clustered errors."])})
    assert "B: Clustered errors." in lines(table.format(across=False))
    assert not any("errors." in line for line in lines(table.format(notes=False)))


def test_a_part_does_not_repeat_the_notes_and_n_above_it(coefficients):
    table = replace(coefficients, parts={"tests": replace(coefficients, notes=[*coefficients.notes, "Own."])})
    assert (str(table).count("Robust"), str(table).count("12,345"), str(table).count("Own.")) == (1, 1, 1)
    assert "Robust" in str(table.tests)


def test_a_column_of_statistics_rounds_each_in_its_own_way():
    frame = pl.DataFrame({"stat": ["n", "bic", "r2"], "value": [11151.0, 1762.413, 0.1974]})
    assert lines(Table(frame=frame, keys=["stat"]))[1:] == ["N 11,151", "BIC 1,762.4", "R² 0.197"]


def test_a_row_that_only_a_later_model_has_joins_its_group():
    frame = pl.DataFrame({"group": ["school", "school", "pupil"], "part": ["a", "b", "a"], "estimate": 1.5})
    small, large = (Table(frame=rows, keys=["group", "part"]) for rows in (frame[[0, 2]], frame))
    assert [line.split()[0] for line in lines(og.table([small, large]))[1:]] == ["school", "b", "pupil"]
