"""From `absorb=` to a fit: which models may have it, and which rows they use."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.errors import DataError, UnsupportedError, listed
from ogive.families.glm import Poisson
from ogive.fitting.absorbed.fit import AbsorbedFit
from ogive.fitting.absorbed.groups import Factors
from ogive.fitting.request import Request
from ogive.fitting.rowwise import Likelihood
from ogive.formula.needs import Needs
from ogive.inference.sample import Sample
from ogive.sources import journal

INCONSISTENT = (
    "absorb= is for linear and Poisson regression. In other models each group's effect, estimated from a few "
    "rows, biases the slopes however many groups there are (the incidental parameter problem). For a binary "
    "outcome use og.clogit(..., group=) or og.regress; for overdispersed counts og.poisson with cluster=; and "
    "for a few large groups put C(group) in the formula."
)


def fit_absorbed(
    request: Request, needs: Needs, learn: Callable[[Sample], Likelihood], where: pl.Expr | None
) -> AbsorbedFit:
    names = _names(request.options["absorb"])
    request.data.variables(names)
    for name in names:
        request.data.variable(name).check_codes()
    if request.like:  # the groups that are left may differ between imputations
        like = copy.copy(request.like)
        free = {*names, request.options.get("cluster")} - set(needs.coded)
        like.levels = {name: levels for name, levels in like.levels.items() if name not in free}
        request = replace(request, like=like)
    needs |= Needs(groups=tuple(names))
    sample = request.sample(needs, where=where)
    likelihood = learn(sample)
    family = likelihood.family
    counts = type(family) is Poisson and family.link.name == "log"
    if len(likelihood.equations) > 1 or not (family.quadratic or counts):
        raise UnsupportedError(INCONSISTENT)
    if counts and (empty := _all_zero(sample, likelihood, names)):
        kept = [~pl.col(name).is_in(values.implode()) for name, values in empty.items()]
        before, sample = sample, request.sample(needs, where=pl.all_horizontal(*kept, where is None or where))
        groups = listed(f"{len(values):,} of {sample.data.variable(k).title}" for k, values in empty.items())
        reason = f"in groups whose counts are all zero ({groups})"
        journal.note("rows", step="absorb", reason=reason, before=before.height, after=sample.height)
        likelihood = learn(sample)
        note = f"{before.n - sample.n:,.0f} rows {reason} are left out: they tell nothing of the slopes."
        likelihood = replace(likelihood, notes=[*likelihood.notes, note])
    return AbsorbedFit(sample, likelihood, names).solved()


def _names(absorb: object) -> list[str]:
    names = [absorb] if isinstance(absorb, str) else absorb
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise DataError('absorb= takes the name of a column, or a list of names: absorb=["person", "year"].')
    return list(dict.fromkeys(names))


def _all_zero(sample: Sample, likelihood: Likelihood, names: Sequence[str]) -> dict[str, pl.Series]:
    """Of each factor that has any, the groups whose effect would be minus infinity."""
    factors, outcome = Factors.of(sample, names), likelihood.outcome
    totals = factors.sums(sample, lambda block: outcome.values(block.columns)[0])
    if not totals.any():
        raise DataError(f"{outcome.name} is 0 in every row used, so there is nothing to explain.")
    empty = {name: np.flatnonzero(totals[factors.spans[name]] == 0) for name in names}
    return {name: sample.levels[name].values.gather(at) for name, at in empty.items() if len(at)}
