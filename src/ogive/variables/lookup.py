"""Turning values, or combinations of them, into integer codes."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.numerics.arrays import Codes

_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplying by it loses nothing
_SEED_ROWS = 400


def fingerprints(columns: Sequence[pl.Series]) -> NDArray[np.uint64]:
    """64-bit hashes: several times faster than comparing text, and equal by chance once in 10^19 pairs."""
    # Series.hash would go through the query planner, which takes longer than hashing a small column.
    total, *others = (column.to_frame().hash_rows().to_numpy() for column in columns)
    for each in others:
        total = (total ^ (total >> np.uint64(29))) * _MIX + each
    return total


def slots_of(marks: NDArray[np.uint64], bits: int) -> Codes:
    """Places for fingerprints in a table of 2**bits."""
    slots: Codes = (marks * _MIX >> np.uint64(64 - bits)).view(np.int64)
    return slots


def close_integers(column: pl.Series, room: float) -> tuple[Codes, int, int] | None:
    """Whole numbers that span fewer than `room` values, as ids do; with their limits."""
    dtype = column.dtype
    if not dtype.is_integer() or dtype in (pl.Int128, pl.UInt128) or column.has_nulls() or not len(column):
        return None
    values = column.to_numpy()
    low, high = int(values.min()), int(values.max())
    return (
        (values.astype(np.intp, copy=False), low, high)
        if high - low < room and max(high, -low) < 2**62
        else None
    )


class Lookup:
    """Finds rows' positions in a frame of distinct keys."""

    def __init__(self, keys: pl.DataFrame) -> None:
        self._keys, self._schema, self._direct = keys, keys.schema, None
        if keys.width == 1 and (close := close_integers(keys.to_series(), 16 * keys.height + 1_000)):
            values, low, high = close
            # The places at either end stand for all that lies outside.
            self._direct, self._before = np.full(high - low + 3, -1, np.int32), low - 1
            self._direct[values - self._before] = np.arange(keys.height)

    @cached_property
    def _known(self) -> NDArray[np.uint64]:
        return fingerprints(self._keys.get_columns())

    @cached_property
    def _slots(self) -> tuple[int, Codes]:
        """Few keys get a table so roomy that two rarely share a slot."""
        digits = self._keys.height.bit_length()
        slots = np.zeros(1 << (bits := max(min(2 * digits + 4, 16), digits + 2)), np.intp)
        slots[slots_of(self._known, bits)] = np.arange(self._keys.height)
        return bits, slots

    @cached_property
    def _sorted(self) -> tuple[Codes, NDArray[np.uint64]]:
        return (order := np.argsort(self._known)), self._known[order]

    def find(self, frame: pl.DataFrame) -> Codes:
        """Each row's position, or -1 if it is not a key."""
        if not self._keys.height:
            return np.full(frame.height, -1)
        columns = [frame.get_column(name) for name in self._schema]
        if self._direct is not None and (close := close_integers(columns[0], np.inf)):
            return self._direct.take(close[0] - self._before, mode="clip").astype(np.intp)
        wanted = fingerprints(
            [
                c if c.dtype == dtype else c.cast(dtype, strict=False)
                for c, dtype in zip(columns, self._schema.values())
            ]
        )
        bits, slots = self._slots
        codes = slots.take(slots_of(wanted, bits))
        if len(missed := np.flatnonzero(self._known.take(codes) != wanted)):
            order, known = self._sorted
            at = np.minimum(np.searchsorted(known, wanted[missed]), len(known) - 1)
            codes[missed] = np.where(known[at] == wanted[missed], order[at], -1)
        return codes


def distinct(frame: pl.DataFrame) -> pl.DataFrame:
    """A frame's distinct rows. The first few rows usually show nearly all the categories."""
    if frame.height < 50 * _SEED_ROWS:
        return _unique(frame)
    seen = _unique(frame.head(_SEED_ROWS))
    if seen.height > _SEED_ROWS // 4:
        return _unique(frame)
    unseen = np.flatnonzero(Lookup(seen).find(frame) < 0)
    return seen.vstack(_unique(frame[unseen])) if len(unseen) else seen


def _unique(frame: pl.DataFrame) -> pl.DataFrame:
    if frame.width == 1 and (close := close_integers(frame.to_series(), 64 * frame.height)):
        values, low, high = close
        seen = np.zeros(high - low + 1, bool)
        seen[values - low] = True
        return pl.Series(frame.columns[0], np.flatnonzero(seen) + low).cast(frame.dtypes[0]).to_frame()
    return frame.to_series().unique().to_frame() if frame.width == 1 else frame.unique()


def merge_distinct(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The distinct rows of several blocks."""
    parts = list(frames)
    return parts[0] if len(parts) == 1 else _unique(pl.concat(parts))
