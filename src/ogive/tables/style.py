"""What `Table.format` asks for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from string import Formatter
from typing import NamedTuple

from ogive.errors import DataError, suggestion

USUAL_STARS = {0.05: "*", 0.01: "**", 0.001: "***"}
MOST_DIGITS = 15

Stars = bool | Sequence[float] | Mapping[float, str]


@dataclass(frozen=True)
class Style:
    digits: int | Mapping[str, int] | None = None
    stars: Mapping[float, str] | None = None  # by default only where no p-value is printed
    cell: str | None = None
    keep: Sequence[str] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    untested: Collection[str] = ()  # values of `across` that take no stars, such as predictions

    def digits_of(self, name: str) -> int | None:
        return self.digits.get(name) if isinstance(self.digits, Mapping) else self.digits


class Slot(NamedTuple):
    """A column's place in a cell."""

    name: str
    spec: str = ""  # ".2f" or ".0%"


Template = tuple[str | Slot, ...]


def read_cell(cell: str, columns: Collection[str]) -> list[list[Template]]:
    """Each of a cell's alternative patterns, which " | " parts."""
    return [_read_pattern(pattern, columns) for pattern in str(cell).split(" | ")]


def _read_pattern(cell: str, columns: Collection[str]) -> list[Template]:
    """A pattern such as "{estimate} ({std_error})", with one template for each of its lines."""
    example = 'Write it like cell="{estimate} ({std_error})" or cell="{estimate:.1%}".'
    templates = []
    for line in cell.replace("{stars}", "").split("\n"):
        try:
            parsed = list(Formatter().parse(line))
        except ValueError as error:
            raise DataError(f"cell={cell!r} cannot be read: {error}. {example}") from None
        pieces: list[str | Slot] = []
        for literal, name, spec, _ in parsed:
            pieces += [literal] if literal else []
            if name is None:
                continue
            if name not in columns:
                raise DataError(f"cell= names {name!r}, not a column of numbers. {suggestion(name, columns)}")
            if spec and not re.fullmatch(r",?\.\d[f%]", spec):
                raise DataError(f"cell= has the format {spec!r}, which is not known. {example}")
            pieces.append(Slot(name, spec or ""))
        if not any(isinstance(piece, Slot) for piece in pieces):
            raise DataError(f"cell={cell!r} has a line that names no column. {example}")
        templates.append(tuple(pieces))
    return templates


def read_stars(stars: Stars) -> Mapping[float, str]:
    """Each threshold's mark, from the widest threshold to the narrowest."""
    if isinstance(stars, bool):
        return USUAL_STARS if stars else {}
    if not isinstance(stars, Collection) or not all(isinstance(p, float) and 0 < p < 1 for p in stars):
        raise DataError(
            f"stars={stars!r} is not a set of thresholds between 0 and 1. "
            'Give True, False, a list such as [0.05, 0.01], or marks such as {0.1: "†", 0.05: "*"}.'
        )
    ordered = enumerate(sorted(stars, reverse=True), 1)
    return {p: str(stars[p]) if isinstance(stars, Mapping) else "*" * k for k, p in ordered}


def check_digits(digits: int | Mapping[str, int], known: Collection[str]) -> None:
    for name in digits if isinstance(digits, Mapping) else ():
        if name not in known:
            raise DataError(f"digits= names {name!r}, not a column or statistic. {suggestion(name, known)}")
    for count in digits.values() if isinstance(digits, Mapping) else [digits]:
        if not isinstance(count, int) or not 0 <= count <= MOST_DIGITS:
            raise DataError(f"digits={count!r} is not a number of decimals. Give 0 to {MOST_DIGITS}.")
