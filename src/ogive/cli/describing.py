"""`ogive codebook` and `ogive tabulate`."""

from pathlib import Path
from typing import Literal

from ogive.cli.options import Design, Output, Reading


def codebook(
    file: Path, /, *columns: str, reading: Reading | None = None, output: Output | None = None
) -> None:
    """List each column's values, labels, counts and reasons for missing values.

    Example: `ogive codebook survey.dta educ income`

    Args:
        file: A .dta, .sav, .zsav, .por, .sas7bdat, .xpt, .csv, .tsv, .xlsx or .parquet file.
        columns: The columns to list; by default all.
    """
    (output or Output()).deliver((reading or Reading()).read(file).codebook(*columns))


def tabulate(
    file: Path,
    row: str,
    col: str | None = None,
    /,
    *,
    by: str | None = None,
    percent: Literal["row", "column", "cell"] | None = None,
    freq: str | None = None,
    design: Design | None = None,
    reading: Reading | None = None,
    output: Output | None = None,
) -> None:
    """Count one column, or cross two and test their association.

    Example: `ogive tabulate survey.dta educ vote --weights wt --strata region --psu town`

    Args:
        file: A .dta, .sav, .zsav, .por, .sas7bdat, .xpt, .csv, .tsv, .xlsx or .parquet file.
        row: The column whose categories are the rows.
        col: The column whose categories are the columns.
        by: A column that splits the table into layers.
        percent: What the percentages add up within.
        freq: The column that says how many cases each row stands for.
    """
    data = (reading or Reading()).read(file, design)
    (output or Output()).deliver(data.tabulate(row, col, by=by, percent=percent, freq=freq))
