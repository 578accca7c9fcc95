from dataclasses import replace

import polars as pl
import pytest
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ogive as og
from ogive.tables import Table
from ogive.tables.labels import Labels


def ticks(labels):
    return [label.get_text() for label in labels]


def test_coefficients_are_drawn_in_their_rows_without_the_intercept(coefficients):
    ax = coefficients.plot()
    labels = ticks(ax.get_yticklabels())
    assert labels == [
        "Highest education",
        "None (ref.)",
        "School",
        "Degree",
        "Age in years",
        "Income in cents",
    ]
    drawn = {labels[round(y)]: x for x, y in ax.lines[0].get_xydata()}
    assert drawn["Degree"] == -1.25
    assert ax.collections[0].get_segments()[1][:, 0] == pytest.approx([-1.25 - 0.392, -1.25 + 0.392])


def test_ratios_have_a_log_axis_and_their_reference_at_one(coefficients):
    frame = coefficients.frame.with_columns(pl.col("estimate", "conf_low", "conf_high").exp())
    ax = replace(coefficients, frame=frame, picture="ratios").plot()
    assert ax.get_xscale() == "log"
    assert list(ax.lines[1].get_xdata()) == [1]


def test_a_plot_goes_on_the_axes_given(coefficients, predictions):
    left, right = Figure().subplots(1, 2)
    assert coefficients.plot(ax=left) is left
    assert predictions.plot(ax=right) is right
    assert ticks(right.get_xticklabels()) == ["None", "School", "Degree"]


def test_margins_run_along_the_number_with_a_colour_for_the_factor_and_a_panel_for_the_outcome(predictions):
    grid = pl.DataFrame({"age": [60, 20]}).join(pl.DataFrame({"outcome": ["Left", "Right"]}), how="cross")
    frame = predictions.frame.join(grid, how="cross")
    figure = replace(predictions, frame=frame, keys=["educ", "age", "outcome"]).plot()
    assert isinstance(figure, Figure)
    assert [ax.get_title("left") for ax in figure.axes] == ["Left", "Right"]
    assert ticks(figure.legends[0].get_texts()) == ["None", "School", "Degree"]
    assert figure.axes[0].lines[2].get_xydata().tolist() == [[20, 0.67], [60, 0.67]]


def test_the_reference_has_a_comparison_interval_but_no_conventional_one():
    frame = pl.DataFrame(
        {
            "level": ["A", "B"],
            "estimate": [0.0, 1.0],
            "std_error": [None, 0.5],
            "conf_low": [-0.6, 0.2],
            "conf_high": [0.6, 1.8],
        }
    )
    ax = Table(frame=frame, keys=["level"], stats={"critical_value": 2.0}, picture="comparison").plot()
    conventional, comparison = ([s[:, 1].tolist() for s in c.get_segments()] for c in ax.collections)
    assert conventional == [[0, 0], [0, 2]]
    assert comparison == [[-0.6, 0.6], [0.2, 1.8]]


def test_only_the_full_path_passes_through_the_mediator():
    effects = {"effect": ["reduced", "full", "difference"], "estimate": [0.37, 0.3, 0.07]}
    table = Table(
        frame=pl.DataFrame({"term": "x", **effects, "std_error": 0.02}),
        keys=["term", "effect"],
        labels=Labels(variables={"key": "Class", "outcome": "Score", "owner": "Owns home"}),
        parts={"components": Table(frame=pl.DataFrame({"mediator": ["owner"]}))},
        picture="paths",
    )
    reduced, full = (set(ticks(table.plot(model=model).texts)) for model in ("reduced", "full"))
    assert {"Class", "Score", "0.370 (0.020)"} <= reduced
    assert {"Owns home", "0.300 (0.020)", "0.070 (0.020)"} <= full - reduced
    assert len(table.plot().axes) == 2


def test_dollar_signs_in_a_label_are_not_mathematics(coefficients):
    ax = coefficients.format(rename={"age": r"$5_^ to \$10"}).plot()
    ax.figure.draw_without_rendering()
    assert isinstance(ax, Axes)


def test_what_cannot_be_drawn_is_explained(coefficients):
    with pytest.raises(og.UnsupportedError, match="no estimates"):
        Table(frame=pl.DataFrame({"n": [1]})).plot()
    with pytest.raises(og.DataError, match="Did you mean 'intercept'"):
        coefficients.plot(intercep=True)
