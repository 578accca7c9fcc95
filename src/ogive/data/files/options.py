"""What a reader is told about a file."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    # For a grid that Ogive wrote and that could be misjudged: it is taken as it stands, and these columns
    # as text that `readings.escaped` has guarded.
    verbatim: Collection[str] | None = None
