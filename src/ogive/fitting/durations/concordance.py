"""Harrell's concordance, in time that grows as n log n."""

from collections.abc import Callable

import numpy as np

from ogive.fitting.durations.risk_sets import RiskSets
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Matrix, Vector, sum_by
from ogive.variables.block import Block


def concordance(sample: Sample, sets: RiskSets, risk: Callable[[Block], Vector]) -> float:
    """Of the pairs in which one fails while the other stays at risk, the share where the first had more risk.

    Pairs of equal risk count half. Pairs do not add over blocks, so a few numbers for each row are held.
    """

    def one(block: Block) -> Matrix:
        places, r, w = sets.places(block), np.round(risk(block), 11), block.weight
        first = np.searchsorted(sets.stratum, sets.strata.find(block))
        end = np.where(places.last < sets.size, places.last + 1 - places.event, first)
        if places.before is not None:
            first = np.where(places.before < sets.size, places.before + 1, first)
        # A row outlasts the failures in the slots before `end`, but for those before `first`.
        marks = [(end, r, w, 0 * w), (first, r, -w, 0 * w), (places.last, r, 0 * w, w * places.event)]
        table = np.hstack([np.array(mark) for mark in marks])
        return table[:, (table[0] > 0) & (table[2] != 0) | (table[3] > 0)]

    slot, r, outlasts, fails = np.hstack(list(sample.blocks.each(one)))
    slots = slot.astype(np.intp)
    later = np.cumsum(sum_by(slots, outlasts, sets.size + 2)[::-1])[::-1]
    if (pairs := fails @ later[slots + 1]) <= 0:
        return np.nan
    # Equal risks are in one order and then in the other.
    orders = [np.lexsort((sign * (fails > 0), r)) for sign in (1, -1)]
    return float(np.mean([_pairs(slots[o], outlasts[o], fails[o]) for o in orders]) / pairs)


def _pairs(keys: Codes, a: Vector, b: Vector) -> float:
    """The total of a[i] b[j] over i < j with keys[i] > keys[j], by the highest bit at which the keys differ."""
    total = 0.0
    for bit in reversed(range(int(keys.max()).bit_length())):
        high = ((keys >> bit) & 1).astype(bool)
        running, lower = np.cumsum(a * high), b * ~high
        starts = np.flatnonzero(np.diff(keys >> (bit + 1), prepend=-1))
        total += lower @ running - np.add.reduceat(lower, starts) @ np.r_[0.0, running][starts]
        order = np.argsort(high, kind="stable")
        keys, a, b = keys[order], a[order], b[order]
    return float(total)
