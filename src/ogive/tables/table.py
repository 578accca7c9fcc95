"""The result of every call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ogive.tables.labels import Labels


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Table:
    """A tidy frame, the single figures that go with it, and how to show them."""

    frame: pl.DataFrame
    stats: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    notes: Sequence[str] = ()
    keys: Sequence[str] = ()  # the columns that name a row
    shown: Sequence[str] | None = None  # the other columns to show; by default all
    footer: Sequence[str] | None = None  # the stats to show; by default all
    across: str | None = None  # a key whose values head the columns: "equation", "outcome", "model"
    level: float = 0.95  # of conf_low and conf_high
    labels: Labels = field(default_factory=Labels)
    parts: Mapping[str, Table] = field(default_factory=dict)  # tests, summary, components
    # The name of one of the pictures in tables/plots, or a function that draws this table.
    picture: str | Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return f"{self.title}\n{self.frame}\n{dict(self.stats)}"

    @property
    def tests(self) -> Table:
        return self.parts["tests"]

    @property
    def summary(self) -> Table:
        return self.parts["summary"]

    @property
    def components(self) -> Table:
        return self.parts["components"]
