"""Real data sets that ship with the package. CREDITS.md, beside them, gives their sources and terms."""

from pathlib import Path

from ogive.data.dataset import Data
from ogive.data.files.parquet import read_parquet
from ogive.errors import DataError, listed
from ogive.sources import journal


def example(name: str) -> Data:
    """A small labelled data set, by name.

    | name | what it holds |
    | --- | --- |
    | `"ces11"` | Canadian Election Study 2011: stratified and weighted, with a binary outcome |
    | `"nhanes"` | A US health survey: strata, PSUs, weights and missing values |
    | `"gss"` | Two years of the US General Social Survey, to pool |
    | `"wvs"` | World Values Surveys in four countries: an ordered outcome |
    | `"beps"` | British Election Panel Study: a choice among three parties |
    | `"mroz"` | Married women's hours and wages: censoring and selection |
    | `"articles"` | Articles by doctoral students in biochemistry: counts |
    | `"rossi"` | Weeks from release from prison to arrest: durations |
    | `"mobility"` | Fathers' by sons' class in three countries: a table of counts |
    | `"exam"` | Pupils in London schools: two levels |
    | `"wages"` | Seven years of the Panel Study of Income Dynamics |

    No design is declared: call `.survey(...)`. `.describe()` lists the columns.
    """
    files = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.parquet"))}
    if name not in files:
        raise DataError(f"There is no example called {name!r}. Choose from: {listed(files, 20)}.")
    opened = read_parquet(files[name])
    journal.note("file", path=files[name])
    return Data(opened.rows, opened.unsettled())
