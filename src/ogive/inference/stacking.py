"""Several models with one covariance, from a sandwich of their stacked scores (Mize, Doan and Long 2019)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.errors import DesignError
from ogive.formula.needs import Needs
from ogive.inference.analysis import Analysis, Single, replicate_covariance
from ogive.inference.design import Design
from ogive.inference.fit import Fit, Quantity
from ogive.inference.inferred import Inferred
from ogive.inference.pooling import pool
from ogive.inference.sample import Dataset, Sample
from ogive.inference.standard_errors import StandardErrors
from ogive.numerics.arrays import Matrix
from ogive.numerics.row_vectors import RowVectors
from ogive.sources.memory import MemoryRows
from ogive.sources.source import HIDDEN, ROW, Rows
from ogive.variables.block import Block
from ogive.variables.variable import Variable

_PLACE = HIDDEN + "place"  # a frame of no columns would have no rows


@dataclass(frozen=True)
class _Union:
    """The design's columns on the rows that any of the models uses."""

    rows: Rows
    design: Design | None
    labelled: Dataset

    def variable(self, name: str) -> Variable:
        return self.labelled.variable(name)

    def variables(self, names: Sequence[str]) -> list[Variable]:
        return self.labelled.variables(names)


class Stacked[F: Fit](Analysis[F]):
    def __init__(self, analyses: Sequence[Analysis[F]]) -> None:
        self.members = [analysis.members[0] for analysis in analyses]
        self._analyses = analyses
        plans = {
            (m.fit.sample.design, m.errors.cluster, m.fit.sample.freq, len(analysis.members))
            for m, analysis in zip(self.members, analyses)
        }
        if len(plans) > 1:
            raise DesignError(
                "The models differ in their design, clusters, frequencies or imputations, so they have no joint "
                "covariance. Fit them all to one data set (or filters of it), with the same options."
            )
        self._union = self._union_sample()

    @property
    def errors(self) -> StandardErrors:
        first = self.members[0].errors
        if first.kind == "design":
            assert self._union.design is not None
            return replace(first, df=self._union.design.degrees_of_freedom(self._union))
        return StandardErrors(
            "robust",
            np.inf,
            "Robust standard errors, joint for all the models.",
            first.cluster,
            copied=first.copied,
        )

    def _union_sample(self) -> Sample:
        first, cluster = self.fit.sample, self.members[0].errors.cluster
        names = list(
            dict.fromkeys(
                [ROW, *(first.design.columns if first.design else ()), *filter(None, (cluster, first.freq))]
            )
        )
        frames = [
            frame for m in self.members for frame in m.fit.sample.blocks.each(lambda b: b.frame.select(names))
        ]
        union = pl.concat(frames).unique(ROW).sort(ROW)
        self._numbers, rows = (
            union[ROW].to_numpy(),
            MemoryRows.of(union.drop(ROW).with_columns(pl.int_range(union.height).alias(_PLACE))),
        )
        return Sample(
            _Union(rows, first.design, first.data),
            Needs(groups=(cluster,) if cluster else ()),
            freq=first.freq,
        )

    def estimate(self, tool: Callable[[F], Quantity], needs: Needs | None = None) -> Inferred:
        sets = zip(*(analysis.members for analysis in self._analyses))
        results = [self._estimate([member.including(needs) for member in members], tool) for members in sets]
        return pool(results) if len(results) > 1 else results[0]

    def _estimate(self, members: Sequence[Single[F]], tool: Callable[[F], Quantity]) -> Inferred:
        quantities = [member.quantity(tool, member.fit) for member in members]
        quantities = [replace(q, jacobian=np.nan_to_num(q.jacobian)) for q in quantities]
        values, errors = np.concatenate([q.values for q in quantities]), self.errors
        if errors.replicates:
            deviations = np.hstack([m.deviations(tool, q) for m, q in zip(members, quantities)])
            vcov = replicate_covariance(errors.replicates, deviations, np.isnan(values))[0]
        else:
            moves = np.vstack([_moves(m, q, self._numbers) for m, q in zip(members, quantities)])

            def influence(block: Block) -> RowVectors:
                return RowVectors.of(moves[:, block.frame[ROW].to_numpy()], 1 / block.weight)

            vcov = errors.covariance(self._union, influence)
        names = dict.fromkeys(name for q in quantities for name in q.keys)
        keys = {
            name: [v for q in quantities for v in q.keys.get(name, [None] * len(q.values))] for name in names
        }
        keys["model"] = [str(i) for i, q in enumerate(quantities, 1) for _ in q.values]
        scales = [scale for q in quantities for scale in q.scales or ["identity"] * len(q.values)]
        extras = {name: np.concatenate([q.extras[name] for q in quantities]) for name in quantities[0].extras}
        return Inferred(keys, values, vcov, lambda _: errors.df, errors.kind == "design", scales, extras)


def _moves[F: Fit](member: Single[F], quantity: Quantity, numbers: np.ndarray) -> Matrix:
    """How far each row of the union moves the quantity: (values, rows)."""
    influence, through = member.influence(quantity)

    def one(block: Block) -> tuple[pl.Series, Matrix]:
        vectors = influence(block)
        return block.frame[ROW], np.array([vectors.dot(row) for row in through]) * block.weight

    moves = np.zeros((len(through), len(numbers)))
    for rows, part in member.fit.sample.blocks.each(one):
        moves[:, np.searchsorted(numbers, rows.to_numpy())] = part
    return moves
