"""A column's labels, and whether it is a number or a category."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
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
    missing_labels: Mapping[Any, str] = field(default_factory=dict)  # reasons for missing values

    @staticmethod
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
        bare = [value for value in observed if value not in value_labels]
        if any(isinstance(value, str) for value in observed):
            return Variable(name, "category", label, value_labels)
        negative = [value for value in observed if value < 0]
        # A scale from -2 to 2 is real. Codes that stand apart below the other values may not be.
        mirrored = not bare and all(-value in observed for value in negative) and len(negative) > 1
        suspect = all(v in value_labels for v in negative) and len(negative) < len(observed) and not mirrored
        doubtful = tuple(sorted(negative)) if suspect else ()
        if value_labels and not bare:
            return Variable(name, "category", label, value_labels, doubtful=doubtful)
        mostly = len(observed) - len(bare) - len(doubtful) > len(bare)
        return Variable(name, "unclear" if mostly else "number", label, value_labels, doubtful=doubtful)

    @property
    def title(self) -> str:
        return self.label or self.name

    def category_name(self, code: Any) -> str:
        return self.value_labels.get(code) or as_text(code)

    def check_codes(self) -> None:
        """Refuse codes that may stand for missing answers."""
        if self.doubtful:
            codes = listed(f'{as_text(code)} "{self.category_name(code)}"' for code in self.doubtful)
            raise DataError(
                f"{self.name} holds labelled negative codes that may stand for missing answers: {codes}. "
                f"Declare them missing, data.set_missing([{listed(map(as_text, self.doubtful), 30)}], "
                f"columns=[{self.name!r}]), or real, data.keep_codes([{self.name!r}])."
            )

    def is_category(self) -> bool:
        """Whether it is a category, when the user has not said in this call."""
        self.check_codes()
        if self.kind == "unclear":
            raise DataError(
                f"{self.name} has labels on most of its values but not all, so it could be a category or a "
                f"number. Write C({self.name}) or N({self.name}) in a formula, or settle it with "
                f"data.categorical({self.name!r}) or data.numeric({self.name!r})."
            )
        return self.kind == "category"
