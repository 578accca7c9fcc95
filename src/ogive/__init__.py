"""Statistical modelling of social survey data."""

# Each package's __all__ says what is public. "x as x" tells type checkers that a name is exported.
from polars import col as col

from ogive.data import *
from ogive.errors import ConvergenceError as ConvergenceError
from ogive.errors import DataError as DataError
from ogive.errors import DesignError as DesignError
from ogive.errors import FormulaError as FormulaError
from ogive.errors import OgiveError as OgiveError
from ogive.errors import SeparationError as SeparationError
from ogive.errors import UnsupportedError as UnsupportedError
from ogive.models import *
from ogive.tables import *
from ogive.version import __version__ as __version__
from ogive.workflow import *
