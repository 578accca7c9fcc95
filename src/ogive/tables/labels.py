"""The words that a table shows in place of names."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TermLabel:
    text: str  # "High school", or "Age in years"
    group: str | None = None  # the heading above a factor's categories: "Highest education"
    reference: bool = False  # a reference category: it has a printed row, but none in the frame


@dataclass(frozen=True)
class Labels:
    # For each value of the column `term`, and for the reference categories among them, in order.
    terms: Mapping[str, TermLabel] = field(default_factory=dict)
    # Headings for the frame's columns, where the usual one will not do: {"estimate": "Odds ratio"}.
    columns: Mapping[str, str] = field(default_factory=dict)
    # For values of the columns `variable`, `mediator`, `group`, `a` and `b`.
    variables: Mapping[str, str] = field(default_factory=dict)
