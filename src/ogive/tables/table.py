"""The result of every call."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Literal, Self

import polars as pl

from ogive.errors import DataError, UnsupportedError, listed, suggestion
from ogive.sources import journal
from ogive.tables.compose import abridged, numeric_columns
from ogive.tables.labels import Labels
from ogive.tables.naming import Naming
from ogive.tables.outline import leading_key, names_of
from ogive.tables.saving import save_table
from ogive.tables.style import Stars, Style, check_digits, read_cell, read_stars
lazy from ogive.tables.plots import draw
lazy from ogive.tables.writers import html, text


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Table:
    """A tidy frame, the single figures that go with it, and how to show them.

    Attributes:
        frame: The figures as a Polars frame, at full precision.
        stats: The single figures, such as N or a test.
    """

    frame: pl.DataFrame
    stats: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    notes: Sequence[str] = ()
    # Notes that hold for only some of the models set side by side: each text, with their names.
    footnotes: Mapping[str, Collection[str]] = field(default_factory=dict)
    keys: Sequence[str] = ()  # the columns that name a row
    shown: Sequence[str] | None = None  # the other columns to show; by default all
    footer: Sequence[str] | None = None  # the stats to show; by default all
    across: str | None = None  # a key whose values head the columns: "equation", "outcome", "model"
    level: float = 0.95  # of conf_low and conf_high
    labels: Labels = field(default_factory=Labels)
    parts: Mapping[str, Table] = field(default_factory=dict)  # tests, summary, components
    # The name of one of the pictures in tables/plots, or a function that draws this table.
    picture: str | Callable[..., Any] | None = None
    style: Style = field(default_factory=Style)
    printed: pl.DataFrame | None = None  # laid out in place of the frame: the same rows, with totals
    personal: bool = False  # its rows are single respondents', so a replication record keeps only summaries

    def __post_init__(self) -> None:
        journal.note("table", table=self)

    def __repr__(self) -> str:
        return text.render(abridged(self))

    def _repr_html_(self) -> str:
        return html.fragment(abridged(self))

    @property
    def tests(self) -> Table:
        """The tests that belong to this table."""
        return self._part("tests")

    @property
    def summary(self) -> Table:
        """The summary of a decomposition."""
        return self._part("summary")

    @property
    def components(self) -> Table:
        """Each mediator's share in a decomposition."""
        return self._part("components")

    def _part(self, name: str) -> Table:
        if name not in self.parts:
            raise _NoSuchPart(f"This table has no .{name}. See .{listed(['frame', 'stats', *self.parts])}.")
        return self.parts[name]

    def to_pandas(self) -> Any:
        """`.frame` as a pandas data frame."""
        if not (find_spec("pandas") and find_spec("pyarrow")):
            raise UnsupportedError("to_pandas() needs two more packages: pip install pandas pyarrow")
        return self.frame.to_pandas()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table as `.docx`, `.xlsx`, `.html`, `.tex`, `.md` or `.csv`, by the path's extension."""
        save_table(self, path)

    def plot(self, **options: Any) -> Any:
        """Draw the picture that suits the table. Returns Matplotlib `Axes`, or a `Figure` for panels.

        Args:
            **options: `ax=` draws on your own axes. Some pictures take more, such as `model=` for paths.
        """
        with journal.listening(None):
            return draw(self, options)

    def format(
        self,
        digits: int | Mapping[str, int] | None = None,
        *,
        stars: Stars | None = None,
        cell: str | None = None,
        keep: Sequence[str] | None = None,
        rename: Mapping[str, str] | None = None,
        title: str | None = None,
        notes: str | Sequence[str] | Literal[False] = (),
        columns: Sequence[str] | None = None,
        stats: Sequence[str] | None = None,
        across: str | Literal[False] | None = None,
        parts: Sequence[str] | None = None,
    ) -> Self:
        """A copy laid out as a journal asks. `.frame` and `.stats` stay as they are.

        Args:
            digits: Decimals for every measurement, or by name: `{"estimate": 2, "bic": 0}`.
            stars: `True` for 0.05, 0.01 and 0.001; other thresholds; or marks, `{0.1: "†", 0.05: "*"}`.
            cell: Several numbers in one cell: `"{estimate} ({std_error})"`. A line break stacks them.
                Of patterns parted by `" | "`, a row takes the first for which it has the numbers.
            keep: The terms or variables to show, in order, by name or label.
            rename: New text for any term, variable, column or statistic, by name or label.
            title: The caption.
            notes: Notes to add. `False` removes those that are there.
            columns: The columns of `.frame` to show, in order.
            stats: The statistics to show beneath, in order.
            across: The key whose values head the columns. `False` gives each its own rows.
            parts: The parts to print beneath, such as `["summary"]`, or `[]` for none.
        """
        style: dict[str, Any] = {}
        changes: dict[str, Any] = {"notes": [] if notes is False else [*self.notes, *_list(notes)]}
        if notes is False:
            changes["footnotes"] = {}
        if digits is not None:
            check_digits(digits, [*self.frame.columns, *self.stats])
            style["digits"] = digits
        if stars is not None:
            style["stars"] = read_stars(stars)
        if cell is not None:
            read_cell(cell, numeric_columns(self))
            style["cell"] = cell
        if keep is not None:
            style["keep"] = _known("keep", keep, self._row_names([leading_key(self)]))
        if rename is not None:
            if not isinstance(rename, Mapping):
                raise DataError(
                    'rename= takes each old name with its new one: rename={"age": "Age in years"}.'
                )
            _known("rename", list(rename), self._all_names())
            style["rename"] = {**self.style.rename, **{str(old): new for old, new in rename.items()}}
        if title is not None:
            changes["title"] = title
        if columns is not None:
            changes["shown"] = _known("columns", columns, self.frame.columns)
        if stats is not None:
            changes["footer"] = _known("stats", stats, self.stats)
        if across is not None:
            changes["across"] = _known("across", across, self.keys)[0] if across else None
        inherited = {name: style[name] for name in ("rename", "digits", "stars") if name in style}
        changes["parts"] = {
            name: replace(self.parts[name], style=replace(self.parts[name].style, **inherited))
            for name in (self.parts if parts is None else _known("parts", parts, self.parts))
        }
        return replace(self, style=replace(self.style, **style), **changes)

    def _row_names(self, keys: Sequence[str | None]) -> list[str]:
        naming = Naming(self)
        values = [(key, value) for key in keys if key for value in self.frame[key].unique()]
        named = [names_of(self, str(value)) | {naming.value(key, value)} for key, value in values]
        return sorted(set().union(*named))

    def _all_names(self) -> list[str]:
        naming, names = Naming(self), [*self.frame.columns, *self.stats, *self.labels.variables]
        names += [naming.heading(name) for name in names] + [naming.interval("conf")]
        names += [name for term in self.labels.terms for name in names_of(self, term)]
        return (
            names
            + self._row_names(self.keys)
            + [n for part in self.parts.values() for n in part._all_names()]
        )


class _NoSuchPart(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` and a notebook's completion work."""


def _list(names: str | Collection[object]) -> list[str]:
    return (
        [str(name) for name in names]
        if isinstance(names, Collection) and not isinstance(names, str)
        else [str(names)]
    )


def _known(option: str, names: str | Collection[object], known: Collection[str]) -> list[str]:
    listed_names, choices = _list(names), set(known)
    for name in listed_names:
        if name not in choices:
            raise DataError(
                f"{option}= names {name!r}, which is not in this table. {suggestion(name, known)}"
            )
    return listed_names
