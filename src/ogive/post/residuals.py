"""Residuals, row by row."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
lazy from scipy import special

from ogive.errors import DataError, UnsupportedError, listed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.residuals import Residual
from ogive.fitting.response import Response
from ogive.inference.estimates import numbers
from ogive.inference.standard_errors import DEFAULT_SEED
from ogive.numerics.arrays import Matrix, Vector
from ogive.post.predict import WithData, check_same_rows
from ogive.sources import journal
from ogive.sources.source import ROW
from ogive.tables.labels import Labels
from ogive.tables.table import Table
from ogive.variables.block import Block

GENERAL = ("response", "pearson", "deviance", "standardized", "studentized", "quantile")
_HEADINGS = {"quantile": "Quantile residual", "cox_snell": "Cox–Snell residual"}


def declares(fit: ModelFit, declaration: Callable[[Block], Any]) -> bool:
    """Whether the fit has something to say, which it has for all its rows or for none."""
    try:
        return next(fit.sample.blocks.each(lambda block: declaration(block) is not None))
    except UnsupportedError:
        return False


def leverage_of(fit: ModelFit) -> Callable[[Block], Vector] | None:
    hat = fit.hat()
    return hat if declares(fit, hat) else None


def uniforms(block: Block, seed: int) -> Vector:
    """A draw for each row that depends on the seed and the row's number alone, and not on the blocks.

    It is the SplitMix64 generator (Steele, Lea and Flood 2014), which can start anywhere in its sequence.
    """
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    z = block.frame[ROW].to_numpy().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> shift)) * np.uint64(multiplier)
    return np.asarray((((z ^ (z >> 31)) >> 12) + 0.5) / 2**52)


@dataclass(frozen=True, eq=False)
class Kinds:
    """The kinds of residual that a fit's declarations allow."""

    fit: ModelFit
    seed: int = DEFAULT_SEED

    def __post_init__(self) -> None:
        self.fit.dispersion  # noqa: B018  (it takes a pass over the rows, which a function of a block cannot make)

    @cached_property
    def response(self) -> Response | None:
        """The default prediction, if it is the expectation of something observed."""
        with suppress(UnsupportedError):
            if not self.fit.needs_options and (response := self.fit.response()).observed:
                return response
        return None

    @property
    def categories(self) -> bool:
        return self.response is not None and self.response.count > 1

    @cached_property
    def _hat(self) -> Callable[[Block], Vector] | None:
        return leverage_of(self.fit)

    def find(self, kind: str) -> Residual | None:
        fit, response = self.fit, self.response
        if kind in (own := fit.own_residuals()):
            return own[kind]
        if kind == "quantile":
            return Residual(self._quantile) if declares(fit, self._cdf) else None
        if kind == "deviance" and self.categories:
            return Residual(self._surprise)
        if response is None or kind not in GENERAL:
            return None
        if kind == "response":
            return Residual(self._raw, response.keys)
        if kind in ("deviance", "studentized") and not declares(fit, fit.unit_deviances):
            return None
        if kind == "deviance":
            return Residual(self._deviance)
        if not declares(fit, self._variance):
            return None
        if kind == "pearson":
            return Residual(self._pearson, response.keys)
        if self.categories or self._hat is None:
            return None
        return Residual(self._standardized) if kind == "standardized" else self._studentized()

    def get(self, kind: str | None) -> Residual:
        every = list(dict.fromkeys([*self.fit.own_residuals(), *GENERAL]))
        if kind is not None and (found := self.find(kind)):
            return found
        others = listed(repr(name) for name in every if self.find(name))
        way = f"Choose from: {others}." if others else "Compare its predictions with the data."
        if kind not in (*every, "martingale", "cox_snell", "schoenfeld"):
            raise DataError(f"kind={kind!r} is not a known residual. {way}")
        why = {
            "response": "what it predicts is not the mean of an observed value",
            "pearson": "it gives no one variance to each row",
            "deviance": "it has no saturated model to measure each row against",
            "quantile": "it does not state the whole distribution of each row",
            "standardized": "they need one variance and one leverage for each row",
            "studentized": "they need one variance, deviance and leverage for each row",
        }.get(
            str(kind),
            "those belong to models of durations" + ", and these to og.cox" * (kind == "schoenfeld"),
        )
        raise UnsupportedError(f"{self.fit.wording.model} has no {kind} residuals: {why}. {way}")

    @property
    def default(self) -> str:
        usual = (*self.fit.own_residuals(), "response", "quantile")
        return next((kind for kind in usual if self.find(kind)), "response")

    def _raw(self, block: Block) -> Matrix:
        assert self.response is not None
        return np.array(self.response.residuals(block.columns))

    def _shares(self, block: Block) -> tuple[Matrix, Matrix]:
        """The indicators of a row's category, and their probabilities."""
        assert self.response is not None and self.response.observed is not None
        return np.array(self.response.observed(block.columns)), np.array(self.response.values(block.columns))

    def _variance(self, block: Block) -> Any:
        declared = None if self.categories else self.fit.outcome_variance(block)
        if declared is not None or not (self.categories or self.fit.binary):
            return declared
        p = self._shares(block)[1]
        return p * (1 - p) / self.fit.trials(block)

    def _pearson(self, block: Block) -> Matrix:
        return np.asarray(self._raw(block) * np.sqrt(precision(self.fit, block) / self._variance(block)))

    def _deviance(self, block: Block) -> Matrix:
        deviances = self.fit.unit_deviances(block)
        assert deviances is not None
        return np.asarray(np.sign(self._raw(block)) * np.sqrt(deviances * precision(self.fit, block)))

    def _surprise(self, block: Block) -> Vector:
        y, p = self._shares(block)
        return np.asarray(np.sqrt(-2 * np.log((y * p).sum(axis=0))))

    def _left(self, block: Block) -> Vector:
        assert self._hat is not None
        return remainder(self._hat(block))

    def _standardized(self, block: Block) -> Matrix:
        return np.asarray(self._pearson(block) / np.sqrt(self.fit.dispersion * self._left(block)))

    def _studentized(self) -> Residual:
        """The root of what the deviance loses with the row (Williams 1987). It is exact in a linear model."""
        fit = self.fit
        total = fit.sample.blocks.sum(lambda block: self._deviance(block)[0] ** 2 @ block.copies)

        def values(block: Block) -> Matrix:
            d, left = self._deviance(block), self._left(block)
            lost = d**2 + self._pearson(block) ** 2 * (1 - left) / left
            without = 1.0 if fit.dispersion == 1 else (total - d**2 / left) / (fit.df_resid - 1)
            return np.asarray(np.sign(d) * np.sqrt(lost / without))

        return Residual(values)

    def _cdf(self, block: Block) -> tuple[Vector, Vector] | None:
        if (declared := self.fit.outcome_cdf(block)) is not None or not self.categories:
            return declared
        y, p = self._shares(block)
        upper = (y * np.cumsum(p, axis=0)).sum(axis=0)
        return upper - (y * p).sum(axis=0), upper

    def _quantile(self, block: Block) -> Vector:
        """Dunn and Smyth (1996): standard normal if the model is true, however discrete the outcome."""
        ends = self._cdf(block)
        assert ends is not None
        u = ends[0] + uniforms(block, self.seed) * (ends[1] - ends[0])
        return np.asarray(special.ndtri(np.clip(u, 1e-16, 1 - 1e-16)))


def precision(fit: ModelFit, block: Block) -> Vector | float:
    return block.weight / block.copies * fit.sample.scale if fit.precision_weights else 1.0


def remainder(leverage: Vector) -> Vector:
    """1 - h; unknown for a row that has a parameter to itself."""
    return np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)


def aligned(model: WithData, values: Callable[[ModelFit], Callable[[Block], Any]]) -> Matrix:
    """Figures for each row of the data, (k, rows): NaN outside the sample, and a mean over imputations."""
    total: Any = 0.0
    check_same_rows(model.data.completed)
    for member, data in zip(model.analysis.members, model.data.completed):
        function, every = values(member.fit), data.rows.load([ROW]).to_series().to_numpy()
        parts = list(member.fit.sample.blocks.each(lambda b, f=function: (b.frame[ROW], np.atleast_2d(f(b)))))  # type: ignore[misc]
        found = np.full((len(parts[0][1]), len(every)), np.nan)
        unfiltered = every[-1] == len(every) - 1
        for rows, part in parts:
            found[:, rows.to_numpy() if unfiltered else np.searchsorted(every, rows.to_numpy())] = part
        total = total + found
    return np.asarray(total / len(model.analysis.members))


def row_table(model: WithData, frame: pl.DataFrame, keys: Sequence[str], title: str, **more: Any) -> Table:
    count = len(model.analysis.members)
    notes = [*more.pop("notes", ()), *[f"Means over {count} imputations."] * (count > 1)]
    title = f"{title}: {model.analysis.fit.title}"
    return Table(frame=frame, keys=["row", *keys], title=title, notes=notes, personal=True, **more)


def checked_seed(seed: int | None, step: str) -> int:
    if seed is not None and (not isinstance(seed, int) or seed < 0):
        raise DataError(f"seed={seed!r} must be a whole number that is not negative.")
    journal.note("seed", step=step, seed=DEFAULT_SEED if seed is None else seed)
    return DEFAULT_SEED if seed is None else seed


def residuals(model: WithData, kind: str | None = None, *, seed: int | None = None) -> Table:
    """A residual for each row of the data, in the rows' order, and null where the row was not used.

    An outcome with several categories has a line for each row and category.

    Args:
        kind: `"response"` (the default), `"pearson"`, `"deviance"`, `"standardized"`, `"studentized"`, or
            `"quantile"`, which is standard normal if the model is true, even for a discrete or censored
            outcome. Models of durations have `"martingale"` (their default) and `"cox_snell"`, and `cox`
            has `"schoenfeld"`. With random effects the default is `"conditional"`, given each group's effects.
        seed: For the draws that spread a discrete outcome's quantile residuals.
    """
    first = Kinds(model.analysis.fit)
    kind = first.default if kind is None else kind
    keys, seed = first.get(kind).keys, checked_seed(seed, "quantile residuals") if kind == "quantile" else 0
    values = aligned(model, lambda fit: Kinds(fit, seed).get(kind).values)
    position = np.tile(np.arange(len(values)), values.shape[1])
    frame = pl.DataFrame(
        [
            pl.Series("row", np.repeat(np.arange(values.shape[1]), len(values))),
            *(pl.Series(name, list(column)).gather(position) for name, column in keys.items()),
            numbers("estimate", values.T.ravel()),
        ]
    )
    heading = _HEADINGS.get(kind, f"{kind.capitalize()} residual")
    return row_table(model, frame, list(keys), f"{heading}s", labels=Labels(columns={"estimate": heading}))
