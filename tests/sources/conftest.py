import numpy as np
import polars as pl
import pytest

import ogive as og
from ogive.data.files import parquet, scanned_text
from ogive.sources import parts


@pytest.fixture(scope="session")
def survey():
    """PSUs run across any cut of the rows, and one region appears only among the last."""
    random, n = np.random.default_rng(8), 3000
    psu = random.integers(0, 60, n)
    age, educ = random.integers(18, 90, n), random.integers(0, 3, n)
    latent = 0.02 * (age - 50) + 0.4 * educ + random.normal(size=60)[psu] * 0.3
    region = np.where(np.arange(n) < n - 200, random.choice(["North", "South"], n), "East")
    pay = np.round(np.exp(latent * 0.3 + random.normal(size=n) * 0.4) * 100, 2)
    return pl.DataFrame(
        {
            "stratum": psu // 3,
            "psu": psu % 3,
            "town": psu,
            "weight": np.round(random.uniform(0.5, 3, n), 3),
            "age": age,
            "educ": np.array(["Low", "Medium", "High"])[educ],
            "region": region,
            "pay": pl.Series(pay).scatter(random.choice(n, 150, replace=False), None),
            "voted": (latent + random.logistic(size=n) > 0).astype(int),
            "visits": random.poisson(np.exp(latent * 0.5) * random.gamma(2, 0.5, n)),
            "trust": np.digitize(latent + random.logistic(size=n), [-0.5, 1]) + 1,
        }
    )


@pytest.fixture(scope="session")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def cluster(client):
    """The client is active only in the tests that ask for it."""
    with client.as_current():
        yield client


@pytest.fixture
def small_parts(monkeypatch):
    """Small files behave as large ones: they have several parts, and are read again on every pass."""
    monkeypatch.setattr(parquet, "PART_ROWS", 700)
    monkeypatch.setattr(scanned_text, "RUN", 30_000)
    monkeypatch.setattr(parts, "KEPT_BYTES", 0)


@pytest.fixture(params=["parquet", "csv", "dask"])
def streamed(request, survey, tmp_path, small_parts):
    """The survey, in each of the homes that are not memory."""
    if request.param == "dask":
        import dask.dataframe as dd

        request.getfixturevalue("cluster")
        return og.Data(dd.from_pandas(survey.to_pandas(), npartitions=3))
    for i, part in enumerate(survey.iter_slices(1400)):
        getattr(part, f"write_{request.param}")(tmp_path / f"part{i}.{request.param}")
    return og.scan(tmp_path / f"*.{request.param}")
