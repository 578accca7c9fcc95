"""Rubin's rules: one analysis from the same fit on several completed data sets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ogive.errors import DataError
from ogive.formula.needs import Needs
from ogive.inference.analysis import Analysis, Single
from ogive.inference.fit import Fit, Quantity
from ogive.inference.inferred import Inferred
from ogive.inference.sample import Sample
from ogive.inference.scales import SCALES


class Completed[D](Protocol):
    @property
    def completed(self) -> Sequence[D]: ...


def analyse[F: Fit, D](data: Completed[D], fit: Callable[[D, Sample | None], Single[F]]) -> Analysis[F]:
    """Fit each completed data set (there is one, unless it is imputed), with the first one's levels and knots."""
    first = fit(data.completed[0], None)
    rest = [fit(each, first.fit.sample) for each in data.completed[1:]]
    return Pooled([first, *rest]) if rest else first


class Pooled[F: Fit](Analysis[F]):
    def __init__(self, members: Sequence[Single[F]]) -> None:
        self.members = members

    def estimate(self, tool: Callable[[F], Quantity], needs: Needs | None = None) -> Inferred:
        return pool([member.estimate(tool, needs) for member in self.members])


def _rows(inferred: Inferred) -> list[tuple[Any, ...]]:
    return list(zip(*inferred.keys.values()))


def pool(results: Sequence[Inferred]) -> Inferred:
    """Variances and correlations are pooled on their unbounded scales."""
    first, m = results[0], len(results)
    if any(_rows(result) != _rows(first) for result in results):
        raise DataError(
            "The imputations do not all hold the same categories. Merge the rarest with data.recode()."
        )
    scales = [
        SCALES["identity" if name == "logit" else name]
        for name in first.scales or ["identity"] * len(first.values)
    ]
    with np.errstate(all="ignore"):
        values = np.array(
            [[scale.forward(v) for scale, v in zip(scales, result.values)] for result in results]
        )
        slopes = np.array([[scale.slope(v) for scale, v in zip(scales, result.values)] for result in results])
        within = np.mean([result.vcov * np.outer(s, s) for result, s in zip(results, slopes)], axis=0)
        mean = values.mean(axis=0)
        between = (values - mean).T @ (values - mean) * (1 + 1 / m) / (m - 1)
        estimates = np.array([scale.back(v) for scale, v in zip(scales, mean)])
        back = 1 / np.array([scale.slope(v) for scale, v in zip(scales, estimates)])
    return replace(
        first,
        values=estimates,
        vcov=(within + between) * np.outer(back, back),
        between=between * np.outer(back, back),
        imputations=m,
        extras={name: np.mean([result.extras[name] for result in results], axis=0) for name in first.extras},
        notes=(
            *dict.fromkeys(note for r in results for note in r.notes),
            f"Pooled over {m} imputations by Rubin's rules.",
        ),
    )
