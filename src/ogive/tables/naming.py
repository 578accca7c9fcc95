"""The text for each column, statistic and row of one table: the user's word, else the label, else ours."""

import re

from ogive.tables.labels import TermLabel
from ogive.tables.layout import printable
from ogive.tables.words import EQUATIONS, HEADINGS, KEYS_IN_OUR_WORDS, usual_heading
lazy from ogive.tables.table import Table

_KEYS_OF_VARIABLES = ("variable", "mediator", "group", "a", "b")


def variable_of(term: str) -> str:
    """`race` for `race[Black]`, and `race:age` for `race[Black]:age`."""
    return re.sub(r"\[.*?\](?=:|$)", "", term)


class Naming:
    def __init__(self, table: Table) -> None:
        self._labels, self._rename, self._level = table.labels, table.style.rename, table.level

    def _chosen(self, name: str, label: str) -> str:
        return printable(self._rename.get(name, self._rename.get(label, label)))

    def heading(self, name: str) -> str:
        return self._chosen(name, self._labels.columns.get(name, usual_heading(name)))

    def interval(self, stem: str) -> str:
        """The heading of the columns `stem_low` and `stem_high` together."""
        given, low = self._labels.columns, f"{stem}_low"
        usual = HEADINGS.get(low, f"{100 * self._level:g}% CI")
        return self._chosen(low, given.get(low, usual))

    def variable(self, name: str) -> str:
        return self._chosen(name, self._labels.variables.get(name, name))

    def term(self, term: str) -> TermLabel:
        label = self._labels.terms.get(term) or TermLabel(self._labels.variables.get(term, term))
        group = None if label.group is None else self._chosen(variable_of(term), label.group)
        return TermLabel(self._chosen(term, label.text), group, label.reference)

    def value(self, key: str, value: object) -> str:
        """One value of a key, standing alone."""
        if value is None:
            return ""
        if isinstance(value, bool):
            return "Yes" if value else "No"
        if isinstance(value, float):
            return f"{value:z.0f}" if value.is_integer() or 1e5 < abs(value) < 1e15 else f"{value:.6g}"
        if isinstance(value, list):
            return ", ".join(self.value(key, item) for item in value)
        name = str(value)
        if key == "term":
            label = self.term(name)
            return label.text if label.group is None else f"{label.group}: {label.text}"
        if key in _KEYS_OF_VARIABLES:
            return self.value("term", name) if name in self._labels.terms else self.variable(name)
        if key == "equation":
            return self._chosen(name, EQUATIONS.get(name, re.sub(r"\s*\|\s*", " | ", name)))
        if key == "model" and name.isdecimal():
            return self._chosen(name, f"Model {name}")
        return self._chosen(name, usual_heading(name) if key in KEYS_IN_OUR_WORDS else name)

    def setting(self, key: str, value: object) -> str:
        """A key's value where no column heading says what it is a value of: "Age: 30"."""
        text = self.value(key, value)
        obvious = key in ("equation", "model", "outcome", "decomposition", "effect", "term", "variable")
        return text if obvious or not text else f"{self.heading(key)}: {text}"
