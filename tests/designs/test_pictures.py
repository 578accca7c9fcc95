import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import gaussian_kde

import ogive as og


@pytest.fixture(scope="module")
def weighted():
    random = np.random.default_rng(4)
    y = random.normal(size=500)
    frame = pl.DataFrame(
        {"y": y, "x": random.normal(size=500), "w": np.where(y > 0, 3, 1), "g": [*"ab"] * 250}
    )
    return og.Data(frame.with_columns(high=pl.col("y") > 0)).survey("w")


def test_bars_and_dots_stand_at_weighted_estimates(weighted):
    y, w = weighted["y"].to_numpy(), weighted["w"].to_numpy()
    share = np.average(y > 0, weights=w)
    assert [bar.get_width() for bar in weighted.plot("high").patches] == approx([1 - share, share])
    means = [np.average(y[k::2], weights=w[k::2]) for k in (0, 1)]
    assert weighted.plot("y", kind="dot", by="g").lines[0].get_xdata() == approx(means)


def test_a_histogram_holds_weighted_shares(weighted):
    share = np.average(weighted["y"] > 0, weights=weighted["w"])
    assert [bar.get_height() for bar in weighted.plot("y", bins=[-9, 0, 9]).patches] == approx(
        [1 - share, share]
    )
    for panel in weighted.plot("y", by="g").axes:
        assert sum(bar.get_height() for bar in panel.patches) == approx(1)


def test_a_density_is_scipy_s_weighted_kernel_estimate(weighted):
    kernel = gaussian_kde(weighted["y"].to_numpy(), weights=weighted["w"].to_numpy())
    x, y = (
        weighted.plot("y", kind="density", bandwidth=float(kernel.covariance[0, 0] ** 0.5))
        .lines[0]
        .get_data()
    )
    assert y[abs(x) < 1.5] == approx(kernel(x[abs(x) < 1.5]), rel=2e-3)  # binning moves a value by 0.003
    assert np.trapezoid(y, x) == approx(1, abs=1e-3)


def test_a_box_spans_the_weighted_quartiles(weighted):
    repeated = np.repeat(weighted["y"].to_numpy(), weighted["w"].to_numpy())
    (box,) = weighted.plot("y", kind="box").patches
    quartiles = np.quantile(repeated, [0.25, 0.75], method="inverted_cdf")
    assert [box.get_x(), box.get_x() + box.get_width()] == approx(quartiles)


def test_a_point_s_area_follows_its_weight(weighted):
    areas = weighted.plot(["x", "y"]).collections[0].get_sizes()
    assert areas / areas.min() == approx(weighted["w"].to_numpy())


def test_the_example_pools_two_waves_into_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path(
        str(Path(__file__).parents[2] / "examples" / "pooled_waves.py"), run_name="__main__"
    )
    gss = og.example("gss").frame
    words = made["sample"].frame.filter(variable="vocabulary")["mean"]
    assert words.to_list() == approx(gss.group_by("year").mean().sort("year")["vocabulary"].to_list())
    assert "Words known" in (tmp_path / "pooled_waves.html").read_text(encoding="utf-8")
    assert (tmp_path / "pooled_waves.docx").stat().st_size > 10_000
