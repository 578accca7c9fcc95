"""og.impute."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ogive.data.columns import Names, as_names, check_changeable, check_in_memory, check_known
from ogive.data.dataset import Data, as_data
from ogive.data.imputations import Imputed
from ogive.data.statistics.summaries import own_columns
from ogive.errors import DataError, listed
from ogive.inference.standard_errors import DEFAULT_SEED
from ogive.numerics.arrays import Codes
from ogive.sources import journal
from ogive.sources.progress import track
from ogive.sources.threads import in_order, single_blas_thread
from ogive.variables.levels import plain
from ogive.workflow.imputation.account import Account, Filled
from ogive.workflow.imputation.chains import Chains, Sampling
from ogive.workflow.imputation.items import read_items, unfit
from ogive.workflow.imputation.supplied import MAX_IMPUTATIONS

MAX_COLUMNS = 200
_MOST_STRATA = 100  # that get a coefficient each


def impute(
    data: Any,
    columns: Names,
    predictors: Names | None = None,
    skip: Mapping[str, pl.Expr] | None = None,
    m: int = 20,
    seed: int | None = None,
    *,
    passes: int | None = None,
    methods: Mapping[str, str] | None = None,
    cluster: str | None = None,
) -> Imputed:
    """Fill missing values several times by chained equations. Every model and estimate then pools the sets.

    Numbers are filled by predictive mean matching, so they take only values that were observed, and
    categories by logistic regression. Declare any design first: the equations then use its weights, strata
    and PSUs.

    Args:
        data: Data or a frame, in memory.
        columns: The columns to fill. Each predicts the others.
        predictors: The other columns that predict them: at least every variable of the later analysis, its
            outcome included. By default all but ids and the design's. Their own gaps stay in the result.
        skip: For a column, the rows that were never asked and stay missing: `{"pay": og.col("job") == 0}`.
            Without it, missing values labelled "Not applicable" or the like stay.
        m: The number of completed data sets.
        seed: Without one a fixed seed is used, so results always repeat.
        passes: Through the equations, for each set. By default 5 to 20, more as more rows are incomplete.
        methods: For a column, "pmm", "logit", "ologit" or "mlogit" in place of the default.
        cluster: A column whose groups get random intercepts in place of the PSUs, such as a panel's persons.
    """
    data, targets = as_data(data), as_names(columns)
    _check_whole("m", m, 2, MAX_IMPUTATIONS)
    _check_whole("passes", 1 if passes is None else passes, 1, 1000)
    _check_whole("seed", seed := DEFAULT_SEED if seed is None else seed, 0, 2**63)
    if not targets:
        raise DataError('Name the columns to impute, as in og.impute(data, ["income", "educ"]).')
    first, apart = data.completed[0], [*targets, *as_names(cluster)]
    check_known(first, [*apart, *as_names(predictors)])
    check_changeable(first, targets, "imputed")
    check_in_memory(first, "og.impute")
    helpers, left_out = _predictors(first, apart, predictors)
    if m % len(data.completed):
        raise DataError(
            f"The data already has {len(data.completed)} sets, and each must be imputed equally often. Make m= a "
            f"multiple of {len(data.completed)}."
        )
    every = []
    with single_blas_thread(), np.errstate(all="ignore"):
        for each in data.completed:
            items = read_items(each, targets, helpers, skip or {}, methods or {})
            if not any(item.method for item in items[: len(targets)]):
                raise DataError(
                    f"There is nothing to impute: no row that was asked is missing on {listed(targets)}. If codes "
                    "stand for missing answers, first declare them with data.set_missing()."
                )
            sampling, design = _sampling(each, cluster)
            every.append(Chains(each, items, sampling, list(methods or {})))
    turns, seeds = passes or _usual_passes(every[0], targets), np.random.SeedSequence(seed).spawn(m)
    journal.note("seed", step="impute", seed=int(seed))

    def one(k: int) -> tuple[Data, dict[str, Any]]:
        chains = every[k % len(every)]
        state, trace = chains.run(seeds[k], turns)
        drawn = {n: (state[n][chains.items[n].gaps], trace[n]) for n in targets if n in state}
        return chains.completed(state, targets), drawn

    sets, drawn = zip(*track(in_order(one, range(m)), "Imputations", m))
    equations = {equation.item.name: equation.item for equation in every[0].equations}
    filled = [Filled(equations[n], *zip(*(each[n] for each in drawn))) for n in targets if n in equations]
    used = {name: item.variable.title for name, item in every[0].items.items()}
    complete = [name for name in targets if name not in equations]
    return Imputed(sets, Account(filled, complete, used, left_out, design, m, turns))


def _check_whole(option: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or not low <= value <= high:
        raise DataError(f"{option}={value!r} must be a whole number from {low} to {high:,}.")


def _predictors(data: Data, apart: Sequence[str], named: Names | None) -> tuple[list[str], dict[str, str]]:
    """With the columns that the default leaves out, and why."""
    names = [name for name in (own_columns(data) if named is None else as_names(named)) if name not in apart]
    if len(names) + len(apart) > MAX_COLUMNS:
        raise DataError(
            f"The imputation would use {len(names) + len(apart):,} columns, and {MAX_COLUMNS} is the most. Name in "
            "predictors= the variables of your analysis, and those that best predict the missing values."
        )
    if named is not None:
        return names, {}
    left_out = {v.name: why for v in data.variables(names) if (why := unfit(data[v.name], v))}
    for variable in data.variables(names := [name for name in names if name not in left_out]):
        try:
            variable.is_category()
        except DataError as error:
            raise DataError(f"{error} Or name the predictors= without it.") from None
    return names, left_out


def _numbered(data: Data, names: Sequence[str]) -> tuple[Codes, int]:
    frame = pl.DataFrame([plain(column) for column in data.rows.load(names)])
    codes = frame.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.intp) - 1
    return codes, int(codes.max()) + 1


def _sampling(data: Data, cluster: str | None) -> tuple[Sampling, list[str]]:
    """With the words for how the design is used."""
    design, weight, numbers, factors, words = data.design, np.ones(data.height), [], [], []
    units: Sequence[str] = ()
    if cluster is not None and data[cluster].has_nulls():
        raise DataError(
            f"cluster={cluster!r} is missing in some rows. Drop them first: data.complete({cluster!r})."
        )
    if design is not None:
        weight = np.nan_to_num(design.weight(data.rows.load(design.columns))) if design.columns else weight
        if (used := weight > 0).any() and (logs := np.log(weight[used])).std() > 1e-6:
            numbers.append(np.zeros(data.height))
            numbers[0][used] = (logs - logs.mean()) / logs.std()
            words += ["are weighted", "include the log weight"]
        units = [*design.units.strata, *design.psu[:1]] if design.psu else ()
        if design.units.strata:
            strata = _numbered(data, design.units.strata)
            if strata[1] <= min(_MOST_STRATA, data.height // 10):
                factors.append(strata)
                words.append("have a coefficient for each stratum")
            elif not units:
                units = design.units.strata
    clusters = None
    if units := [cluster] if cluster else units:
        clusters, count = _numbered(data, units)
        if 1 < count < data.height:
            unit = data.variable(cluster).title if cluster else "PSU" if design and design.psu else "stratum"
            words.append(f"have a random intercept for each {unit}")
        else:
            clusters = None
    return Sampling(weight, numbers, factors, clusters), words


def _usual_passes(chains: Chains, targets: Sequence[str]) -> int:
    """A pass shrinks the start's influence by about the share of incomplete rows: go on until 1% is left."""
    if len(chains.equations) == 1:
        return 1
    rows = np.unique(np.concatenate([chains.items[name].gaps for name in targets]))
    return int(np.clip(math.ceil(math.log(0.01) / math.log(min(len(rows) / chains.n, 0.99))), 5, 20))
