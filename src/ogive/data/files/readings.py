"""What a column of text cells holds. Each run of rows is judged alone, and the verdicts add up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from ogive.data.files.options import Options
from ogive.errors import DataError
from ogive.variables.variable import Variable

MISSING = ["", "NA", "."]
# Missing among numbers, but possibly answers among words.
_NO_NUMBER = r"(?i)^(n/a|na|nan|null|<na>|#n/a|#null!|#div/0!|#value!|\.[a-z])$"
_UNIT = r"^[$€£¥]\s?|\s?[$€£¥%]$"
_GAP = r"[ '’\u00a0\u202f]"  # between thousands, in any locale
_NUMBER = {
    decimal: rf"^[-+]?(([1-9]\d{{0,2}}(([{other}]|{_GAP})\d{{3}})+|\d+)([{decimal}]\d*)?|[{decimal}]\d+)"
    r"([eE][-+]?\d+)?$"
    for decimal, other in (".,", ",.")
}
ANY_NUMBER = "|".join(_NUMBER.values())
_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d%B%Y", "%d-%B-%Y", "%d %B %Y", "%B %d, %Y"),  # the first is Stata's; %B takes Jan and January
]
_TIMES = [day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S%.f")]
_TIMES += ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S%.f"]
_FULL_WIDTH = dict(zip("０１２３４５６７８９．－−", "0123456789.--"))
_SAMPLE = 200
_FEW = 10  # distinct numbers, which among words may well be a scale's points


@dataclass(frozen=True)
class _Census:
    """The numbers and the words among some cells."""

    numbers: int = 0
    words: int = 0
    some_numbers: tuple[str, ...] = ()
    some_words: tuple[str, ...] = ()
    padded: bool = False  # leading zeros make an id, whose meaning would change as a number

    def __add__(self, other: _Census) -> _Census:
        return _Census(
            self.numbers + other.numbers,
            self.words + other.words,
            _some(self.some_numbers + other.some_numbers),
            _some(self.some_words + other.some_words),
            self.padded or other.padded,
        )


def _some(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))[: 2 * _FEW]


@dataclass(frozen=True)
class Reading:
    """The one way in which all of some cells can be read."""

    kind: Literal["nothing", "numbers", "true or false", "dates", "text"] = "nothing"
    form: str | None = None  # a number's unit, once a value has shown it
    decimals: str = ".,"  # the marks that could be the decimal one
    whole: str = ".,"  # those under which no number has a fraction, and no date a time of day
    example: str | None = None  # of a number with a mark
    long: bool = False  # a whole number has more digits than a float keeps
    layouts: frozenset[str] = frozenset(_TIMES)  # that fit every date
    census: _Census = _Census()

    def __add__(self, other: Reading) -> Reading:
        if "nothing" in (self.kind, other.kind):
            return other if self.kind == "nothing" else self
        decimals = "".join(mark for mark in self.decimals if mark in other.decimals)
        whole = "".join(mark for mark in self.whole if mark in other.whole)
        forms, long = {self.form, other.form} - {None}, self.long or other.long
        layouts, census = self.layouts & other.layouts, self.census + other.census
        if (
            self.kind != other.kind
            or len(forms) > 1
            or not (decimals and layouts)
            or (long and len(whole) < 2)
        ):
            return Reading("text", census=census)
        example = self.example or other.example
        return Reading(self.kind, next(iter(forms), None), decimals, whole, example, long, layouts, census)

    @property
    def dtype(self) -> pl.DataType:
        """Once the decimal mark is settled."""
        whole = self.decimals[0] in self.whole
        types: dict[str, pl.DataType] = {
            "nothing": pl.Float64(),
            "numbers": pl.Int64() if whole else pl.Float64(),
            "true or false": pl.Boolean(),
            "dates": pl.Date() if whole else pl.Datetime("us"),
        }
        return types.get(self.kind, pl.String())

    def values(self, cells: pl.Series) -> pl.Series:
        """The cells as what they stand for."""
        if self == VERBATIM:
            return _null_where(cells, cells.is_in(MISSING)).str.strip_prefix("'")
        if self.kind == "numbers":
            return self._numbers(cells)
        text = _trimmed(cells)
        if self.kind == "true or false":
            return text.str.to_lowercase() == "true"
        if self.kind == "dates":
            text = text.str.to_datetime(min(self.layouts), time_unit="us")
        return text.cast(self.dtype)

    def _numbers(self, cells: pl.Series) -> pl.Series:
        decimal = self.decimals[0]
        if decimal == "." and (plain := _all_cast(cells, self.dtype)) is not None:
            return plain
        text = _without_unit(_trimmed(cells))[0].str.replace_all(f"[{'.,'.replace(decimal, '')}]|{_GAP}", "")
        return text.str.replace(",", ".").cast(self.dtype)

    def variable(self, name: str) -> Variable | None:
        """What the type does not say of the column."""
        if self.kind == "numbers" and self.form:
            return Variable(name, label=f"{name} ({self.form})")
        # Amounts that a few words have made text must not pass for a factor with hundreds of levels.
        seen = self.census
        if 0 < seen.words < seen.numbers and len(seen.some_numbers) > _FEW and not seen.padded:
            return Variable(name, "unclear", stray=seen.some_words)
        return None


VERBATIM = Reading("text", "verbatim")  # guarded by `escaped`


def reading(cells: pl.Series) -> Reading:
    text = _trimmed(cells).drop_nulls()
    if not len(text):
        return Reading()
    # The first values rule out most readings at no cost, but only all of them confirm one.
    sample = text.head(_SAMPLE)
    for judge in (_whole_numbers, _numbers, _truths, _dates):
        if (found := judge(sample)) and (len(text) == len(sample) or (found := judge(text))):
            if found.kind != "numbers":
                return replace(found, census=_Census(words=len(text), some_words=_some(sample)))
            if not _is_padded(text):
                spaced = text.gather_every(len(text) // _SAMPLE + 1)
                return replace(found, census=_Census(len(text), some_numbers=_some(spaced.to_list())))
            break
    is_number = text.str.contains(ANY_NUMBER)
    numbers, words = text.filter(is_number), text.filter(~is_number)
    some = (_some(part.unique(maintain_order=True).head(2 * _FEW)) for part in (numbers, words))
    return Reading(
        "text", census=_Census(len(numbers), len(words), next(some), next(some), _is_padded(numbers))
    )


def readings(cells: pl.DataFrame, options: Options) -> dict[str, Reading]:
    verbatim = options.verbatim or ()
    return {column.name: VERBATIM if column.name in verbatim else reading(column) for column in cells}


def settled(
    file: str, found: Mapping[str, Reading], decimal: str | None, separator: str
) -> dict[str, Reading]:
    """Choose decimal marks. 12,5 can be read one way only; 1,250 follows other columns, or the separator."""
    shown = {item.decimals for item in found.values() if len(item.decimals) == 1}
    known = decimal or (min(shown) if len(shown) == 1 else None)
    usual, chosen = "," if separator == ";" else ".", dict(found)
    for name, item in found.items():
        # 01/02/2024 could be either of two days.
        if item.kind == "dates" and {"%d", "%m"} <= {layout[:2] for layout in item.layouts}:
            chosen[name] = Reading("text", census=item.census)
        elif len(item.decimals) > 1 and item.example:
            if not known and (len(shown) > 1 or usual not in item.example):
                raise DataError(
                    f"{name} in {file} holds numbers such as {item.example}, where the mark could stand "
                    f"before decimals or between thousands. Name the decimal mark: og.read({file!r}, "
                    'decimal=".") or decimal=",".'
                )
            chosen[name] = replace(item, decimals=known or usual)
    return chosen


def variables_of(found: Mapping[str, Reading]) -> dict[str, Variable]:
    return {name: variable for name, item in found.items() if (variable := item.variable(name))}


def typed(
    file: str, cells: pl.DataFrame, options: Options, separator: str = ""
) -> tuple[pl.DataFrame, dict[str, Variable]]:
    """Type each column from all its rows."""
    found = settled(file, readings(cells, options), options.decimal, separator)
    return pl.DataFrame([found[column.name].values(column) for column in cells]), variables_of(found)


def _trimmed(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars()
    return _null_where(text, text.is_in(MISSING))


def _null_where(text: pl.Series, where: pl.Series) -> pl.Series:
    return text.set(where.fill_null(False), None) if where.any() else text


def _is_padded(text: pl.Series) -> bool:
    return bool(text.str.contains(r"^0\d+$").any())


def _all_cast(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The numbers, if each cell is one as a program would write it."""
    numbers = text.cast(dtype, strict=False)
    return None if numbers.null_count() > text.null_count() or numbers.is_nan().any() else numbers


def _whole_numbers(text: pl.Series) -> Reading | None:
    if (whole := _all_cast(text, pl.Int64())) is None:
        return None
    return Reading("numbers", "", long=bool((whole >= 10**15).any()))


def _without_unit(text: pl.Series) -> tuple[pl.Series, str]:
    text = _null_where(text, text.str.contains(_NO_NUMBER)).str.replace_many(_FULL_WIDTH)
    text = text.str.replace(r"^-([$€£¥])", "${1}-")
    units = text.drop_nulls().str.extract(f"({_UNIT})").str.strip_chars().unique()
    return (text.str.replace(_UNIT, ""), units[0]) if len(units) == 1 and units[0] else (text, "")


def _numbers(text: pl.Series) -> Reading | None:
    unit = ""
    if _all_cast(text, pl.Float64()) is None:
        text, unit = _without_unit(text)
    if found := _whole_numbers(text):
        return replace(found, form=unit if text.count() else None)
    finite = _null_where(text, text.is_in(["inf", "-inf", "Inf", "-Inf"]))
    decimals = "".join(mark for mark, pattern in _NUMBER.items() if finite.str.contains(pattern).all())
    # A whole number too long for 64 bits is an id, and a float would change its last digits.
    if not decimals or text.str.contains(r"^\d{16,}$").any():
        return None
    fits = (text.str.len_bytes() < 20).all()
    whole = "".join(mark for mark in decimals if fits and not text.str.contains(f"[{mark}eEf]").any())
    example = next(iter(text.filter(text.str.contains("[.,]")).head(1)), None)
    return Reading("numbers", unit, decimals, whole, example)


def _truths(text: pl.Series) -> Reading | None:
    return Reading("true or false") if text.str.to_lowercase().is_in(["true", "false"]).all() else None


def _dates(text: pl.Series) -> Reading | None:
    # A year of two digits could be in either century.
    if not text.str.contains(r"^(\d{4}[-/]\d|(\d\d?|[A-Za-z]+ )[-/. A-Za-z\d,]{2,11}\d{4}\b)").all():
        return None
    found = {}
    for layout in _TIMES:
        for some in (text.head(1), text):
            if (times := some.str.to_datetime(layout, time_unit="us", strict=False)).has_nulls():
                break
        else:
            found[layout] = times
    if not found:
        return None
    times = next(iter(found.values()))
    return Reading(
        "dates", whole=".," if (times == times.dt.truncate("1d")).all() else "", layouts=frozenset(found)
    )


def escaped(column: pl.Series, formulas: bool) -> pl.Series | None:
    """Text guarded by apostrophes, if it would be read as something else, or a spreadsheet would run it."""
    risky = column.is_in(MISSING[1:])
    if formulas:
        risky |= column.str.contains(r"^[=+\-@\t\r]")
    if not risky.any() and reading(column).kind == "text" and _trimmed(column).equals(column):
        return None
    risky |= column.str.contains(r"^['\s]")
    return ("'" + column).zip_with(risky.fill_null(False), column).alias(column.name)
