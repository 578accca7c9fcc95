import runpy
from pathlib import Path

import numpy as np
from pytest import approx

import ogive as og


def test_a_mosaics_areas_are_the_counts(counted):
    y = np.array([[10, 20, 5], [30, 15, 40]])
    ax = og.loglinear("[a][b]", counted(y), freq="n").fitted().plot(kind="mosaic")
    areas = np.array([np.prod(np.ptp(path.vertices, axis=0)) for path in ax.collections[0].get_paths()])
    assert areas / areas.sum() == approx(y.ravel() / y.sum())


def test_a_heat_map_has_a_panel_for_each_layer(mobility):
    table = og.loglinear("[country origin][country destination]", mobility, freq="count").fitted()
    assert [ax.get_title("left") for ax in table.plot().axes[:3]] == ["US", "UK", "Japan"]
    shown = [float(text.get_text().replace("−", "-")) for text in table.plot(at={"country": "UK"}).texts]
    assert shown == approx(table.frame.filter(country="UK")["adjusted_residual"].to_list(), abs=0.05)


def test_scores_are_drawn_where_they_are(mobility):
    scores = og.loglinear("origin + destination + rc(origin, destination)", mobility, freq="count").scores()
    drawn = np.concatenate([line.get_xdata() for line in scores.plot().lines[:2]])
    assert drawn == approx(scores.frame["estimate"].to_numpy())


def test_the_example_takes_a_classic_table_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mobility.py"))
    assert found["tests"].frame["df"].to_list() == [None, 16, 2, 10]
    assert found["movers"].stats["deviance"] == approx(30.9, abs=0.05)  # Xie (1992)
    assert "38.66" in Path("mobility.html").read_text(encoding="utf-8")
