"""The estimation sample: the rows that have every variable and some weight, as coded blocks."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from ogive.errors import DataError, listed
from ogive.formula.needs import Described, Needs
from ogive.inference.design import Design
from ogive.numerics.arrays import Mask, Vector
from ogive.sources import journal
from ogive.sources.source import ROW, Source
from ogive.variables.block import Block, Columns
from ogive.variables.distinct import Factorised
from ogive.variables.levels import Levels, plain
from ogive.variables.lookup import distinct


class Dataset(Described, Protocol):
    @property
    def design(self) -> Design | None: ...


def _observed(frame: pl.DataFrame, required: Sequence[str]) -> tuple[pl.DataFrame, Mask]:
    """The frame with null for NaN, and the rows in which none of the required columns is null."""
    seen = np.ones(frame.height, bool)
    for column in frame.get_columns():
        if column.dtype.is_float() and math.isnan(column.sum()):  # far quicker than is_nan()
            frame = frame.with_columns(column := column.fill_nan(None))
        if column.has_nulls() and column.name in required:
            seen &= column.is_not_null().to_numpy()
    return frame, seen


def observed_rows(frame: pl.DataFrame, required: Sequence[str]) -> pl.DataFrame:
    """The rows in which none of the required columns is null or NaN."""
    frame, seen = _observed(frame, required)
    return frame if seen.all() else frame.filter(seen)


def as_columns(frame: pl.DataFrame, numbers: Sequence[str], levels: Mapping[str, Levels]) -> Columns:
    values = {}
    for name in numbers:
        column = frame[name]
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
            way = f"og.col({name!r}).dt.year()" if column.dtype.is_temporal() else f"data.numeric({name!r})"
            raise DataError(
                f"{name} holds {column.dtype} values, where numbers are needed. Use {way} to make one."
            )
        values[name] = (column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy()
        if np.isinf(values[name]).any():
            raise DataError(f"{name} holds infinite values. Set them to None, or filter those rows out.")
    codes = {name: known.recoded(Factorised.of(frame[name])) for name, known in levels.items()}
    return Columns(frame.height, values, codes)


def _merged(parts: Sequence[pl.Series]) -> pl.Series:
    return parts[0] if len(parts) == 1 else distinct(pl.concat(parts).to_frame()).to_series()


class _Usable(NamedTuple):
    """The rows of a block that are in the sample."""

    frame: pl.DataFrame
    weight: Vector
    freq: Vector | None
    factors: Mapping[str, Factorised]


class Sample:
    """`weights` and `freq` name columns. `where` keeps some rows, on the columns as stored.

    Rows that agree on `together` share a block. A sample `like` another keeps its levels and knots.
    """

    n: float  # respondents: rows, or the total of their frequencies
    total_weight: float
    levels: Mapping[str, Levels]
    blocks: Source[Block]
    learnt: dict[Any, Any]

    def __init__(
        self,
        data: Dataset,
        needs: Needs,
        *,
        weights: str | None = None,
        freq: str | None = None,
        where: pl.Expr | None = None,
        together: Sequence[str] = (),
        like: Sample | None = None,
    ) -> None:
        self.data, self.design, self.needs = data, data.design, needs
        self.weights, self.freq, self.where, self.together = weights, freq, where, together
        self.learnt = like.learnt if like else {}
        self.facts: dict[Any, Any] = {}  # memos about these rows, whatever their weights
        self._read(like.levels if like else {})
        if not self.n:
            raise DataError(
                f"No row has a value for all of {listed(self.required) or 'the variables'} and a positive weight. "
                "See what is missing with data.missing_patterns()."
            )
        if journal.active():
            before = data.rows.blocks([]).sum(len)
            reason = f"missing on {listed(self.required, 100)}, or of no weight"
            journal.note("rows", step="estimation sample", reason=reason, before=before, after=self.height)

    def __getstate__(self) -> dict[str, Any]:
        """What travels to other machines with a function: never the rows."""
        heavy = ("data", "blocks", "facts")
        return {name: value for name, value in self.__dict__.items() if name not in heavy}

    @property
    def weight_columns(self) -> list[str]:
        return [*(self.design.weights if self.design else ()), *filter(None, (self.weights, self.freq))]

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(self.needs.required + self.weight_columns))

    @property
    def scale(self) -> float:
        """What gives the weights a mean of 1 for each respondent."""
        return self.n / self.total_weight

    def _read(self, known: Mapping[str, Levels]) -> None:
        design = self.design.columns if self.design else []
        names = list(dict.fromkeys([*self.needs.names, *self.weight_columns, *design, *self.together]))
        variables = dict(zip(names, self.data.variables(names)))
        unknown = [name for name in self.needs.coded if name not in known]
        for name in unknown:
            if (dtype := self.data.rows.schema[name]).is_nested() or dtype in (pl.Object, pl.Binary):
                raise DataError(f"{name} holds {dtype} values, which cannot be categories.")
        memo = self.data.rows.memo
        frames = self.data.rows.blocks(names, self.together).map(partial(self._usable, memo)).keep()

        def survey(part: _Usable) -> tuple[Any, ...]:
            height, seen = part.frame.height, {name: [plain(part.factors[name].values)] for name in unknown}
            return height, height if part.freq is None else part.freq.sum(), part.weight.sum(), seen

        self.height, n, total, seen = frames.sum(survey)
        self.n, self.total_weight = float(n), float(total)
        found = {name: Levels.of(variables[name], _merged(parts)) for name, parts in seen.items()}
        self.levels = levels = {
            name: found[name] if name in found else known[name] for name in self.needs.coded
        }
        numbers = self.needs.numbers

        def block(part: _Usable) -> Block:
            codes = {name: own.recoded(part.factors[name]) for name, own in levels.items()}
            columns = Columns(part.frame.height, as_columns(part.frame, numbers, {}).numbers, codes)
            return Block(part.frame, columns, part.weight, part.freq)

        self.blocks = frames.map(block).keep()

    def _usable(self, memo: dict[Any, Any] | None, whole: pl.DataFrame) -> _Usable:
        """Models of the same data in memory share their factors, through `memo`."""
        whole, kept = _observed(whole, self.required)
        frame = whole if kept.all() else whole.filter(kept)
        weight, freq = self._weights(frame)
        used = weight > 0
        if self.where is not None:
            used &= frame.select(self.where.fill_null(False)).to_series().to_numpy()
        if not used.all():
            frame, weight, freq = frame.filter(used), weight[used], None if freq is None else freq[used]
            kept[kept] = used
        factors, memo = {}, {} if memo is None or not whole.height else memo
        place = (*self.together, whole.get_column(ROW).item(0) if whole.height else None)
        for name in self.needs.coded:
            if (name, *place) not in memo:
                memo[name, *place] = Factorised.of(whole.get_column(name))
            factors[name] = memo[name, *place] if frame is whole else memo[name, *place].among(kept)
        return _Usable(frame, weight, freq, factors)

    def _weights(self, frame: pl.DataFrame) -> tuple[Vector, Vector | None]:
        given = as_columns(frame, self.weight_columns, {}).numbers
        for name, values in given.items():
            if len(values) and values.min() < 0:
                raise DataError(
                    f"The weight {name} is {values.min():g} in some rows, and cannot be negative. If that code "
                    f"means no weight, declare it: data.set_missing([{values.min():g}], columns=[{name!r}])."
                )
        freq = given[self.freq] if self.freq else None
        if freq is not None and np.any(freq != np.round(freq)):
            raise DataError(
                f"freq={self.freq!r} must count identical rows, but it holds {freq[freq != np.round(freq)][0]:g}. "
                f"For sampling weights use weights={self.freq!r}."
            )
        weight = self.design.weight(frame) if self.design else np.ones(frame.height)
        for name in filter(None, (self.weights, self.freq)):
            weight = weight * given[name]
        return weight, freq

    def including(self, more: Needs) -> Sample:
        """The same rows in the same blocks, with further columns that may be missing."""
        needs = self.needs | more.if_present()
        if (needs.numbers, needs.coded) == (self.needs.numbers, self.needs.coded):
            return self
        if needs not in self.facts:
            wider = copy.copy(self)
            wider.data, wider.needs, wider.facts = self.data, needs, self.facts
            wider._read(self.levels)
            self.facts[needs] = wider
        sample: Sample = self.facts[needs]
        return sample

    def reweighted(self, weight: Callable[[Block], Vector], total: float | None = None) -> Sample:
        """The same rows under a replicate's weights, some of which may be zero."""
        changed = copy.copy(self)
        changed.data, changed.facts = self.data, self.facts
        changed.blocks = self.blocks.map(lambda block: replace(block, weight=weight(block)))
        changed.total_weight = changed.blocks.sum(lambda b: float(b.weight.sum())) if total is None else total
        return changed

    def row_numbers(self) -> pl.Series:
        """The ROW of each row, in the order of the blocks."""
        self.data.rows.check_room([ROW])
        return pl.concat(self.blocks.each(lambda block: block.frame[ROW]))

    def mean(self, values: Callable[[Block], Any]) -> Any:
        """The weighted mean of a vector (n,) or of several (k, n)."""
        return self.blocks.sum(lambda block: values(block) @ block.weight) / self.total_weight

    def sd(self, values: Callable[[Block], Vector]) -> float:
        """The weighted standard deviation, with divisor n - 1."""
        centre = self.mean(values)
        return float(np.sqrt(self.mean(lambda b: (values(b) - centre) ** 2) * self.n / max(self.n - 1, 1)))
