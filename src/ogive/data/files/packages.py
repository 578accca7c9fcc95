"""Reading the files of Stata, SPSS and SAS, through ReadStat."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
lazy import pyreadstat

from ogive.data.columns import reasons_of
from ogive.data.files.ends import check_stata_end, check_transport_end
from ogive.data.files.metadata import Opened
from ogive.data.files.reading_errors import undecodable
from ogive.data.files.stamp import Stamp
from ogive.errors import DataError
from ogive.sources import journal
from ogive.sources.memory import MemoryRows
from ogive.sources.stores import READ_AT_ONCE, Store, widen
from ogive.variables.variable import Variable, as_text

_BATCH = 10_000_000  # cells in one pass, each of which is for a moment a Python object


@dataclass(frozen=True)
class Package:
    """How a package stores dates and missing values."""

    name: str
    epoch: datetime
    # For dates, datetimes and times: the display formats that mark them, and microseconds in their unit.
    times: Sequence[tuple[pl.DataType, str, int]]
    letters: bool  # whether any number can be missing for a reason, .a to .z


_SECOND, _DAY = 10**6, 86_400 * 10**6
# From "help datetime" (Stata), "Date and time formats" (SPSS) and "Formats by category" (SAS).
STATA = Package(
    "Stata",
    datetime(1960, 1, 1),
    [(pl.Date(), r"%-?t?d.*", _DAY), (pl.Datetime("us"), r"%-?t[cC].*", 1000)],
    letters=True,
)
SPSS = Package(
    "SPSS",
    datetime(1582, 10, 14),
    [
        (pl.Date(), r"([AEJS]?DATE|MOYR|QYR|WKYR)[\d.]*", _SECOND),
        (pl.Datetime("us"), r"(DATETIME|YMDHMS)[\d.]*", _SECOND),
        (pl.Duration("us"), r"[DM]?TIME[\d.]*", _SECOND),
    ],
    letters=False,
)
SAS = Package(
    "SAS",
    datetime(1960, 1, 1),
    [
        (
            pl.Date(),
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY|YYQ)[BCDNPS]?|[BE]8601DA|IS8601DA|JULIAN|MONYY|YYMON"
            r"|WEEKDAT[EX]|WORDDAT[EX]|NLDATE|EURDFDE)[\d.]*",
            _DAY,
        ),
        (pl.Datetime("us"), r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|([BE]|IS)8601D[TN])[\d.]*", _SECOND),
        (pl.Duration("us"), r"(TIME|TIMEAMPM|TOD|HHMM|MMSS|([BE]|IS)8601TM)[\d.]*", _SECOND),
    ],
    letters=True,
)
# Each extension's package, pyreadstat function, and the options that it takes.
_READERS = {
    ".dta": (STATA, "read_dta", ("encoding", "user_missing")),
    ".sav": (SPSS, "read_sav", ("encoding", "user_missing")),
    ".zsav": (SPSS, "read_sav", ("encoding", "user_missing")),
    ".por": (SPSS, "read_por", ()),
    ".sas7bdat": (SAS, "read_sas7bdat", ("encoding", "user_missing")),
    ".xpt": (SAS, "read_xport", ("encoding",)),
}
EXTENSIONS = tuple(_READERS)


def read_package(path: Path, encoding: str | None) -> Opened:
    store = _FileStore(path, encoding)
    return Opened(MemoryRows.of(store), {variable.name: variable for variable in store.labelled()})


class _FileStore(Store):
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._encoding = path.resolve(), encoding
        self._name, self._stamp = path.name, Stamp(path)
        self._package, self._function, options = _READERS[path.suffix.lower()]
        given = {"encoding": encoding, "user_missing": True}
        self._options = {"disable_datetime_conversion": True, **{name: given[name] for name in options}}
        _, self._meta = self._call(self._function, self._path, metadataonly=True, **self._options)
        names, height = self._meta.column_names, self._meta.number_rows
        if self._function == "read_dta":
            check_stata_end(path)
        elif self._function == "read_xport":
            check_transport_end(path, sum(self._meta.variable_storage_width.values()))
        self._owners = {reasons_of(name): name for name in names if self._has_reasons(name)}
        schema = {name: self._type(name) for name in names} | dict.fromkeys(self._owners, pl.String())
        super().__init__(schema, height or 0)
        self._labels = {**self._meta.variable_value_labels, **self._catalogue()}
        # Some formats do not state their number of rows.
        if not height or height < 0 or height * len(names) <= READ_AT_ONCE:
            self.height = 0
            self._made = {column.name: column for column in self._read(names, None)}

    def _call(self, function: str, path: Path, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        try:
            with self._stamp.unchanged(), warnings.catch_warnings(action="ignore"):
                result: tuple[Any, Any] = getattr(pyreadstat, function)(path, output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or re.search(
                "encoding|byte sequence|character set", str(error)
            ):
                raise undecodable(path, self._encoding) from error
            raise DataError(
                f"{path.name} cannot be read as a {self._package.name} file: it is cut short, damaged or "
                f"in another format ({error}). Copy or download it again."
            ) from error
        return result

    def _catalogue(self) -> dict[str, Mapping[Any, str]]:
        """Value labels from the SAS catalogue of the same name."""
        if self._function != "read_sas7bdat":
            return {}
        wanted = f"{self._path.stem}.sas7bcat".casefold()
        for path in sorted(self._path.parent.iterdir()):
            if path.name.casefold() == wanted:
                journal.note("file", path=path)
                formats = self._call("read_sas7bcat", path, encoding=self._encoding)[1].value_labels
                by_name = {_format_name(name): labels for name, labels in formats.items()}
                uses = self._meta.variable_to_label.items()
                return {name: by_name.get(_format_name(used), {}) for name, used in uses}
        return {}

    def _is_text(self, name: str) -> bool:
        return bool(self._meta.readstat_variable_types[name] == "string")

    def _has_reasons(self, name: str) -> bool:
        return not self._is_text(name) if self._package.letters else name in self._meta.missing_ranges

    def _time(self, name: str) -> tuple[pl.DataType, int] | None:
        shown = self._meta.original_variable_types[name] or ""
        matches = (
            (dtype, unit) for dtype, pattern, unit in self._package.times if re.fullmatch(pattern, shown)
        )
        return next(matches, None)

    def _stored_type(self, name: str) -> pl.DataType:
        if self._is_text(name):
            return pl.String()
        return pl.Int64() if self._meta.readstat_variable_types[name].startswith("int") else pl.Float64()

    def _type(self, name: str) -> pl.DataType:
        time = None if self._is_text(name) else self._time(name)
        return time[0] if time else self._stored_type(name)

    def labelled(self) -> Iterable[Variable]:
        """Each column's labels. Those of missing codes are reasons."""
        for name, label in self._meta.column_names_to_labels.items():
            ranges = self._meta.missing_ranges.get(name, [])
            values, reasons = {}, {}
            for code, text in self._labels.get(name, {}).items():
                if isinstance(code, str) and not self._is_text(name):
                    reasons[f".{code.lower()}"] = text
                elif any(limits["lo"] <= code <= limits["hi"] for limits in ranges):
                    reasons[as_text(code)] = text
                elif code == code and code is not None and text:
                    values[int(code) if isinstance(code, float) and code.is_integer() else code] = text
            plain = Variable.of_type(name, self.schema[name])
            values = {} if self.schema[name].is_temporal() else values
            yield replace(plain, label=label or None, value_labels=values, missing_labels=reasons)

    def make(self, names: Sequence[str]) -> Iterable[pl.Series]:
        wanted = list(dict.fromkeys(self._owners.get(name, name) for name in names))
        step = max(_BATCH // self.height, 16)
        for start in range(0, len(wanted), step):
            yield from self._read(wanted[start : start + step], wanted[start : start + step])

    def _read(self, names: Sequence[str], usecols: Sequence[str] | None) -> Iterable[pl.Series]:
        self._stamp.check()
        cells, meta = self._call(self._function, self._path, usecols=usecols, **self._options)
        self.height = self.height or len(next(iter(cells.values()), ()))
        # Columns with no reasons share one that is all null.
        none = pl.repeat(None, self.height, dtype=pl.String, eager=True)
        for name in names:
            values, why = self._split(name, cells.pop(name), name in meta.missing_user_values)
            yield self._as_time(values)
            if self._has_reasons(name):
                yield (none if why is None else why).alias(reasons_of(name))

    def _split(self, name: str, cells: list[Any], lettered: bool) -> tuple[pl.Series, pl.Series | None]:
        """A column's values, and the reasons for those that are declared missing."""
        why = None
        if lettered:
            why = pl.Series([f".{c.lower()}" if isinstance(c, str) else None for c in cells], dtype=pl.String)
            cells = [None if isinstance(cell, str) else cell for cell in cells]
        values = widen(pl.Series(name, cells, dtype=self._stored_type(name)))
        if ranges := self._meta.missing_ranges.get(name):
            value = pl.first()
            declared = pl.any_horizontal(value.is_between(pl.lit(r["lo"]), pl.lit(r["hi"])) for r in ranges)
            text = value if self._is_text(name) else value.cast(pl.String).str.strip_suffix(".0")
            values, why = values.to_frame().select(
                pl.when(~declared).then(value).alias(name),
                pl.when(declared).then(text).alias(reasons_of(name)),
            )
        return values.replace("", None) if self._is_text(name) else values, why

    def _as_time(self, values: pl.Series) -> pl.Series:
        if self._is_text(values.name) or not (time := self._time(values.name)):
            return values
        dtype, unit = time
        # The whole and the fraction are scaled apart: SPSS's microseconds since 1582 exceed a float's digits.
        number = values.cast(pl.Float64)
        if (number.abs() * unit > 7e18).any():
            raise DataError(
                f"{values.name} in {self._name} is formatted as a date or time, but holds numbers too large "
                f"to be one. Change its format in {self._package.name}."
            )
        elapsed = number.floor().cast(pl.Int64) * unit + ((number - number.floor()) * unit).round().cast(
            pl.Int64
        )
        if dtype == pl.Duration:
            return elapsed.cast(dtype)
        start = int((self._package.epoch - datetime(1970, 1, 1)).total_seconds()) * _SECOND
        return (elapsed + start).cast(pl.Datetime("us")).cast(dtype)


def _format_name(written: str) -> str:
    """A SAS format without its width: SEX, for SEX8. or sex."""
    return written.rstrip("0123456789.").upper()
