"""Who is at risk when. A slot is one time in one stratum, and each row is at risk in a run of slots."""

import copy
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ogive.data.statistics.groups import Groups
from ogive.fitting.durations.spells import EVENT, START, STOP
from ogive.fitting.outcome import Outcome
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, ascending, count_up_to
from ogive.variables.block import Block


@dataclass(frozen=True)
class Places:
    """Each row is at risk after the slot `before`, up to the slot `last`. The number of slots means none."""

    before: Codes | None  # None where everyone is at risk from the start
    last: Codes
    event: Mask


class RiskSets:
    """The slots are in order of stratum and time. By default only times of events have one."""

    def __init__(self, sample: Sample, spells: Outcome, strata: Groups, every_exit: bool = False) -> None:
        self.spells, self.strata, self._token = spells, strata, uuid.uuid4()

        def wanted(block: Block) -> tuple[Vector, Codes]:
            y = spells.values(block.columns)
            rows = slice(None) if every_exit else y[EVENT] > 0
            return y[STOP][rows], strata.find(block)[rows]

        def distinct(values: Callable[[Block], Any]) -> Any:
            return ascending(np.concatenate(list(sample.blocks.each(lambda b: ascending(values(b))))))

        self._times: Vector = distinct(lambda block: wanted(block)[0])
        self._keys: Codes = np.arange(1, len(self._times) + 1)
        if len(strata) > 1:
            self._keys = distinct(lambda block: self._key(*wanted(block)))
        self.stratum, rank = np.divmod(self._keys, len(self._times) + 1)
        self.time: Vector = self._times[rank - 1]
        self.size = len(self.time)
        self.late_entry = next(sample.blocks.each(lambda block: len(spells.values(block.columns)) > START))

    def at(self, times: Vector, strata: Codes) -> RiskSets:
        """With these slots in place of its own. They are in order."""
        if self._are_own(times, strata):
            return self
        other = copy.copy(self)
        other.__dict__.pop("_runs", None)
        other._token, other._times = uuid.uuid4(), np.unique(times)
        other._keys, other.stratum, other.time, other.size = (
            other._key(times, strata),
            strata,
            times,
            len(times),
        )
        return other

    def _are_own(self, times: Vector, strata: Codes) -> bool:
        return np.array_equal(times, self.time) and np.array_equal(strata, self.stratum)

    def _key(self, times: Vector, strata: Codes) -> Codes:
        return strata * np.int64(len(self._times) + 1) + count_up_to(self._times, times)

    def slot(self, times: Vector, strata: Codes) -> Codes:
        """The stratum's latest slot at or before each time; the number of slots if there is none."""
        if self._are_own(times, strata):
            return np.arange(self.size)
        keys = self._key(times, strata)
        if len(self.strata) == 1:
            return np.where(keys > 0, keys - 1, self.size)
        at = count_up_to(self._keys, keys) - 1
        return np.where((at >= 0) & (self.stratum[at] == strata), at, self.size)

    def places(self, block: Block) -> Places:
        def find() -> Places:
            y, strata = self.spells.values(block.columns), self.strata.find(block)
            before = self.slot(y[START], strata) if len(y) > START else None
            return Places(before, self.slot(y[STOP], strata), y[EVENT] > 0)

        return block.columns.remember(self._token, (), find)

    def entry(self, block: Block) -> Codes:
        before = self.places(block).before
        assert before is not None
        return before

    @cached_property
    def _runs(self) -> list[slice | Codes]:
        """The strata's slots. Short strata of one length are stacked, as there may be very many."""
        starts = np.flatnonzero(np.diff(self.stratum, prepend=-1))
        lengths = np.diff(starts, append=self.size)
        short = [starts[lengths == n] + np.arange(n)[:, None] for n in np.unique(lengths) if 1 < n < 200]
        return [*short, *(slice(a, a + n) for a, n in zip(starts[lengths >= 200], lengths[lengths >= 200]))]

    def accumulate(self, table: Matrix, backwards: bool = False) -> Matrix:
        """Running totals down the slots of each stratum, in place. No stratum's rounding reaches another."""
        step = -1 if backwards else 1
        for run in self._runs:
            if isinstance(run, slice):
                np.cumsum(table[run][::step], axis=0, out=table[run][::step])
            else:
                table[run[::step]] = np.cumsum(table[run[::step]], axis=0)
        return table

    def cumulative(self, table: Matrix) -> Matrix:
        """The running totals, followed by a zero for "no slot"."""
        return self.accumulate(np.concatenate([table, np.zeros((1, *table.shape[1:]))]))

    def tally(self, sample: Sample, weighted: bool = True) -> tuple[Vector, Vector, Vector]:
        """For each slot: those at risk, their events, and those who leave from it with no event."""
        totals = np.zeros((3, self.size + 1))

        def one(block: Block) -> tuple[Places, Vector]:
            return self.places(block), block.weight if weighted else block.copies

        for places, w in sample.blocks.each(one):
            np.add.at(totals.reshape(-1), places.last + (self.size + 1) * (2 - places.event), w)
            if places.before is not None:
                np.add.at(totals[0], places.before, -w)
        at_risk = self.accumulate(totals.sum(axis=0), backwards=True)
        return at_risk[:-1], totals[1, :-1], totals[2, :-1]


def while_at_risk(cumulative: Matrix, places: Places) -> Matrix:
    """For each row, the total over the slots in which it is at risk."""
    total = cumulative.take(places.last, axis=0)
    return total if places.before is None else total - cumulative.take(places.before, axis=0)
