"""Replicate weights that come with the data, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.errors import DesignError, check_choice
from ogive.inference.replicates import Replicates, Weights
from ogive.numerics.arrays import Matrix, Vector
from ogive.sources.source import ROW, Rows
from ogive.variables.block import Block

_KEPT_CELLS = 20_000_000
METHODS = {
    "brr": "BRR",
    "fay": "Fay's BRR",
    "jk1": "jackknife",
    "jkn": "stratified jackknife",
    "sdr": "successive-difference",
    "bootstrap": "bootstrap",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Supplied(Replicates):
    factor_of: tuple[str, ...] = ()  # the weights that the columns multiply, unless they are whole weights

    def weights(self, which: range) -> Weights:
        names, factor_of = [self.columns[r] for r in which], self.factor_of

        def made(block: Block, run: slice) -> Matrix:
            weights = np.empty((len(names[run]), block.n))
            for row, name in zip(weights, names[run]):
                row[:] = block.frame.get_column(name).to_numpy()
            for name in factor_of:
                weights *= block.frame.get_column(name).to_numpy()
            if block.freq is not None:
                weights *= block.freq
            weights.flags.writeable = False
            return weights

        def rows(block: Block, run: slice) -> Matrix:
            # A fit asks for them on every step, so those of the first rows are kept.
            if run == slice(None) and block.n and block.frame[ROW][-1] * len(self.columns) < _KEPT_CELLS:
                return block.columns.remember(("replicates", *names), (), lambda: made(block, run))
            return made(block, run)

        return Weights(rows)

    def renamed(self, names: Mapping[str, str]) -> Supplied:
        columns, factor_of = (tuple(names.get(n, n) for n in role) for role in (self.columns, self.factor_of))
        return replace(self, columns=columns, factor_of=factor_of)

    def same_as(self, other: Replicates | None) -> bool:
        return (
            isinstance(other, Supplied)
            and (self.columns, self.factor_of, self.mse) == (other.columns, other.factor_of, other.mse)
            and np.array_equal(self.scales, other.scales)
        )

    def check(self, rows: Rows, weights: Sequence[str]) -> None:
        """Refuse columns with gaps, or on another scale than the full sample's weight."""
        columns, factor_of = self.columns, self.factor_of

        def totals(frame: pl.DataFrame) -> tuple[float, Vector]:
            weight = np.prod([frame[name].to_numpy() for name in weights], axis=0, dtype=float)
            used = slice(None) if np.all(weight > 0) else weight > 0
            by = weight[used] if factor_of else np.ones(len(weight))[used]
            return weight[used].sum(), np.array([frame[name].to_numpy()[used] @ by for name in columns])

        full, each = rows.blocks([*weights, *columns]).sum(totals)
        if not np.isfinite(each).all():
            name = columns[int(np.argmin(np.isfinite(each)))]
            raise DesignError(
                f"The replicate weight {name} is missing or infinite in rows that have a weight. If missing "
                f"means zero, write data.with_columns(og.col({name!r}).fill_null(0)) before .survey()."
            )
        if not 2 / 3 < each.mean() / full < 3 / 2 and len(columns) > 3:
            way = "leave out multipliers=True" if factor_of else "if they multiply it, add multipliers=True"
            raise DesignError(
                f"The replicate weights ({columns[0]}, ...) total {each.mean():,.6g} on average, but "
                f"{' times '.join(weights)} totals {full:,.6g}. Check that they belong to that weight; {way}."
            )


def replicate_scales(
    method: str | None, count: int, fay: float | None, scale: float | None, rscales: Sequence[float] | None
) -> Vector:
    """What multiplies each replicate's squared deviation."""
    if method is None:
        raise DesignError(
            f"replicates= needs method=, one of {', '.join(map(repr, METHODS))}. The survey's guide says "
            "which."
        )
    check_choice("method", method, METHODS)
    check_fay(method, fay if fay is not None or scale is None or method != "fay" else 0.0)
    if method == "jkn" and rscales is None and scale is None:
        raise DesignError(
            'method="jkn" needs rscales=, with (n - 1) / n for each replicate, where n is the number of '
            "PSUs in its stratum. For a paired jackknife with one replicate in each stratum, give scale=1."
        )
    usual = {"jk1": (count - 1) / count, "jkn": 1.0, "sdr": 4 / count}
    if scale is None:
        scale = usual.get(method, 1 / (count * (1 - (fay or 0.0)) ** 2))
    each = np.ones(count) if rscales is None else np.asarray(rscales, float)
    if each.shape not in ((), (count,)):
        raise DesignError(f"rscales= has {each.size} values for {count} replicates. Give one for each.")
    scales = np.broadcast_to(scale * each, (count,))
    if not (np.isfinite(scales).all() and scales.min() >= 0 and scales.max() > 0):
        raise DesignError(
            "scale= and rscales= multiply squared deviations, so they must be positive numbers."
        )
    return scales


def replicate_df(method: str | None, scales: Vector) -> int:
    """Replicates less one, or PSUs less strata: a stratum's n jackknife scales add up to n - 1."""
    return int(np.clip(round(scales.sum()), 1, len(scales))) if method == "jkn" else len(scales) - 1


def check_fay(method: str, fay: float | None) -> None:
    if method != "fay" and fay is not None:
        raise DesignError(f'fay= belongs to method="fay", not {method!r}. Change one of them.')
    if method == "fay" and (fay is None or not 0 <= fay < 1):
        raise DesignError(
            'method="fay" needs its coefficient, from 0 to below 1, such as fay=0.5: the share of its weight '
            "that a half-sample keeps when it is left out."
        )
