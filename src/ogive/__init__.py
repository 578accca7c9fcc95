"""Statistical modelling of social survey data."""

from polars import col

from ogive.data import *
from ogive.errors import (
    ConvergenceError,
    DataError,
    DesignError,
    FormulaError,
    OgiveError,
    SeparationError,
    UnsupportedError,
)
from ogive.tables import *
