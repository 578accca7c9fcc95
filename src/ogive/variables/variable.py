"""A column's labels, and whether it is a number or a category."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import polars as pl

from ogive.errors import DataError, listed


def as_text(value: object) -> str:
    """A value as a category's name: "3", never "3.0"."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


@dataclass(frozen=True)
class Variable:
    name: str
    # "unclear": most values have labels but not all, and the user has not said which it is.
    kind: Literal["number", "category", "unclear"] = "number"
    label: str | None = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    order: tuple[Any, ...] | None = None  # of the codes, where it is declared
    # Labelled negative codes among values that are otherwise not negative, until the user settles them.
    doubtful: tuple[Any, ...] = ()
    # The label of each reason for a missing value, by the reason's code as text: ".a", "-9".
    missing_labels: Mapping[str, str] = field(default_factory=dict)
    observed: tuple[Any, ...] = ()  # the distinct values that `kind` and `doubtful` were judged on
    kind_declared: bool = False  # by the user, so that it is not judged again
    codes_kept: bool = False  # the user has said that its negative codes are real
    computed_from: Variable | None = None  # a column whose doubtful codes went into this one
    stray: tuple[str, ...] = ()  # the few words that made text of a file's column of numbers

    @staticmethod
    @lru_cache(1024)
    def of_type(name: str, dtype: pl.DataType) -> Variable:
        """What an unlabelled column is."""
        if isinstance(dtype, pl.Enum):
            return Variable(name, "category", order=tuple(dtype.categories))
        is_category = dtype in (pl.String, pl.Boolean) or isinstance(dtype, pl.Categorical)
        return Variable(name, "category" if is_category else "number")

    @staticmethod
    def of_values(
        name: str, observed: Collection[Any], value_labels: Mapping[Any, str], label: str | None = None
    ) -> Variable:
        """What a labelled column is, given its distinct values that are not missing."""
        return Variable(name, label=label, value_labels=value_labels).judged(observed)

    def judged(self, observed: Collection[Any]) -> Variable:
        """Settle its kind and its doubtful codes on its distinct values that are not missing."""
        labelled = [value for value in observed if value in self.value_labels]
        bare = [value for value in observed if value not in self.value_labels]
        seen = replace(self, observed=(*labelled, *bare), doubtful=())
        if any(isinstance(value, str | bool) for value in observed):
            return seen if self.stray else replace(seen, kind="category")
        negative = sorted(value for value in observed if isinstance(value, int | float) and value < 0)
        # A scale from -5 to 5 with labelled ends is real. Codes that stand alone below zero may not be.
        if not self.codes_kept and all(value in self.value_labels for value in negative):
            seen = replace(seen, doubtful=tuple(negative))
        if self.kind_declared:
            return seen
        if labelled and not bare:
            return replace(seen, kind="category")
        return replace(seen, kind="unclear" if len(labelled) - len(seen.doubtful) > len(bare) else "number")

    def without(self, codes: Collection[Any]) -> Variable:
        """The variable once these codes are missing. Their labels become reasons."""
        reasons = {as_text(code): text for code, text in self.value_labels.items() if code in codes}
        changed = replace(
            self,
            value_labels={code: text for code, text in self.value_labels.items() if code not in codes},
            missing_labels={**self.missing_labels, **reasons},
            order=None if self.order is None else tuple(code for code in self.order if code not in codes),
        )
        left = [value for value in self.observed if value not in codes]
        return changed.judged(left) if len(left) < len(self.observed) else changed

    @property
    def title(self) -> str:
        return self.label or self.name

    def category_name(self, code: Any) -> str:
        return self.value_labels.get(code) or as_text(code)

    def check_codes(self) -> None:
        """Refuse codes that may stand for missing answers."""
        if source := self.computed_from:
            raise DataError(
                f"{self.name} was computed from {source.name}, whose labelled negative codes may stand for "
                f"missing answers: {source._doubts()}. Before computing it, declare them missing, "
                f"{source._set_missing()}, or real, data.keep_codes([{source.name!r}])."
            )
        if self.doubtful:
            raise DataError(
                f"{self.name} holds labelled negative codes that may stand for missing answers: "
                f"{self._doubts()}. Declare them missing, {self._set_missing()}, or real, "
                f"data.keep_codes([{self.name!r}])."
            )

    def _doubts(self) -> str:
        return listed(f'{as_text(code)} "{self.category_name(code)}"' for code in self.doubtful)

    def _set_missing(self) -> str:
        return f"data.set_missing([{listed(map(as_text, self.doubtful), 30)}], columns=[{self.name!r}])"

    def is_category(self) -> bool:
        """Whether it is a category, when the user has not said in this call."""
        self.check_codes()
        if self.kind == "unclear" and self.stray:
            words = listed(map(repr, self.stray))
            raise DataError(
                f"{self.name} holds numbers but also text: {words}. To use the numbers, write "
                f"data.set_missing([{words}], columns=[{self.name!r}]).numeric({self.name!r}); for "
                f"categories, data.categorical({self.name!r})."
            )
        if self.kind == "unclear":
            raise DataError(
                f"{self.name} has labels on most of its values but not all, so it could be a category or a "
                f"number. Write C({self.name}) or N({self.name}) in a formula, or settle it with "
                f"data.categorical({self.name!r}) or data.numeric({self.name!r})."
            )
        return self.kind == "category"
