"""Quantiles, with Woodruff's (1952) intervals. They sort their column, so they load it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive.data.columns import Names, as_names
from ogive.data.statistics.estimating import check_size, described_numbers, inferred, tabled
from ogive.data.statistics.fits import Ratios
from ogive.data.statistics.groups import Groups, check_not_results
from ogive.errors import DataError
from ogive.inference.analysis import Single
from ogive.inference.estimates import Estimates
from ogive.inference.inferred import Inferred
from ogive.inference.pooling import pool
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.distributions import critical_value
from ogive.variables.block import Block
lazy from ogive.data.dataset import Data


@dataclass(frozen=True, eq=False)
class Distribution:
    """A group's values in order, with their weights."""

    values: Vector
    weights: Vector

    def quantiles(self, q: ArrayLike) -> Vector:
        """The smallest value whose weighted share reaches each q; NaN for a q outside 0 to 1."""
        q, reached = np.asarray(q, float), np.cumsum(self.weights)
        if not len(reached):
            return np.full(q.shape, np.nan)
        # Without the slack, rounding would decide whether ten weights of 0.1 reach one half at the fifth.
        at = np.searchsorted(reached, q * reached[-1] * (1 - 1e-11))
        found: Vector = np.where((q >= 0) & (q <= 1 + 1e-11), self.values.take(at, mode="clip"), np.nan)
        return found


def distributions(samples: Sequence[Sample], groups: Groups, name: str) -> list[Distribution]:
    samples[0].data.rows.check_room([name, "weights", "groups"])
    parts = [
        part
        for sample in samples
        for part in sample.blocks.each(lambda b: (b.columns.numbers[name], b.weight, groups.find(b)))
    ]
    values, weights, group = map(np.concatenate, zip(*parts))
    order = np.argsort(group.astype(np.min_scalar_type(len(groups))), kind="stable")
    edges = np.searchsorted(group[order], np.arange(len(groups) + 1))
    members = (order[start:stop] for start, stop in pairwise(edges))
    return [Distribution(values[at], weights[at]) for at in (m[np.argsort(values[m])] for m in members)]


class _Below(Ratios):
    """The share of each group at or below some values of its own."""

    def __init__(self, sample: Sample, groups: Groups, name: str, q: Vector) -> None:
        self.distributions = distributions([sample], groups, name)
        self.cuts = np.array([each.quantiles(q) for each in self.distributions]).T
        rows = [
            np.searchsorted(each.values, cut, "right") - np.searchsorted(each.values, cut)
            for each, cut in zip(self.distributions, self.cuts.T)
        ]
        self.tied, self.q = np.array(rows).T.ravel() > 1, np.repeat(q, len(groups))
        super().__init__(sample, groups, [name])

    def __getstate__(self) -> dict[str, Any]:
        """A function given to a Source must not carry the rows."""
        return {name: value for name, value in self.__dict__.items() if name != "distributions"}

    def numerators(self, block: Block) -> list[Vector]:
        y, group = block.columns.numbers[self.names[0]], self.groups.find(block)
        return [(y <= cuts.take(group)).astype(float) for cuts in self.cuts]


def _woodruff(member: Single[_Below], keys: Any, level: float) -> tuple[Inferred, Matrix]:
    """The interval of the share below the estimate, read back through the distribution."""
    fit, shares = member.fit, inferred(member, keys)
    t, errors = critical_value(level, shares.df), shares.std_errors
    # Heavy ties carry the share far past q. Measured from there, the interval would never reach the value below.
    low = np.where(fit.tied & (shares.values - fit.q > errors), fit.q, shares.values) - t * errors
    ends = np.array([low, shares.values + t * errors]).reshape(2, -1, len(fit.groups))
    bounds = np.stack([d.quantiles(ends[..., g]) for g, d in enumerate(fit.distributions)], -1).reshape(2, -1)
    bounds[:, shares.values > 1 - 1e-11] = np.nan  # nothing in the sample lies above, to bound it by
    with np.errstate(all="ignore"):
        slope = (bounds[1] - bounds[0]) / (2 * t * errors)
    shift = np.where(np.isfinite(slope), slope, np.nan)
    found = shares.transformed(keys, fit.cuts.ravel(), np.diag(shift))
    if not fit.sample.design:  # so that an error of zero, among ties, leaves the degrees of freedom alone
        found = replace(found, complete_df=shares.complete_df)
    return replace(found, extras=shares.extras), bounds


def quantile(
    data: Data, col: str, q: float | Sequence[float] = 0.5, by: Names | None = None, *, level: float = 0.95
) -> Estimates:
    """The smallest value at which a number's weighted distribution reaches `q`.

    The interval is Woodruff's, and the standard error is its width over twice the critical value. A bound
    that would lie beyond the sample is null. `deff` is that of the share at or below the estimate.

    Args:
        col: A number.
        q: A share between 0 and 1, or a list of them; by default the median. It becomes the key `quantile`.
        by: One or several columns, each combination of whose categories gets its own estimates.
        level: Of the intervals.
    """
    by, wanted = as_names(by), np.ravel(np.asarray(q))
    if wanted.dtype.kind not in "fiu" or not len(wanted) or not np.all((wanted >= 0) & (wanted <= 1)):
        raise DataError(f"q={q!r} must be a share from 0 to 1, such as 0.5, or a list of them.")
    check_not_results(by, ["quantile"])
    rows = described_numbers(data, [col], by)
    check_size(rows, len(wanted))
    groups, shares = rows.groups, wanted.astype(float)
    keys = {"quantile": np.repeat(shares, len(groups)).tolist(), **groups.repeated(times=len(shares))}
    analysis = rows.analysis(lambda sample: _Below(sample, groups, col, shares))
    results, bounds = zip(*(_woodruff(member, keys, level) for member in analysis.members))
    found, ends = (results[0], list(bounds[0])) if len(results) == 1 else (pool(results), [])
    if np.isnan(found.std_errors).any():
        found = replace(
            found, notes=(*found.notes, "A bound that would lie beyond the sample is left blank.")
        )
    title = f"Quantiles of {data.variable(col).title}"
    return tabled(rows, analysis, found, title, "Estimate", level, bounds=ends)
