"""What a user can get wrong. A message names the thing, then the cause, then a way out."""

import difflib
from collections.abc import Iterable
from itertools import islice


class OgiveError(Exception):
    """Base of every error that Ogive raises on purpose."""


class DataError(OgiveError):
    """A file, a column or a value cannot be used as it stands."""


class FormulaError(OgiveError):
    """A formula, hypothesis or term cannot be read."""


class DesignError(OgiveError):
    """The survey design is incomplete, or conflicts with the request."""


class SeparationError(OgiveError):
    """Some terms predict the outcome perfectly, so their estimates are infinite."""


class ConvergenceError(OgiveError):
    """The estimates did not settle."""


class UnsupportedError(OgiveError):
    """The request has no statistical meaning for this model or design."""


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, separated by commas."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or lists them."""
    by_case = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name)[:200].casefold(), list(islice(by_case, 20_000)), n=1)
    if close:
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"Choose from: {listed(by_case.values(), 12)}." if by_case else "There are none to choose from."


def check_choice(option: str, value: object, choices: Iterable[str | None]) -> None:
    """Refuse an option's value unless it is one of the choices."""
    allowed = list(choices)
    if value not in allowed:
        raise DataError(f"{option}={value!r} is not known. Choose from: {listed(map(repr, allowed), 20)}.")
