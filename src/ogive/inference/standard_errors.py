"""Which kind of standard error a fit gets, with its small-sample factor and degrees of freedom."""

from dataclasses import dataclass

import numpy as np

from ogive.errors import DataError, DesignError, check_choice
from ogive.inference import replicates
from ogive.inference.fit import Fit
from ogive.inference.replicates import Replicates
from ogive.inference.sample import Sample
from ogive.inference.sums import Influence, unit_totals
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.sources import journal
from ogive.sources.source import ROW
from ogive.variables.block import Block

KINDS = ("model", "robust", "hc0", "hc1", "hc2", "hc3", "bootstrap", "jackknife")
DEFAULT_SEED = 20_270_101  # so that an analysis repeats exactly unless the user asks otherwise


@dataclass(frozen=True, eq=False)
class StandardErrors:
    kind: str  # one of KINDS, or "design"
    df: float
    description: str  # a sentence for a table's notes
    cluster: str | None = None
    factor: float = 1.0  # beyond G/(G-1) or n/(n-1)
    replicates: Replicates | None = None
    copied: bool = False  # a frequency counts independent copies of a whole cluster

    def covariance(self, sample: Sample, influence: Influence) -> Matrix:
        """The covariance of the weighted total of the rows' vectors, which have mean zero."""
        if sample.design:
            return sample.design.covariance(sample, influence)
        if cluster := self.cluster:
            copies = _copies(sample, cluster, self.copied)
            totals = unit_totals(sample.blocks, influence, lambda b: b.columns.codes[cluster], len(copies))
            totals /= np.sqrt(copies)[:, None]
            found: Matrix = totals.T @ totals * float(self.factor * copies.sum() / (copies.sum() - 1))
            return found
        squares = sample.blocks.sum(lambda block: influence(block).gram(block.weight**2 / block.copies))
        return squares * (self.factor * sample.n / max(sample.n - 1, 1))


def _copies(sample: Sample, cluster: str, copied: bool) -> Vector:
    """How many independent units each cluster stands for."""
    count = len(sample.levels[cluster])
    if not copied:
        return np.ones(count)
    total, rows = sample.blocks.sum(
        lambda b: (
            sum_by(b.columns.codes[cluster], b.copies, count),
            sum_by(b.columns.codes[cluster], None, count),
        )
    )
    return np.where(rows > 0, total / np.maximum(rows, 1), 1.0)


def choose_errors(
    fit: Fit, vce: str | None = None, cluster: str | None = None, reps: int = 500, seed: int | None = None
) -> StandardErrors:
    """Stata's conventions. The sample must have coded `cluster`."""
    sample = fit.sample
    if design := sample.design:
        df = design.degrees_of_freedom(sample)
        if not design.replicates:
            design.units.multipliers(design.members(sample), design.lonely)
        how = (
            f"{len(design.replicates.scales)} {design.replicates.name} replicates"
            if design.replicates
            else "linearisation"
        )
        description = f"Design-based standard errors by {how}, on {df:,.0f} degrees of freedom."
        return StandardErrors("design", df, description, replicates=design.replicates)
    kind = vce or ("robust" if cluster or sample.weights else "model")
    check_choice("vce", kind, KINDS)
    if cluster and kind in ("model", "hc2", "hc3"):
        raise DesignError(
            f'vce={kind!r} ignores clusters. With cluster= use "robust", "jackknife" or "bootstrap".'
        )
    copied = bool(sample.freq) and fit.copies_groups and not cluster
    cluster = cluster or fit.grouped_by
    units = float(_copies(sample, cluster, copied).sum()) if cluster else sample.n
    clusters = (
        f" clustered on {sample.data.variable(cluster).title} ({units:,.0f} clusters)" if cluster else ""
    )
    if kind != "model" and cluster and units < 2:
        raise DataError(
            f"{cluster} has one value among the rows used, and clustered errors need at least two."
        )
    if kind in ("bootstrap", "jackknife"):
        resampled = _resampling(sample, kind, cluster, copied, reps, seed)
        description = (
            f"{kind.capitalize()} standard errors{clusters}, from {len(resampled.scales):,} replicates."
        )
        return StandardErrors(kind, resampled.df or np.inf, description, cluster, 1.0, resampled, copied)
    if kind == "model":
        return StandardErrors(kind, fit.df_error, "Model-based standard errors.", cluster, copied=copied)
    useful, n, df_resid = fit.informative(cluster)
    df = fit.df_error if not cluster else useful - 1 if fit.least_squares else np.inf
    if kind in ("hc0", "hc2", "hc3"):
        factor = (units - 1) / units
    else:
        factor = (n - 1) / max(df_resid, 1) if fit.least_squares or kind == "hc1" else 1.0
        factor *= (1 - 1 / units) / (1 - 1 / useful) if units > useful > 1 and not copied else 1.0
    name = "Robust" if kind == "robust" else f"Robust ({kind.upper()})"
    return StandardErrors(kind, df, f"{name} standard errors{clusters}.", cluster, factor, copied=copied)


def _resampling(
    sample: Sample, kind: str, cluster: str | None, copied: bool, reps: int, seed: int | None
) -> Replicates:
    if cluster:
        copies = _copies(sample, cluster, copied)
    else:
        rows = sample.row_numbers().to_numpy()
        copies = np.concatenate(list(sample.blocks.each(lambda block: block.copies)))[np.argsort(rows)]
        rows = np.sort(rows)

    def unit(block: Block) -> Codes:
        if cluster:
            return block.columns.codes[cluster]
        found: Codes = block.columns.remember(
            "position", (), lambda: np.searchsorted(rows, block.frame[ROW].to_numpy())
        )
        return found

    if kind == "jackknife":
        return replicates.jackknife(unit, copies)
    seed = DEFAULT_SEED if seed is None else seed
    journal.note("seed", step="bootstrap", seed=seed)
    return replicates.bootstrap(unit, copies, reps, seed)
