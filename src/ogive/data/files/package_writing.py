"""Writing the files of Stata, SPSS and SAS, through ReadStat."""

import string
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl
lazy import pyreadstat

from ogive.data.files.contents import Contents
from ogive.data.files.packages import SAS, SPSS, STATA, Package

_WRITERS = {
    ".dta": "write_dta",
    ".sav": "write_sav",
    ".zsav": "write_sav",
    ".por": "write_por",
    ".xpt": "write_xport",
}
# The display formats of dates, datetimes and durations. Stata has none for the last.
_FORMATS = {
    "Stata": ["%td", "%tc"],
    "SPSS": ["SDATE10", "DATETIME20", "TIME8"],
    "SAS": ["DATE9", "DATETIME20", "TIME8"],
}
_STATA_LONG = (-2_147_483_647, 2_147_483_620)  # "help data types"; higher values stand for missing


def write_package(contents: Contents, path: Path) -> None:
    refusals = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)
    try:
        _write(contents, path)
    except refusals as error:
        # ReadStat does not say which column it refuses, so each is tried alone.
        for name, variable in contents.variables.items():
            try:
                _write(
                    replace(contents, frame=contents.frame[name].to_frame(), variables={name: variable}), path
                )
            except refusals as own:
                raise contents.cannot(name, f"does not fit the format ({str(own).rstrip('.')})") from own
        raise contents.cannot("the data", f"does not fit the format ({str(error).rstrip('.')})") from error


def _write(contents: Contents, path: Path) -> None:
    extension = path.suffix.lower()
    package = {".dta": STATA, ".xpt": SAS}.get(extension, SPSS)
    columns, formats = _stored(contents, package)
    options: dict[str, Any] = {
        "column_labels": {name: v.label for name, v in contents.variables.items() if v.label},
        "variable_format": formats,
    }
    if extension == ".dta":
        options |= _for_stata(contents, columns)
    elif extension in (".sav", ".zsav"):
        options |= {"compress": extension == ".zsav", **_for_spss(contents, columns)}
    getattr(pyreadstat, _WRITERS[extension])(pl.DataFrame(columns), path, **options)


def _stored(contents: Contents, package: Package) -> tuple[dict[str, pl.Series], dict[str, str]]:
    """Each column as numbers or text, and the display formats that mark times."""
    columns, formats = {}, {}
    for column in contents.frame:
        name = column.name
        for (dtype, _, unit), shown in zip(package.times, _FORMATS[package.name]):
            if column.dtype.base_type() == dtype.base_type():
                elapsed = column if dtype == pl.Duration else column.cast(pl.Datetime("us")) - package.epoch
                micro = elapsed.dt.total_microseconds()
                column, formats[name] = micro // unit + micro % unit / unit, shown
        if column.dtype == pl.String:
            columns[name] = column.fill_null("")
        elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
            whole = not column.dtype.is_float()
            number = column.cast(pl.Float64)
            is_long = whole and package is STATA and number.is_between(*_STATA_LONG).all()
            columns[name] = column.cast(pl.Int32) if is_long else number
            if whole and package is SPSS:
                digits = column.cast(pl.String).str.len_bytes().top_k(1).drop_nulls()
                formats[name] = f"F{max([8, *digits])}.0"
        else:
            raise contents.cannot(name, f"is of the type {column.dtype}, which {package.name} does not have")
    return columns, formats


def _reasons(contents: Contents, name: str) -> dict[str, str | None]:
    """Each reason that a column has or declares, with its label."""
    met = contents.reasons.get(name, pl.Series()).drop_nulls().unique().sort()
    return {**dict.fromkeys(met), **contents.variables[name].missing_labels}


def _filled(column: pl.Series, why: pl.Series, codes: Mapping[str, Any]) -> pl.Series:
    return why.replace_strict(codes, return_dtype=column.dtype).zip_with(why.is_not_null(), column)


def _for_stata(contents: Contents, columns: dict[str, pl.Series]) -> dict[str, Any]:
    """Reasons become the missing values .a to .z."""
    value_labels, missing = {}, {}
    for name, variable in contents.variables.items():
        reasons, labels = _reasons(contents, name), dict(variable.value_labels)
        if columns[name].dtype == pl.String and (labels or name in contents.reasons):
            raise contents.cannot(
                name, "is text with value labels or reasons, and Stata has those for numbers only"
            )
        if columns[name].dtype == pl.String:
            continue
        if not all(_STATA_LONG[0] <= code <= _STATA_LONG[1] and code == int(code) for code in labels):
            raise contents.cannot(name, "has labels on fractions or huge numbers, which Stata cannot label")
        if len(reasons) > len(string.ascii_lowercase):
            raise contents.cannot(name, f"has {len(reasons)} reasons for missing values, and Stata allows 26")
        free = (letter for letter in string.ascii_lowercase if f".{letter}" not in reasons)
        letters = {why: why[1] if _is_letter(why) else next(free) for why in reasons}
        labels = {int(code): text for code, text in labels.items()}
        labels |= {letters[why]: text or why for why, text in reasons.items() if text or not _is_letter(why)}
        if labels:
            value_labels[name] = labels
        if reasons:
            missing[name] = list(letters.values())
        if name in contents.reasons:
            cells = [
                letters[why] if why else value for value, why in zip(columns[name], contents.reasons[name])
            ]
            columns[name] = pl.Series(name, cells, dtype=pl.Object)
    return {"variable_value_labels": value_labels, "missing_user_values": missing}


def _is_letter(reason: str) -> bool:
    return len(reason) == 2 and reason[0] == "." and reason[1] in string.ascii_lowercase


def _for_spss(contents: Contents, columns: dict[str, pl.Series]) -> dict[str, Any]:
    """Reasons become user-missing codes: up to three, or one range."""
    value_labels, missing = {}, {}
    for name, variable in contents.variables.items():
        reasons, column = _reasons(contents, name), columns[name]
        is_text = column.dtype == pl.String
        labels = {code if is_text else float(code): text for code, text in variable.value_labels.items()}
        if reasons:
            if is_text and len(reasons) > 3:
                raise contents.cannot(
                    name, "is text with over three reasons for missing values, SPSS's limit"
                )
            codes = {why: why for why in reasons} if is_text else _spss_codes(list(reasons), column, labels)
            for why, text in reasons.items():
                if text or (not is_text and codes[why] != _as_number(why)):
                    labels[codes[why]] = text or why
            used = sorted(codes.values())
            missing[name] = used if len(used) <= 3 else [{"lo": used[0], "hi": used[-1]}]
            if name in contents.reasons:
                columns[name] = _filled(column, contents.reasons[name], codes)
        if labels:
            value_labels[name] = labels
    return {"variable_value_labels": value_labels, "missing_ranges": missing}


def _as_number(reason: str) -> float | None:
    try:
        return float(reason)
    except ValueError:
        return None


def _spss_codes(reasons: list[str], column: pl.Series, labels: Mapping[Any, str]) -> dict[str, Any]:
    """The reasons' own codes, if no real value could be taken for one; else new codes below every value."""
    real = pl.concat([column.drop_nulls(), pl.Series(list(labels), dtype=pl.Float64)])
    own = [code for why in reasons if (code := _as_number(why)) is not None]
    if len(own) == len(reasons):
        clash = real.is_in(own) if len(own) <= 3 else real.is_between(min(own), max(own))
        if not clash.any():
            return dict(zip(reasons, own))
    lowest = min([0.0, *real.filter(real.is_finite()).bottom_k(1)])
    return dict(zip(reasons, map(float, count(int(lowest) - 1, -1))))
