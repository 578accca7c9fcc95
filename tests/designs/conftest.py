"""Figures marked R are from R's survey 4.5, or its stats package, on the same example data."""

import numpy as np
import polars as pl
import pytest

import ogive as og


@pytest.fixture(scope="session")
def people():
    years = og.col("age").replace_strict({1: 10, 2: 30, 3: 50, 4: 70})
    return og.example("nhanes").with_columns(years=years, high=og.col("cholesterol") * 1.0)


@pytest.fixture(scope="session")
def nhanes(people):
    return people.survey(weights="weight", strata="stratum", psu="psu")


@pytest.fixture(scope="session")
def ces():
    """Rows are the units, in strata of known size."""
    data = og.example("ces11").with_columns(ban=og.col("abortion") * 1.0)
    return data.survey(weights="weight", strata="province", fpc="population")


@pytest.fixture(scope="session")
def pupils():
    """Four strata, in each 2 of 4 schools, in each 5 of 8 pupils."""
    random, row = np.random.default_rng(3), np.arange(40)
    return pl.DataFrame(
        {
            "area": row // 10,
            "school": row // 5 % 2,
            "pupil": row % 5,
            "schools": 4,
            "roll": 8,
            "school_weight": 2.0,
            "pupil_weight": 1.6,
            "girl": row % 3 == 0,
            "score": random.normal(50, 10, 40) + np.repeat(random.normal(0, 5, 8), 5),
        }
    )


@pytest.fixture(scope="session")
def figures():
    def of(table, *columns):
        return table.frame.select(columns or ("estimate", "std_error")).to_numpy().ravel()

    return of
