"""What og.impute did: for its printout, a paper's methods paragraph and the diagnostic plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.errors import DataError, listed, suggestion
from ogive.numerics.arrays import Codes, Matrix
from ogive.tables.prose import in_words, quoted
from ogive.workflow.imputation.draws import METHODS
from ogive.workflow.imputation.items import Item
lazy from ogive.tables.plots.style import styled
lazy from ogive.workflow.imputation import pictures


@dataclass(frozen=True, eq=False)
class Filled:
    item: Item
    draws: Sequence[Codes]  # in each set, for the item's gaps; -1 where it turned out not to be asked
    traces: Sequence[Matrix]  # for each set: (passes, 2), the mean and sd

    @property
    def count(self) -> int:
        return round(float(np.mean([(own >= 0).sum() for own in self.draws])))

    @property
    def unasked(self) -> int:
        return int((self.item.codes < 0).sum()) - self.count

    @property
    def share(self) -> str:
        share = self.count / (len(self.item.codes) - self.unasked)
        return f"{share:.1%}" if share >= 0.001 else "under 0.1%"

    @property
    def method(self) -> str:
        return METHODS[str(self.item.method)]


@dataclass(frozen=True, eq=False)
class Account:
    filled: Sequence[Filled]
    complete: Sequence[str]  # columns that were named, but have no gaps to fill
    used: Mapping[str, str]  # the title of every column in the equations
    left_out: Mapping[str, str]  # and why
    design: Sequence[str]
    m: int
    passes: int

    @property
    def summary(self) -> str:
        lines = [f"chained equations, {self.passes} pass{'es' * (self.passes > 1)}"]
        for each in self.filled:
            rest = f"; {each.unasked:,} never asked stay missing" * bool(each.unasked)
            lines.append(f"{each.item.name}: {each.count:,} ({each.share}) by {each.method}{rest}")
        lines += [f"{name}: nothing to impute among those who were asked" for name in self.complete]
        lines.append(f"Columns in the equations: {listed(self.used, 30)}")
        if self.left_out:
            lines.append(
                "Left out: " + listed((f"{name} ({why})" for name, why in self.left_out.items()), 30)
            )
        if self.design:
            lines.append(f"The equations {in_words(self.design)}")
        return "\n  ".join(lines)

    @property
    def methods(self) -> str:
        by_method: dict[str, list[str]] = {}
        for each in self.filled:
            by_method.setdefault(each.method, []).append(
                f"{quoted(each.item.variable.title)} ({each.share} missing)"
            )
        how = "; ".join(f"{method} for {in_words(names)}" for method, names in by_method.items())
        text = (
            f"Missing values are imputed {self.m} times by chained equations (van Buuren 2007), on the "
            f"assumption that they are missing at random, using {how}. The imputation models include "
            f"{in_words([quoted(title) for title in self.used.values()])}."
        )
        text += f" They {in_words(self.design)}." * bool(self.design)
        return text + " Questions that were never asked are not imputed." * any(
            e.unasked for e in self.filled
        )

    def plot(self, kind: str, columns: Sequence[str]) -> Any:
        known = {each.item.name: each for each in self.filled}
        for name in columns:
            if name not in known:
                raise DataError(f"{name} was not imputed. {suggestion(name, known)}")
        with styled():
            return getattr(pictures, kind)([known[name] for name in columns or known])
