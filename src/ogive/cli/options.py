"""The options that several commands share."""

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from cyclopts import Group, Parameter

from ogive.data import Data, read
from ogive.errors import DataError, DesignError
from ogive.tables.figures import figures, plain
from ogive.tables.table import Table


def value_of(word: str) -> Any:
    """What a word on the command line stands for: a number, a list, true or false, else itself."""
    try:
        return (
            ast.literal_eval(word.title() if word in ("true", "false") else word) if word != "None" else word
        )
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return word


@Parameter(name="*", group=Group("Reading the file", sort_key=2))
@dataclass(kw_only=True)
class Reading:
    where: str | None = None
    """Keep the rows where this SQL condition holds: "age >= 18 AND sex = 2". Under a design they are a
    subpopulation."""
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """A code or label that means missing in every column, such as -9. Repeat it for several."""
    encoding: str | None = None
    """Of the file's text, where it is not UTF-8: windows-1252."""
    sheet: str | None = None
    """Which sheet of a workbook."""
    decimal: str | None = None
    """The decimal sign of a text file, where its numbers could be read either way."""

    def read(self, file: Path, design: Design | None = None) -> Data:
        data = read(file, encoding=self.encoding, sheet=self.sheet, decimal=self.decimal)
        if design:
            data = design.declare(data)
        if self.missing:
            data = data.set_missing([value_of(code) for code in self.missing])
        if self.where is None:
            return data
        try:
            condition = pl.sql_expr(self.where)
        except pl.exceptions.PolarsError as error:
            raise DataError(
                f'--where {self.where!r} cannot be read: {error}. Write it like "age >= 18 AND sex = 2".'
            ) from error
        return data.filter(condition)


@Parameter(name="*", group=Group("Survey design", sort_key=1))
@dataclass(kw_only=True)
class Design:
    weights: list[str] | None = None
    """The column of sampling weights."""
    strata: str | None = None
    """The column of strata."""
    psu: list[str] | None = None
    """The column of primary sampling units. Repeat it, --fpc and --weights for later stages."""
    fpc: list[str] | None = None
    """The column of population sizes."""
    lonely: str | None = None
    """For a stratum with one PSU: adjust, average or certainty."""
    replicates: str | None = None
    """A regular expression that matches the columns of replicate weights."""
    replicate_method: str | None = None
    """How they were made: brr, fay, jk1, jkn, sdr or bootstrap."""
    fay: float | None = None
    """Fay's coefficient."""

    def given(self) -> dict[str, Any]:
        """The arguments of `Data.survey`."""
        given = {name.removeprefix("replicate_"): v for name, v in vars(self).items() if v is not None}
        return {name: v[0] if isinstance(v, list) and len(v) == 1 else v for name, v in given.items()}

    def declare(self, data: Data) -> Data:
        if self.replicates and not self.replicate_method:
            raise DesignError("--replicates needs --replicate-method: brr, fay, jk1, jkn, sdr or bootstrap.")
        return data.survey(**self.given()) if self.given() else data


@Parameter(name="*", group=Group("Output", sort_key=3))
@dataclass(kw_only=True)
class Output:
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Also save the table, as .docx, .xlsx, .html, .tex, .md or .csv."""
    json: Annotated[bool, Parameter(show_default=False)] = False
    """Print the figures as JSON, at full precision."""
    digits: int | None = None
    """The decimals to show."""

    def deliver(self, table: Table, model_stats: Mapping[str, Any] | None = None) -> None:
        table = table.format(digits=self.digits)
        if self.output:
            table.save(self.output)
        if self.json:
            stats = plain({**(model_stats or {}), **table.stats})
            print(json.dumps({**figures(table), "stats": stats, "notes": list(table.notes)}, indent=1))
        else:
            print(table)
