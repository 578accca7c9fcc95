import numpy as np
import polars as pl
import pytest
from every_model import survey

import ogive as og


@pytest.fixture(scope="session")
def spells():
    """Tied times with late entry, in 4 strata of 5 PSUs. The figures from R are for these rows."""
    share = pl.Series(np.random.default_rng(5).uniform(0, 0.6, 400))
    return survey().head(400).with_columns(entry=(pl.col("months") * share).floor())


@pytest.fixture(scope="session")
def design(spells):
    return og.Data(spells).survey(weights="wt", strata="stratum", psu="psu")


@pytest.fixture(scope="session")
def near():
    def check(table, expected, column="estimate", rel=1e-6):
        assert table.frame[column].to_numpy() == pytest.approx(np.asarray(expected), rel=rel, nan_ok=True)

    return check
