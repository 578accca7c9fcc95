"""Likelihoods that can have several peaks."""

from contextlib import suppress

import numpy as np

from ogive.errors import ConvergenceError
from ogive.fitting.rowwise import RowwiseFit
from ogive.numerics.arrays import Vector
from ogive.numerics.newton import Evaluation, Maximum
from ogive.sources.source import Source
from ogive.variables.block import Block

_ENOUGH = 10_000  # rows, to tell the peaks apart


class SearchedFit(RowwiseFit):
    """It starts from the highest of the peaks that are reached from each of its family's starts."""

    takes_penalty = True

    def start(self) -> Vector:
        blocks, step = self.sample.blocks, (self.sample.height // (_ENOUGH + 100 * self.predictors.width)) | 1
        some = blocks if step == 1 else blocks.map(lambda block: block.every(step)).keep()
        means = self.sample.mean(lambda block: self.family.moments(self.y(block)))
        starts = [self.constant_at(values) for values in self.family.starts(means)]
        free, held = np.full(self.predictors.width, 0.1), np.full(self.predictors.width, 0.1)
        for j in self.family.held_at_first:
            held[self.predictors[j].span] = 100 * self.sample.n
        middle, peaks = np.mean(starts, axis=0), []
        for start in starts:
            with suppress(ConvergenceError):
                settled = self.axes @ self._climb(some, start, start, held, 3e-2).at
                peaks.append(self._climb(some, settled, middle, free, 1e-3))
        return self.axes @ max(peaks, key=lambda peak: peak.value).at if peaks else middle

    def _climb(
        self, blocks: Source[Block], start: Vector, anchor: Vector, pull: Vector, tolerance: float
    ) -> Maximum:
        """A pull on each parameter toward the anchor keeps it from running off."""
        spring = self.predictors.metric * pull

        def evaluate(params: Vector) -> Evaluation:
            value, gradient, information = self.totals(blocks, params)
            force = spring @ (params - anchor)
            return value - 0.5 * float(force @ (params - anchor)), gradient - force, information + spring

        return self.maximum(evaluate, start, tolerance)
