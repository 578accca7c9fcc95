"""Conditional logistic regression: which rows of a set have the events, given how many do."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ogive.errors import check_choice
from ogive.families.family import Wording
from ogive.fitting.choices.exact import Conditional
from ogive.fitting.choices.response import SetResponse, moved
from ogive.fitting.choices.sets import Sets
from ogive.fitting.conditional import ConditionalFit
from ogive.fitting.outcome import Outcome
from ogive.fitting.predictors import Equation, Predictors
from ogive.fitting.response import Response
from ogive.formula.needs import Needs
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Vector
from ogive.numerics.jet import Jet
from ogive.numerics.newton import Evaluation
from ogive.numerics.row_vectors import RowVectors
from ogive.variables.block import Block, Columns


class MatchedFit(ConditionalFit):
    method = "conditional maximum likelihood"
    wording = Wording(
        "Conditional logistic regression", "Log odds", "Odds ratio", ("Chamberlain 1980",), "odds"
    )
    log_odds = True
    copies_groups = True

    def __init__(
        self, sample: Sample, outcome: Outcome, equations: Sequence[Equation], group: str, reads: Needs
    ) -> None:
        """Not yet fitted: see `solved`. `reads` are the columns of the outcome."""
        self.sample, self.outcome, self.outcome_title, self.group = sample, outcome, outcome.title, group
        self.predictors = Predictors.learn(equations, sample)
        self.grouped_by = group

        def events(block: Block) -> float:
            return float(Sets.of(block.columns, group).total(outcome.values(block.columns)[0]).max(initial=0))

        self.one_event = max(sample.blocks.each(events)) == 1
        self._within = Needs(groups=(group,)) | (Needs() if self.one_event else reads)

    def _eta(self, columns: Columns, params: Vector) -> Vector:
        return np.broadcast_to(self.predictors[0].value(columns, params), (columns.n,))

    def _conditional(self, columns: Columns, params: Vector) -> Conditional:
        sets = Sets.of(columns, self.group)
        events = np.ones(len(sets)) if self.one_event else sets.total(self.outcome.values(columns)[0])
        return Conditional(sets, events, self._eta(columns, params), self.predictors.matrix(columns, 0))

    def block_totals(self, block: Block, params: Vector) -> Evaluation:
        given = self._conditional(block.columns, params)
        w = block.weight[given.sets.starts]
        logs, expected, information = given.totals(w)
        seen = self.outcome.values(block.columns)[0] * w[given.sets.of_row]
        return float(seen @ given.eta) - logs, given.matrix.transposed_dot(seen) - expected, information

    def evaluate(self, params: Vector) -> Evaluation:
        value, gradient, information = self.sample.blocks.sum(lambda block: self.block_totals(block, params))
        scale = self.sample.scale
        return value * scale, gradient * scale, information * scale

    def row_scores(self, columns: Columns) -> RowVectors:
        residuals = self.outcome.values(columns)[0] - self._conditional(columns, self.params).chances()
        return self.predictors.vectors(columns, {0: residuals})

    def scores(self, block: Block) -> RowVectors:
        return self.row_scores(block.columns)

    @cached_property
    def counts(self) -> Mapping[str, float]:
        group = self.group
        sets = self.sample.blocks.sum(lambda block: block.copies[Sets.of(block.columns, group).starts].sum())
        return {**super().counts, "n_groups": round(sets)}

    def outcome_variance(self, block: Block) -> Vector:
        p = self.response().values(block.columns)[0]
        return p * (1 - p)

    def context(self, columns: Columns) -> Sequence[Vector]:
        given = self._conditional(columns, self.params)
        return given.eta, given.chances()

    def context_gradients(self, columns: Columns) -> Sequence[RowVectors]:
        return self.predictors.vectors(columns, {0: 1.0}), self._conditional(columns, self.params).slopes()

    @staticmethod
    def chance(inputs: Sequence[Jet]) -> Jet:
        eta, as_observed, p = inputs
        return moved(p, eta - as_observed)[0]

    def predicted(self, predict: str | None, **options: Any) -> Response:
        check_choice("predict", predict, (None, "probability"))
        return SetResponse(
            "Probability within the set",
            self.predictors,
            self.params,
            lambda inputs, _: [self.chance(inputs)],
            observed=lambda columns: [self.outcome.values(columns)[0]],
            within=self._within,
            context=self.context,
            gradients=self.context_gradients,
        )
